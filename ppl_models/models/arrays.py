"""Arithmetic on the rows of a batch of data sets."""

from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]


def moments(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and sd over the rows of each data set, with a row counted `weights` times."""
    total = weights.sum(1)
    offsets = values - values[:, :1]  # so that a constant has an sd of exactly zero
    mean = (weights * offsets).sum(1) / total
    squares = (weights * (offsets - mean[:, None]) ** 2).sum(1)
    return mean + values[:, 0], np.sqrt(squares / np.maximum(total - 1, 1))


def spread(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The sd over the rows, unless most have one value. Then rarity shrinks the sd, but not the size of a difference.

    It is then at least half the mean distance of the others from that value: for two values, half the range.
    """
    mean, sd = moments(values, weights)
    present = np.broadcast_to(weights > 0, values.shape)
    low, high = values.min(1, initial=np.inf, where=present), values.max(1, initial=-np.inf, where=present)
    nearest = np.where(present, np.abs(values - mean[:, None]), np.inf).argmin(1)
    for usual in (low, high, np.take_along_axis(values, nearest[:, None], 1)[:, 0]):
        distance = np.abs(values - usual[:, None])
        mostly = ((weights * (distance == 0)).sum(1) > weights.sum(1) / 2) & (low < high)
        typical = (weights * distance).sum(1) / np.where(mostly, (weights * (distance > 0)).sum(1), 1)
        sd = np.where(mostly, np.maximum(sd, typical / 2), sd)
    return np.where(low < high, sd, 0)


def each(values: np.ndarray) -> Any:
    """One value for each data set, or a plain number if there is only one."""
    return float(values[0]) if len(values) == 1 else values


def log_ways(events: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """The log of the binomial coefficient."""
    from scipy.special import gammaln

    if trials.max() <= 1:
        return np.zeros_like(events)
    return gammaln(trials + 1) - gammaln(events + 1) - gammaln(trials - events + 1)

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


def each(values: np.ndarray) -> Any:
    """One value for each data set, or a plain number if there is only one."""
    return float(values[0]) if len(values) == 1 else values


def log_ways(events: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """The log of the binomial coefficient."""
    from scipy.special import gammaln

    if trials.max() <= 1:
        return np.zeros_like(events)
    return gammaln(trials + 1) - gammaln(events + 1) - gammaln(trials - events + 1)

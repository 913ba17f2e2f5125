"""The rows of a batch of data sets: named arrays of shape (dataset, row, ...).

Every table has these:

- `outcome`, which stands for `subjects` people and counts with `weight`. A weight of zero marks padding.
- `informative`, which is false for a row that stays in the likelihood but is too vague to set any default.
- `x`, the encoded predictors.

Rows that were sampled from a table have `source`, their positions in it. Those of a dose-response model have `dose`,
and may have `group`, `level` (the dose's place among the doses) and `control` (1 for an active comparator).
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

Arrays = dict[str, np.ndarray]
COMMON = ("dose", "group", "level", "control")  # to the rows of an arm


def take(rows: Arrays, datasets: Sequence[int]) -> Arrays:
    """Some data sets, without the padding that none of them needs."""
    chosen = np.asarray(datasets)
    present = rows["weight"][chosen].any(0)
    return {name: array[chosen][:, present] for name, array in rows.items()}


def stack(singles: Sequence[Arrays]) -> Arrays:
    """Single data sets as one batch, padded to one length."""
    length, stacked = max(rows["weight"].shape[1] for rows in singles), {}
    for name, first in singles[0].items():
        stacked[name] = np.zeros((len(singles), length, *first.shape[2:]), first.dtype)
        for padded, rows in zip(stacked[name], singles, strict=True):
            padded[: rows[name].shape[1]] = rows[name][0]
    return stacked


def single(batch: Arrays) -> Arrays:
    """The first data set, without the leading dimension."""
    return {name: array[0] for name, array in batch.items()}


def each(values: np.ndarray) -> float | np.ndarray:
    """One value for each data set, or a plain number if there is only one."""
    return float(values[0]) if len(values) == 1 else values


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


def own_shares(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The share of each term's sd that the others leave unexplained, or 1 if they explain all of it.

    With a year and its square, the coefficients must be large to cancel, however modest the curve that they draw.
    """
    mean, sd = moments(x, weights[..., None])
    standard = np.sqrt(weights / weights.sum(1, keepdims=True))[..., None] * (x - mean[:, None])
    _, lengths, axes = np.linalg.svd(standard / np.where(sd > 0, sd, 1)[:, None], full_matrices=False)
    inflation = ((axes / np.where(lengths > 1e-11, lengths, np.inf)[..., None]) ** 2).sum(1)
    return np.maximum(inflation, 1) ** -0.5


def kinds(*columns: np.ndarray) -> np.ndarray:
    """A code for each row of one data set, which rows share if they are alike in all these columns."""
    return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()


def ranks(values: np.ndarray) -> np.ndarray:
    """Each row's place among the different values of its data set."""
    order = values.argsort(1)
    rises = np.diff(np.take_along_axis(values, order, 1), prepend=values.min(1, keepdims=True)) > 0
    return np.take_along_axis(rises.cumsum(1), order.argsort(1), 1)


def distinct_doses(rows: Arrays) -> np.ndarray:
    """Each data set's tested ones in rising order, after as much minus infinity as pads them to one length."""
    tested = rows["informative"] & (rows.get("control", 0) == 0)
    doses = np.sort(np.where(tested, rows["dose"], -np.inf))
    doses[:, 1:][doses[:, 1:] == doses[:, :-1]] = -np.inf
    return np.sort(doses)[:, -np.isfinite(doses).sum(1).max() :]


def bins(values: np.ndarray, most: int = 10) -> np.ndarray:
    """A bin number for each row of one data set: by label, by value if there are few, or else by quantile."""
    if values.dtype.kind in "OU":
        return pd.factorize(values)[0]
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) <= 1.5 * most:
        return codes
    edges = np.quantile(values, np.linspace(0, 1, most + 1)[1:-1])
    return np.unique(edges.searchsorted(values), return_inverse=True)[1]


def by_dose(arms: Arrays) -> Arms:
    """Gathered by their dose and any group, whatever their covariates."""
    groups = arms.get("group", 0 * arms["level"])
    return Arms(arms | {"cell": arms["level"] * (groups.max() + 1) + groups}, "cell")


class Arms:
    """The rows, gathered by their `arm` or another code. Each result has shape (dataset, arm, ...)."""

    def __init__(self, rows: Arrays, by: str = "arm") -> None:
        self.rows, self.codes, self.shape = rows, rows[by], (len(rows[by]), int(rows[by].max()) + 1)
        self.cells = (rows[by] + self.shape[1] * np.arange(self.shape[0])[:, None]).ravel()
        self.weight = self.total(rows["weight"])

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.cells, values.ravel(), self.shape[0] * self.shape[1]).reshape(self.shape)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self.total(self.rows["weight"] * values) / np.where(self.weight > 0, self.weight, 1)

    def of_rows(self, values: np.ndarray) -> np.ndarray:
        """Each row's own, from the arms' values."""
        return np.take_along_axis(values, self.codes, 1)

    def design(self) -> Arrays:
        """Each arm's weight, what its rows have in common, and the means of any covariates."""
        found, present = {"weight": self.weight}, (self.rows["weight"] > 0).ravel()
        for name in [name for name in COMMON if name in self.rows]:
            shared = np.zeros(self.weight.size, self.rows[name].dtype)
            shared[self.cells[present]] = self.rows[name].ravel()[present]
            found[name] = shared.reshape(self.shape)
        if terms := [self.mean(term) for term in np.moveaxis(self.rows["x"], -1, 0)]:
            found["x"] = np.stack(terms, axis=-1)
        return found

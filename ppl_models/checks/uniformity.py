"""Simultaneous bands for the ECDF of uniform ranks (Säilynoja, Bürkner and Vehtari 2022)."""

from functools import cache

import numpy as np
from scipy.stats import binom

RANKS = 100  # a true value among 99 draws
POINTS = np.array([1, 2, *range(5, 100, 5), 98, 99])  # the ECDF is read at these ranks
SIMULATIONS = 40_000


def ecdf(histogram: np.ndarray) -> np.ndarray:
    """The counts below each of the points."""
    return histogram.cumsum(-1)[..., POINTS - 1]


def _smallest_tail(counts: np.ndarray, trials: int) -> np.ndarray:
    shares = POINTS / RANKS
    return np.minimum(binom.cdf(counts, trials, shares), binom.sf(counts - 1, trials, shares))


@cache
def _null(trials: int) -> np.ndarray:
    """The smallest tail probability along the ECDF, sorted, when the ranks are uniform."""
    widths = np.diff([0, *POINTS, RANKS]) / RANKS
    counts = np.random.default_rng(0).multinomial(trials, widths, SIMULATIONS).cumsum(1)[:, :-1]
    lowest = counts.min(0)
    table = _smallest_tail(lowest + np.arange((counts - lowest).max() + 1)[:, None], trials)
    return np.sort(np.take_along_axis(table, counts - lowest, 0).min(1))


def p_value(histogram: np.ndarray) -> float:
    """Beyond the simulations' reach it is Bonferroni's bound over the points."""
    trials = int(histogram.sum())
    smallest = _smallest_tail(ecdf(histogram), trials).min()
    simulated = (_null(trials).searchsorted(smallest, side="right") + 1) / (SIMULATIONS + 1)
    return float(min(simulated, 2 * len(POINTS) * smallest))


def band(trials: int, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Counts that uniform ranks leave, anywhere along the ECDF, with probability `level`."""
    tail = max(_null(trials)[int(level * SIMULATIONS)] * (level * SIMULATIONS >= 1), level / (2 * len(POINTS)))
    return binom.ppf(tail, trials, POINTS / RANKS), binom.isf(tail, trials, POINTS / RANKS)

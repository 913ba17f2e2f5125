"""Leave-one-out cross-validation by Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry 2017)."""

from dataclasses import dataclass, field, fields

import numpy as np
from scipy.special import logsumexp

from ppl_models.checks.diagnostics import MAX_PARETO_K, smoothed_weights, spread_out
from ppl_models.core import Record
from ppl_models.problem import ScoredByRow

MOST_DRAWS, FEWEST_DRAWS, MOST_TERMS = 2_000, 200, 10**8
BLOCK = 2**21  # log likelihoods held at once
EVEN = 0.15  # the sd of log weights that need no smoothing, and whose Pareto k would mean nothing


@dataclass(frozen=True)
class Loo:
    elpd: float
    se: float
    effective_parameters: float
    unreliable_rows: int  # with Pareto k above 0.7
    rows: int
    held_out: np.ndarray = field(repr=False, compare=False)  # each row's log predictive density
    counts: np.ndarray = field(repr=False, compare=False)  # of the like observations that it stands for

    @property
    def figures(self) -> dict[str, float]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.repr}


def loo(problem: ScoredByRow, record: Record) -> Loo:
    """Of every row, a block at a time. With frequencies, what is left out is one subject."""
    counts, rows = problem.frequencies, len(problem.frequencies)
    values = spread_out(record.points, int(np.clip(MOST_TERMS // rows, FEWEST_DRAWS, MOST_DRAWS)))
    size, parts = BLOCK // values.shape[-1], []
    for block in (slice(first, first + size) for first in range(0, rows, size)):
        parts.append(_pointwise(problem.row_log_likelihood(values, block) / counts[block, None]))
    return _summed(np.concatenate(parts, axis=1), counts)


def loo_of(log_likelihood: np.ndarray) -> Loo | None:
    """From all the log likelihoods (row, draw) at once. One row alone cannot be left out."""
    usable = len(log_likelihood) > 1 and np.isfinite(log_likelihood).all()
    return _summed(_pointwise(log_likelihood), np.ones(len(log_likelihood))) if usable else None


def _summed(pointwise: np.ndarray, counts: np.ndarray) -> Loo:
    held_out, fitted, k = pointwise
    (elpd, se), unreliable = summed_with_error(held_out, counts), int((k > MAX_PARETO_K).sum())
    return Loo(elpd, se, float(counts @ (fitted - held_out)), unreliable, len(counts), held_out, counts)


def summed_with_error(values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    variance = np.average((values - np.average(values, weights=counts)) ** 2, weights=counts)
    return float(counts @ values), float(np.sqrt(counts.sum() * variance))


def _pointwise(log_likelihood: np.ndarray) -> np.ndarray:
    """For each row: its log predictive density when it is held out and when it is not, and Pareto k."""
    centre, uneven = log_likelihood.mean(1), np.flatnonzero(log_likelihood.std(1) > EVEN)
    with np.errstate(all="ignore"):  # rows that overflow are uneven, and are done again below
        ratios = np.exp(log_likelihood - centre[:, None])
        held_out, fitted = centre - np.log((1 / ratios).mean(1)), centre + np.log(ratios.mean(1))
    k = np.zeros(len(log_likelihood))
    for row in uneven:
        weights, k[row] = smoothed_weights(-log_likelihood[row])
        held_out[row] = logsumexp(log_likelihood[row], b=weights)
        fitted[row] = logsumexp(log_likelihood[row], b=1 / len(weights))
    return np.array([held_out, fitted, k])

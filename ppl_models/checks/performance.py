"""How well a risk model's probabilities do on subjects that it was not fitted to."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import logit

from ppl_models.checks.loo import Loo, loo
from ppl_models.core import Record
from ppl_models.data.rows import Arrays
from ppl_models.models.logistic.baseline import irls
from ppl_models.models.regression import Regression

MEASURES = ("auc", "brier", "calibration_slope")
Scores = dict[str, float]


def outcomes_apart(events: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row as up to two cells, of its events and of its failures: their rows, outcomes and counts."""
    counts = np.column_stack([trials - events, events])
    rows, outcome = np.nonzero(counts)
    return rows, outcome.astype(float), counts[rows, outcome]


def scores(p: np.ndarray, outcome: np.ndarray, counts: np.ndarray, twins: np.ndarray | None = None) -> Scores:
    """Each measure with its standard error. `twins` has a code that cells share if their predictors are the same."""
    total, squares = counts.sum(), (p - outcome) ** 2
    brier = np.average(squares, weights=counts)
    pairs = _auc(p, outcome, counts, twins), (brier, _error(squares, counts)), _slope(p, outcome, counts)
    found = {"subjects": float(total)}
    for name, (value, error) in zip(MEASURES, pairs, strict=True):
        found |= {name: float(value), f"{name}_se": float(error)}
    return found


def _error(values: np.ndarray, counts: np.ndarray) -> float:
    """Of their mean."""
    variance = np.average((values - np.average(values, weights=counts)) ** 2, weights=counts)
    return np.sqrt(variance / (counts.sum() - 1)) if counts.sum() > 1 else np.nan


def _auc(p: np.ndarray, outcome: np.ndarray, counts: np.ndarray, twins: np.ndarray | None) -> tuple[float, float]:
    """With DeLong's error, from each subject's share of pairs that are ranked rightly."""
    if not np.ptp(outcome):
        return np.nan, np.nan
    rank, placements = np.unique(logit(p).round(9), return_inverse=True)[1], []  # equal rows may differ in the last bit
    for own in (outcome == 1, outcome == 0):
        others = np.where(own, 0, counts) / counts[~own].sum()
        tied = np.bincount(rank, others)
        below = (tied.cumsum() - tied / 2)[rank]
        placed = below if outcome[own][0] else 1 - below
        if twins is not None:  # leaving a subject out ranks it wrongly against its own twins, who are a tie
            placed = placed + np.bincount(twins, others)[twins] / 2
        placements.append((placed[own], counts[own]))
    events, failures = placements
    return np.average(events[0], weights=events[1]), np.hypot(_error(*events), _error(*failures))


def _slope(p: np.ndarray, outcome: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """Of a logistic regression of the outcome on the prediction's logit. It does not exist if that separates them."""
    x = logit(p.clip(1e-15, 1 - 1e-15))
    events, failures = x[outcome == 1], x[outcome == 0]
    if not (len(events) and len(failures) and events.min() < failures.max() and failures.min() < events.max()):
        return np.nan, np.nan
    fit = irls(np.column_stack([np.ones(len(x)), x - x.mean()]), outcome * counts, counts)
    return fit.coefficients[1], np.sqrt(fit.covariance[1, 1])


def leave_one_out(problem: Regression, record: Record, of_rows: Loo) -> Scores:
    """What is left out is one subject, even of a row of counts."""
    rows, outcome, counts = outcomes_apart(problem.rows["outcome"][0], problem.rows["weight"][0])
    x, found = problem.rows["x"][:, rows], of_rows
    if problem.family.outcome.trials:
        cells: Arrays = {"x": x, "outcome": outcome[None], "weight": np.ones((1, len(rows)))}
        observed = replace(problem.observed, rows=cells, population=problem.rows)
        found = loo(replace(problem, observed=observed, frozen_priors=problem.priors), record)
    own = np.exp(found.held_out)
    twins = pd.factorize((x[0] * np.random.default_rng(0).normal(size=x.shape[-1]) / (1e-300 + np.ptp(x[0], 0))).sum(1))
    return scores(np.where(outcome, own, 1 - own), outcome, counts, twins[0])

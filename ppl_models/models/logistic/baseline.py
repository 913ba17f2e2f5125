"""Maximum likelihood by iteratively reweighted least squares, and an exact test of whether it exists."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

from ppl_models.core import Baseline
from ppl_models.data.rows import Arrays
from ppl_models.models.logistic.linear import Linear

SAMPLE_ROWS = 1_000


@dataclass(frozen=True)
class Irls:
    coefficients: np.ndarray
    covariance: np.ndarray
    deviance: float


def irls(x: np.ndarray, events: np.ndarray, trials: np.ndarray | float = 1, iterations: int = 50) -> Irls:
    """Newton's method for a logistic regression on the columns of `x`, to which it adds no intercept.

    Under separation the coefficients only mark where it stopped.
    """
    failures, log_expit, xlogy = trials - events, scipy.special.log_expit, scipy.special.xlogy

    def deviance(coefficients: np.ndarray) -> float:
        logits = x @ coefficients
        return 2 * (saturated - events @ log_expit(logits) - failures @ log_expit(-logits))

    saturated = np.sum(xlogy(events, events / trials) + xlogy(failures, failures / trials))
    coefficients = np.zeros(x.shape[1])
    current = deviance(coefficients)
    for _ in range(iterations):
        p = scipy.special.expit(x @ coefficients)
        covariance = np.linalg.pinv(x.T @ (x * (trials * p * (1 - p))[:, None]), 1e-14, hermitian=True)
        step = covariance @ (x.T @ (events - trials * p))
        while (reached := deviance(coefficients + step)) > current + 1e-9 * (1 + current):
            step /= 2
        coefficients, gain, current = coefficients + step, current - reached, reached
        if gain < 1e-10:
            break
    return Irls(coefficients, covariance, float(current))


def separating_rows(signed: np.ndarray) -> np.ndarray:
    """The rows that some direction b puts strictly on their own side, with no row on the wrong side.

    A row is x for a success and -x for a failure, so the programme asks for signed @ b >= 0 (Konis 2007).
    It starts on a sample of the rows and adds those that its answer gets wrong.
    """
    held = np.zeros(len(signed), bool)
    held[:: max(1, len(signed) // SAMPLE_ROWS)] = True
    while True:
        best = scipy.optimize.linprog(-signed.sum(0), A_ub=-signed[held], b_ub=np.zeros(held.sum()), bounds=(-1, 1))
        margins = signed @ best.x
        wrong = np.flatnonzero((margins < -1e-7) & ~held)
        if not len(wrong):
            return margins > 1e-6
        held[wrong[np.argsort(margins[wrong])[:SAMPLE_ROWS]]] = True


def separating_sets(signed: np.ndarray, columns: dict[str, list[int]]) -> tuple[tuple[str, ...], ...]:
    """Sets of predictors that separate the outcomes, none of which could lose a member and still do so."""

    def separates(names: list[str]) -> bool:
        return bool(separating_rows(signed[:, [0, *(at for name in names for at in columns[name])]]).any())

    remaining, found = list(columns), []
    while separates(remaining):
        needed = list(remaining)
        for name in remaining:
            if separates(without := [other for other in needed if other != name]):
                needed = without
        found.append(tuple(needed))
        if not needed:  # the intercept alone: every outcome is the same
            break
        remaining = [name for name in remaining if name not in needed]
    return tuple(found)


def maximum_likelihood(linear: Linear, rows: Arrays) -> Baseline:
    """Every coefficient is estimated, whatever the priors fix. What the data cannot determine is NaN."""
    raw, events, trials = (rows[name][0] for name in ("x", "outcome", "weight"))
    centre, spread = raw.mean(0), np.where(np.ptp(raw, axis=0) > 0, raw.std(0), 1)

    def standardised(points: np.ndarray) -> np.ndarray:
        return np.column_stack([np.ones(len(points)), (points - centre) / spread])

    x = standardised(raw)
    position = {term: at for at, term in enumerate(linear.encoder.terms, 1)}
    columns = {name: [position[term] for term in terms] for name, terms in linear.encoder.groups.items()}
    separated = separating_sets(np.vstack([x[events > 0], -x[events < trials]]), columns)

    # Rows that separation predicts perfectly say nothing of the finite coefficients, so they are set aside.
    informative = np.ones(len(x), bool)
    while separated and informative.any():
        successes, failures = (np.flatnonzero(informative & side) for side in (events > 0, events < trials))
        perfect = np.concatenate([successes, failures])[separating_rows(np.vstack([x[successes], -x[failures]]))]
        if not len(perfect):
            break
        informative[perfect] = False
    x, fit = x[informative], irls(x[informative], events[informative], trials[informative])

    points = standardised(np.vstack([np.zeros(len(centre)), linear.candidate_matrix]))
    contrasts = np.vstack([points[:1], np.diag([1, *(1 / spread)])[1:], points[1:]])
    unseen = contrasts - contrasts @ np.linalg.pinv(x.T @ x, 1e-12, hermitian=True) @ (x.T @ x)
    determined = np.linalg.norm(unseen, axis=1) < 1e-6 * np.linalg.norm(contrasts, axis=1)
    estimate = np.where(determined, contrasts @ fit.coefficients, np.nan)
    se = np.sqrt(np.where(determined, ((contrasts @ fit.covariance) * contrasts).sum(1), np.nan))
    candidates = slice(1 + len(centre), None)
    estimate[candidates] = scipy.special.expit(estimate[candidates])
    se[candidates] *= estimate[candidates] * (1 - estimate[candidates])
    names = ["intercept", *linear.encoder.terms, *(f"p[{name}]" for name in linear.candidates)]
    table = pd.DataFrame({"estimate": estimate, "se": se}, index=pd.Index(names, name="quantity"))
    return Baseline("maximum likelihood", table, fit.deviance, separated)

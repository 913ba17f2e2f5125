"""What the archive cannot say."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ppl_models.core.errors import listed
from ppl_models.core.problem import Note
from ppl_models.core.text import in_words, number

if TYPE_CHECKING:
    from ppl_models.models.logistic.problem import LogisticProblem

FAR = 1.25  # times the distance of the archive's most unusual row
BEYOND_RANGE = 0.25  # of the range of a predictor


def notes(problem: LogisticProblem) -> list[Note]:
    return separation(problem) + collinearity(problem) + extrapolation(problem)


def separation(problem: LogisticProblem) -> list[Note]:
    sets = problem.baseline().separated
    if not sets:
        return []
    causes = [in_words(names) + (" together" if len(names) > 1 else "") for names in sets if names]
    cause = f"Some outcomes are predicted perfectly by {'; and by '.join(causes)}"
    if not causes:
        cause = f"Every row has the same outcome in {problem.outcome}"
    return [
        Note(
            "separation",
            f"{cause}. So the maximum-likelihood fit does not exist: the data set no upper limit on the "
            "size of these effects, and it is the priors that keep them finite.",
        )
    ]


def _axes(problem: LogisticProblem) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The standardised archive and candidates, and the variances and directions of the archive's axes."""
    x = problem.rows["x"][0]
    spread = np.where(np.ptp(x, axis=0) > 0, x.std(0), 1)
    archive, candidates = ((points - x.mean(0)) / spread for points in (x, problem.candidate_matrix))
    return archive, candidates, *np.linalg.eigh(archive.T @ archive / len(x))


def collinearity(problem: LogisticProblem) -> list[Note]:
    *_, variances, directions = _axes(problem)
    involved = (np.abs(directions[:, variances < 1e-10]) > 1e-4).any(1)
    names = [term for term, tied in zip(problem.terms, involved, strict=True) if tied]
    message = (
        f"The data cannot single out the effect of {listed(names)}: each is constant or follows exactly "
        "from other predictors. Only the priors tell their coefficients apart."
    )
    return [Note("collinear", message)] if names else []


def extrapolation(problem: LogisticProblem) -> list[Note]:
    if not problem.terms:
        return []
    archive, candidates, variances, directions = _axes(problem)
    whiten = directions / np.sqrt(np.maximum(variances, 1e-10))
    furthest = np.linalg.norm(archive @ whiten, axis=1).max()
    low, high = problem.rows["x"][0].min(0), problem.rows["x"][0].max(0)
    margin, found = BEYOND_RANGE * (high - low), []
    for name, point, standard in zip(problem.candidates, problem.candidate_matrix, candidates, strict=True):
        beyond = [
            f"its {problem.terms[at]} is {number(point[at])}, where the data run from "
            f"{number(low[at], margin[at])} to {number(high[at], margin[at])}"
            for at in np.flatnonzero((point < low - margin) | (point > high + margin))
        ]
        if beyond or np.linalg.norm(standard @ whiten) > FAR * furthest + 1e-9:
            why = "; ".join(beyond) or "no row has a combination of values like it"
            advice = "Its probability rests on the model's form, which the data cannot check there."
            found.append(Note("extrapolation", f"{name} lies far outside the data: {why}. {advice}"))
    return found

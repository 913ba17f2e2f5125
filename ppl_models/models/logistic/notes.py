"""What the archive cannot say."""

from collections.abc import Sequence

import numpy as np

from ppl_models.core import Note, in_words, listed, number
from ppl_models.models.logistic.linear import Linear
from ppl_models.models.observed import Observed

FAR = 1.25  # times the distance of the archive's most unusual row
BEYOND_RANGE = 0.25  # of the range of a predictor


def notes(linear: Linear, observed: Observed, separated: Sequence[Sequence[str]]) -> list[Note]:
    x = observed.rows["x"][0]
    return _separation(separated, observed.family.outcome.name) + _collinearity(linear, x) + _extrapolation(linear, x)


def _separation(separated: Sequence[Sequence[str]], outcome: str) -> list[Note]:
    if not separated:
        return []
    causes = [in_words(names) + (" together" if len(names) > 1 else "") for names in separated if names]
    cause = f"Some outcomes are predicted perfectly by {'; and by '.join(causes)}"
    message = (
        f"{cause if causes else f'Every row has the same outcome in {outcome}'}. So the maximum-likelihood fit does "
        "not exist: the data set no upper limit on the size of these effects, and it is the priors that keep them "
        "finite."
    )
    return [Note("separation", message)]


def _axes(linear: Linear, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The standardised archive and candidates, and the variances and directions of the archive's axes."""
    spread = np.where(np.ptp(x, axis=0) > 0, x.std(0), 1)
    archive, candidates = ((points - x.mean(0)) / spread for points in (x, linear.candidate_matrix))
    return archive, candidates, *np.linalg.eigh(archive.T @ archive / len(x))


def _collinearity(linear: Linear, x: np.ndarray) -> list[Note]:
    *_, variances, directions = _axes(linear, x)
    involved = (np.abs(directions[:, variances < 1e-10]) > 1e-4).any(1)
    names = [term for term, tied in zip(linear.encoder.terms, involved, strict=True) if tied]
    message = (
        f"The data cannot single out the effect of {listed(names)}: each is constant or follows exactly "
        "from other predictors. Only the priors tell their coefficients apart."
    )
    return [Note("collinear", message)] if names else []


def _extrapolation(linear: Linear, x: np.ndarray) -> list[Note]:
    if not (terms := linear.encoder.terms):
        return []
    archive, candidates, variances, directions = _axes(linear, x)
    whiten = directions / np.sqrt(np.maximum(variances, 1e-10))
    furthest, low, high = np.linalg.norm(archive @ whiten, axis=1).max(), x.min(0), x.max(0)
    margin, found = BEYOND_RANGE * (high - low), []
    for name, point, standard in zip(linear.candidates, linear.candidate_matrix, candidates, strict=True):
        beyond = [
            f"its {terms[at]} is {number(point[at])}, where the data run from "
            f"{number(low[at], margin[at])} to {number(high[at], margin[at])}"
            for at in np.flatnonzero((point < low - margin) | (point > high + margin))
        ]
        if beyond or np.linalg.norm(standard @ whiten) > FAR * furthest + 1e-9:
            why = "; ".join(beyond) or "no row has a combination of values like it"
            advice = "Its probability rests on the model's form, which the data cannot check there."
            found.append(Note("extrapolation", f"{name} lies far outside the data: {why}. {advice}"))
    return found

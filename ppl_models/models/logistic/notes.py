"""What the archive cannot say."""

from collections.abc import Sequence

import numpy as np

from ppl_models.core import Note, in_words, listed, number
from ppl_models.models.logistic.linear import Linear
from ppl_models.models.observed import Observed
from ppl_models.models.region import Region


def notes(linear: Linear, observed: Observed, separated: Sequence[Sequence[str]]) -> list[Note]:
    region, outcome = Region(observed.rows["x"][0]), observed.family.outcome.name
    return _separation(separated, outcome) + _collinearity(linear, region) + _extrapolation(linear, region)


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


def _collinearity(linear: Linear, region: Region) -> list[Note]:
    involved = (np.abs(region.directions[:, region.variances < 1e-10]) > 1e-4).any(1)
    names = [term for term, tied in zip(linear.encoder.terms, involved, strict=True) if tied]
    message = (
        f"The data cannot single out the effect of {listed(names)}: each is constant or follows exactly "
        "from other predictors. Only the priors tell their coefficients apart."
    )
    return [Note("collinear", message)] if names else []


def _extrapolation(linear: Linear, region: Region) -> list[Note]:
    points, terms, found = linear.candidate_matrix, linear.encoder.terms, []
    for name, point, far in zip(linear.candidates, points, region.are_far(points), strict=True):
        beyond = [
            f"its {terms[at]} is {number(point[at])}, where the data run from "
            f"{number(region.low[at], region.margin[at])} to {number(region.high[at], region.margin[at])}"
            for at in np.flatnonzero(region.beyond(point))
        ]
        if far:
            why = "; ".join(beyond) or "no row has a combination of values like it"
            advice = "Its probability rests on the model's form, which the data cannot check there."
            found.append(Note("extrapolation", f"{name} lies far outside the data: {why}. {advice}"))
    return found

"""The model that answers a failed check, where there is one."""

import json
from collections.abc import Collection
from dataclasses import dataclass

from ppl_models.core import Fault, Keys
from ppl_models.families.binomial import Binomial
from ppl_models.families.counts import Poisson
from ppl_models.families.normal import Normal
from ppl_models.families.scatter import NormalByDose
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.regression import Regression
from ppl_models.models.variants import with_default_priors
from ppl_models.shapes import USUAL
from ppl_models.specs import model_of
from ppl_models.specs.dose_response import DoseModel, DoseResponse

# The parameters that mean something else, or nothing, once a key has changed.
LOST = {"kind": ("emax", "emax_sd", "ed50_sd", "hill"), "scatter": ("sigma",), "family": (), "shapes": ()}


@dataclass(frozen=True)
class Mend:
    key: str
    value: str | tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.key} = {json.dumps(self.value)}"


def mend_for(problem: Regression, faults: Collection[Fault | None]) -> Mend | None:
    """The scatter comes first, since a fault in it makes the curve seem wrong too."""
    family = problem.family
    if not isinstance(problem.model, DoseModel):
        return None
    if "unequal scatter" in faults:
        return Mend("scatter", "by-dose")
    if "wild row" in faults and type(family) in (Normal, NormalByDose) and family.outcome.form == {"response"}:
        return Mend("family", "student-t")
    # With one row a dose, a dispersion would swallow a wrong curve, so a wild row waits for the shape to be mended.
    reshaped = _other_shapes(problem.model) if "shape" in faults else None
    if "overdispersion" in faults or ("wild row" in faults and not reshaped):
        if isinstance(family, Poisson):
            return Mend("family", "negative-binomial")
        if isinstance(family, Binomial) and family.outcome.trials:
            return Mend("family", "beta-binomial")
    return None if "overdispersion" in faults else reshaped  # no curve passes through rows that contradict each other


def _other_shapes(model: DoseModel) -> Mend | None:
    if not isinstance(model, DoseResponse):
        return Mend("kind", "dose-response")
    return None if set(USUAL) <= set(model.shapes) else Mend("shapes", tuple(dict.fromkeys([*USUAL, *model.shapes])))


def mended(problem: Regression, mend: Mend) -> tuple[Regression, list[str]]:
    """With the priors that the user chose, and the names of those that could not be kept."""
    model, curve, defaults = problem.model, problem.mean, with_default_priors(problem).priors
    assert isinstance(curve, Curve)
    chosen = {
        name: prior for name, prior in problem.stated.items() if isinstance(prior, float) or prior != defaults[name]
    }
    keys: Keys = dict(model) | {mend.key: mend.value, "where": {}, "reference": curve.encoder.references}
    keys["priors"] = {name: prior for name, prior in chosen.items() if name not in LOST[mend.key]}
    if mend.key == "kind":
        del keys["varying"]
    bound = model_of(keys).bind(problem.table.as_given(), None, curve.quantities.wanted)
    return bound.validate(), [name for name in chosen if name in LOST[mend.key]]

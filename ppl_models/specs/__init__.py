"""The built-in models as users state them. Each binds to a table, and becomes a `Regression`."""

from ppl_models.core import Keys, unknown
from ppl_models.shapes import SHAPES
from ppl_models.specs.dose_response import DoseModel, Emax
from ppl_models.specs.logistic import Logistic

BuiltIn = Logistic | DoseModel
MODELS: dict[str, type[BuiltIn]] = {"logistic": Logistic, "emax": Emax}


def model_of(keys: Keys) -> BuiltIn:
    """A shape that has no model of its own is a kind too."""
    if (kind := str(keys["kind"]).lower()) not in MODELS | SHAPES:
        raise unknown("kind of model", keys["kind"], MODELS | SHAPES)
    settings: Keys = {**keys, "kind": kind}
    return MODELS.get(kind, DoseModel)(**settings)

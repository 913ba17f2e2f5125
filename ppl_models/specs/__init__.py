"""The built-in models as users state them. Each binds to a table, and becomes a `Regression`."""

from ppl_models.core.errors import unknown
from ppl_models.core.settings import Keys
from ppl_models.shapes import SHAPES
from ppl_models.specs.dose_response import DoseCurve, DoseModel, Emax
from ppl_models.specs.logistic import Logistic

BuiltIn = Logistic | DoseModel
MODELS: dict[str, type[BuiltIn]] = {"logistic": Logistic, "emax": Emax}


def model_of(kind: str, keys: Keys) -> BuiltIn:
    """A shape that has no model of its own is a kind too."""
    if kind.lower() in MODELS:
        return MODELS[kind.lower()](**keys)
    if kind.lower() not in SHAPES:
        raise unknown("kind of model", kind, MODELS | SHAPES)
    return DoseCurve(**{**keys, "shape": kind.lower()})

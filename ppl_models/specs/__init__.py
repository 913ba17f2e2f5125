"""The built-in models as users state them. Each binds to a table, and becomes a `Regression`."""

from ppl_models.core import Keys, unknown
from ppl_models.specs.dose_response import DoseModel, DoseResponse, Emax
from ppl_models.specs.logistic import Logistic

BuiltIn = Logistic | DoseModel
MODELS: dict[str, type[Logistic | Emax | DoseResponse]] = {
    "logistic": Logistic,
    "emax": Emax,
    "dose-response": DoseResponse,
}


def model_of(keys: Keys) -> BuiltIn:
    if (kind := str(keys["kind"]).lower()) not in MODELS:
        raise unknown("kind of model", keys["kind"], MODELS)
    settings: Keys = {**keys, "kind": kind}
    return MODELS[kind](**settings)

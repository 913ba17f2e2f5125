"""The built-in models, and what each has to say beyond its posterior."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ppl_models.core.errors import unknown
from ppl_models.core.outline import Note
from ppl_models.core.settings import Keys
from ppl_models.models.baseline import Baseline
from ppl_models.models.dose_response import notes as dose_notes
from ppl_models.models.dose_response import redesign as dose_design
from ppl_models.models.dose_response.baseline import least_squares
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.dose_response.spec import DoseCurve, DoseModel, Emax
from ppl_models.models.logistic import notes as logistic_notes
from ppl_models.models.logistic import redesign as logistic_design
from ppl_models.models.logistic.baseline import maximum_likelihood
from ppl_models.models.logistic.linear import Linear
from ppl_models.models.logistic.spec import Logistic
from ppl_models.models.regression import Regression
from ppl_models.shapes import SHAPES

BuiltIn = Logistic | DoseModel
MODELS: dict[str, type[BuiltIn]] = {"logistic": Logistic, "emax": Emax}


def model_of(kind: str, keys: Keys) -> BuiltIn:
    """A shape that has no model of its own is a kind too."""
    if kind.lower() in MODELS:
        return MODELS[kind.lower()](**keys)
    if kind.lower() not in SHAPES:
        raise unknown("kind of model", kind, MODELS | SHAPES)
    return DoseCurve(**{**keys, "shape": kind.lower()})


def baseline(problem: Regression) -> Baseline | None:
    if isinstance(problem.mean, Linear):
        return maximum_likelihood(problem.mean, problem.rows)
    assert isinstance(problem.mean, Curve)
    return least_squares(problem.mean, problem.observed, problem.stated)


def notes(problem: Regression, draws: Mapping[str, np.ndarray], classical: Callable[[], Baseline | None]) -> list[Note]:
    """The doubts that are particular to the model."""
    if isinstance(problem.mean, Curve):
        return dose_notes.notes(problem.mean, problem.observed, draws)
    found = classical()
    assert isinstance(problem.mean, Linear) and found
    return logistic_notes.notes(problem.mean, problem.observed, found)


def remarks(problem: Regression, draws: Mapping[str, np.ndarray]) -> list[str]:
    """Findings to state in words."""
    if isinstance(problem.mean, Curve):
        return dose_notes.remarks(problem.mean, problem.observed, problem.table, draws)
    return []


def redesigned(problem: Regression, n: int, doses: Sequence[float]) -> Regression:
    """The design with another sample size or other doses."""
    return (dose_design if isinstance(problem.mean, Curve) else logistic_design).redesigned(problem, n, doses)

"""A benchmark's problems, as users give them."""

from collections.abc import Mapping
from dataclasses import dataclass

from ppl_models.checks.agreement import Tolerances
from ppl_models.core import InputError
from ppl_models.files.analysis import Analysis
from ppl_models.problem import Model


@dataclass(frozen=True, eq=False)
class Case:
    """A problem of a `benchmark`, with more than a model and its data.

    `reference` is any draws that `agree` reads, or a function `(draws, seed)` that makes exact ones. `difficulty` says
    in a few words what is hard about it.
    """

    model: Model
    data: object = None
    reference: object = None
    candidates: object = None
    decision: object = None
    tolerances: Tolerances | Mapping[str, float] | None = None
    difficulty: str = ""


def case_of(given: object) -> Case:
    if isinstance(given, Case):
        return given
    if isinstance(given, Analysis):
        arguments = given.arguments(outcomes=True)
        del arguments["seed"]
        return Case(**arguments, tolerances=given.tolerances)
    if isinstance(given, Model):
        return Case(given)
    if isinstance(given, tuple | list) and len(given) in (1, 2, 3):
        return Case(*given)
    kinds = "(model, data), an analysis from `ppl.load`, or a `ppl.Case`"
    raise InputError(f"A problem is {kinds}, not a {type(given).__name__}.")

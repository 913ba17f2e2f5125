"""Refusing all that is wrong with the input, before any backend is loaded."""

import secrets
from collections.abc import Sequence, Sized

from ppl_models.core import InputError, whole_number
from ppl_models.decision import Decision, as_decision
from ppl_models.models.custom.spec import Custom
from ppl_models.models.dose_response.quantities import AIMS
from ppl_models.problem import Model, Problem
from ppl_models.specs.dose_response import DoseModel


def prepare(
    model: Model,
    data: object,
    candidates: object,
    decision: object,
    quantities: object = None,
    also: Sequence[str] = (),
) -> tuple[Problem, Decision | None]:
    """`also` are names that something other than the decision may read."""
    if not isinstance(model, Model):
        raise InputError(
            f"The model must be a Logistic, an Emax, a DoseResponse or a Custom, not {type(model).__name__}."
        )
    rule = as_decision(decision, has_candidates=isinstance(candidates, Sized) and len(candidates) > 0)
    wanted = [*wanted_by(rule, model), *also]
    if isinstance(model, Custom) and isinstance(quantities, str | list | tuple):
        wanted += map(str, [quantities] if isinstance(quantities, str) else quantities)
    problem = model.bind(data, candidates, wanted).validate()
    if rule:
        rule.quantities(problem.outline)
    return problem, rule


def wanted_by(rule: Decision | None, model: Model) -> list[str]:
    aim = [AIMS[rule.better]] if rule and rule.better and isinstance(model, DoseModel) else []
    return [*rule.mentioned(), *aim] if rule else []


def choose_seed(seed: int | None) -> int:
    return secrets.randbelow(2**31) if seed is None else whole_number("seed", seed, 0, 2**63 - 1)

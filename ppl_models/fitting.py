"""Fitting one data set: an engine runs until its answer is trusted and precise."""

from __future__ import annotations

import math
import secrets
import time
import warnings
from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl_models.core.errors import InputError, UntrustedFitWarning, whole_number
from ppl_models.core.problem import Model, Problem
from ppl_models.core.tolerances import Tolerances
from ppl_models.decision import Decision, as_decision
from ppl_models.engines import ENGINES, YARDSTICKS, engine_named, yardsticks_for

if TYPE_CHECKING:
    from ppl_models.checks.survey import Survey
    from ppl_models.core.draws import Draws
    from ppl_models.results.derived import Derived
    from ppl_models.results.fit import Fit

Progress = Callable[[str], None]

ENOUGH_ESS = 40_000  # more draws are not sought beyond this
PRECISION = 5  # Monte Carlo errors of a parameter that must fit into each tolerance
FIRST_DRAWS = {"torch": 32_768, "pymc": 8_000}
MOST_DRAWS, MOST_VALUES = 2**19, 2**25
LARGE_DATA = 20_000  # terms, from which a draw is dear enough to start with fewer


def prepare(model: Model, data: Any, candidates: Any, decision: Any) -> tuple[Problem, Decision | None]:
    """Refuse all that is wrong with the input before any engine runs."""
    if not hasattr(model, "bind"):
        raise InputError(f"The model must be a Logistic, an Emax or a Custom, not {type(model).__name__}.")
    rule = as_decision(decision, has_candidates=isinstance(candidates, Sized) and len(candidates) > 0)
    wanted = [condition.quantity for condition in rule.conditions()] if rule else []
    problem = model.bind(data, candidates, wanted).validate()
    if rule:
        rule.quantities(problem)
    return problem, rule


def choose_seed(seed: int | None) -> int:
    return secrets.randbelow(2**31) if seed is None else whole_number("seed", seed, 0, 2**63 - 1)


@dataclass(frozen=True)
class Task:
    """What every engine that works on one problem shares."""

    problem: Problem
    rule: Decision | None
    seed: int
    progress: Progress | None = None
    derived: Derived | None = None

    @cached_property
    def survey(self) -> Survey:
        from ppl_models.checks.survey import Survey

        return Survey(self.problem, self.seed)

    def as_fit(self, name: str, raw: Draws, options: Mapping[str, Any], seconds: float | None = None) -> Fit:
        from ppl_models.results.derived import with_derived
        from ppl_models.results.fit import Fit, Origin

        def refit(problem: Problem) -> Fit:
            """Like with like: an approximation's own error must not pass for the effect of a prior."""
            task = Task(problem, self.rule, self.seed, self.progress)
            if raw.log_ratios is not None:
                return first_trusted(task, name, **options)
            return first_trusted(task, name if name == YARDSTICKS[1] else None)

        origin = Origin(self.problem, raw, self.rule, self.seed, options, refit, self.survey)
        return with_derived(Fit.of(name, origin, seconds), self.derived)


class Run:
    """An engine at work on a problem. `fit` is its latest answer."""

    def __init__(
        self, engine: str, task: Task, draws: int | None, options: dict[str, Any], aids: Mapping[str, Any] | None = None
    ) -> None:
        self.engine, self.task, self.options = ENGINES[engine], task, options
        self.budget = min(MOST_DRAWS, max(MOST_VALUES // len(task.problem.scales), 2 * ENOUGH_ESS))
        self.seconds = 0.0
        first = FIRST_DRAWS.get(self.engine.backend, 0) // (4 if task.problem.size > LARGE_DATA else 1)
        self.first_draws = draws or (first if self.engine.sampler else ENOUGH_ESS)
        self._start(aids or {})

    def _start(self, aids: Mapping[str, Any]) -> None:
        start = partial(self.engine.start, self.task.problem, self.task.seed, aids, self.options)
        self.aids, self.source = aids, self._timed("starting", start)
        self.fit = self._draw(self.first_draws)

    def _timed(self, doing: str, work: Callable[[], Any]) -> Any:
        from ppl_models.backends.threads import own_threads

        if self.task.progress:
            self.task.progress(f"{self.engine.name}: {doing}")
        began = time.perf_counter()
        with own_threads():
            result = work()
        self.seconds += time.perf_counter() - began
        return result

    def _draw(self, count: int) -> Fit:
        raw = self._timed(f"taking {count:,} draws", lambda: self.source(count))
        return self.task.as_fit(self.engine.name, raw, self.options, self.seconds)

    def recover(self) -> bool:
        """If Metropolis lacks posterior mass, start it again from every mode that is now known."""
        survey = self.task.survey
        if self.engine.name != YARDSTICKS[0] or not self.fit.lack or self.aids.get("modes") is survey.modes:
            return False
        self._start({"modes": survey.modes})
        return True

    def grow(self, factor: float) -> bool:
        """Draw anew, about `factor` times as many, unless that would pass the budget or enough ESS."""
        factor = min(max(factor, 2), 8)
        if self.fit.trusted or not self.fit.sampler:
            if self.fit.ess >= 0.9 * ENOUGH_ESS:
                return False
            factor = min(factor, 1.1 * ENOUGH_ESS / self.fit.ess)
        count = min(math.ceil(factor * self.fit.size), self.budget)
        if count < 1.15 * self.fit.size:
            return False
        self.fit = self._draw(count)
        return True

    def settle(self, tolerances: Tolerances | None = None) -> Fit:
        """Grow until the fit is trusted, its parameters are precise and no call is too close, within budget."""
        attempts = 0
        while self.fit.sampler:
            if self.recover():
                continue
            if self.fit.trusted:
                shortfall = self._shortfall(tolerances or Tolerances())
                too_close = any(call.too_close for call in self.fit.calls.values())
                growth = math.inf if too_close else 1.2 * shortfall if shortfall > 1 else 0
            else:
                # Longer runs cure neither divergences, nor missed mass, nor chains that disagree wildly after one.
                wild = attempts and not self.fit.diagnostics["r_hat"] < 1.05
                growth, attempts = 0 if self.fit.divergences or self.fit.lack or wild else 4, attempts + 1
            if not (growth and self.grow(growth)):
                break
        return self.fit

    def _shortfall(self, tolerances: Tolerances) -> float:
        """By what factor the draws must grow for every parameter to be precise."""
        errors = (self.fit.margin(name).relative_error(tolerances) for name in self.fit.parameters)
        return (PRECISION * max(errors)) ** 2


def first_trusted(
    task: Task, engine: str | None = None, /, draws: int | None = None, check: bool = True, **options: Any
) -> Fit:
    """The named engine's fit, or else that of the first yardstick that can be trusted."""
    runs: list[Run] = []
    names = [engine] if engine else yardsticks_for(task.problem)
    for name in names:
        try:
            runs.append(run := Run(name, task, draws, options if name == names[0] else {}))
        except RuntimeError:  # NUTS may find no point to start from, where Metropolis does
            if engine or name != YARDSTICKS[1]:
                raise
            continue
        if len(runs) > 1:
            task.survey.learn([each.fit.raw for each in runs])
        if check and not draws:
            run.settle()
        else:
            if check:
                run.recover()
            run.options["draws"] = run.first_draws  # so that a saved analysis stops here too
        if not check or run.fit.trusted:
            return run.fit
    return max(runs, key=lambda run: run.engine.name == YARDSTICKS[1]).fit  # NUTS says more of what is wrong


def fit(
    model: Model,
    data: Any = None,
    *,
    engine: str | None = None,
    seed: int | None = None,
    candidates: Any = None,
    decision: Any = None,
    draws: int | None = None,
    check: bool = True,
    progress: Progress | None = None,
    **options: Any,
) -> Fit:
    """Fit a model with one engine.

    With no `engine` it is `torch-metropolis`, or `pymc-nuts` if that cannot be trusted. A sampler runs until
    it is trusted and precise, unless `draws` fixes its length; an untrusted fit warns. With `check=False`,
    diagnostics wait until they are asked for. Other keywords are the engine's own options.
    """
    engine = engine and engine_named(engine).name
    draws = None if draws is None else whole_number("draws", draws, 16, 10**8)
    options = {name: value.item() if isinstance(value, np.generic) else value for name, value in options.items()}
    if "device" in options:
        options["device"] = str(options["device"])
        ENGINES[engine or YARDSTICKS[0]].require_device(options["device"])
    problem, rule = prepare(model, data, candidates, decision)
    result = first_trusted(Task(problem, rule, choose_seed(seed), progress), engine, draws, check, **options)
    if check and not result.trusted:
        message = f"The {result.engine} fit cannot be trusted: {'; '.join(result.doubts)}."
        warnings.warn(message, UntrustedFitWarning, stacklevel=2)
    return result

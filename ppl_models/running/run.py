"""One engine on one data set: it runs until its answer is trusted and precise."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from ppl_models.backends.tally import Tally
from ppl_models.backends.threads import own_threads, require_device
from ppl_models.checks.agreement import Tolerances
from ppl_models.checks.diagnostics import IMPOSSIBLE, MAX_R_HAT
from ppl_models.checks.survey import AveragedSurvey, Survey, survey_of
from ppl_models.core import Record
from ppl_models.decision import Decision
from ppl_models.engines import HMC, METROPOLIS, NUTS, yardsticks_for
from ppl_models.engines.engine import Engine, Job
from ppl_models.models.averaged import shapes_of
from ppl_models.numerics.modes import SharedSearch
from ppl_models.problem import Problem
from ppl_models.results.matching import with_derived
from ppl_models.results.quantities import Derived, Quantities
from ppl_models.results.sample import Origin, Sample
from ppl_models.running.averaging import AveragedSource

Progress = Callable[[str], None]

ENOUGH_ESS = 40_000  # more draws are not sought beyond this
PRECISION = 5  # Monte Carlo errors of a parameter that must fit into each tolerance
BULK_DRAWS, SERIAL_DRAWS = 32_768, 8_000  # that a sampler takes at first: in torch, and elsewhere
MOST_DRAWS, MOST_VALUES = 2**19, 2**25
MOST_SHOWN = 20_000
CRAWLING = 0.1  # effective draws for each one
WILD = 1.05  # an R-hat
LABOURED = 500  # gradients for each effective draw; NUTS mostly needs under 100
LARGE_DATA = 20_000  # terms, from which a draw is dear enough to start with fewer


@dataclass(frozen=True)
class Task[Kind: Sample]:
    """What every engine that works on one problem shares."""

    kind: type[Kind]  # of the answers
    problem: Problem
    rule: Decision | None
    seed: int
    progress: Progress | None = None
    derived: Derived | None = None
    data: object = None  # as the user gave them

    @cached_property
    def survey(self) -> Survey:
        return survey_of(self.problem, self.seed)

    @cached_property
    def search(self) -> SharedSearch:
        return SharedSearch(self.seed)

    def answer(self, record: Record, engine: Engine | None = None, options: Mapping[str, object] | None = None) -> Kind:
        origin = Origin(self.problem, self.problem.outline, self.rule, self.seed, record, engine, options or {})
        name, draws = engine.name if engine else "reference", Quantities.of(self.problem, record.values)
        fit = self.kind(name, draws, record.sampler, None, record.divergences, origin)
        return with_derived(fit, self.derived)


@dataclass(frozen=True)
class Request:
    """How the user wants an engine to run."""

    options: Mapping[str, object]  # the engine's own, and `device`
    draws: int | None = None
    check: bool = True
    patient: bool = False  # with a sampler that looks hopeless, since no other may take its place
    frugal: bool = False  # with one that labours, since another may

    @classmethod
    def of(cls, given: Mapping[str, object], check: bool = True) -> Self:
        """From options that may hold `draws`, as an analysis file's do. They are kept in types that it can store."""
        options = {name: value.item() if isinstance(value, np.generic) else value for name, value in given.items()}
        if "device" in options:
            options["device"] = require_device(options["device"])
        draws = options.pop("draws", None)
        return cls(options, draws if isinstance(draws, int) else None, check)

    @property
    def settles(self) -> bool:
        return self.check and not self.draws


class Run[Kind: Sample]:
    """An engine at work on a problem. `fit` is its latest answer."""

    def __init__(self, engine: Engine, task: Task[Kind], request: Request, job: Job | None = None) -> None:
        self.engine, self.task, self.request, self.seconds = engine, task, request, 0.0
        self.tally = Tally()
        self.budget = min(MOST_DRAWS, max(MOST_VALUES // len(task.problem.outline.scales), 2 * ENOUGH_ESS))
        self.first_draws = request.draws or _first_draws(engine, task.problem)
        self.options = dict(request.options)
        device = str(self.options.pop("device", "cpu"))
        self._start(replace(job or Job(task.problem), device=device, search=task.search, data=task.data))

    def _start(self, job: Job) -> None:
        with self._timed("starting"):
            start = partial(AveragedSource, self.engine) if shapes_of(job.problem) else self.engine.start
            self.job, self.source = job, start(job, [self.task.seed], self.options)
        self._draw(self.first_draws)

    @contextmanager
    def _timed(self, doing: str) -> Iterator[None]:
        """Work that another engine spared this one counts as its own, so that their times can be compared."""
        if self.task.progress:
            self.task.progress(f"{self.engine.name}: {doing}")
        began = time.perf_counter() + self.task.search.seconds_spared
        with own_threads(), self.tally.counting():
            yield
        self.seconds += time.perf_counter() + self.task.search.seconds_spared - began

    def _draw(self, count: int) -> None:
        before = self.tally.gradients
        with self._timed(f"taking {count:,} draws"):
            record = self.source(count).record()
        self.gradients = self.tally.gradients - before  # that the latest draws took
        fixed = {} if self.request.settles else {"draws": count}  # so that a saved analysis stops here too
        self.fit = self.task.answer(record, self.engine, {**self.request.options, **fixed})
        self.fit.seconds, self.asked = self.seconds, count
        if self.engine.own and not self.task.survey.is_possible(record):
            self.fit.known_doubts = [IMPOSSIBLE]
        elif self.request.check:
            self.fit.challenge(self.task.survey)

    @property
    def laboured(self) -> bool:
        """Whether NUTS is so slow on this posterior that another sampler should make the precise answer."""
        return self.request.frugal and self.engine == NUTS and self.gradients > LABOURED * self.fit.ess

    def _take_pains(self) -> bool:
        """If Metropolis fails or crawls on a built-in model, start it again, once, with better jumps."""
        if self.engine != METROPOLIS or self.task.problem.is_code or self.job.thorough or self.job.shown is not None:
            return False
        if self.fit.trusted and (self.fit.ess > CRAWLING * self.fit.size or self.task.survey.target.hierarchy):
            return False
        self._start(replace(self.job, thorough=True))
        return True

    def recover(self) -> bool:
        """If Metropolis lacks posterior mass, start it again from every mode that is now known."""
        if self.engine != METROPOLIS or not self.fit.doubted("lack"):
            return False
        if isinstance(survey := self.task.survey, AveragedSurvey):
            job = replace(self.job, modes_by_shape=survey.to_restart_from)
        else:
            job = replace(self.job, modes=survey.modes)
        if anew := job.modes is not self.job.modes or job.modes_by_shape is not self.job.modes_by_shape:
            self._start(job)
        return anew

    def learn_from(self, other: Kind) -> None:
        """Start Metropolis again, with its jumps shaped on a trusted sampler's draws, whose time it then shares."""
        assert other.origin
        points = other.origin.record.points
        self.seconds += other.seconds or 0
        self._start(replace(self.job, shown=points[..., :: 1 + points.shape[-1] // MOST_SHOWN]))

    def grow(self, factor: float) -> bool:
        """Draw anew, about `factor` times as many, unless that would pass the budget or enough ESS."""
        if self.request.draws or self.laboured or self.fit.size < self.asked / 2:  # a method may ignore the number
            return False
        factor = min(max(factor, 2), 8)
        if self.fit.trusted or not self.fit.sampler:
            if self.fit.ess >= 0.9 * ENOUGH_ESS:
                return False
            factor = min(factor, 1.1 * ENOUGH_ESS / self.fit.ess)
        budget = self.budget if self.fit.trusted or self.job.shown is None else min(self.budget, 4 * self.first_draws)
        count = min(math.ceil(factor * self.fit.size), budget)
        if count < 1.15 * max(self.fit.size, self.asked):
            return False
        self._draw(count)
        return True

    def settle(self, tolerances: Tolerances) -> None:
        """Grow until the fit is trusted, its parameters are precise and no call is too close, within budget."""
        last_r_hat = None
        while self.fit.sampler:
            if self._take_pains() or self.recover():
                continue
            if self.fit.trusted:
                growth = self._growth_to_be_precise(tolerances)
            else:
                growth, last_r_hat = 0 if self._is_hopeless(last_r_hat) else 4, self.fit.diagnostics["r_hat"]
            if not (growth and self.grow(growth)):
                break

    def _is_hopeless(self, last_r_hat: float | None) -> bool:
        """Longer runs cure neither divergences, nor missed mass, nor chains that disagree wildly."""
        if self.fit.divergences or self.fit.doubted("lack") or IMPOSSIBLE in self.fit.doubted():
            return True
        r_hat = self.fit.diagnostics["r_hat"]
        last_resort = self.engine == HMC and "pymc" not in self.task.problem.outline.backends
        if self.request.patient or last_resort or self.engine not in (METROPOLIS, HMC):
            return last_r_hat is not None and not r_hat < WILD
        # Four times the draws should take three quarters off its excess.
        stalled = last_r_hat is not None and r_hat > max(MAX_R_HAT, (1 + last_r_hat) / 2)
        return stalled or not r_hat < WILD

    def _growth_to_be_precise(self, tolerances: Tolerances) -> float:
        if any(call.too_close for call in self.fit.calls.values()):
            return math.inf
        draws = self.fit.draws
        shortfall = (PRECISION * max(draws.margin(name).relative_error(tolerances) for name in draws.parameters)) ** 2
        return 1.2 * shortfall if shortfall > 1 else 0


def _first_draws(engine: Engine, problem: Problem) -> int:
    if not (engine.sampler or engine.is_method):
        return ENOUGH_ESS
    count = BULK_DRAWS if engine.backend == "torch" else SERIAL_DRAWS
    return count // (2 if engine == HMC and problem.size > 500 else 1) // (4 if problem.size > LARGE_DATA else 1)


def first_trusted[Kind: Sample](task: Task[Kind], engine: Engine | None, request: Request) -> Kind:
    """This engine's fit, or else that of the first yardstick that can be trusted."""
    runs: list[Run[Kind]] = []
    for each in [engine] if engine else yardsticks_for(task.problem.outline.backends):
        try:
            runs.append(run := Run(each, task, replace(request, patient=bool(engine))))
        except RuntimeError:  # NUTS may find no point to start from, where Metropolis does
            if engine or each != NUTS:
                raise
            continue
        finally:
            request = replace(request, options={})  # they were meant for the first
        if len(runs) > 1:
            task.survey.learn([one.fit.origin.record for one in runs if one.fit.origin])
            run.fit.challenge(task.survey)
        if request.settles:
            run.settle(Tolerances())
        elif request.check:
            run.recover()
        if not request.check or run.fit.trusted:
            return run.fit
    return max(runs, key=lambda run: run.engine == NUTS).fit  # NUTS says more of what is wrong

"""Running several engines on one problem, and drawing until their verdicts are settled."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ppl_models.backends.nutpie_runs import compiling_worker
from ppl_models.core.errors import UntrustedFitWarning
from ppl_models.core.problem import Model
from ppl_models.core.tolerances import Tolerances
from ppl_models.engines import DEFAULT_ENGINES, ENGINES, YARDSTICKS, engines_named, yardsticks_for
from ppl_models.fitting import Progress, Run, Task, choose_seed, prepare
from ppl_models.models.regression import Regression

if TYPE_CHECKING:
    from ppl_models.checks.agreement import Agreement
    from ppl_models.results.comparison import Comparison
    from ppl_models.results.derived import Derived
    from ppl_models.results.fit import Fit

NUTS = YARDSTICKS[1]
UNSEATING = 0.1  # of the posterior. A reference that lacks less can still show what differs, though not what agrees


def compare(
    model: Model,
    data: Any = None,
    *,
    engines: Sequence[str] | str | None = None,
    seed: int | None = None,
    candidates: Any = None,
    decision: Any = None,
    tolerances: Tolerances | Mapping[str, float] | None = None,
    quantities: Sequence[str] | None = None,
    derived: Derived | None = None,
    reference: Any = None,
    rename: Mapping[str, str] | None = None,
    progress: Progress | None = None,
    parallel: bool = False,
) -> Comparison:
    """Fit a model with several engines, by default six, and judge each against the yardstick.

    A yardstick is added if none is asked for, unless a `reference` is given: any draws that `agree` reads, with
    their names changed by `rename`. `quantities` chooses what is compared, and `derived` adds functions of the draws.
    An engine that raises costs only its own row. With `parallel`, NUTS compiles in a second process, so a script
    needs an `if __name__ == "__main__"` guard.
    """
    asked = None if engines is None else engines_named(engines)
    seed, tolerances = choose_seed(seed), Tolerances.of(tolerances)
    problem, rule = prepare(model, data, candidates, decision)
    for name in asked or ():
        ENGINES[name].require(problem)
    asked = asked or [name for name in DEFAULT_ENGINES if ENGINES[name].backend in problem.backends]

    apart = parallel and NUTS in asked and len(asked) > 1 and isinstance(problem, Regression)
    with compiling_worker(problem) if apart else nullcontext() as worker:
        from ppl_models.files.draws import files_of
        from ppl_models.references import chosen_quantities, reference_fit

        task = Task(problem, rule, seed, progress, derived)
        chosen = chosen_quantities(task, quantities)
        handed_in = reference_fit(task, reference, rename, chosen)
        comparison = Panel(task, asked, tolerances, chosen, handed_in, worker).run()
    comparison.sources = files_of(reference)
    if comparison.reference is None:
        warnings.warn(f"There is no yardstick. {comparison.no_yardstick}", UntrustedFitWarning, stacklevel=2)
    return comparison


@dataclass
class Panel:
    """The engines at work on one problem."""

    task: Task
    asked: list[str]
    tolerances: Tolerances
    quantities: list[str] | None
    reference: Fit | None  # the user's yardstick
    worker: Executor | None  # in which NUTS runs
    runs: dict[str, Run] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    heard: set[str] = field(default_factory=set)  # by the survey
    judged: dict[tuple[Fit, Fit], Agreement] = field(default_factory=dict)

    def run(self) -> Comparison:
        self.add(sorted(self.asked, key=lambda name: name == NUTS))  # last, to give it time to compile
        while True:
            for name in [] if self.reference else yardsticks_for(self.task.problem):
                if not (self.trusted_yardsticks() or name in self.runs or name in self.failures):
                    self.add([name])
            comparison = self.comparison()
            if not self.draw_more(comparison):
                return comparison

    def add(self, names: list[str]) -> None:
        """Run these engines. Then their draws challenge every fit, and a sampler that lacks mass starts again."""
        for name in names:
            self._work(name)
            if name in self.runs and self.runs[name].fit.sampler and not self.runs[name].fit.own_doubts:
                self.task.problem.validate_at(self.runs[name].fit.values)
        if len(self.runs) + bool(self.reference) > 1:
            self.task.survey.learn([run.fit.raw for name, run in self.runs.items() if name not in self.heard])
            self.heard |= self.runs.keys()
        if YARDSTICKS[0] in self.runs and self.runs[YARDSTICKS[0]].fit.lack:
            self._work(YARDSTICKS[0])

    def _work(self, name: str, growth: float | None = None) -> bool:
        """Start an engine or have it draw more, until it is settled. Returns whether anything changed."""
        try:
            if name not in self.runs:
                self.runs[name] = Run(name, self.task, None, {}, {"worker": self.worker} if name == NUTS else {})
            elif growth and not self.runs[name].grow(growth):
                return False
            self.runs[name].settle(self.tolerances).trusted  # noqa: B018 - a fault in its diagnostics is its own too
        except Exception as error:
            self.runs.pop(name, None)
            self.failures[name] = f"{type(error).__name__}: {error}"
        return True

    def trusted_yardsticks(self) -> list[str]:
        return [name for name in yardsticks_for(self.task.problem) if name in self.runs and self.runs[name].fit.trusted]

    def comparison(self) -> Comparison:
        from ppl_models.results.comparison import Comparison

        fits = {self.reference.engine: self.reference} if self.reference else {}
        fits |= {name: self.runs[name].fit for name in ENGINES if name in self.runs}
        self.judged = {pair: found for pair, found in self.judged.items() if set(pair) <= set(fits.values())}
        result = Comparison(
            fits,
            self.reference.engine if self.reference else next(iter(self.trusted_yardsticks()), None),
            self.tolerances,
            dict(self.failures),
            engines=self.asked,
            repeatable=not (self.reference or self.quantities or self.task.derived),
            quantities=self.quantities,
            handed_in=bool(self.reference),
            judged=self.judged,
        )
        if objection := self.objection(result):
            return replace(result, reference=None, no_yardstick=objection)
        return result

    def objection(self, comparison: Comparison) -> str | None:
        """Why there can be no yardstick."""
        from ppl_models.report.words import describe_gap

        if fit := self.reference:
            unseated = fit.sampler and (fit.own_doubts or (fit.lack and fit.lack.share >= UNSEATING))
            return f"The reference cannot be trusted: {'; '.join(fit.doubts)}." if unseated else None
        if not comparison.reference:
            causes = {name: "; ".join(fit.doubts) for name, fit in comparison.fits.items()} | self.failures
            failing = (f"{name}: {causes[name]}." for name in YARDSTICKS if name in causes)
            return f"No sampler can be trusted. {' '.join(failing)}"
        for name in comparison.dissenters:
            return (
                f"Both samplers passed their diagnostics, yet {name} differs from {comparison.reference}: "
                f"{describe_gap(comparison.agreements[name].culprits[0])}."
            )
        return None

    def draw_more(self, comparison: Comparison) -> bool:
        """Of each open verdict's two sides, grow the one with the smaller ESS, or else the other."""
        for name, agreement in comparison.agreements.items():
            if agreement.growth and comparison.reference:
                if self.runs[name].fit.sampler and not self.runs[name].fit.trusted:
                    continue
                sides = [side for side in (name, comparison.reference) if side in self.runs]
                sides.sort(key=lambda side: self.runs[side].fit.ess)
                if any(self._work(side, 1.5 * agreement.growth) for side in sides):
                    return True
        return False

"""Running several engines on one problem, and drawing until their verdicts are settled."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ppl_models.backends.nutpie_runs import compiling_worker
from ppl_models.core.errors import InputError, UntrustedFitWarning
from ppl_models.core.problem import Model, Problem
from ppl_models.core.tolerances import Tolerances
from ppl_models.decision import Decision
from ppl_models.engines import DEFAULT_ENGINES, ENGINES, YARDSTICKS, engines_named
from ppl_models.fitting import Progress, Run, choose_seed, prepare
from ppl_models.models.regression import Regression

if TYPE_CHECKING:
    from ppl_models.results.comparison import Comparison

NUTS = YARDSTICKS[1]


def compare(
    model: Model,
    data: Any = None,
    *,
    engines: Sequence[str] | str | None = None,
    seed: int | None = None,
    candidates: Any = None,
    decision: Any = None,
    tolerances: Tolerances | Mapping[str, float] | None = None,
    progress: Progress | None = None,
    parallel: bool = False,
) -> Comparison:
    """Fit a model with several engines, by default six, and judge each against the yardstick.

    A yardstick is added if none is asked for. An engine that raises costs only its own row. With
    `parallel`, NUTS compiles in a second process, so a script needs an `if __name__ == "__main__"` guard.
    """
    asked = None if engines is None else engines_named(engines)
    seed, tolerances = choose_seed(seed), Tolerances.of(tolerances)
    problem, rule = prepare(model, data, candidates, decision)
    possible = [name for name, engine in ENGINES.items() if engine.backend in problem.backends]
    for name in asked or ():
        if name not in possible:
            raise InputError(f"{name} needs a declaration of the model that was not given.")
    asked = asked or [name for name in DEFAULT_ENGINES if name in possible]

    apart = parallel and NUTS in asked and len(asked) > 1 and isinstance(problem, Regression)
    with compiling_worker(problem) if apart else nullcontext() as worker:
        comparison = Panel(problem, rule, seed, tolerances, progress, worker).run(asked, possible)
    if comparison.reference is None:
        warnings.warn(f"There is no yardstick. {comparison.no_yardstick}", UntrustedFitWarning, stacklevel=2)
    return comparison


@dataclass
class Panel:
    """The engines at work on one problem."""

    problem: Problem
    rule: Decision | None
    seed: int
    tolerances: Tolerances
    progress: Progress | None
    worker: Executor | None  # in which NUTS runs
    runs: dict[str, Run] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def run(self, asked: list[str], possible: list[str]) -> Comparison:
        for name in sorted(asked, key=lambda name: name == NUTS):  # last, to give it time to compile
            self.add(name)
        while True:
            for name in YARDSTICKS:
                if name in possible and not self.trusted_yardsticks():
                    self.add(name)
            comparison = self.comparison(asked)
            if not self.draw_more(comparison):
                return comparison

    def add(self, name: str) -> None:
        if name not in self.runs and name not in self.failures:
            self._work(name)

    def _work(self, name: str, growth: float | None = None) -> bool:
        """Start an engine, or have it draw more. Returns whether anything changed."""
        try:
            if growth is None:
                options: dict[str, Any] = {"worker": self.worker} if name == NUTS and self.worker else {}
                self.runs[name] = Run(name, self.problem, self.rule, self.seed, self.progress, **options)
            elif not self.runs[name].grow(growth):
                return False
            self.runs[name].settle(self.tolerances)
            self.runs[name].fit.trusted  # noqa: B018 - so that a fault in its diagnostics is its own too
        except Exception as error:
            self.runs.pop(name, None)
            self.failures[name] = f"{type(error).__name__}: {error}"
        return True

    def trusted_yardsticks(self) -> list[str]:
        return [name for name in YARDSTICKS if name in self.runs and self.runs[name].fit.trusted]

    def comparison(self, asked: list[str]) -> Comparison:
        from ppl_models.report.words import describe_gap
        from ppl_models.results.comparison import Comparison

        fits = {name: self.runs[name].fit for name in ENGINES if name in self.runs}
        trusted = self.trusted_yardsticks()
        result = Comparison(fits, next(iter(trusted), None), self.tolerances, dict(self.failures), engines=asked)
        if not trusted:
            causes = {name: "; ".join(fit.doubts) for name, fit in fits.items()} | self.failures
            failing = (f"{name}: {causes[name]}." for name in YARDSTICKS if name in causes)
            result.no_yardstick = f"No sampler passed its diagnostics. {' '.join(failing)}"
        elif len(trusted) == 2 and (between := result.between(trusted[1], trusted[0])).verdict == "differs":
            result.reference = None
            result.no_yardstick = (
                f"Both samplers passed their diagnostics, yet {trusted[1]} differs from {trusted[0]}: "
                f"{describe_gap(between.culprits[0])}."
            )
        return result

    def draw_more(self, comparison: Comparison) -> bool:
        """Of each open verdict's two sides, grow the one with the smaller ESS, or else the other."""
        for name, agreement in comparison.agreements.items():
            if agreement.growth and comparison.reference:
                if self.runs[name].fit.sampler and not self.runs[name].fit.trusted:
                    continue
                sides = sorted((name, comparison.reference), key=lambda side: self.runs[side].fit.ess)
                if any(self._work(side, 1.5 * agreement.growth) for side in sides):
                    return True
        return False

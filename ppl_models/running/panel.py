"""Several engines on one problem, drawing until their verdicts are settled."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from ppl_models.checks.diagnostics import UNCONFIRMED
from ppl_models.checks.words import describe_gap
from ppl_models.core import described
from ppl_models.engines import ENGINES, METROPOLIS, NUTS, YARDSTICKS, yardsticks_for
from ppl_models.engines.engine import Engine, Job
from ppl_models.results.pairing import Judge
from ppl_models.results.sample import Sample
from ppl_models.results.verdicts import Verdicts
from ppl_models.running.run import Request, Run, Task

LOPSIDED = 3  # times the other side's ESS, from which more draws leave a gap's error much as it is
UNSEATING = 0.1  # of the posterior. A reference that lacks less can still show what differs, though not what agrees


@dataclass
class Panel[Kind: Sample]:
    task: Task[Kind]
    job: Job
    asked: list[Engine]
    judge: Judge
    reference: Kind | None  # the user's yardstick
    samplers: int = 1  # trusted ones to look for
    runs: dict[str, Run[Kind]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def run(self) -> Verdicts:
        if "pyro" not in self.task.problem.outline.backends:
            with suppress(Exception):  # each engine then says what is wrong
                self.task.problem.target()  # it compiles for them all, and so on no one's time
        self.add(sorted(self.asked, key=lambda engine: engine == NUTS))  # last, to give it time to compile
        while True:
            for engine in [] if self.reference else yardsticks_for(self.task.problem.outline.backends):
                if self._lacks_samplers() and engine.name not in self.runs | self.failures:
                    self.add([engine])
            self._find_a_second_sampler()
            self._fall_back_on_nuts()
            verdicts = self.verdicts()
            if not self.draw_more(verdicts):
                self._doubt_the_unconfirmed(verdicts)
                return verdicts

    @property
    def frugal(self) -> bool:
        """On a user's model, unless they chose the engines or the yardstick."""
        return self.task.problem.is_code and self.samplers > 1 and not self.reference

    def _lacks_samplers(self) -> bool:
        return len(self.trusted_samplers()) < self.samplers

    def _fall_back_on_nuts(self) -> None:
        """However it labours, if no other sampler could take its place."""
        if (run := self.runs.get(NUTS.name)) and run.laboured and self._lacks_samplers():
            run.request = replace(run.request, frugal=False)
            self.add([NUTS])
            self._find_a_second_sampler()

    def _find_a_second_sampler(self) -> None:
        """Metropolis may fail only for want of a good proposal, which the one trusted sampler can give it."""
        trusted, run = self.trusted_samplers(), self.runs.get(METROPOLIS.name)
        if len(trusted) == 1 < self.samplers and run and not run.fit.trusted and run.job.shown is None:
            with suppress(RuntimeError):  # no mixture fits those draws, so it stays as it was
                run.learn_from(self.runs[trusted[0]].fit)
            self.add([METROPOLIS])

    def _doubt_the_unconfirmed(self, verdicts: Verdicts) -> None:
        """Draws of any distribution pass R-hat, so a user's method is trusted only once it has agreed."""
        for name, run in self.runs.items():
            if run.engine.own and run.fit.sampler and verdicts.verdicts[name] != "agrees":
                run.fit.known_doubts = run.fit.doubted() or [UNCONFIRMED]

    @property
    def fits(self) -> dict[str, Kind]:
        handed_in = {self.reference.engine: self.reference} if self.reference else {}
        return handed_in | {name: self.runs[name].fit for name in [*ENGINES, *self.runs] if name in self.runs}

    def add(self, engines: list[Engine]) -> None:
        """Run these engines. Then their draws challenge every fit, and a sampler that lacks mass starts again."""
        for engine in engines:
            self._work(engine)
            fit = self.fits.get(engine.name)
            if fit and fit.origin and engine.sampler and not fit.doubted("diagnostics"):
                self.task.problem.validate(fit.origin.record.points[0])
        if len(self.fits) > 1:
            self.task.survey.learn([run.fit.origin.record for run in self.runs.values() if run.fit.origin])
            for fit in self.fits.values():
                fit.challenge(self.task.survey)
        if METROPOLIS.name in self.runs and self.runs[METROPOLIS.name].fit.doubted("lack"):
            self._work(METROPOLIS)

    def _work(self, engine: Engine, growth: float | None = None) -> bool:
        """Start an engine or have it draw more, until it is settled. Returns whether anything changed."""
        try:
            if engine.name not in self.runs:
                self.runs[engine.name] = Run(engine, self.task, Request({}, frugal=self.frugal), self.job)
            elif growth and not self.runs[engine.name].grow(growth):
                return False
            self.runs[engine.name].settle(self.judge.tolerances)
        except Exception as error:
            self.runs.pop(engine.name, None)
            self.failures[engine.name] = described(error)
        return True

    def trusted_samplers(self) -> list[str]:
        names = [engine.name for engine in yardsticks_for(self.task.problem.outline.backends)]
        trusted = [name for name in names if name in self.runs and self.runs[name].fit.trusted]
        return sorted((name for name in trusted if not self.runs[name].laboured), key=self._reluctance)

    def _reluctance(self, name: str) -> tuple[bool, bool]:
        """To make a sampler the yardstick: one that learned from another comes last, after one that was added."""
        return self.runs[name].job.shown is not None, self.runs[name].engine not in self.asked

    def verdicts(self) -> Verdicts:
        self.judge.forget_all_but(self.fits.values())
        yardstick = self.reference.engine if self.reference else next(iter(self.trusted_samplers()), None)
        names = [engine.name for engine in self.asked]
        found = Verdicts(self.fits, yardstick, None, self.judge, dict(self.failures), names)
        objection = self._to_reference(self.reference) if self.reference else self._to_samplers(found)
        return replace(found, no_yardstick=objection) if objection else found

    @staticmethod
    def _to_reference(fit: Kind) -> str | None:
        """Why the user's yardstick cannot be one."""
        unseated = fit.doubted("diagnostics") or any(lack.share >= UNSEATING for lack in fit.doubted("lack"))
        return f"The reference cannot be trusted: {'; '.join(fit.doubts)}." if fit.sampler and unseated else None

    def _to_samplers(self, found: Verdicts) -> str | None:
        """Why none of ours can."""
        if not found.yardstick:
            causes = {name: "; ".join(fit.doubts) for name, fit in found.fits.items()} | self.failures
            failing = (f"{each.name}: {causes[each.name]}." for each in YARDSTICKS if each.name in causes)
            return f"No sampler can be trusted. {' '.join(failing)}"
        if not found.dissenters:
            return None
        name = found.dissenters[0]
        gap = describe_gap(found.agreements[name].culprits[0])
        return f"Both samplers passed their diagnostics, yet {name} differs from {found.yardstick}: {gap}."

    def draw_more(self, verdicts: Verdicts) -> bool:
        """Of each open verdict's two sides, grow the one with the smaller ESS, or else the other."""
        for name, agreement in verdicts.agreements.items():
            if agreement.growth and verdicts.reference:
                if self.runs[name].laboured or (self.runs[name].fit.sampler and not self.runs[name].fit.trusted):
                    continue
                sides = [self.runs[side] for side in (name, verdicts.reference) if side in self.runs]
                sides.sort(key=lambda run: run.fit.ess)
                sides = [run for run in sides if run.fit.ess <= LOPSIDED * sides[0].fit.ess]
                if any(self._work(run.engine, 1.5 * agreement.growth) for run in sides):
                    return True
        return False


def on_trial[Kind: Sample](task: Task[Kind], engine: Engine, request: Request) -> Kind:
    """The fit of a user's method, which a yardstick must confirm."""
    run = Run(engine, task, request)
    panel = Panel(task, run.job, [engine], Judge(), None, runs={engine.name: run})
    if run.fit.sampler and not (request.check and panel.run().verdicts[engine.name] == "agrees"):
        run.fit.known_doubts = run.fit.known_doubts or [UNCONFIRMED]
    return run.fit

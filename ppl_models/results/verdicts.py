"""Several answers to one question, judged against a yardstick."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property

import pandas as pd

from ppl_models.checks.agreement import Agreement, Gap
from ppl_models.checks.diagnostics import Figures
from ppl_models.checks.survey import Evidence, Survey, survey_of
from ppl_models.decision import Call
from ppl_models.results.pairing import Judge
from ppl_models.results.sample import Sample


@dataclass(eq=False, repr=False)
class Verdicts:
    fits: Mapping[str, Sample]
    yardstick: str | None  # the fit that is meant to be one
    no_yardstick: str | None = None  # why it cannot be, or why there is none
    judge: Judge = field(default_factory=Judge)
    failures: Mapping[str, str] = field(default_factory=dict)
    engines: list[str] | None = None  # those asked for; None if the fits were handed in

    @property
    def reference(self) -> str | None:
        """The yardstick's name, if there is one."""
        return None if self.no_yardstick else self.yardstick

    @property
    def leading(self) -> Sample | None:
        """The yardstick or, for want of one, the fit that is shown in its place."""
        return self.fits[self.yardstick] if self.yardstick else next(iter(self.fits.values()), None)

    @property
    def handed_in(self) -> bool:
        """Whether the user chose the yardstick, from among other fits."""
        if self.engines is None:
            return len(self.fits) > 1
        return not (self.leading and self.leading.origin and self.leading.origin.engine)

    def between(self, name: str, other: str) -> Agreement:
        """How one fit stands against any other."""
        return self.judge.between(self.fits[name], self.fits[other])

    @cached_property
    def agreements(self) -> dict[str, Agreement]:
        def verdict_on(name: str) -> Agreement:
            if self.reference is None:
                return Agreement("inconclusive", message=self.no_yardstick)
            if name == self.reference:
                return Agreement("reference")
            agreement, yardstick = self.between(name, self.reference), self.fits[self.reference]
            if agreement.verdict == "agrees" and yardstick.sampler and (lacks := yardstick.doubted("lack")):
                message = f"It is like the reference, but {lacks[0].message}."
                return replace(agreement, verdict="inconclusive", message=message)
            return agreement

        failed = {name: Agreement("failed", message=message) for name, message in self.failures.items()}
        return {name: verdict_on(name) for name in self.fits} | failed

    @property
    def verdicts(self) -> dict[str, str]:
        """reference, agrees, differs, inconclusive or failed, for each engine."""
        return {name: agreement.verdict for name, agreement in self.agreements.items()}

    @property
    def dissenters(self) -> list[str]:
        """The trusted samplers that differ from the yardstick. Then one side is wrong, and nothing says which."""
        if not (self.leading and self.leading.sampler and self.leading.trusted):
            return []
        differing = [name for name, verdict in self.verdicts.items() if verdict == "differs"]
        return [name for name in differing if self.fits[name].is_witness]

    @property
    def cheapest(self) -> str | None:
        """Of the engines that agree with the yardstick, the one that took the least time."""
        seconds = {name: fit.seconds for name, fit in self.fits.items() if fit.seconds is not None}
        return min((name for name in seconds if self.verdicts[name] == "agrees"), key=seconds.__getitem__, default=None)

    @property
    def all_agree(self) -> bool:
        """Whether something was compared with the yardstick, and all of it agrees."""
        return set(self.on_trial.values()) == {"reference", "agrees"}

    @property
    def on_trial(self) -> dict[str, str]:
        """The verdicts, but for those on samplers that were only tried as the yardstick, and would not do."""
        if self.engines is None or self.reference is None:
            return self.verdicts
        asked = {*self.engines, self.reference, *(name for name, fit in self.fits.items() if fit.is_witness)}
        return {name: verdict for name, verdict in self.verdicts.items() if name in asked}

    @property
    def decisions(self) -> dict[str, Call]:
        """The yardstick's."""
        if not (self.leading and self.leading.calls):
            return {}
        if self.reference and not self.dissenters:
            return self.leading.decisions
        cause = self.no_yardstick or f"{self.dissenters[0]} differs from {self.reference}, and both are trusted."
        calls = {subject: replace(call, value=None) for subject, call in self.leading.calls.items()}
        return {subject: call.undecided(f"There is no yardstick. {cause}") for subject, call in calls.items()}

    @cached_property
    def evidence(self) -> Evidence | None:
        """The log evidence, from the yardstick's draws."""
        return self.evidence_by(None)

    def evidence_by(self, survey: Survey | None) -> Evidence | None:
        fit = self.leading
        if not (self.reference and fit and fit.origin and fit.problem and fit.sampler and fit.trusted):
            return None
        return (survey or survey_of(fit.problem, fit.origin.seed)).evidence(fit.origin.record)

    def diagnostics(self, name: str) -> Figures:
        """A fit's own diagnostics, and for VI its KL divergence from the posterior, in nats."""
        fit, theirs = self.fits[name], self.leading and self.leading.origin
        same_problem = fit.origin and theirs and fit.origin.outline is theirs.outline
        if fit.diagnostics["elbo"] is None or not (same_problem and self.evidence):
            return fit.diagnostics | {"kl": None}
        return fit.diagnostics | {"kl": max(self.evidence.log_evidence - fit.diagnostics["elbo"], 0)}

    def gaps(self) -> pd.DataFrame:
        """Every gap from the yardstick with its Monte Carlo error and tolerance, each engine's largest first."""
        rows = [{"engine": name} | asdict(gap) for name, each in self.agreements.items() for gap in each.gaps]
        return pd.DataFrame(rows, columns=["engine", *Gap.__match_args__])

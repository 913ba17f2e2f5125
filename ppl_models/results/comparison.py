"""Several answers to one question, judged against a yardstick."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ppl_models.backends.threads import one_thread
from ppl_models.checks.agreement import Agreement, Gap
from ppl_models.core.problem import Note
from ppl_models.core.tolerances import Tolerances
from ppl_models.decision import Call
from ppl_models.results.fit import Fit
from ppl_models.results.pairing import UNSHARED, judge_pair

if TYPE_CHECKING:
    from ppl_models.checks.evidence import Evidence
    from ppl_models.files.analysis import Analysis


@dataclass(eq=False, repr=False)
class Comparison:
    """`reference` names the yardstick. If there is none, `no_yardstick` says why."""

    fits: dict[str, Fit]
    reference: str | None
    tolerances: Tolerances = field(default_factory=Tolerances)
    failures: dict[str, str] = field(default_factory=dict)
    no_yardstick: str | None = None
    engines: list[str] | None = None  # those asked for; None if this is one fit alone
    repeatable: bool = True  # whether one analysis file could make it again
    quantities: list[str] | None = None  # those that the user chose to compare
    handed_in: bool = False  # whether the user chose the yardstick
    stand_in: str | None = None  # the fit that is shown for want of a yardstick
    sources: list[Path] = field(default_factory=list)  # the files that were read, which saving must spare
    judged: dict[tuple[Fit, Fit], Agreement] = field(default_factory=dict)

    @classmethod
    def of_one(cls, fit: Fit) -> Comparison:
        return cls({fit.engine: fit}, fit.engine)

    def between(self, name: str, other: str) -> Agreement:
        """How one fit stands against any other."""
        pair = self.fits[name], self.fits[other]
        if pair not in self.judged:
            with one_thread():
                self.judged[pair] = judge_pair(*pair, self.quantities, self.tolerances)
        return self.judged[pair]

    @cached_property
    def agreements(self) -> dict[str, Agreement]:
        def verdict_on(name: str) -> Agreement:
            if self.reference is None:
                return Agreement("inconclusive", message=self.no_yardstick)
            if name == self.reference:
                return Agreement("reference")
            agreement, lack = self.between(name, self.reference), self.fits[self.reference].lack
            if agreement.verdict == "agrees" and lack and self.fits[self.reference].sampler:
                return replace(agreement, verdict="inconclusive", message=f"It is like the reference, but {lack}.")
            return agreement

        failed = {name: Agreement("failed", message=message) for name, message in self.failures.items()}
        return {name: verdict_on(name) for name in self.fits} | failed

    @property
    def verdicts(self) -> dict[str, str]:
        """reference, agrees, differs, inconclusive or failed, for each engine."""
        return {name: agreement.verdict for name, agreement in self.agreements.items()}

    @property
    def leading(self) -> Fit | None:
        """The yardstick or, for want of one, the fit that is shown in its place."""
        name = self.reference or self.stand_in
        return self.fits[name] if name else next(iter(self.fits.values()), None)

    @property
    def dissenters(self) -> list[str]:
        """The trusted samplers that differ from the yardstick. Then one side is wrong, and nothing says which."""
        if not (self.leading and self.leading.sampler and self.leading.trusted):
            return []
        differing = [name for name, verdict in self.verdicts.items() if verdict == "differs"]
        return [name for name in differing if self.fits[name].sampler and self.fits[name].trusted]

    @property
    def all_agree(self) -> bool:
        """Whether something was compared with the yardstick, and all of it agrees."""
        return set(self.verdicts.values()) == {"reference", "agrees"}

    @property
    def decisions(self) -> dict[str, Call]:
        """The yardstick's."""
        if not (self.leading and self.leading.calls):
            return {}
        if self.reference and not self.dissenters:
            return self.leading.decisions
        cause = self.no_yardstick or f"{self.dissenters[0]} differs from {self.reference}, and both are trusted."
        reason = f"There is no yardstick. {cause}"
        undecided = {"decision": "undecided", "value": None, "reason": reason}
        return {subject: replace(call, **undecided) for subject, call in self.leading.calls.items()}  # type: ignore[arg-type]

    @property
    def notes(self) -> list[Note]:
        return self.leading.notes if self.leading else []

    @property
    def unshared(self) -> dict[str, list[str]]:
        """For each fit, the quantities that only it or only the yardstick has, and so were not compared."""
        lonely = {
            name: [quantity for quantity, reason in agreement.left_out.items() if reason == UNSHARED]
            for name, agreement in self.agreements.items()
        }
        return {name: quantities for name, quantities in lonely.items() if quantities}

    @cached_property
    def evidence(self) -> Evidence | None:
        """The log evidence, from the yardstick's draws."""
        fit = self.leading
        if not (self.reference and fit and fit.origin and fit.sampler and fit.trusted):
            return None
        return fit.origin.survey.evidence(fit.origin.raw)

    def diagnostics(self, name: str) -> dict[str, Any]:
        """A fit's own diagnostics, and for VI its KL divergence from the posterior, in nats."""
        fit, yardstick = self.fits[name], self.leading
        elbo = fit.diagnostics["elbo"]
        same_problem = elbo is not None and yardstick and fit.problem is yardstick.problem
        return fit.diagnostics | {
            "kl": max(self.evidence.log_evidence - elbo, 0) if same_problem and self.evidence else None
        }

    def gaps(self) -> pd.DataFrame:
        """Every gap from the yardstick with its Monte Carlo error and tolerance, each engine's largest first."""
        rows = [{"engine": name} | asdict(gap) for name, each in self.agreements.items() for gap in each.gaps]
        return pd.DataFrame(rows, columns=["engine", *Gap.__match_args__])

    def assert_agrees(self) -> None:
        """Raise an AssertionError that explains itself unless there are other fits, and all agree."""
        from ppl_models.report.words import explain

        if not self.all_agree:
            others = [name for name, verdict in self.verdicts.items() if verdict not in ("agrees", "reference")]
            reasons = "\n".join(f"{name}: {self.verdicts[name]}. {explain(self, name)}" for name in others)
            raise AssertionError(reasons or f"Nothing was compared: only the yardstick, {self.reference}, ran.")

    def save(
        self, folder: str | PathLike[str], *, inputs: Iterable[Path] = (), analysis: Analysis | None = None
    ) -> Path:
        """Write the report, the results, the draws and the analysis file. Returns the report's path."""
        from ppl_models.files.results import save

        return save(self, Path(folder), inputs, analysis)

    def __repr__(self) -> str:
        from ppl_models.report import comparison_page, terminal

        return terminal.render(comparison_page.brief(self))

    def _repr_html_(self) -> str:
        from ppl_models.report import comparison_page, html

        return html.fragment(comparison_page.brief(self))

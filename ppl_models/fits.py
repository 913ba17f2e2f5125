"""The objects that users get back: results that can review, show and save themselves."""

from collections.abc import Iterable
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from ppl_models.core import Note
from ppl_models.decision import Call
from ppl_models.files import netcdf, results
from ppl_models.files.analysis import Analysis
from ppl_models.report import comparison_page, fit_page
from ppl_models.report.html import Shown
from ppl_models.report.page import Page
from ppl_models.report.words import explain
from ppl_models.results.sample import Sample
from ppl_models.results.verdicts import Verdicts
from ppl_models.running.review import Review


class Fit(Sample, Shown):
    """Draws of every quantity, each an array (chain, draw), and what follows from them.

    It is plain data, and can be sent to another process.
    """

    @cached_property
    def review(self) -> Review:
        """The checks of the model and of the priors, each run when it is first asked for."""
        return Review(self)

    @property
    def decisions(self) -> dict[str, Call]:
        """The calls. One is undecided if the fit cannot be trusted, or if a check fails and a mended model differs."""
        calls = super().decisions
        return self.review.standing(calls) if calls else calls

    @property
    def notes(self) -> list[Note]:
        """Reasons to doubt the conclusion, however well it was computed. This may refit with other priors."""
        return self.review.notes

    def to_arviz(self, log_likelihood: bool = True) -> Any:
        """The draws and the observed data, as the installed ArviZ takes them. A huge log likelihood thins the draws."""
        return netcdf.for_arviz(netcdf.to_tree(self, log_likelihood))

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write the report, the results, the draws and the analysis file. Returns the report's path."""
        return Comparison({self.engine: self}, self.engine).save(folder)

    def __getstate__(self) -> dict[str, object]:
        if self.problem and self.problem.is_code:  # it stays behind, so its checks run now
            _ = self.review.predictive, self.review.loo
        return super().__getstate__()

    def page(self) -> Page:
        return fit_page.page(self.review)


class Comparison(Verdicts, Shown):
    """Several `fits`, by name. `reference` names the yardstick; if there is none, `no_yardstick` says why."""

    fits: dict[str, Fit]

    @property
    def review(self) -> Review | None:
        """The yardstick's."""
        return self.leading.review if isinstance(self.leading, Fit) else None

    @property
    def notes(self) -> list[Note]:
        return self.review.notes if self.review else []

    def assert_agrees(self) -> None:
        """Raise an AssertionError that explains itself unless there are other fits, and all agree."""
        if not self.all_agree:
            others = [name for name, verdict in self.on_trial.items() if verdict not in ("agrees", "reference")]
            reasons = "\n".join(f"{name}: {self.verdicts[name]}. {explain(self, name)}" for name in others)
            raise AssertionError(reasons or f"Nothing was compared: only the yardstick, {self.reference}, ran.")

    def save(
        self, folder: str | PathLike[str], *, inputs: Iterable[Path] = (), analysis: Analysis | None = None
    ) -> Path:
        """Write the report, the results, the draws and the analysis file. Returns the report's path."""
        return results.save(self, self.review, Path(folder), inputs, analysis)

    def page(self) -> Page:
        return comparison_page.brief(self, self.review)

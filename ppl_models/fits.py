"""The objects that users get back: results that can review, show and save themselves."""

import warnings
from collections.abc import Iterable
from functools import cached_property
from os import PathLike
from pathlib import Path

import pandas as pd
from xarray import DataTree

from ppl_models.core import (
    SEVERAL,
    ExtrapolationWarning,
    InputError,
    Keys,
    MisfitWarning,
    Note,
    UntrustedFitWarning,
    as_list,
)
from ppl_models.decision import Call
from ppl_models.files import netcdf, results
from ppl_models.files.analysis import Analysis
from ppl_models.models.logistic.linear import Linear
from ppl_models.models.regression import Regression
from ppl_models.report import comparison_page, fit_page
from ppl_models.report.html import Shown
from ppl_models.report.page import Page
from ppl_models.report.words import explain
from ppl_models.results.assurance import Confirmation, Trial
from ppl_models.results.predicting import held_out_scores, predict
from ppl_models.results.sample import Origin, Sample
from ppl_models.results.sizing import SampleSize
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

    def predict(
        self, new_rows: object, kind: str = "mean", *, new_groups: bool = False, drop_incomplete: bool = False
    ) -> pd.DataFrame:
        """For each new row: `mean`, `sd`, `median`, `lower`, `upper`, and whether it is an `extrapolation`.

        They are of its mean response, or with `kind="observation"` of a new outcome. The rows need only the raw
        predictors. With `new_groups`, or with no column of groups, a group is drawn like the known ones.
        """
        problem, origin = self.built_in("Prediction")
        return predict(problem, origin.record, new_rows, kind, new_groups, drop_incomplete, origin.seed)

    def assurance(self, dose: object, n: object, **trial: object) -> float | pd.DataFrame:
        """The chance that a trial of this `dose` and placebo, with `n` subjects an arm, passes a one-sided test.

        Lists give a table, with a row for each dose and size. The keywords are `better`, `alpha`, another dose or the
        comparator to test `against`, a known `group`, the subjects' `sd`, and each one's `exposure`.
        """
        trials = [self._confirmation(each, trial) for each in as_list(dose)]
        rows = [(each.dose, size, *each.assurance(size)) for each in trials for size in as_list(n)]
        if isinstance(dose, SEVERAL) or isinstance(n, SEVERAL):
            return pd.DataFrame(rows, columns=["dose", "n", "assurance", "error"])
        return rows[0][2]

    def sample_size(self, dose: object, assurance: float = 0.8, **trial: object) -> SampleSize:
        """The fewest subjects an arm that give such a trial this assurance."""
        return self._confirmation(dose, trial).sample_size(assurance)

    def _confirmation(self, dose: object, trial: Keys) -> Confirmation:
        problem, origin = self.built_in("An assurance")
        better = trial.get("better") or (origin.rule and origin.rule.better)
        if not better:
            raise InputError("Say which way the response improves: `better` (--better) is 'higher' or 'lower'.")
        trial["better"] = better
        found = Confirmation(problem, origin.record, dose, Trial(**trial), origin.seed)
        for note in found.notes:
            warnings.warn(note.message, ExtrapolationWarning, stacklevel=3)
        return found

    def performance(self, held_out: object = None, *, drop_incomplete: bool = False) -> pd.DataFrame:
        """A risk model's `auc`, `brier` and `calibration_slope`, by leave-one-out and on any `held_out` table."""
        problem, origin = self.built_in("Performance")
        if not isinstance(problem.mean, Linear):
            raise InputError("The AUC, the Brier score and the calibration slope belong to the logistic model.")
        if not self.review.performance:
            raise InputError(f"The fit cannot be trusted, and so is not scored: {'; '.join(self.doubts)}.")
        rows = {"leave-one-out": self.review.performance}
        if held_out is not None:
            rows["held out"] = held_out_scores(problem, origin.record, held_out, drop_incomplete)
        return pd.DataFrame.from_dict(rows, orient="index")

    def built_in(self, purpose: str) -> tuple[Regression, Origin]:
        """What further questions are put to. It warns of what their answers would inherit."""
        if not (isinstance(self.problem, Regression) and self.origin):
            raise InputError(f"{purpose} needs the fit of a built-in model.")
        warn_unless_trusted(self, 4)
        if causes := [check.cause for check in self.review.predictive if check.cause]:
            warnings.warn(f"The model does not describe its own data. {causes[0]}", MisfitWarning, stacklevel=3)
        return self.problem, self.origin

    def to_arviz(self, log_likelihood: bool = True) -> DataTree:
        """The draws and the observed data, as ArviZ takes them. A huge log likelihood thins the draws."""
        return netcdf.to_tree(self, log_likelihood)

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write the report, the results, the draws and the analysis file. Returns the report's path."""
        return Comparison({self.engine: self}, self.engine).save(folder)

    def __getstate__(self) -> dict[str, object]:
        if self.problem and self.problem.is_code:  # it stays behind, so its checks run now
            _ = self.review.predictive, self.review.loo
        return super().__getstate__()

    def page(self) -> Page:
        return fit_page.page(self.review)


def warn_unless_trusted(fit: Fit, depth: int = 3) -> None:
    if not fit.trusted:
        warnings.warn(f"The {fit.engine} fit cannot be trusted: {'; '.join(fit.doubts)}.", UntrustedFitWarning, depth)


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

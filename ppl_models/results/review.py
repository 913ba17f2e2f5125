"""Whether a well-computed answer should be believed."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from ppl_models.checks.predictive import Loo, PredictiveCheck, loo, predictive_checks
from ppl_models.checks.sensitivity import Sensitivity, power_scaling, sensitivity
from ppl_models.core.problem import Note
from ppl_models.core.text import in_words
from ppl_models.models.regression import Baseline, Regression

if TYPE_CHECKING:
    from ppl_models.results.fit import Fit


class Review:
    """Checks that need the posterior are run only on a trusted fit of a built-in model."""

    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        self.problem = fit.problem if isinstance(fit.problem, Regression) else None
        self.checkable = self.problem if self.problem and fit.trusted else None

    @cached_property
    def baseline(self) -> Baseline | None:
        return self.problem.baseline() if self.problem else None

    @cached_property
    def predictive(self) -> list[PredictiveCheck]:
        return predictive_checks(self.checkable, self.fit.values) if self.checkable else []

    @cached_property
    def loo(self) -> Loo | None:
        return loo(self.checkable, self.fit.values) if self.checkable else None

    @cached_property
    def power_scaling(self) -> pd.DataFrame | None:
        return power_scaling(self.checkable, self.fit.values) if self.checkable else None

    @cached_property
    def with_default_priors(self) -> Regression | None:
        """None if the priors are the defaults already."""
        if not self.problem:
            return None
        default = self.problem.with_default_priors()
        return None if default.explicit_priors() == self.problem.explicit_priors() else default

    @cached_property
    def sensitivity(self) -> Sensitivity | None:
        """None if there is nothing to refit, or if either fit cannot be trusted."""
        if not (self.checkable and self.with_default_priors and self.fit.origin):
            return None
        refit = self.fit.origin.refit(self.with_default_priors)
        return sensitivity(self.fit, refit) if refit.trusted else None

    @cached_property
    def notes(self) -> list[Note]:
        if not self.problem:
            return list(self.fit.problem.cautions) if self.fit.problem else []
        notes = self.problem.notes(self.fit.draws)
        if failed := [check.what for check in self.predictive if check.failed]:
            message = (
                f"The model does not describe these data: it misses {in_words(failed)} by more than chance "
                "explains. Its estimates and intervals may mislead; look at the fit before using them."
            )
            notes.append(Note("misfit", message))
        notes += self.sensitivity.notes() if self.sensitivity else []
        if not self.checkable or (self.with_default_priors and not self.sensitivity):
            skipped = (
                "The model's fit and the priors' influence were" if not self.checkable else "The priors' influence was"
            )
            notes.append(Note("not-checked", f"{skipped} not checked, since a fit that it needs cannot be trusted."))
        if dropped := self.problem.table.dropped:
            message = (
                f"{dropped} were incomplete and were left out, as asked. That biases the "
                "answer if a value's being missing is related to the outcome."
            )
            notes.append(Note("rows-dropped", message))
        return notes

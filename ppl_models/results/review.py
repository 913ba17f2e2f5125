"""Whether a well-computed answer should be believed."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from ppl_models.checks.loo import Loo, loo
from ppl_models.checks.predictive import PredictiveCheck, predictive_checks
from ppl_models.checks.sensitivity import Sensitivity, power_scaling, resampled, sensitivity
from ppl_models.core.draws import Draws
from ppl_models.core.problem import Note
from ppl_models.core.text import in_words
from ppl_models.models.regression import Baseline, Regression

if TYPE_CHECKING:
    from ppl_models.results.fit import Fit

DEFAULTS = "the default priors"
RESCALED = {"narrower defaults": 0.5, "wider defaults": 2.0}
FOLLOWS = 1.6  # the growth of an sd between those two, of the 4 by which the prior's grows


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
    def other_priors(self) -> dict[str, Regression]:
        """The problem with each other set of priors that is worth a try, by its description."""
        if not (problem := self.problem):
            return {}
        others = {DEFAULTS: problem.with_default_priors()}
        others |= {words: problem.with_rescaled_defaults(factor) for words, factor in RESCALED.items()}
        return {words: each for words, each in others.items() if each.explicit_priors() != problem.explicit_priors()}

    @cached_property
    def sensitivities(self) -> dict[str, Sensitivity | None]:
        """None where a fit cannot be trusted."""
        fits = {words: self._fit_with(each) if self.checkable else None for words, each in self.other_priors.items()}
        return {words: sensitivity(self.fit, fit) if fit else None for words, fit in fits.items()}

    def _fit_with(self, other: Regression) -> Fit | None:
        fit, origin = self.fit, self.fit.origin
        assert origin and self.problem
        if fit.sampler and (values := resampled(self.problem, other, origin.raw.values.cpu())) is not None:
            return type(fit).of(fit.engine, replace(origin, problem=other, raw=Draws(values)), None)
        refit = origin.refit(other)
        return refit if refit.trusted else None

    @property
    def sensitivity(self) -> Sensitivity | None:
        """To the default priors, in place of the stated ones."""
        return self.sensitivities.get(DEFAULTS)

    @property
    def following_priors(self) -> list[str]:
        """The parameters whose posteriors widen much as their default priors do."""
        narrow, wide = (self.sensitivities.get(words) for words in RESCALED)
        return (
            [name for name, sd in wide.widths.items() if sd > FOLLOWS * narrow.widths[name]] if narrow and wide else []
        )

    @cached_property
    def notes(self) -> list[Note]:
        if not self.problem:
            return list(self.fit.problem.cautions) if self.fit.problem else []
        notes = self.problem.notes(self.fit.draws)
        if causes := [check.cause for check in self.predictive if check.cause]:
            advice = "The estimates and their intervals may mislead; look at the fit before using them."
            notes.append(Note("misfit", " ".join(["The model does not describe these data.", *causes[:3], advice])))
        findings = {words: each.findings() for words, each in self.sensitivities.items() if each}
        if sentences := [f"With {words}, {in_words(found)}." for words, found in findings.items() if found]:
            notes.append(Note("prior-sensitive", " ".join(["The answer rests on the priors.", *sentences])))
        if not self.checkable or len(findings) < len(self.sensitivities):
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

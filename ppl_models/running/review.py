"""Whether a well-computed answer should be believed."""

from collections.abc import Mapping
from functools import cached_property

import pandas as pd

from ppl_models.checks.agreement import Agreement, Tolerances, judge
from ppl_models.checks.loo import Loo, loo
from ppl_models.checks.performance import Scores, leave_one_out
from ppl_models.checks.predictive import PredictiveCheck, predictive_checks
from ppl_models.checks.replicates import custom_loo, replicate_checks
from ppl_models.core import Baseline, Note, Record, in_words
from ppl_models.decision import Call
from ppl_models.engines import NUTS
from ppl_models.engines.engine import Engine
from ppl_models.models.custom.problem import CustomProblem
from ppl_models.models.dose_response import notes as dose_notes
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.logistic import notes as logistic_notes
from ppl_models.models.regression import Regression, classical_fit
from ppl_models.models.variants import with_default_priors, with_rescaled_defaults
from ppl_models.results.pairing import Judge
from ppl_models.results.sample import Sample
from ppl_models.results.sensitivity import Sensitivity, power_scaling, resampled, sensitivity
from ppl_models.running import following
from ppl_models.running.averaging import reweighed
from ppl_models.running.run import Progress, Request, Task, first_trusted

DEFAULTS = "the default priors"
RESCALED = {"narrower defaults": 0.5, "wider defaults": 2.0}
FOLLOWS = 1.6  # the growth of an sd between those two, of the 4 by which the prior's grows
AWAITED = (
    "The priors' influence has not been checked in full, since that takes further fits. Ask for `fit.notes`, which "
    "runs them, before you act on this."
)


class Review:
    """Each check runs when it is first asked for. Those of the posterior need a trusted fit."""

    def __init__(self, fit: Sample) -> None:
        self.fit = fit
        self.problem = fit.problem if isinstance(fit.problem, Regression) else None
        self.checkable = self.problem if self.problem and fit.trusted else None
        self.followed: following.FollowUp | None = None
        self.recorded_notes: list[Note] | None = None  # of a fit that was saved, which spare it its refits
        self.recorded_calls: dict[str, Call] | None = None
        self._reweighed: dict[tuple[float, ...], tuple[dict[str, Call], Agreement]] = {}

    @property
    def record(self) -> Record:
        assert self.fit.origin
        return self.fit.origin.record

    @cached_property
    def baseline(self) -> Baseline | None:
        return classical_fit(self.problem) if self.problem else None

    @cached_property
    def predictive(self) -> list[PredictiveCheck]:
        if self.fit.origin and isinstance(self.fit.problem, CustomProblem) and self.fit.trusted:
            return replicate_checks(self.fit.problem, self.record, self.fit.origin.seed)
        return predictive_checks(self.checkable, self.record) if self.checkable else []

    @property
    def _awaits_follow_up(self) -> bool:
        if self.followed or not (self.checkable and isinstance(self.checkable.mean, Curve)):
            return False
        return following.first_mend(self.checkable, self.predictive) is not None

    def follow_up(self, progress: Progress | None = None) -> following.FollowUp | None:
        """If a check fails and there is a call to make, the fit of a model that mends it. This runs an engine."""
        if self.checkable and (origin := self.fit.origin) and origin.rule and self._awaits_follow_up:
            self.followed = following.follow_up(self.checkable, self.predictive, origin.rule, origin.seed, progress)
        return self.followed

    def standing(self, calls: dict[str, Call]) -> dict[str, Call]:
        """Those that a mended model would not make are undecided, and so are all if the curve cannot bear them."""
        if self.recorded_calls is not None:
            return self.recorded_calls
        if not (self.checkable and isinstance(curve := self.checkable.mean, Curve)):
            return calls
        if self.followed:
            calls = {subject: self.followed.upon(subject, call) for subject, call in calls.items()}
        reason = dose_notes.past_the_rate(curve, self.fit.draws, curve.quantities.wanted)
        if following.is_astray(self.followed.checks if self.followed else self.predictive):
            reason = following.ASTRAY
        reason = following.AWAITED if self._awaits_follow_up else reason
        return {
            name: call.undecided(reason) if reason and call.decision != "undecided" else call
            for name, call in calls.items()
        }

    def with_weights(self, weights: Mapping[str, float], tolerances: Tolerances) -> tuple[dict[str, Call], Agreement]:
        """The calls if each shape kept its draws and had another weight, and how the estimates would stand."""
        assert self.problem and self.fit.origin
        if (key := tuple(weights.values())) not in self._reweighed:
            other = self._task(self.problem).answer(reweighed(self.problem, self.record, key, self.fit.origin.seed))
            estimates = [name for name, scale in self.fit.draws.scales.items() if scale not in (None, "weight")]
            gaps = Judge(tolerances, estimates).between(other, self.fit).gaps
            self._reweighed[key] = other.calls, judge(gap for gap in gaps if not gap.joint)
        return self._reweighed[key]

    @cached_property
    def loo(self) -> Loo | None:
        if isinstance(self.fit.problem, CustomProblem) and self.fit.trusted:
            return custom_loo(self.fit.problem, self.record)
        return loo(self.checkable, self.record) if self.checkable else None

    @cached_property
    def performance(self) -> Scores | None:
        """Of a risk model, by leave-one-out."""
        if not (self.checkable and self.loo) or isinstance(self.checkable.mean, Curve):
            return None
        return leave_one_out(self.checkable, self.record, self.loo)

    @cached_property
    def power_scaling(self) -> pd.DataFrame | None:
        return power_scaling(self.checkable, self.record) if self.checkable else None

    @cached_property
    def other_priors(self) -> dict[str, Regression]:
        """The problem with each other set of priors that is worth a try, by its description."""
        if not (problem := self.problem):
            return {}
        others = {DEFAULTS: with_default_priors(problem)}
        others |= {words: with_rescaled_defaults(problem, factor) for words, factor in RESCALED.items()}
        return {words: each for words, each in others.items() if each.priors.explicit != problem.priors.explicit}

    @cached_property
    def _tried(self) -> dict[str, Sensitivity | None]:
        """At first, what reweighting can tell. None where a fit cannot be trusted."""
        if not self.checkable:
            return dict.fromkeys(self.other_priors)
        found: dict[str, Sensitivity | None] = {}
        for words, other in self.other_priors.items() if self.fit.sampler else ():
            if record := resampled(self.record, self.checkable.priors, other.priors):
                found[words] = self._beside(self._task(other).answer(record), other)
        return found

    def refit(self, progress: Progress | None = None) -> dict[str, Sensitivity | None]:
        """With each set of priors that reweighting cannot reach, and with a mended model. This runs engines."""
        self.follow_up(progress)
        for words, other in self.other_priors.items():
            if words not in self._tried:
                fit = first_trusted(self._task(other, progress), *self._like_for_like())
                self._tried[words] = self._beside(fit, other) if fit.trusted else None
        return {words: self._tried[words] for words in self.other_priors}

    def _like_for_like(self) -> tuple[Engine | None, Request]:
        """An approximation's own error must not pass for the effect of a prior."""
        assert self.fit.origin
        engine, request = self.fit.origin.engine, Request.of(self.fit.origin.options)
        # A method knows no other priors, and a guide stays behind when its fit travels.
        repeatable = engine and not engine.is_method and (engine.settings or not engine.own)
        if repeatable and not self.fit.sampler:
            return engine, request
        return NUTS if engine == NUTS else None, Request({})

    def _task(self, other: Regression, progress: Progress | None = None) -> Task[Sample]:
        assert self.fit.origin
        return Task(Sample, other, self.fit.origin.rule, self.fit.origin.seed, progress)

    def _beside(self, fit: Sample, other: Regression) -> Sensitivity:
        assert self.problem
        return sensitivity(self.fit, fit, self.problem.priors.explicit | other.priors.explicit)

    @property
    def sensitivities(self) -> dict[str, Sensitivity | None]:
        """None where a fit cannot be trusted."""
        return self.refit()

    @property
    def following_priors(self) -> list[str]:
        """The parameters whose posteriors widen much as their default priors do."""
        narrow, wide = (self.sensitivities.get(words) for words in RESCALED)
        if not (narrow and wide):
            return []
        return [name for name, sd in wide.widths.items() if sd > FOLLOWS * narrow.widths[name]]

    @property
    def notes(self) -> list[Note]:
        if self.recorded_notes is None:
            self.refit()
        elif self.recorded_calls is None:
            self.follow_up()
        return self.notes_so_far()

    @cached_property
    def _of_model(self) -> list[Note]:
        if not self.problem:
            notes = list(self.fit.origin.outline.cautions) if self.fit.origin else []
        elif isinstance(mean := self.problem.mean, Curve):
            notes = dose_notes.notes(mean, self.problem.observed, self.fit.draws)
        else:
            notes = logistic_notes.notes(mean, self.problem.observed, self.baseline.separated if self.baseline else ())
        return notes

    def _misfit(self) -> list[Note]:
        causes = [check.cause for check in self.predictive if check.cause]
        advice = ["The estimates and their intervals may mislead; look at the fit before using them."]
        if self.followed:
            advice.append(self.followed.words())
        elif self.checkable and (mend := following.first_mend(self.checkable, self.predictive)):
            advice.append(f"Try {mend}.")
        message = " ".join(["The model does not describe these data.", *causes[:3], *advice])
        return [Note("misfit", message)] if causes else []

    @property
    def notes_on_the_data(self) -> list[Note]:
        return [*self._of_model, *self._misfit()]

    def notes_so_far(self) -> list[Note]:
        """Without running an engine."""
        if self.recorded_notes is not None:  # an earlier version may have made fewer checks
            kinds = {note.kind for note in self.recorded_notes}
            return [*(note for note in self._misfit() if note.kind not in kinds), *self.recorded_notes]
        notes, tried = self.notes_on_the_data, self._tried
        findings = {words: each.findings() for words in self.other_priors if (each := tried.get(words))}
        if sentences := [f"With {words}, {in_words(found)}." for words, found in findings.items() if found]:
            notes.append(Note("prior-sensitive", " ".join(["The answer rests on the priors.", *sentences])))
        cause = "not checked, since a fit that it needs cannot be trusted."
        if self.problem and not self.checkable:
            notes.append(Note("not-checked", f"The model's fit and the priors' influence were {cause}"))
        elif len(findings) < len(tried):
            notes.append(Note("not-checked", f"The priors' influence was {cause}"))
        elif len(tried) < len(self.other_priors):
            notes.append(Note("not-checked", AWAITED))
        if self.problem and (dropped := self.problem.table.dropped):
            bias = "That biases the answer if a value's being missing is related to the outcome."
            notes.append(Note("rows-dropped", f"{dropped} were incomplete and were left out, as asked. {bias}"))
        return notes

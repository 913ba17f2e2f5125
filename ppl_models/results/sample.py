"""One set of draws, with its diagnostics and what a rule makes of it."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from ppl_models.checks import diagnostics
from ppl_models.checks.diagnostics import Doubt, reweighted_summary
from ppl_models.checks.survey import Survey, survey_of
from ppl_models.core import ExtrapolationWarning, InputError, Outline, Record, percent, quietly
from ppl_models.core.records import NEGLIGIBLE
from ppl_models.decision import Call, Decision
from ppl_models.engines.engine import Engine
from ppl_models.language import events
from ppl_models.language.rules import CLEAR
from ppl_models.models.averaged import parts_of
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.dose_response.notes import beyond_the_doses
from ppl_models.models.variants import with_wanted
from ppl_models.problem import Problem
from ppl_models.results.quantities import Quantities

TOO_ROUGH = "A statistic lies closer to its threshold than the approximation may err. Use a sampler."


@dataclass(frozen=True)
class Origin:
    """The problem whose posterior some draws are of, and how they were made."""

    problem: Problem | None  # a user's own model does not leave its process
    outline: Outline
    rule: Decision | None
    seed: int
    record: Record
    engine: Engine | None  # None if they were made elsewhere
    options: Mapping[str, object]


@dataclass(eq=False, repr=False)
class Sample:
    engine: str
    draws: Quantities
    sampler: bool = True
    seconds: float | None = None
    divergences: int | None = None
    origin: Origin | None = None
    files: Sequence[Path] = ()  # from which it was read, and which saving must spare
    known_doubts: list[Doubt] | None = None  # None until it has been judged

    @property
    def problem(self) -> Problem | None:
        return self.origin.problem if self.origin else None

    @property
    def parameters(self) -> list[str]:
        return self.draws.parameters

    @property
    def size(self) -> int:
        """The number of draws in all."""
        return math.prod(self.draws.shape)

    @property
    def figures(self) -> dict[str, dict[str, float]]:
        """The summary without its diagnostics, which cost more."""
        return self.draws.figures

    @property
    def weights(self) -> dict[str, float]:
        """Of each shape, if the model averages shapes."""
        return {name: each.weight for name, each in self.origin.record.shapes.items()} if self.origin else {}

    @cached_property
    def shapes(self) -> dict[str, Self]:
        """The fit of each shape alone, with that shape's own parameters."""
        if not (self.origin and self.origin.record.shapes):
            return {}
        found = {}
        for name, part in parts_of(self.problem).items():
            record = self.origin.record.shapes[name].record
            origin = replace(self.origin, problem=part, outline=part.outline, rule=None, record=record)
            draws = Quantities.of(part, record.values)
            found[name] = type(self)(self.engine, draws, record.sampler, None, record.divergences, origin)
        return found

    @property
    def bayes_factor(self) -> float | None:
        """How many times likelier the data are under the averaged shapes than if the dose had no effect."""
        record = self.origin.record if self.origin else None
        if not (record and record.flat and record.flat.error < diagnostics.MAX_EVIDENCE_ERROR):
            return None
        return float(quietly(np.exp, record.log_evidence - record.flat.log_evidence))

    def summary(self) -> pd.DataFrame:
        """A row a quantity: mean, sd, median, the 95% equal-tailed interval, and how precise they are."""
        rows = {}
        for name, values in self.draws.items():
            mixing = self.draws.mixing(name) if self.sampler else dict.fromkeys(diagnostics.MIXING, np.nan)
            rows[name] = self.figures[name] | {"mcse": diagnostics.mcse(values)} | mixing
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("quantity")

    def probability(self, event: str) -> float:
        """The posterior probability of an event such as "ed50 < 10" or "effect[75] - effect[25] > 0.1"."""
        text, draws = events.plain(event), self.draws
        more = with_wanted(self.problem, events.mentioned(text))
        if self.origin and more and not set(more.outline.scales) <= set(draws):
            draws = draws.changed(Quantities.of(more, self.origin.record.values).complete())
        expression = events.parse(text, dict.fromkeys([*draws, *draws.aliases]), event=True)
        if more and isinstance(more.mean, Curve):
            for note in beyond_the_doses(more.mean, events.names(expression)):
                warnings.warn(note.message, ExtrapolationWarning, stacklevel=2)
        happens = events.evaluate(expression, draws.__getitem__)
        if undefined := np.isnan(happens).mean():
            raise InputError(f"{text!r} is undefined in {percent(undefined)} of the draws, as inf - inf or 0 / 0 is.")
        return float(happens.mean())

    def reweighted(self) -> pd.DataFrame:
        """An approximation's summary after Pareto-smoothed importance sampling."""
        if not self.origin or self.origin.record.log_ratios is None:
            raise InputError(f"Only a VI fit with a density can be reweighted, and {self.engine} is none.")
        return reweighted_summary(self.draws, self.origin.record.log_ratios)

    @cached_property
    def diagnostics(self) -> diagnostics.Figures:
        """What does not apply to the engine is None. R-hat and ESS are the worst over the parameters."""
        found: diagnostics.Figures = dict.fromkeys(diagnostics.KEYS) | {"divergences": self.divergences}
        if self.sampler:
            found |= diagnostics.worst_mixing(map(self.draws.mixing, self.draws.parameters))
        if self.origin:
            found |= self.origin.record.diagnostics
            for name in self.origin.record.weighty if self.sampler else ():
                found["r_hat"] = float(np.maximum(found["r_hat"], self.shapes[name].diagnostics["r_hat"]))
            if self.origin.record.log_ratios is not None:
                found |= diagnostics.weight_diagnostics(self.origin.record.log_ratios)
        return found

    @property
    def ess(self) -> float:
        """The smallest effective sample size; an approximation's draws are independent."""
        return min(self.diagnostics["ess_bulk"], self.diagnostics["ess_tail"]) if self.sampler else self.size

    def challenge(self, survey: Survey | None = None) -> list[Doubt]:
        """Judge it by its own diagnostics and, if it passes those, by all that a survey of the posterior knows."""
        doubts = _own_doubts(self) if self.known_doubts is None else self.known_doubts
        if self.origin and self.problem and not any(each.kind == "diagnostics" for each in doubts):
            lack = (survey or survey_of(self.problem, self.origin.seed)).lack(self.origin.record)
            doubts = ([lack] if lack else []) + [each for each in doubts if each.kind != "lack"]
        self.known_doubts = doubts
        return doubts

    def doubted(self, *kinds: str) -> list[Doubt]:
        """Its doubts of these kinds, or of any."""
        doubts = self.challenge() if self.known_doubts is None else self.known_doubts
        return [each for each in doubts if each.kind in kinds or not kinds]

    @property
    def doubts(self) -> list[str]:
        """Why the fit is not trusted."""
        return [each.message for each in self.doubted()]

    @property
    def trusted(self) -> bool:
        return not self.doubted()

    @property
    def is_witness(self) -> bool:
        """Whether it may speak for or against a yardstick: a trusted sampler, and not a method that is on trial."""
        on_trial = self.origin and self.origin.engine and self.origin.engine.own
        return self.sampler and not on_trial and self.trusted

    @cached_property
    def calls(self) -> dict[str, Call]:
        """What the rule makes of these draws, trusted or not. To act on a result, use `decisions`."""
        return _calls(self, kl=0)

    @property
    def decisions(self) -> dict[str, Call]:
        """The calls, which are undecided if the fit cannot be trusted."""
        if not self.calls or (self.trusted and self.sampler):
            return self.calls
        if not self.trusted:
            reason = f"The computation cannot be trusted: {'; '.join(self.doubts)}."
            return {subject: call.undecided(reason) for subject, call in self.calls.items()}
        assert self.origin and self.origin.record.log_ratios is not None
        robust = _calls(self, float(diagnostics.kl_bound(self.origin.record.log_ratios)))
        return {name: call if call == self.calls[name] else call.undecided(TOO_ROUGH) for name, call in robust.items()}

    def __getstate__(self) -> dict[str, object]:
        """A user's own model or method is live code. It gives all that is asked of it, and stays behind."""
        if not (origin := self.origin):
            return vars(self)
        if origin.engine and origin.engine.own:
            origin = replace(origin, engine=replace(origin.engine, settings={}))
        if origin.problem and origin.problem.is_code:
            self.draws.complete()
            self.doubted()
            origin = replace(origin, problem=None)
        return vars(self) | {"origin": origin}


def _own_doubts(sample: Sample) -> list[Doubt]:
    if sample.sampler:
        messages = _shapes_doubts(sample) or diagnostics.sampler_doubts(sample.diagnostics)
    elif sample.origin and sample.origin.record.log_ratios is not None:
        messages = diagnostics.approximation_doubts(sample.diagnostics["converged"], sample.origin.record.log_ratios)
    else:
        messages = ["it is an approximation whose importance weights are not known"]
    return [Doubt("diagnostics", message) for message in messages]


def _shapes_doubts(sample: Sample) -> list[str]:
    """Mixing would hide one shape's trouble."""
    found = []
    for name, each in sample.origin.record.shapes.items() if sample.origin else ():
        messages = diagnostics.sampler_doubts(sample.shapes[name].diagnostics) if each.weight > NEGLIGIBLE else []
        if not diagnostics.is_weighed(each.weight, each.error):
            messages.append("the weight is too uncertain")
        found += [f"with the {name} shape, {message}" for message in messages[:1]]
    return found


def _calls(sample: Sample, kl: float) -> dict[str, Call]:
    """Those that would hold for any posterior within this KL divergence of the draws."""

    def error(series: np.ndarray) -> float:
        return diagnostics.mcse(series) + diagnostics.drift(series, kl) / CLEAR

    origin = sample.origin
    return origin.rule.decide(origin.outline, sample.draws, error) if origin and origin.rule else {}

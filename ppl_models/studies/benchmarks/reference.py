"""A problem's reference: computed or handed in, checked, and kept as arrays."""

import json
import math
from dataclasses import asdict, dataclass, field, replace
from typing import Self

import numpy as np

from ppl_models.core import InputError, Outline, Scale, in_words, listed
from ppl_models.data.rows import Arrays
from ppl_models.engines.engine import Job
from ppl_models.results.matching import aligned
from ppl_models.results.pairing import Judge
from ppl_models.results.quantities import Quantities
from ppl_models.results.sample import Sample
from ppl_models.running.panel import Panel
from ppl_models.running.references import checked, reference_fit
from ppl_models.running.run import Task

AIM = 20_000  # an ESS at which the reference's error is a small part of any tolerance
MOST_DRAWS = 2**17  # that are kept


@dataclass(frozen=True)
class Facts:
    source: str = ""  # what made it
    check: str = ""  # what it has passed
    objection: str | None = None  # why there is none
    draws: int = 0
    ess: float = math.nan
    log_evidence: float = math.nan
    evidence_error: float = math.nan
    decisions: dict[str, str] = field(default_factory=dict)  # those that are not undecided
    scales: dict[str, Scale] = field(default_factory=dict)
    parameters: list[str] | None = None


@dataclass(frozen=True, eq=False)
class Reference:
    facts: Facts
    values: np.ndarray = field(default_factory=lambda: np.empty(0))  # (quantity, chain, draw)

    @classmethod
    def stored_as(cls, arrays: Arrays) -> Self:
        return cls(Facts(**json.loads(arrays["facts"].item())), arrays["values"])

    def as_arrays(self) -> Arrays:
        return {"facts": np.array(json.dumps(asdict(self.facts))), "values": self.values}

    def sample(self) -> Sample | None:
        if self.facts.objection:
            return None
        known = dict(zip(self.facts.scales, self.values, strict=True))
        return Sample("reference", Quantities(known, self.facts.scales, self.facts.parameters), known_doubts=[])


def decided(fit: Sample) -> dict[str, str]:
    return {subject: call.decision for subject, call in fit.calls.items() if call.decision != "undecided"}


def handed_in(task: Task[Sample], draws: Sample, exact: bool) -> Reference:
    """It must pass its diagnostics and the survey, and not be contradicted by a short run of a sampler."""
    source = "exact draws" if exact else "handed in"
    if not draws.sampler:
        return Reference(Facts(source, objection="The reference is an approximation, and so may be wrong itself."))
    fit = reference_fit(task, draws, {}, ())
    assert fit
    fit = fit if fit.origin else checked(fit, task)  # its parameters are in other terms, which the survey cannot read
    if not fit.trusted:
        return Reference(Facts(source, objection=f"The reference cannot be trusted: {'; '.join(fit.doubts)}."))
    survey = " and the survey" if fit.origin else ""
    return _kept(task, fit, source, f"its diagnostics{survey}; no trusted sampler contradicts it")


def require_every_parameter(draws: Sample, outline: Outline) -> None:
    """Or else a method could agree, whatever it made of the others."""
    has = aligned(draws, outline.scales).draws
    in_other_terms = [name for name, (_, terms) in outline.sums.items() if all(term in has for term in terms)]
    if lacking := [name for name in outline.moving if name not in has and name not in in_other_terms]:
        raise InputError(f"Its reference lacks the model's {listed(lacking)}. It has {listed(has)}.")


def computed(task: Task[Sample], judge: Judge) -> Reference:
    """The yardstick of `compare`, with a second sampler, run on until it is precise."""
    panel = Panel(task, Job(task.problem), [], judge, None, samplers=2)
    verdicts = panel.run()
    if verdicts.reference:
        run = panel.runs[verdicts.reference]
        while run.fit.trusted and run.fit.ess < AIM and run.grow(1.25 * AIM / run.fit.ess):
            pass
        verdicts = panel.run()
    if not verdicts.reference:
        return Reference(Facts(objection=verdicts.no_yardstick))
    seconding = [name for name, fit in verdicts.fits.items() if fit.is_witness and verdicts.verdicts[name] == "agrees"]
    second = f"{in_words(seconding)} agrees" if seconding else "no second sampler confirms it"
    return _kept(
        task, verdicts.fits[verdicts.reference], verdicts.reference, f"its diagnostics and the survey; {second}"
    )


def _kept(task: Task[Sample], fit: Sample, source: str, check: str) -> Reference:
    every = math.ceil(fit.size / MOST_DRAWS)
    values = np.stack([each[:, ::every] for each in fit.draws.values()])
    size, declared = values[0].size, fit.draws.declared and list(fit.draws.declared)
    facts = Facts(source, check, None, size, min(fit.ess, size), decisions=decided(fit), scales=fit.draws.scales)
    if fit.origin:
        evidence = task.survey.evidence(fit.origin.record)
        facts = replace(facts, log_evidence=evidence.log_evidence, evidence_error=evidence.error)
    return Reference(replace(facts, parameters=declared or None), values)  # type: ignore[arg-type]

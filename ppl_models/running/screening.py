"""Decisions and notes for a batch of fits. Only a suspect is looked at alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ppl_models.checks import diagnostics
from ppl_models.checks.suspects import may_be_separated_or_far, may_misfit
from ppl_models.core import Note, Record
from ppl_models.data.rows import Arrays
from ppl_models.decision import CASES, Call, Decision
from ppl_models.engines.engine import Approximation
from ppl_models.language.rules import CLEAR
from ppl_models.models.dose_response import notes as dose_notes
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.regression import Regression
from ppl_models.results.sample import Sample
from ppl_models.running.batch import Batch
from ppl_models.running.review import Review
from ppl_models.running.run import Task

KEPT_DRAWS, CHAINS = 800, 4  # of each fit, for a suspect's checks
TOO_CLOSE = list(CASES).index("too close")
FLAGGED = ("unreplicated", "unidentified", "extrapolation", "rows-dropped", "not-checked")  # with no closer look
UNTRUSTED = "The computation cannot be trusted. Fit this data set alone, which tries further samplers."


def needed(problem: Regression, rule: Decision | None) -> list[str]:
    """The quantities that `screened` reads."""
    of_notes = ["placebo_rate"] if "placebo_rate" in problem.outline.scales else []
    return [*(rule.quantities(problem.outline) if rule else []), *of_notes]


def screened(rule: Decision | None, batch: Batch, seed: list[int]) -> Arrays:
    """For each data set: its calls, the notes that need no closer look, and whether it is a `suspect`."""
    problem, values = batch.problem, batch.raw.values.flatten(2).cpu()
    assert isinstance(problem, Regression)
    draws = dict(zip(batch.order, batch.draws.transpose(0, 1).cpu().numpy(), strict=True))
    found = {"suspect": may_misfit(problem, values, np.random.default_rng([*seed, *b"replicates"]))}
    if isinstance(problem.mean, Curve):
        found |= dose_notes.flags(problem.mean, problem.observed, draws)
        found["suspect"] |= found.pop("past-the-rate")
    else:
        found["suspect"] |= may_be_separated_or_far(problem, values)
    found["draws"] = diagnostics.spread_out(values.numpy(), KEPT_DRAWS).numpy()
    if not rule:
        return found
    kl = diagnostics.kl_bound(batch.raw.log_ratios.cpu().numpy()) if isinstance(batch.raw, Approximation) else 0

    def error(series: np.ndarray) -> np.ndarray:
        return series.std((-2, -1)) / np.sqrt(batch.smallest_ess) + diagnostics.drift(series, kl) / CLEAR

    cases, statistics = zip(*rule.cases(problem.outline, draws, error).values(), strict=True)
    found |= {"cases": np.array(cases).T, "statistics": np.array(statistics).T}
    return found | {"unsettled": (found["cases"] == TOO_CLOSE).any(1)}


@dataclass(frozen=True)
class Findings:
    """Arrays of text. Those of the calls are (dataset, subject)."""

    rule: Decision | None
    subjects: list[str]
    decision: np.ndarray
    statistic: np.ndarray
    reason: np.ndarray
    notes: np.ndarray  # their kinds, each with a space after it
    message: np.ndarray

    @classmethod
    def of(cls, rule: Decision | None, problem: Regression, kept: Arrays) -> Self:
        untrusted, nothing = ~kept["trusted"], np.zeros((problem.datasets, 0), int)
        decision, reason = np.moveaxis(np.array(list(CASES.values()), object)[kept.get("cases", nothing)], -1, 0)
        decision[untrusted], reason[untrusted] = "undecided", UNTRUSTED
        notes, message = np.full((2, problem.datasets), "", object)
        for kind, flagged in (kept | {"not-checked": untrusted}).items():
            if kind in FLAGGED:
                notes[flagged] += f"{kind} "
        subjects = list(rule.subjects(problem.outline)) if rule else []
        return cls(rule, subjects, decision, kept.get("statistics", nothing), reason, notes, message)

    def review(self, at: int, problem: Regression, draws: np.ndarray, seed: int) -> None:
        """Check one as `fit` would. A failed check is followed up if there is a call to make."""
        fit = Task(Sample, problem, self.rule, seed).answer(Record(draws.reshape(len(draws), CHAINS, -1)))
        fit.known_doubts = []
        review, label = Review(fit), self.rule.conditions()[0].label if self.rule else ""
        review.follow_up()
        parts = zip(self.subjects, self.decision[at], self.statistic[at], self.reason[at], strict=True)
        calls = {subject: Call(decision, value, reason, label) for subject, decision, value, reason in parts}
        for place, call in enumerate(review.standing(calls).values()):
            self.decision[at, place], self.reason[at, place] = call.decision, call.reason
        self.add(at, review.notes_on_the_data)

    def add(self, at: int, notes: list[Note]) -> None:
        further = [note for note in notes if note.kind not in self.notes[at].split()]
        self.notes[at] += "".join(f"{kind} " for kind in dict.fromkeys(note.kind for note in further))
        self.message[at] = " ".join([self.message[at], *(note.message for note in further)]).strip()

    def columns(self, quantities: list[str]) -> Arrays:
        """One call stands on all of a data set's rows, and each of several on its own candidate's."""
        calls = {"decision": self.decision, "statistic": self.statistic, "reason": self.reason} if self.rule else {}
        if len(self.subjects) > 1:
            places = pd.Index([f"p[{name}]" for name in self.subjects]).get_indexer(quantities)
            calls = {key: np.where(places < 0, np.nan, each[:, places]) for key, each in calls.items()}
        notes = np.char.replace(np.char.strip(self.notes.astype(str)), " ", ", ")
        return calls | {"notes": notes[:, None], "message": self.message[:, None]}

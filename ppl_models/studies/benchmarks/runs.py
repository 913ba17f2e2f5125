"""A benchmark's chunks: one for each problem's reference, and then one for each run."""

import copy
import json
import math
import warnings
from dataclasses import dataclass, replace

import numpy as np

from ppl_models.checks.agreement import Tolerances
from ppl_models.core import InputError, described
from ppl_models.core.provenance import hardware, versions
from ppl_models.data.rows import Arrays
from ppl_models.decision import Decision
from ppl_models.problem import Problem
from ppl_models.results.pairing import Judge
from ppl_models.results.sample import Sample
from ppl_models.running.run import Task
from ppl_models.studies.benchmarks.entries import Entry
from ppl_models.studies.benchmarks.measures import Row, measure
from ppl_models.studies.benchmarks.reference import Facts, Reference, computed, handed_in
from ppl_models.studies.chunks import Failures
from ppl_models.studies.isolation import Crashed, TimedOut, isolated
from ppl_models.studies.sending import CannotTravel

FAILED, TIMED_OUT, NOT_APPLICABLE = "failed", "timed out", "not applicable"


@dataclass(frozen=True, eq=False)
class Bound:
    """A case with its data checked."""

    problem: Problem
    rule: Decision | None
    data: object  # as the user gave them
    tolerances: Tolerances
    difficulty: str

    def allows(self, entry: Entry) -> bool:
        return entry.engine.is_method or entry.engine.backend in self.problem.outline.backends

    def task(self, seed: int) -> Task[Sample]:
        return Task(Sample, self.problem, self.rule, seed, data=self.data)


@dataclass(frozen=True, eq=False)
class ReferenceChunk:
    name: str
    case: Bound
    given: Sample | None
    exact: bool
    seed: int
    file = "reference.npz"
    trials = 1

    def compute(self) -> Arrays:
        task, judge = self.case.task(self.seed), Judge(self.case.tolerances)
        try:
            return (handed_in(task, self.given, self.exact) if self.given else computed(task, judge)).as_arrays()
        except InputError as error:
            raise InputError(f"The problem {self.name!r}: {error}") from None

    def work(self, isolate: bool) -> tuple[Arrays, Failures]:
        try:
            return _call(self, isolate), {}
        except InputError:
            raise
        except Exception as error:
            return Reference(Facts(objection=f"It could not be computed. {_cause(error)}")).as_arrays(), {FAILED: ""}


@dataclass(frozen=True, eq=False)
class RunChunk:
    case: Bound
    entry: Entry
    reference: Reference
    seed: int
    limit: float | None
    trials = 1

    @property
    def file(self) -> str:
        return f"run-{self.seed}.npz"

    def compute(self) -> Arrays:
        row = measure(self.case.task(self.seed), self.entry, self.reference, Judge(self.case.tolerances), self.limit)
        return as_arrays(row | {"hardware": hardware(), "versions": versions()})

    def work(self, isolate: bool) -> tuple[Arrays, Failures]:
        """A run that timed out is kept, and one that failed is tried again next time."""
        try:
            return _call(self, isolate, required=self.limit is not None), {}
        except TimedOut:
            message = f"It was stopped after {self.limit:g} s."
            return as_arrays({"verdict": TIMED_OUT, "message": message, "limit": self.limit}), {}
        except CannotTravel as error:
            cause = f"A time limit needs another process, to which {self.entry.label} cannot be sent: {error}"
            raise InputError(cause) from None
        except Exception as error:
            if isinstance(error, InputError) and self.entry.options and not self.entry.engine.own:
                raise InputError(f"{self.entry.label}: {error}") from None
            return as_arrays({"verdict": FAILED, "message": _cause(error)}), {FAILED: ""}

    def is_served_by(self, stored: Arrays) -> bool:
        """Not by a run that was stopped sooner than this one would be, nor by one that took longer than it may."""
        limit, row = self.limit or math.inf, json.loads(stored["row"].item())
        return row.get("seconds", 0) <= limit <= row.get("limit", math.inf)


def _call(chunk: ReferenceChunk | RunChunk, isolate: bool, required: bool = False) -> Arrays:
    """On a problem that is bound anew, so that no run depends on what was traced for an earlier one."""
    try:
        if isolate:
            return isolated(chunk.compute)
    except CannotTravel as error:
        if required:
            raise
        message = f"Some runs cannot be sent to another process, so a crash would end the benchmark: {error}"
        warnings.warn(message, stacklevel=1)
    return replace(chunk, case=replace(chunk.case, problem=copy.copy(chunk.case.problem))).compute()


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, Crashed) else described(error)


def as_arrays(row: Row) -> Arrays:
    return {"row": np.array(json.dumps(row, default=lambda number: number.item()))}


def as_row(arrays: Arrays) -> Row:
    return json.loads(arrays["row"].item())

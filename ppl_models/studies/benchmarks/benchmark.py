"""Planning a benchmark, and running those of its chunks that are not stored yet."""

import hashlib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from numbers import Real
from operator import methodcaller
from os import PathLike
from pathlib import Path

from ppl_models.checks.agreement import Tolerances
from ppl_models.core import InputError, described, whole_number
from ppl_models.core.elements import stem
from ppl_models.engines import Chosen
from ppl_models.files.folder import Folder
from ppl_models.preparing import prepare
from ppl_models.results.matching import as_sample
from ppl_models.results.sample import Sample
from ppl_models.studies import chunks, isolation
from ppl_models.studies.benchmarks.case import Case, case_of
from ppl_models.studies.benchmarks.entries import Budget, Entry, entries_of
from ppl_models.studies.benchmarks.findings import Findings, Problem
from ppl_models.studies.benchmarks.reference import Reference, require_every_parameter
from ppl_models.studies.benchmarks.result import FILES, Benchmark
from ppl_models.studies.benchmarks.runs import NOT_APPLICABLE, Bound, ReferenceChunk, RunChunk, as_row
from ppl_models.studies.fingerprint import fingerprint
from ppl_models.studies.study import identity

MOST_SEEDS, MOST_RUNS = 1_000, 100_000
EXACT_DRAWS = 40_000
APART = 2**62  # from the runs' seeds to the reference's, so that no run is its own reference


def benchmark(
    problems: Mapping[str, object],
    engines: Sequence[Chosen | Budget] | None = None,
    *,
    seeds: int = 5,
    seed: int | None = None,
    tolerances: Tolerances | Mapping[str, float] | None = None,
    time_limit: float | None = None,
    isolate: bool = True,
    out: str | PathLike[str] | None = None,
    client: object = None,
    progress: bool = False,
) -> Benchmark:
    """Run every engine on every problem with several seeds, and judge each run against the problem's reference.

    A problem is `(model, data)`, an analysis or a `Case`. An engine is a name, a `Guide`, a `Method` or a `Budget`.
    Runs take place in a second process, so that a crash, or more than `time_limit` seconds, costs only that run;
    `isolate=False` keeps them in this one, for a debugger. With `out`, the report is written there and finished runs
    are kept, so that only new ones run next time. `client` is a Dask client or the address of a scheduler.
    """
    entries, seeds = entries_of(engines), whole_number("seeds", seeds, 1, MOST_SEEDS)
    _check(problems, len(entries) * seeds, time_limit, isolate)
    cases = {name: _bound(name, given, tolerances) for name, given in problems.items()}
    if out is not None:
        Folder(Path(out)).check(FILES)
    seed = chunks.Store(out, {"study": Benchmark.kind}, seed).seed
    work, apart = methodcaller("work", isolate), (seed + APART) % 2**63

    def store(**settings: object) -> chunks.Store:
        return chunks.Store(out, {"study": Benchmark.kind, **settings}, seed)

    def digest(*values: object) -> str | None:
        return None if out is None else fingerprint(*values)  # digesting the user's code takes time

    wanted, known = {}, {}
    for name, (case, bound) in cases.items():
        chunk = ReferenceChunk(name, bound, _given(name, case, bound, apart), callable(case.reference), apart)
        known[name] = {} if out is None else identity(bound.problem, bound.rule, case.model, case.data)
        known[name]["tolerances"] = dict(bound.tolerances)
        draws = chunk.given and digest(dict(chunk.given.draws), chunk.given.sampler, chunk.given.divergences)
        wanted[chunk] = store(**known[name], given=draws)

    with ExitStack() as cleaning:
        cleaning.callback(isolation.close_idle)
        found, _ = chunks.complete(work, wanted, client, progress, unit="references")
        references = {chunk.name: Reference.stored_as(found[chunk]) for chunk in wanted}

        runs, places = {}, {}
        codes = {entry.label: entry.engine.own and digest(entry.engine.settings) for entry in entries}
        trained = isolation.trained_parameters()
        for name, (_, bound) in cases.items():
            against = hashlib.sha256(references[name].values.tobytes()).hexdigest()
            for entry in filter(bound.allows, entries):
                # The user's own code may read what the model does not: other columns, and Pyro's parameters.
                read = {"read": digest(bound.data, trained and trained["params"])} if entry.engine.own else {}
                place = store(**known[name], **read, reference=against, engine=entry.label, code=codes[entry.label])
                for at in range(seeds):
                    runs[name, entry.label, at] = run = RunChunk(
                        bound, entry, references[name], _nth(seed, at), time_limit
                    )
                    places[run] = place
        done, _ = chunks.complete(work, places, client, progress, unit="runs", serves=RunChunk.is_served_by)

    rows = []
    for name, entry, at in itertools.product(cases, entries, range(seeds)):
        key = name, entry.label, at
        row = as_row(done[runs[key]]) if key in runs else _not_applicable(entry)
        rows.append({"problem": name, "engine": entry.label, "seed": _nth(seed, at), **row})
    stated = {name: Problem.of(bound, references[name].facts) for name, (_, bound) in cases.items()}
    result = Benchmark(Findings(rows, stated, entries), seed, seeds, time_limit, on_dask=client is not None)
    if out is not None:
        result.save(out)
    return result


def _nth(seed: int, at: int) -> int:
    return (seed + at) % 2**63


def _check(problems: object, runs_each: int, time_limit: object, isolate: bool) -> None:
    if not (isinstance(problems, Mapping) and problems and all(isinstance(name, str) and name for name in problems)):
        raise InputError('`problems` must map at least one name to a problem, as in {"schools": (model, data)}.')
    if len(problems) * runs_each > MOST_RUNS:
        raise InputError(f"That is {len(problems) * runs_each:,} runs, and a benchmark has at most {MOST_RUNS:,}.")
    if time_limit is not None:
        if isinstance(time_limit, bool) or not (isinstance(time_limit, Real) and 0 < float(time_limit) < math.inf):
            raise InputError(f"time_limit must be a positive number of seconds, not {time_limit!r}.")
        if not isolate:
            raise InputError("A time limit needs `isolate`, since only another process can be stopped.")


@contextmanager
def _naming(problem: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"The problem {problem!r}: {error}") from None


def _bound(name: str, given: object, tolerances: object) -> tuple[Case, Bound]:
    """Those `tolerances` that are stated override the problem's own."""
    with _naming(name):
        case = case_of(given)
        problem, rule = prepare(case.model, case.data, case.candidates, case.decision)
        allowed = Tolerances.of(case.tolerances).replace(**Tolerances.of(tolerances).model_dump(exclude_unset=True))
    return case, Bound(problem, rule, case.data, allowed, str(case.difficulty))


def _given(name: str, case: Case, bound: Bound, seed: int) -> Sample | None:
    """The reference that was handed in, read now so that a changed file is another reference."""
    if case.reference is None:
        return None
    with _naming(name):
        try:
            source = case.reference(EXACT_DRAWS, seed % 2**31) if callable(case.reference) else case.reference
        except Exception as error:
            raise InputError(
                f"Its reference, called as a function of (draws, seed), raised {described(error)}"
            ) from error
        draws = as_sample(Sample, "reference", source, {*map(stem, bound.problem.outline.parameters)})
        require_every_parameter(draws, bound.problem.outline)
    return draws


def _not_applicable(entry: Entry) -> dict[str, object]:
    return {"verdict": NOT_APPLICABLE, "message": f"It needs the model to be declared in {entry.engine.backend}."}

"""Fitting many data sets at once."""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from ppl_models.backends.threads import own_threads, require_device
from ppl_models.core import STATISTICS, InputError, UntrustedFitWarning, described, whole_number
from ppl_models.data.columns import find
from ppl_models.data.rows import Arrays
from ppl_models.decision import Decision, as_decision
from ppl_models.engines import Chosen, engine_named
from ppl_models.engines.engine import Engine
from ppl_models.models.dose_response.curve import Curve
from ppl_models.preparing import choose_seed, wanted_by
from ppl_models.running import screening
from ppl_models.running.batch import Batch, chunk_size, fit_batch
from ppl_models.specs import BuiltIn
from ppl_models.specs.many_tables import Alike, Tables, of_list, of_long_table

WORTH_SHARING = 32  # data sets, beyond which they are split among the threads
FIGURES = (*STATISTICS, "ess")


def fit_many(
    model: BuiltIn,
    frames: Iterable[object],
    engine: Chosen = "torch-metropolis",
    *,
    by: str | None = None,
    seed: int | None = None,
    ess: int = 1_000,
    device: str = "cpu",
    candidates: object = None,
    decision: object = None,
    quantities: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Fit one model to a list of tables, or to each data set of one long table `by` a column. Each has its own priors.

    Returns a row for each `dataset` (its position; with `by`, that column) and `quantity`: the five summaries, `ess`
    and `trusted`. A sampler reruns a fit that is untrusted or short of `ess`. `quantities` limits the rows.

    With `by` or a `decision`, each is checked, and has `notes` and a `message`. A rule adds the `decision`, its
    `statistic` and any `reason`. With `by`, a data set that cannot be fitted has one row, whose `message` says why.
    """
    chosen, seed, device = engine_named(engine), choose_seed(seed), require_device(device)
    ess, named = whole_number("ess", ess, 1, 10**6), [quantities] if isinstance(quantities, str) else quantities or []
    is_list = isinstance(frames, Iterable) and not isinstance(frames, pd.DataFrame | dict | str)
    if not isinstance(model, BuiltIn) or is_list == (by is not None):
        raise InputError(
            "fit_many takes a built-in model and a list of tables, or one table and the column to go `by`."
        )
    checked = by is not None or decision is not None
    rule = as_decision(decision, has_candidates=checked and candidates is not None)
    wanted = [*named, *wanted_by(rule, model)]
    tables = (
        of_long_table(model, frames, by, candidates, wanted)
        if by is not None
        else of_list(model, [*frames], candidates, wanted)
    )
    screen = Screen(tables, chosen, seed, ess, device, rule, checked, list(named))

    chunks = [chunk for alike in tables.batches for chunk in screen.chunks(alike)]
    if not chunks:
        raise InputError(tables.why_none())
    with own_threads() if device == "cpu" else own_threads(most=1) as pool:
        fitted = [each for some in pool.map(screen.fitted, chunks) for each in some]
    table = screen.table(fitted)
    if untrusted := table.loc[~table["trusted"], "dataset"].nunique():
        message = f"{untrusted:,} of {len(tables.labels):,} fits cannot be trusted. See the column `trusted`."
        message += f" {len(tables.errors):,} of those could not be fitted: see `message`." if tables.errors else ""
        warnings.warn(message, UntrustedFitWarning, stacklevel=2)
    if by is None:
        return table
    table["dataset"] = pd.Series(tables.labels).to_numpy()[table["dataset"]]
    return table.rename(columns={"dataset": "dataset" if by in table.columns else by})


@dataclass(frozen=True)
class Screen:
    tables: Tables
    engine: Engine
    seed: int
    ess: int
    device: str
    rule: Decision | None
    checked: bool
    named: list[str]  # the quantities to report, or none for all

    def chunks(self, alike: Alike) -> list[Alike]:
        if not (sound := self._sound(alike, np.arange(len(alike.positions)))).size:
            return []
        sample = alike.take(sound[:WORTH_SHARING])
        count = math.ceil(len(sound) / chunk_size(sample.problem, self.ess, len(self._reported(sample)), self.device))
        if count % 2 and len(sound) > WORTH_SHARING and self.device == "cpu":
            count += 1  # so that the threads finish together
        return [alike.take(some) for some in np.array_split(sound, min(count, len(sound)))]

    def _sound(self, alike: Alike, some: np.ndarray) -> np.ndarray:
        """Those that have default priors and the quantities asked for. The others are found by halving."""
        try:
            chunk = alike.take(some)
            self._reported(chunk)
            screening.needed(chunk.problem.validate(), self.rule)
        except InputError as error:
            if len(some) > 1:
                return np.concatenate([self._sound(alike, half) for half in np.array_split(some, 2)])
            self.tables.refuse(int(alike.positions[some[0]]), error)
            return some[:0]
        return some

    def _reported(self, chunk: Alike) -> list[str]:
        known = chunk.problem.validate().outline.scales
        if not self.named:
            return list(known)
        subjects = self.rule.subjects(chunk.problem.outline).values() if self.rule else ()
        with_calls = [each["p"] for each in subjects] if len(subjects) > 1 else []
        return list(dict.fromkeys([*(find(name, known, "quantity") for name in self.named), *with_calls]))

    def fitted(self, chunk: Alike) -> list[tuple[Alike, Arrays]]:
        """In a long table, a data set on which the engine raises costs only itself."""
        reported, seed = self._reported(chunk), [self.seed, int(chunk.positions[0])]
        names = [*reported, *screening.needed(chunk.problem, self.rule)] if self.checked else reported

        def keep(batch: Batch) -> Arrays:
            found = screening.screened(self.rule, batch, seed) if self.checked else {}
            return found | {"figures": _figures(batch)[:, batch.asked[: len(reported)]]}

        def table_at(at: int, _: object) -> object:
            return self.tables.table_at(chunk.positions[at])

        try:
            return [(chunk, fit_batch(chunk.problem, self.engine, seed, self.ess, names, keep, table_at, self.device))]
        except Exception as error:
            if not self.tables.lenient or isinstance(error, InputError):
                raise
            if len(chunk.positions) == 1:
                self.tables.errors[int(chunk.positions[0])] = described(error)
                return []
        halves = np.array_split(np.arange(len(chunk.positions)), 2)
        return [each for half in halves for each in self.fitted(chunk.take(half))]

    def table(self, fitted: list[tuple[Alike, Arrays]]) -> pd.DataFrame:
        refused = pd.DataFrame({"dataset": list(self.tables.errors), "message": list(self.tables.errors.values())})
        refused = refused.assign(trusted=False, notes="not-fitted")
        refused = refused.assign(decision="undecided", reason=refused["message"]) if self.rule else refused
        parts = [*(self._rows(chunk, kept) for chunk, kept in fitted), *([refused] if len(refused) else [])]
        return pd.concat(parts).sort_values("dataset", kind="stable", ignore_index=True)

    def _rows(self, chunk: Alike, kept: Arrays) -> pd.DataFrame:
        names, mean = self._reported(chunk), chunk.problem.mean
        shape = len(chunk.positions), len(names)
        own = mean.own_names(names, chunk.problem.rows) if isinstance(mean, Curve) else np.array(names, object)
        columns = {"dataset": chunk.positions[:, None], "quantity": own}
        columns |= dict(zip(FIGURES, np.moveaxis(kept["figures"], -1, 0), strict=True))
        columns |= {"trusted": kept["trusted"][:, None]} | (self._findings(chunk, kept, names) if self.checked else {})
        rows = pd.DataFrame({name: np.broadcast_to(each, shape).ravel() for name, each in columns.items()})
        return rows.drop_duplicates(["dataset", "quantity"])  # a dose that was asked for may be one of its own

    def _findings(self, chunk: Alike, kept: Arrays, names: list[str]) -> Arrays:
        """Each as (dataset, 1), or as (dataset, quantity) if each candidate has a call of its own."""
        kept = kept | {"rows-dropped": np.isin(chunk.positions, list(self.tables.incomplete))}
        findings = screening.Findings.of(self.rule, chunk.problem, kept)
        for at in np.flatnonzero(kept["suspect"] & kept["trusted"]).tolist():
            alone = self.tables.bind(self.tables.table_at(chunk.positions[at]))
            findings.review(at, alone, kept["draws"][at], self.seed)
        for at in np.flatnonzero(np.isin(chunk.positions, list(self.tables.notes))).tolist():
            findings.add(at, self.tables.notes[chunk.positions[at]])
        return findings.columns(names)


def _figures(batch: Batch) -> np.ndarray:
    draws = batch.draws.flatten(2)
    mean = draws.mean(-1, keepdim=True)
    sd = torch.linalg.vector_norm(draws - mean, dim=-1, keepdim=True) / math.sqrt(draws.shape[-1] - 1)
    return torch.cat([mean, sd, batch.quantiles[..., :3], batch.mixing[1][..., None]], -1).cpu().numpy()

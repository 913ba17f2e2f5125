"""Fitting many data sets at once."""

import math
import warnings
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from ppl_models.backends.threads import own_threads, require_device
from ppl_models.core import STATISTICS, InputError, UntrustedFitWarning, whole_number
from ppl_models.data.columns import find, fold
from ppl_models.data.rows import Arrays, stack
from ppl_models.engines import Chosen, engine_named
from ppl_models.models.regression import Regression
from ppl_models.preparing import choose_seed
from ppl_models.running.batch import Batch, chunk_size, fit_batch
from ppl_models.specs import BuiltIn

WORTH_SHARING = 32  # data sets, beyond which they are split among the threads


@dataclass(frozen=True)
class Chunk:
    positions: np.ndarray  # of its data sets, among the user's
    problem: Regression
    names: list[str]  # of the quantities to report


def _summaries(batch: Batch) -> Arrays:
    draws = batch.draws.flatten(2)
    mean = draws.mean(-1, keepdim=True)
    sd = torch.linalg.vector_norm(draws - mean, dim=-1, keepdim=True) / math.sqrt(draws.shape[-1] - 1)
    figures = torch.cat([mean, sd, batch.quantiles[..., :3], batch.mixing[1][..., None]], -1)
    return {"figures": figures[:, batch.asked].cpu().numpy()}


def _alike(
    model: BuiltIn, frames: Iterable[object], candidates: object, wanted: Sequence[str]
) -> list[dict[int, Regression]]:
    """Sets of problems, by position, that have the same quantities and are of like size."""
    sets: dict[Hashable, dict[int, Regression]] = {}
    references: dict[str, str] = {}
    for position, frame in enumerate(frames):
        with _naming(position):
            problem = model.bind(frame, candidates, wanted)
            for column, level in problem.mean.encoder.references.items():
                if fold(references.setdefault(column, level)) != fold(level):
                    raise InputError(
                        f"the reference level of {column!r} would be {level!r}, but elsewhere it is "
                        f"{references[column]!r}. State a `reference` that every table has."
                    )
        sets.setdefault((problem.mean.batch_key, problem.observed.length.bit_length()), {})[position] = problem
    return list(sets.values())


def _chunks(alike: dict[int, Regression], wanted: Sequence[str], ess: int, device: str) -> Iterator[Chunk]:
    positions, first = list(alike), next(iter(alike.values()))
    with _naming(positions[0]):
        known = first.validate().outline.scales
        names = [find(name, known, "quantity") for name in wanted] or list(known)
    count = math.ceil(len(alike) / chunk_size(first, ess, len(names), device))
    if count % 2 and len(alike) > WORTH_SHARING and device == "cpu":
        count += 1  # so that the threads finish together
    size = math.ceil(len(alike) / count)
    for some in (positions[start : start + size] for start in range(0, len(alike), size)):
        try:
            yield Chunk(np.array(some), first.with_rows(stack([alike[at].rows for at in some])).validate(), names)
        except InputError:
            for position in some:
                with _naming(position):
                    alike[position].validate()
            raise


@contextmanager
def _naming(position: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Data set {position}: {error}") from None


def fit_many(
    model: BuiltIn,
    frames: Iterable[object],
    engine: Chosen = "torch-metropolis",
    *,
    seed: int | None = None,
    ess: int = 1_000,
    device: str = "cpu",
    candidates: object = None,
    quantities: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Fit one model to many tables, each with its own default priors.

    Returns a row for each `dataset` (its position) and `quantity`: the five summaries, `ess` and `trusted`.
    A sampler reruns a fit that is untrusted or short of `ess`. `quantities` limits the rows, and the time.
    """
    chosen, seed, device = engine_named(engine), choose_seed(seed), require_device(device)
    ess = whole_number("ess", ess, 1, 10**6)
    several = isinstance(frames, Iterable) and not isinstance(frames, pd.DataFrame | dict | str)
    if not (several and isinstance(model, BuiltIn)):
        raise InputError("fit_many takes a built-in model and a list of tables.")
    wanted = [quantities] if isinstance(quantities, str) else quantities or ()
    tables = list(frames) if chosen.own else []
    sets = _alike(model, tables or frames, candidates, wanted)
    chunks = [chunk for alike in sets for chunk in _chunks(alike, wanted, ess, device)]
    if not chunks:
        raise InputError("There is no data set to fit.")

    def fit_chunk(chunk: Chunk) -> pd.DataFrame:
        positions, names = chunk.positions, chunk.names

        def table_at(at: int, _: object) -> object:
            return tables[positions[at]]

        kept = fit_batch(chunk.problem, chosen, [seed, positions[0]], ess, names, _summaries, table_at, device)
        labels = {"dataset": positions.repeat(len(names)), "quantity": names * len(positions)}
        figures = dict(zip([*STATISTICS, "ess"], kept["figures"].reshape(-1, len(STATISTICS) + 1).T, strict=True))
        return pd.DataFrame(labels | figures | {"trusted": kept["trusted"].repeat(len(names))})

    with own_threads() if device == "cpu" else own_threads(most=1) as pool:
        table = pd.concat(pool.map(fit_chunk, chunks)).sort_values("dataset", kind="stable", ignore_index=True)
    if untrusted := table.loc[~table["trusted"], "dataset"].nunique():
        message = f"{untrusted:,} of {table['dataset'].nunique():,} fits cannot be trusted. See the column `trusted`."
        warnings.warn(message, UntrustedFitWarning, stacklevel=2)
    return table

"""Fitting many data sets at once."""

from __future__ import annotations

import math
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ppl_models.backends.threads import own_threads
from ppl_models.checks import screen
from ppl_models.checks.diagnostics import INTERVAL, MAX_R_HAT, MAX_WEIGHT_KL, MIN_ESS, STATISTICS, kl_bound
from ppl_models.core.columns import find, fold
from ppl_models.core.draws import Draws
from ppl_models.core.errors import InputError, UntrustedFitWarning, whole_number
from ppl_models.engines import Engine, engine_named
from ppl_models.fitting import choose_seed
from ppl_models.models.arrays import Arrays
from ppl_models.models.regression import Regression
from ppl_models.models.settings import RegressionModel

DRAWS_PER_ESS = 2.5
ATTEMPTS, GROWTH = 5, 2
VALUES_PER_CHUNK = {"cpu": 2**22, "cuda": 2**28}
_one_at_a_time = threading.Lock()  # Pyro and PyMC keep global state


@dataclass(frozen=True)
class Batch:
    """The draws of some data sets, with the quantities asked for."""

    problem: Regression
    raw: Draws
    names: Sequence[str]
    datasets: np.ndarray  # their positions in the problem that was handed in

    @cached_property
    def draws(self) -> Tensor:
        """(dataset, quantity, chain, draw), the parameters first."""
        values, derived = self.raw.values, self.order[len(self.problem.parameters) :]
        if not derived:
            return values
        quantities = self.problem.quantities(values.flatten(2))
        return torch.stack([quantities[name] for name in self.order], 1).unflatten(2, values.shape[2:])

    @cached_property
    def order(self) -> list[str]:
        return list(dict.fromkeys([*self.problem.parameters, *self.names]))

    @property
    def asked(self) -> list[int]:
        return [self.order.index(name) for name in self.names]

    @cached_property
    def quantiles(self) -> Tensor:
        """The median, the 95% interval and the 90% interval of each quantity."""
        return screen.order_statistics(self.draws.flatten(2), [0.5, *INTERVAL, 0.05, 0.95])

    @cached_property
    def mixing(self) -> tuple[Tensor, Tensor]:
        """R-hat and ESS of each quantity."""
        if self.raw.log_ratios is not None:
            return (ones := torch.ones_like(self.draws[..., 0, 0])), ones * self.draws[0, 0].numel()
        # Clipped to the interval: like ranks, that keeps a heavy tail from ruling the variances.
        median, lower, upper = self.quantiles[..., None, None].unbind(2)[:3]
        return screen.mixing(((self.draws.clamp(lower, upper) - median) / (upper - lower)).float())

    @cached_property
    def smallest_ess(self) -> np.ndarray:
        return self.mixing[1][:, : len(self.problem.parameters)].amin(1).cpu().numpy()

    @cached_property
    def trusted(self) -> np.ndarray:
        raw, count = self.raw, len(self.problem.parameters)
        if raw.log_ratios is not None and raw.converged is not None:
            return raw.converged.cpu().numpy() & (kl_bound(raw.log_ratios.cpu().numpy()) <= MAX_WEIGHT_KL)
        tails = screen.tail_ess(raw.values, *self.quantiles[:, :count, 3:].unbind(-1))
        passed = ((self.mixing[0][:, :count] <= MAX_R_HAT) & (tails >= MIN_ESS)).all(1)
        if raw.diverging is not None:
            passed &= ~raw.diverging.flatten(1).any(1)
        return passed.cpu().numpy() & (self.smallest_ess >= MIN_ESS)


def _draw(engine: Engine, problem: Regression, seed: Sequence[int], count: int, device: str) -> Draws:
    if engine.backend == "torch":
        return engine.start(problem, seed, options={"device": device})(count)
    with _one_at_a_time:
        each = [engine.start(problem.take([at]), [*seed, at])(count) for at in range(problem.datasets)]
    tensors = [field.name for field in fields(Draws) if isinstance(getattr(each[0], field.name), Tensor)]
    return Draws(**{name: torch.cat([getattr(one, name) for one in each]) for name in tensors})  # type: ignore[arg-type]


def chunk_size(problem: Regression, ess: int, quantities: int, device: str = "cpu") -> int:
    """How many data sets to fit at once, so that memory is bounded."""
    per_dataset = DRAWS_PER_ESS * ess * (len(problem.parameters) + quantities) / 2 + 32 * problem.size
    return max(1, int(VALUES_PER_CHUNK[torch.device(device).type] / (per_dataset + problem.rows["x"][0].size)))


def fit_batch(
    problem: Regression,
    engine: Engine,
    seed: Sequence[int],
    ess: int,
    names: Sequence[str],
    keep: Callable[[Batch], Arrays],
    device: str = "cpu",
) -> Arrays:
    """What `keep` makes of each data set's draws, and `trusted`. A sampler's failures run again, longer."""
    kept: Arrays = {}
    pending = np.arange(problem.datasets)
    count = math.ceil(max(ess, 2 * MIN_ESS) * (DRAWS_PER_ESS if engine.sampler else 1))
    for attempt in range(ATTEMPTS if engine.sampler else 1):
        again, size = [], max(1, problem.datasets // GROWTH**attempt)
        for first in range(0, len(pending), size):
            some = pending[first : first + size]
            part = problem.take(some.tolist()) if attempt else problem
            batch = Batch(
                part, _draw(engine, part, [*seed, attempt, first], count * GROWTH**attempt, device), names, some
            )
            for key, array in (keep(batch) | {"trusted": batch.trusted}).items():
                kept.setdefault(key, np.empty((problem.datasets, *array.shape[1:]), array.dtype))[some] = array
            again.append(some[~(batch.trusted & (batch.smallest_ess >= ess))])
        pending = np.concatenate(again) if again else pending
    return kept


def _summaries(batch: Batch) -> Arrays:
    draws = batch.draws.flatten(2)
    mean = draws.mean(-1, keepdim=True)
    sd = torch.linalg.vector_norm(draws - mean, dim=-1, keepdim=True) / math.sqrt(draws.shape[-1] - 1)
    figures = torch.cat([mean, sd, batch.quantiles[..., :3], batch.mixing[1][..., None]], -1)
    return {"figures": figures[:, batch.asked].cpu().numpy()}


def _chunks(
    model: RegressionModel, frames: Iterable[Any], candidates: Any, wanted: Sequence[str], ess: int, device: str
) -> list[tuple[np.ndarray, Regression, list[str]]]:
    """Data sets that have the same quantities and are of like size, stacked."""
    alike: dict[Any, list[tuple[int, Regression]]] = {}
    references: dict[str, str] = {}
    for position, frame in enumerate(frames):
        with _naming(position):
            problem = model.bind(frame, candidates, wanted)
            for each in problem.predictors:
                if each.levels and fold(references.setdefault(each.column, each.levels[0])) != fold(each.levels[0]):
                    raise InputError(
                        f"the reference level of {each.column!r} would be {each.levels[0]!r}, but elsewhere it is "
                        f"{references[each.column]!r}. State a `reference` that every table has."
                    )
        rows = problem.rows["weight"].shape[1]
        alike.setdefault((problem.batch_key(), rows.bit_length()), []).append((position, problem))
    chunks = []
    for members in alike.values():
        position, first = members[0]
        with _naming(position):
            names = [find(name, first.validate().scales, "quantity") for name in wanted] or list(first.scales)
        # An even number of equal chunks, so that the threads finish together.
        count = math.ceil(len(members) / chunk_size(first, ess, len(names), device))
        count += count % 2 * (len(members) > 32 and device == "cpu")
        remaining = iter(members)
        while chunk := list(islice(remaining, math.ceil(len(members) / count))):
            positions, problems = zip(*chunk, strict=True)
            try:
                chunks.append((np.array(positions), first.stack(problems).validate(), names))
            except InputError:
                for position, problem in chunk:
                    with _naming(position):
                        problem.validate()
                raise
    return chunks


@contextmanager
def _naming(position: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Data set {position}: {error}") from None


def fit_many(
    model: RegressionModel,
    frames: Iterable[Any],
    engine: str = "torch-metropolis",
    *,
    seed: int | None = None,
    ess: int = 1_000,
    device: str = "cpu",
    candidates: Any = None,
    quantities: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Fit one model to many tables, each with its own default priors.

    Returns a row for each `dataset` (its position) and `quantity`: the five summaries, `ess` and `trusted`.
    A sampler reruns a fit that is untrusted or short of `ess`. `quantities` limits the rows, and the time.
    """
    chosen, seed, device = engine_named(engine), choose_seed(seed), str(device)
    ess = whole_number("ess", ess, 1, 10**6)
    several = isinstance(frames, Iterable) and not isinstance(frames, pd.DataFrame | dict | str)
    if not (several and isinstance(model, RegressionModel)):
        raise InputError("fit_many takes a Logistic or an Emax model and a list of tables.")
    chosen.require_device(device)
    chunks = _chunks(
        model, frames, candidates, [quantities] if isinstance(quantities, str) else quantities or (), ess, device
    )
    if not chunks:
        raise InputError("There is no data set to fit.")

    def fit_chunk(chunk: tuple[np.ndarray, Regression, list[str]]) -> pd.DataFrame:
        positions, problem, names = chunk
        kept = fit_batch(problem, chosen, [seed, positions[0]], ess, names, _summaries, device)
        labels = {
            "dataset": positions.repeat(len(names)),
            "quantity": pd.Index(names)[np.tile(range(len(names)), len(positions))],
        }
        figures = dict(zip([*STATISTICS, "ess"], kept["figures"].reshape(-1, len(STATISTICS) + 1).T, strict=True))
        return pd.DataFrame(labels | figures | {"trusted": kept["trusted"].repeat(len(names))})

    with own_threads() if device == "cpu" else own_threads(most=1) as pool:
        table = pd.concat(pool.map(fit_chunk, chunks)).sort_values("dataset", kind="stable", ignore_index=True)
    if untrusted := table.loc[~table["trusted"], "dataset"].nunique():
        message = f"{untrusted:,} of {table['dataset'].nunique():,} fits cannot be trusted. See the column `trusted`."
        warnings.warn(message, UntrustedFitWarning, stacklevel=2)
    return table

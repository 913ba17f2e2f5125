"""One engine on a batch of data sets, with trust screened for all of them at once."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ppl_models.checks import screen
from ppl_models.checks.diagnostics import MIN_ESS, approximation_tests, sampler_tests
from ppl_models.core import INTERVAL
from ppl_models.data.rows import Arrays, take
from ppl_models.engines.engine import Approximation, Draws, Engine, Job
from ppl_models.models.regression import Regression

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
    def order(self) -> list[str]:
        return list(dict.fromkeys([*self.problem.outline.parameters, *self.names]))

    @property
    def asked(self) -> list[int]:
        return [self.order.index(name) for name in self.names]

    @cached_property
    def draws(self) -> Tensor:
        """(dataset, quantity, chain, draw), the parameters first."""
        values = self.raw.values
        if len(self.order) == values.shape[1]:
            return values
        quantities = self.problem.quantities(values.flatten(2))
        return torch.stack([quantities[name] for name in self.order], 1).unflatten(2, values.shape[2:])

    @cached_property
    def quantiles(self) -> Tensor:
        """The median, the 95% interval and the 90% interval of each quantity."""
        return screen.order_statistics(self.draws.flatten(2), [0.5, *INTERVAL, 0.05, 0.95])

    @cached_property
    def mixing(self) -> tuple[Tensor, Tensor]:
        """R-hat and ESS of each quantity."""
        if isinstance(self.raw, Approximation):
            ones = torch.ones_like(self.draws[..., 0, 0])
            return ones, ones * self.draws[0, 0].numel()
        # Clipped to the interval: like ranks, that keeps a heavy tail from ruling the variances.
        median, lower, upper = self.quantiles[..., None, None].unbind(2)[:3]
        return screen.mixing(((self.draws.clamp(lower, upper) - median) / (upper - lower)).float())

    @cached_property
    def smallest_ess(self) -> np.ndarray:
        return self.mixing[1][:, : self.raw.values.shape[1]].amin(1).cpu().numpy()

    @cached_property
    def trusted(self) -> np.ndarray:
        raw, count = self.raw, self.raw.values.shape[1]
        if isinstance(raw, Approximation):
            tests = approximation_tests(raw.converged.cpu().numpy(), raw.log_ratios.cpu().numpy())
        else:
            r_hat = self.mixing[0][:, :count].amax(1).cpu().numpy()
            tail = screen.tail_ess(raw.values, *self.quantiles[:, :count, 3:].unbind(-1)).amin(1).cpu().numpy()
            diverged = np.zeros(len(tail)) if raw.diverging is None else raw.diverging.sum((1, 2)).cpu().numpy()
            figures = {"r_hat": r_hat, "ess_bulk": self.smallest_ess, "ess_tail": tail, "divergences": diverged}
            tests = sampler_tests(figures)
        return np.all(list(tests.values()), axis=0)


def _draw(engine: Engine, problem: Regression, seed: Sequence[int], count: int, device: str) -> Draws:
    if engine.backend == "torch":
        return engine.start(Job(problem, device), seed, {})(count)
    singles = (problem.with_rows(take(problem.rows, [at])) for at in range(problem.observed.datasets))
    with _one_at_a_time:
        each = [engine.start(Job(one, device), [*seed, at], {})(count) for at, one in enumerate(singles)]
    tensors = [name for name, value in vars(each[0]).items() if isinstance(value, Tensor)]
    return replace(each[0], **{name: torch.cat([vars(one)[name] for one in each]) for name in tensors})  # type: ignore[arg-type]


def chunk_size(problem: Regression, ess: int, quantities: int, device: str = "cpu") -> int:
    """How many data sets to fit at once, so that memory is bounded."""
    per_dataset = DRAWS_PER_ESS * ess * (len(problem.outline.parameters) + quantities) / 2 + 32 * problem.size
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
    pending = np.arange(datasets := problem.observed.datasets)
    count = math.ceil(max(ess, 2 * MIN_ESS) * (DRAWS_PER_ESS if engine.sampler else 1))
    for attempt in range(ATTEMPTS if engine.sampler else 1):
        again, size = [], max(1, datasets // GROWTH**attempt)
        for first in range(0, len(pending), size):
            some = pending[first : first + size]
            part = problem.with_rows(take(problem.rows, some.tolist())) if attempt else problem
            raw = _draw(engine, part, [*seed, attempt, first], count * GROWTH**attempt, device)
            batch = Batch(part, raw, names, some)
            for key, array in (keep(batch) | {"trusted": batch.trusted}).items():
                kept.setdefault(key, np.empty((datasets, *array.shape[1:]), array.dtype))[some] = array
            again.append(some[~(batch.trusted & (batch.smallest_ess >= ess))])
        pending = np.concatenate(again) if again else pending
    return kept

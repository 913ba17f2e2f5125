"""One engine on a batch of data sets, with trust screened for all of them at once."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ppl_models.backends.threads import GLOBAL_STATE
from ppl_models.checks import screen
from ppl_models.checks.diagnostics import MIN_ESS, approximation_tests, is_weighed, sampler_tests
from ppl_models.core import INTERVAL
from ppl_models.core.records import NEGLIGIBLE
from ppl_models.data.rows import Arrays
from ppl_models.engines import METROPOLIS
from ppl_models.engines.engine import Approximation, BareDraws, Chains, Draws, Engine, Job
from ppl_models.models.averaged import parts_of
from ppl_models.models.regression import Regression
from ppl_models.problem import Problem
from ppl_models.running.averaging import DEFENCE, Average, average, require

DRAWS_PER_ESS, WITH_ONE_MODE = 2.5, 1.8
ATTEMPTS, OWN_ATTEMPTS, GROWTH = 5, 3, 2
LONG_RUN, LONG_CHAINS = 8_000, 8  # a rerun makes its chains longer, since more of them would not mend an R-hat
METHODS_GROWTH = 8  # a user's chains may be of any stickiness
DOOMED = 0.8  # the share of reruns that fail again, if the sampler does not suit a user's model
VALUES_PER_CHUNK = {"cpu": 2**22, "cuda": 2**28}
DataOf = Callable[[int, Problem], object]  # a data set in the user's form, from its position and itself


@dataclass(frozen=True)
class Batch:
    """The draws of some data sets, with the quantities asked for."""

    problem: Problem
    raw: Draws
    names: Sequence[str]
    datasets: np.ndarray  # their positions in the problem that was handed in
    average: Average | None = None  # of which `raw` is the whole

    @cached_property
    def order(self) -> list[str]:
        return list(dict.fromkeys([*self.problem.outline.parameters, *self.names]))

    @property
    def asked(self) -> list[int]:
        return [self.order.index(name) for name in self.names]

    @property
    def moving(self) -> list[int]:
        outline = self.problem.outline
        moving = set(outline.moving)
        return [at for at, name in enumerate(outline.parameters) if name in moving]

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
        if not (isinstance(self.raw, Chains) or (isinstance(self.raw, BareDraws) and self.raw.sampler)):
            ones = torch.ones_like(self.draws[..., 0, 0])
            return ones, ones * self.draws[0, 0].numel()
        # Clipped to the interval: like ranks, that keeps a heavy tail from ruling the variances.
        median, lower, upper = self.quantiles[..., None, None].unbind(2)[:3]
        return screen.mixing(((self.draws.clamp(lower, upper) - median) / (upper - lower)).float())

    @cached_property
    def smallest_ess(self) -> np.ndarray:
        return self.mixing[1][:, self.moving].amin(1).cpu().numpy()

    @property
    def failed(self) -> np.ndarray:
        """Their own diagnostics. All that bare draws can show is that they are too sticky to be ranked."""
        if isinstance(self.raw, BareDraws):
            return ~(self.smallest_ess >= MIN_ESS / 2) & self.raw.sampler
        return ~self.trusted

    @cached_property
    def trusted(self) -> np.ndarray:
        raw, moving = self.raw, self.moving
        if isinstance(raw, BareDraws):
            return np.zeros(len(raw.values), bool)
        if isinstance(raw, Approximation):
            tests = approximation_tests(raw.converged.cpu().numpy(), raw.log_ratios.cpu().numpy())
        else:
            r_hat = self.mixing[0][:, moving].amax(1).cpu().numpy()
            ends = self.quantiles[:, : raw.values.shape[1], 3:].unbind(-1)
            tail = screen.tail_ess(raw.values, *ends)[:, moving].amin(1).cpu().numpy()
            diverged = np.zeros(len(tail)) if raw.diverging is None else raw.diverging.sum((1, 2)).cpu().numpy()
            figures = {"r_hat": r_hat, "ess_bulk": self.smallest_ess, "ess_tail": tail, "divergences": diverged}
            tests = sampler_tests(figures) | self._of_shapes()
        return np.all(list(tests.values()), axis=0)

    def _of_shapes(self) -> Arrays:
        """Whether each shape's own chains pass, or it has too little weight to matter."""
        if not self.average:
            return {}
        found = {}
        for (name, part), weight in zip(self.average.parts.items(), self.average.weights.T.cpu().numpy(), strict=True):
            sound = Batch(part.problem, part.draws, (), self.datasets).trusted | (weight <= NEGLIGIBLE)
            found[name] = sound & is_weighed(weight, part.error.cpu().numpy())
        return found


def _draw(
    engine: Engine, problem: Problem, seed: Sequence[int], count: int, device: str, data_of: DataOf, **tuning: float
) -> Draws:
    if engine.backend == "torch":
        tuning |= {"chains": LONG_CHAINS} if count >= LONG_RUN else {}
        job = Job(problem, device, thorough=count >= LONG_RUN and not problem.is_code)
        return engine.start(job, seed, tuning if engine == METROPOLIS else {})(count)
    each = []
    for at in range(problem.datasets):
        one = problem.take([at])
        with GLOBAL_STATE:
            job = Job(one, device, data=data_of(at, one) if engine.own else None)
            each.append(engine.start(job, [*seed, at], {})(count))
    if len({one.values.shape for one in each}) > 1:  # a user's method may give any number
        fewest = min(one.values[0, 0].numel() for one in each)
        each = [replace(one, values=one.values.flatten(2)[:, :, None, :fewest]) for one in each]
    tensors = [name for name, value in vars(each[0]).items() if isinstance(value, Tensor)]
    return replace(each[0], **{name: torch.cat([vars(one)[name] for one in each]) for name in tensors})  # type: ignore[arg-type]


def _fit(
    engine: Engine, problem: Problem, seed: Sequence[int], count: int, device: str, data_of: DataOf
) -> tuple[Draws, Average | None]:
    if not (isinstance(problem, Regression) and (parts := parts_of(problem))):
        return _draw(engine, problem, seed, count, device, data_of), None
    require(engine, problem)
    draws = {
        name: _draw(engine, part, [*seed, *name.encode()], count, device, data_of, defence=DEFENCE)
        for name, part in parts.items()
    }
    mixed = average(problem, draws, count, np.random.default_rng([*seed, *b"weights"]))
    return mixed.whole, mixed


def chunk_size(problem: Problem, ess: int, quantities: int, device: str = "cpu") -> int:
    """How many data sets to fit at once, so that memory is bounded."""
    per_dataset = DRAWS_PER_ESS * ess * (len(problem.outline.parameters) + quantities) / 2 + 32 * problem.size
    predictors = problem.rows["x"][0].size if isinstance(problem, Regression) else 0
    return max(1, int(VALUES_PER_CHUNK[torch.device(device).type] / (per_dataset + predictors)))


def fit_batch(
    problem: Problem,
    engine: Engine,
    seed: Sequence[int],
    ess: int,
    names: Sequence[str],
    keep: Callable[[Batch], Arrays],
    data_of: DataOf,
    device: str = "cpu",
) -> Arrays:
    """What `keep` makes of each data set's draws, and whether they are `trusted`, or `failed` their diagnostics.

    A sampler's failures run again, longer, and so do those that `keep` calls `unsettled`.
    """
    kept: Arrays = {}
    pending = np.arange(datasets := problem.datasets)
    easy = engine == METROPOLIS and isinstance(problem, Regression) and problem.is_log_concave
    count = math.ceil(max(ess, 2 * MIN_ESS) * (WITH_ONE_MODE if easy else DRAWS_PER_ESS if engine.sampler else 1))
    attempts = OWN_ATTEMPTS if problem.is_code or engine.own else ATTEMPTS
    growth = METHODS_GROWTH if engine.own else GROWTH
    for attempt in range(attempts if engine.sampler or engine.is_method else 1):
        again, size = [], max(1, datasets // GROWTH**attempt)
        for first in range(0, len(pending), size):
            some = pending[first : first + size]
            part = problem.take(some.tolist()) if attempt else problem
            raw, mixed = _fit(engine, part, [*seed, attempt, first], count * growth**attempt, device, data_of)
            batch = Batch(part, raw, names, some, mixed)
            judged = {"trusted": batch.trusted, "failed": batch.failed}
            for key, array in (found := keep(batch) | judged).items():
                kept.setdefault(key, np.empty((datasets, *array.shape[1:]), array.dtype))[some] = array
            short = (batch.smallest_ess < ess) | found.get("unsettled", False)
            again.append(some[batch.failed | (engine.sampler & short)])
        before, pending = len(pending), np.concatenate(again) if again else pending
        if attempt and problem.is_code and engine.sampler and len(pending) > max(DOOMED * before, 10):
            break
    return kept

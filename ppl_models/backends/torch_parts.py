"""Priors, outcomes and shared formulas in torch, on tensors of shape (dataset, entry, point)."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from ppl_models.backends.target import Target
from ppl_models.core.maths import Maths, Parameter
from ppl_models.core.priors import (
    LOG_ROOT_2PI,
    Block,
    HalfNormal,
    Latent,
    LogNormal,
    Normal,
    Number,
    Prior,
    StudentT,
    undeclared,
)
from ppl_models.core.shared_priors import Shared
from ppl_models.data.rows import Arrays
from ppl_models.families.named import NamedFamily

Device = str | torch.device
Blocks = dict[str, Tensor]
Tensors = Mapping[str, Tensor]
_total = partial(torch.sum, dim=1, keepdim=True)


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return a.mT @ b if a.shape[-1] == 1 else _total(a * b)


TORCH = Maths(torch.exp, torch.expm1, torch.log, torch.sigmoid, lambda x: -logsigmoid(-x), torch.where, _total, _dot)


class TorchPriors:
    """Each parameter is `centre + spread * z`, or the exponential of that if it is positive.

    A shared prior has its own function in place of the exponential.
    """

    def __init__(self, blocks: Sequence[Block], datasets: int, device: Device = "cpu") -> None:
        self.datasets, self.device = datasets, torch.device(device)
        self.sizes = {block.name: len(block.priors) for block in blocks}
        entries = [entry for block in blocks for entry in block.priors.values()]
        priors = [entry for entry in entries if isinstance(entry, Prior)]
        self.centre = self._column([prior.centre_and_spread[0] for prior in priors])
        self.spread = self._column([prior.centre_and_spread[1] for prior in priors])
        self.positive = self._rows([prior.positive and not prior.shared for prior in priors])
        self.shared = {row: prior for row, prior in enumerate(priors) if isinstance(prior, Shared)}
        # Rows of the free parameters, followed by the fixed ones, in the blocks' order.
        is_fixed = [not isinstance(entry, Prior) for entry in entries]
        self.fixed = self._column([entry for entry in entries if not isinstance(entry, Prior)])
        free_first = np.argsort(is_fixed, kind="stable")
        self.order = torch.tensor(np.argsort(free_first), device=device)

        for prior in priors:
            if type(prior) not in (Normal, LogNormal, HalfNormal, StudentT, Latent) and not prior.shared:
                raise undeclared(prior, "torch")
        self.normal = self._rows([type(prior) in (Normal, LogNormal) for prior in priors])
        self.half = self._rows([isinstance(prior, HalfNormal) for prior in priors])
        self.student = self._rows([isinstance(prior, StudentT) for prior in priors])
        self.df = self._column([prior.df for prior in priors if isinstance(prior, StudentT)])
        elsewhere = self._rows([isinstance(prior, Latent | Shared) for prior in priors])
        self.constant = (
            -LOG_ROOT_2PI * len(self.normal)
            + (math.log(2) - LOG_ROOT_2PI) * len(self.half)
            + (((self.df + 1) / 2).lgamma() - (self.df / 2).lgamma() - (math.pi * self.df).log() / 2).sum(1)
            + self.spread[:, elsewhere].log().sum(1)  # their density is not of z; this is the Jacobian
        )

    def _column(self, values: Sequence[Number]) -> Tensor:
        column = np.empty((self.datasets, len(values), 1))
        for row, value in enumerate(values):
            column[:, row, 0] = value
        return torch.as_tensor(column, device=self.device)

    def _rows(self, chosen: Sequence[bool]) -> Tensor:
        return torch.as_tensor(np.flatnonzero(chosen), device=self.device)

    def log_density(self, z: Tensor) -> Tensor:
        """The prior density of the coordinates themselves, so every Jacobian is in it."""
        normal = z if len(self.normal) == z.shape[1] else z.index_select(1, self.normal)
        total = torch.add(self.constant, (normal * normal).sum(1), alpha=-0.5)
        if len(self.half):
            log_value = z.index_select(1, self.half)
            total = total + (log_value - 0.5 * (2 * log_value).exp()).sum(1)
        if len(self.student):
            t = z.index_select(1, self.student)
            total = total - ((self.df + 1) / 2 * (t * t / self.df).log1p()).sum(1)
        for row, prior in self.shared.items():
            total = total + prior.log_density_at(TORCH, self.centre[:, row] + self.spread[:, row] * z[:, row])
        return total

    def constrain(self, z: Tensor) -> Tensor:
        values = torch.addcmul(self.centre, self.spread, z)
        if len(self.positive):
            values.index_copy_(1, self.positive, values.index_select(1, self.positive).exp())
        for row, prior in self.shared.items():
            values[:, row] = prior.value(TORCH, values[:, row].clone())
        return values

    def unconstrain(self, values: Tensor) -> Tensor:
        logged = values.index_copy(1, self.positive, values.index_select(1, self.positive).log())
        for row, prior in self.shared.items():
            logged[:, row] = prior.coordinate(TORCH, values[:, row])
        return (logged - self.centre) / self.spread

    def blocks(self, values: Tensor) -> Blocks:
        """The free parameters and the fixed ones, as blocks of shape (dataset, entry, point)."""
        if self.fixed.shape[1]:
            fixed = self.fixed.expand(len(values), -1, values.shape[-1])
            values = torch.cat([values, fixed], dim=1).index_select(1, self.order)
        return dict(zip(self.sizes, values.split_with_sizes(list(self.sizes.values()), 1), strict=True))

    def target(self, model: Callable[[Blocks], Tensor], terms: int, unimodal: bool = False) -> Target:
        """The posterior of these priors and a model's log density."""

        def density(z: Tensor) -> Tensor:
            return self.log_density(z) + model(self.blocks(self.constrain(z)))

        return Target(density, self.constrain, self.unconstrain, self.spread, terms, unimodal)


def as_tensors(arrays: Arrays, device: Device = "cpu") -> dict[str, Tensor]:
    """Arrays (dataset, ...) with dimensions added at the end, so that they broadcast against parameters."""
    padded = {name: array.reshape(array.shape + (1,) * (3 - array.ndim)) for name, array in arrays.items()}
    return {name: torch.tensor(array, device=device) for name, array in padded.items()}


@dataclass(frozen=True)
class BetaBinomial:
    concentration1: Tensor
    concentration0: Tensor
    total_count: Tensor

    def log_prob(self, events: Tensor) -> Tensor:
        a, b, trials = self.concentration1, self.concentration0, self.total_count
        ways = -_log_beta(events + 1, trials - events + 1) - (trials + 1).log()
        return ways + _log_beta(a + events, b + trials - events) - _log_beta(a, b)


def _log_beta(a: Tensor, b: Tensor) -> Tensor:
    return a.lgamma() + b.lgamma() - (a + b).lgamma()


@dataclass(frozen=True)
class StudentErrors:
    df: Tensor
    loc: Tensor
    scale: Tensor

    def log_prob(self, value: Tensor) -> Tensor:
        t, half = (value - self.loc) / self.scale, self.df / 2
        peak = (half + 0.5).lgamma() - half.lgamma() - (math.pi * self.df).log() / 2 - self.scale.log()
        return peak - (half + 0.5) * (t * t / self.df).log1p()


# Torch lacks the first. Its own of the second raises at a wild point, whatever it is told about validation.
FURTHER: dict[str, Callable[..., BetaBinomial | StudentErrors]] = {
    "BetaBinomial": BetaBinomial,
    "StudentT": StudentErrors,
}


def log_likelihood(family: NamedFamily, linear: Tensor, parameter: Parameter, arms: Tensors) -> Tensor:
    present = arms["weight"] > 0  # the rest are padding, which may lie outside the support, and so copy the first
    outcome, weight = (arms[name].where(present, arms[name][:, :1]) for name in ("outcome", "weight"))
    mean = family.link.inverse(TORCH, linear)
    name, arguments = family.distribution(mean, lambda name: weight if name == "weight" else parameter(name)).torch
    distribution = FURTHER.get(name) or partial(getattr(torch.distributions, name), validate_args=False)
    return TORCH.total(distribution(**arguments).log_prob(outcome).where(present, 0))

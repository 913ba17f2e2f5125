"""Priors, outcomes and shared formulas in torch, on tensors of shape (dataset, entry, point)."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from ppl_models.backends.target import Target
from ppl_models.core.maths import Maths, Parameter
from ppl_models.core.priors import Block, HalfNormal, Latent, LogNormal, Normal, Number, Prior, StudentT, undeclared
from ppl_models.data.rows import Arrays
from ppl_models.families.named import NamedFamily

LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)
Device = str | torch.device
Blocks = dict[str, Tensor]
Tensors = Mapping[str, Tensor]
_total = partial(torch.sum, dim=1, keepdim=True)
TORCH = Maths(torch.exp, torch.log, torch.sigmoid, lambda x: -logsigmoid(-x), torch.where, _total)


class TorchPriors:
    """Each parameter is `centre + spread * z`, or the exponential of that if it is positive."""

    def __init__(self, blocks: Sequence[Block], datasets: int, device: Device = "cpu") -> None:
        self.datasets, self.device = datasets, torch.device(device)
        self.sizes = {block.name: len(block.priors) for block in blocks}
        entries = [entry for block in blocks for entry in block.priors.values()]
        priors = [entry for entry in entries if isinstance(entry, Prior)]
        self.centre = self._column([prior.centre_and_spread[0] for prior in priors])
        self.spread = self._column([prior.centre_and_spread[1] for prior in priors])
        self.positive = self._rows([prior.positive for prior in priors])
        # Rows of the free parameters, followed by the fixed ones, in the blocks' order.
        is_fixed = [not isinstance(entry, Prior) for entry in entries]
        self.fixed = self._column([entry for entry in entries if not isinstance(entry, Prior)])
        free_first = np.argsort(is_fixed, kind="stable")
        self.order = torch.tensor(np.argsort(free_first), device=device)

        for prior in priors:
            if type(prior) not in (Normal, LogNormal, HalfNormal, StudentT, Latent):
                raise undeclared(prior, "torch")
        self.normal = self._rows([type(prior) in (Normal, LogNormal) for prior in priors])
        self.half = self._rows([isinstance(prior, HalfNormal) for prior in priors])
        self.student = self._rows([isinstance(prior, StudentT) for prior in priors])
        self.df = self._column([prior.df for prior in priors if isinstance(prior, StudentT)])
        latent = self._rows([isinstance(prior, Latent) for prior in priors])
        self.constant = (
            -LOG_ROOT_2PI * len(self.normal)
            + (math.log(2) - LOG_ROOT_2PI) * len(self.half)
            + (((self.df + 1) / 2).lgamma() - (self.df / 2).lgamma() - (math.pi * self.df).log() / 2).sum(1)
            + self.spread[:, latent].log().sum(1)  # the model gives their density; this is the Jacobian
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
        return total

    def constrain(self, z: Tensor) -> Tensor:
        values = torch.addcmul(self.centre, self.spread, z)
        if len(self.positive):
            values.index_copy_(1, self.positive, values.index_select(1, self.positive).exp())
        return values

    def unconstrain(self, values: Tensor) -> Tensor:
        logged = values.index_copy(1, self.positive, values.index_select(1, self.positive).log())
        return (logged - self.centre) / self.spread

    def blocks(self, values: Tensor) -> Blocks:
        """The free parameters and the fixed ones, as blocks of shape (dataset, entry, point)."""
        if self.fixed.shape[1]:
            fixed = self.fixed.expand(-1, -1, values.shape[-1])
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


def log_likelihood(family: NamedFamily, linear: Tensor, parameter: Parameter, arms: Tensors) -> Tensor:
    name, arguments = family.distribution(family.link.inverse(TORCH, linear), parameter).torch
    distribution = getattr(torch.distributions, name)(**arguments, validate_args=False)
    present = arms["weight"] > 0
    outcome = arms["outcome"].where(present, arms["outcome"][:, :1])  # padding may lie outside the support
    return TORCH.total(distribution.log_prob(outcome).where(present, 0))

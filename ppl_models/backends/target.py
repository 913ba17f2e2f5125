"""A log density over unconstrained coordinates: all that the torch engines see of a model."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import torch
from torch import Tensor

CACHED_ELEMENTS = {"cpu": 2**17, "cuda": 2**27}
STORED_ELEMENTS = {"cpu": 2**23, "cuda": 2**28}


@dataclass(frozen=True)
class Target:
    """Points are columns: a tensor of shape (dataset, dimension, point) has densities (dataset, point).

    Coordinates are scaled so that the prior is roughly standard normal, whatever the data's units.
    """

    density: Callable[[Tensor], Tensor]
    constrain: Callable[[Tensor], Tensor]
    unconstrain: Callable[[Tensor], Tensor]
    units: Tensor  # (dataset, dimension, 1): one unit of each coordinate, in the parameter or its log
    terms: int  # of the likelihood, which is what one point costs
    unimodal: bool = False
    # A map from coordinates in which the posterior is rounder, with its log Jacobian, if the model has one.
    straighten: Callable[[Tensor], tuple[Tensor, Tensor]] | None = None

    @property
    def datasets(self) -> int:
        return self.units.shape[0]

    @property
    def dimension(self) -> int:
        return self.units.shape[1]

    @property
    def device(self) -> torch.device:
        return self.units.device

    def straightened(self) -> "Target":
        """The same posterior in the coordinates that are easiest to sample."""
        straighten = self.straighten
        if straighten is None:
            return self

        def density(straight: Tensor) -> Tensor:
            points, log_jacobian = straighten(straight)
            return self.density(points) + log_jacobian

        def constrain(straight: Tensor) -> Tensor:
            return torch.cat([self.constrain(straighten(some)[0]) for some in self._blocks(straight)], -1)

        return replace(self, density=density, constrain=constrain, straighten=None)

    def _blocks(self, points: Tensor) -> tuple[Tensor, ...]:
        """Points in blocks small enough for what is computed from them to stay in the processor's cache."""
        block = CACHED_ELEMENTS[self.device.type] // (self.datasets * min(self.terms, 256))
        return points.split(max(block, 32), dim=-1)

    def log_density(self, points: Tensor) -> Tensor:
        """The unnormalised log posterior."""
        blocks = [self.density(some) for some in self._blocks(points)]
        return torch.cat(blocks, dim=-1).nan_to_num_(-math.inf, -math.inf, -math.inf)

    def with_gradient(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The log density and its gradient, in blocks small enough for autograd to remember."""
        block = STORED_ELEMENTS[self.device.type] // (self.datasets * self.terms)
        values, gradients = [], []
        with torch.inference_mode(False), torch.enable_grad():
            for some in points.split(max(block, 1), dim=-1):
                leaf = some.clone().requires_grad_()
                value = self.density(leaf)
                gradients.append(torch.autograd.grad(value.sum(), leaf)[0])
                values.append(value.detach())
        return torch.cat(values, -1).nan_to_num_(-math.inf, -math.inf, -math.inf), torch.cat(gradients, -1)


@contextmanager
def one_thread() -> Iterator[None]:
    """On small tensors torch's threads gain nothing, and on a busy machine they spin."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)

"""A log density over unconstrained coordinates: all that the torch engines see of a model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from ppl_models.backends import tally
from ppl_models.backends.threads import in_parallel

CACHED_ELEMENTS = {"cpu": 2**20, "cuda": 2**27}
STORED_ELEMENTS = {"cpu": 2**23, "cuda": 2**28}
LEAST_WIDTH, MOST_WIDTH = 64, 256  # of what is computed for one point at a time
VAGUE = 10.0  # the spread of a log or a logit, beyond which most of a prior's draws overflow


def centre_and_spread(sample: Tensor, transformed: Tensor) -> tuple[Tensor, Tensor]:
    """Of a prior's unconstrained draws, which lie along the first dimension. Where they say nothing, 0 and 1."""
    low, centre, high = sample.nanquantile(sample.new_tensor([0.25, 0.5, 0.75]), dim=0, interpolation="nearest")
    spread = (high - low) / 1.35
    vague = transformed & (spread > VAGUE)
    known = (spread > 0) & spread.isfinite() & ~vague
    return centre.where(known, 0), spread.where(known, torch.where(vague, VAGUE, 1).to(spread))


def by_autograd(density: Callable[[Tensor], Tensor], points: Tensor) -> tuple[Tensor, Tensor]:
    with torch.inference_mode(False), torch.enable_grad():
        leaf = points.clone().requires_grad_()
        value = density(leaf)
        return value.detach(), torch.autograd.grad(value.sum(), leaf)[0]


def differentiable(with_gradient: Callable[[Tensor], tuple[Tensor, ...]], points: Tensor) -> Tensor:
    """A log density for autograd to go on from, in bounded memory: its value, plus its slope times zero.

    A point without density has no slope, and so does not spoil the others' step.
    """
    value, slope = with_gradient(points.detach())
    return value + (slope.nan_to_num(0, 0, 0) * (points - points.detach())).sum(1)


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
    unfamiliar: bool = False  # a user's own, which may have any number of modes, anywhere
    hierarchy: bool = False  # or may be one, and so have a funnel in place of a mode
    tamed: bool = False  # a hierarchy whose funnels are out, though its mode may still lie far from its mass
    threadsafe: bool = True
    rounder: Target | None = None  # the same posterior, in a form that is easier to sample
    settled: int = 0  # leading coordinates that are exactly standard normal, whatever the others are
    gradient: Callable[[Tensor], tuple[Tensor, ...]] | None = None  # with the density, if not by plain autograd

    @property
    def datasets(self) -> int:
        return self.units.shape[0]

    @property
    def dimension(self) -> int:
        return self.units.shape[1]

    @property
    def device(self) -> torch.device:
        return self.units.device

    def for_a_sampler(self) -> Target:
        """In any rounder coordinates, less those that are settled: they need no chain, and are drawn at the end."""
        whole = self.rounder or self
        if not whole.settled:
            return whole

        def density(points: Tensor) -> Tensor:
            return whole.density(torch.nn.functional.pad(points, (0, 0, whole.settled, 0)))

        return replace(whole, density=density, units=whole.units[:, whole.settled :])

    def values(self, points: Tensor, normal: Callable[..., Tensor]) -> Tensor:
        """The parameters at a sampler's points. `normal` draws the settled coordinates."""
        if self.settled:
            points = torch.cat([normal(len(points), self.settled, points.shape[-1]), points], 1)
        return self.in_blocks(self.constrain, points)

    def in_blocks(self, function: Callable[[Tensor], Tensor], points: Tensor) -> Tensor:
        """Apply a function to blocks of points small enough for its work to stay in the processor's cache."""
        width = min(max(self.terms, LEAST_WIDTH), MOST_WIDTH)
        size = max(CACHED_ELEMENTS[self.device.type] // (self.datasets * width), 32)
        if points.shape[-1] <= size:
            return function(points)
        blocks = points.chunk(2 * math.ceil(points.shape[-1] / size / 2), dim=-1)
        return torch.cat(in_parallel(function, blocks) if self.threadsafe else [*map(function, blocks)], dim=-1)

    def log_density(self, points: Tensor) -> Tensor:
        """The unnormalised log posterior, which is minus infinity wherever it cannot be computed."""
        tally.count(points.shape[-1], with_gradient=False)
        return self.in_blocks(self.density, points).nan_to_num_(-math.inf, -math.inf, -math.inf)

    def with_gradient(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The log density and its gradient, in blocks small enough for autograd to remember."""
        tally.count(points.shape[-1], with_gradient=True)
        block = STORED_ELEMENTS[self.device.type] // (self.datasets * self.terms)
        evaluate = self.gradient or partial(by_autograd, self.density)
        values, gradients = zip(*map(evaluate, points.split(max(block, 1), dim=-1)), strict=True)
        return torch.cat(values, -1).nan_to_num_(-math.inf, -math.inf, -math.inf), torch.cat(gradients, -1)

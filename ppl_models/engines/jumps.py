"""The independence sampler: a chain jumps to a point from a fixed proposal, wherever it stands.

So the points can be drawn and evaluated in bulk. A point's weight is its posterior density over its proposal
density, and a jump is accepted if new weight / old weight > a uniform draw. Here all three are in logs.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ppl_models.backends.target import Target
from ppl_models.engines.random_walk import State
from ppl_models.numerics.mixture import Mixture
from ppl_models.numerics.noise import Noise


@dataclass(frozen=True)
class Offers:
    points: Tensor  # (dataset, dimension, turn, chain)
    log_densities: Tensor  # (dataset, turn, chain)
    weights: Tensor  # (turn, dataset, chain)
    bars: Tensor  # a jump is accepted if the old weight is below its bar


def make_offers(target: Target, proposal: Mixture, shape: tuple[int, int, int], noise: Noise) -> list[Offers]:
    """The jumps of several cycles at once. `shape` is (cycle, turn, chain)."""
    points = proposal.sample(math.prod(shape), noise)
    log_densities = target.log_density(points)
    weights = log_densities - target.in_blocks(proposal.log_density, points)
    bars = weights - noise.uniform(*weights.shape).log()
    points, log_densities = points.unflatten(2, shape), log_densities.unflatten(1, shape)
    weights, bars = (each.unflatten(1, shape).movedim(0, 2).contiguous() for each in (weights, bars))
    return [Offers(points[:, :, at], log_densities[:, at], weights[at], bars[at]) for at in range(shape[0])]


def jump(state: State, proposal: Mixture, offers: Offers) -> tuple[State, Tensor]:
    """Offer each chain its points in turn. Returns the last state and the path, which begins with the old one."""
    weight = state.log_density - proposal.log_density(state.point)
    accepted = [torch.ones_like(weight, dtype=torch.bool)]
    for offered, bar in zip(offers.weights, offers.bars, strict=True):
        accepted.append(weight < bar)
        weight = torch.where(accepted[-1], offered, weight)
    # At each step a chain stands on the last point that it accepted; its old state is number 0.
    numbers = torch.arange(len(accepted), device=weight.device)
    standing = (torch.stack(accepted, -1) * numbers).cummax(-1).values.mT
    points = torch.cat([state.point[:, :, None], offers.points], 2)
    path = points.gather(2, standing[:, None].expand_as(points))
    log_densities = torch.cat([state.log_density[:, None], offers.log_densities], 1)
    return State(path[:, :, -1], log_densities.gather(1, standing[:, -1:])[:, 0]), path

"""Shaping a mixture on a posterior without any chain: weigh its own points, refit it to the heavy ones, and repeat.

Where a first proposal is poor, chains that use it hardly move, and so cannot show a better one. Weights can.
"""

import math

import torch
from torch import Tensor

from ppl_models.backends.target import Target
from ppl_models.numerics.mixture import Mixture
from ppl_models.numerics.modes import find_modes
from ppl_models.numerics.noise import Noise
from ppl_models.numerics.recentring import starting_gaussian

COMPONENTS, DF = 8, 14
MOST_ROUNDS, POINTS_PER_DIMENSION, MOST_POINTS = 14, 1_000, 2**18  # the last in a round, of all data sets together
GOOD, GAIN, PATIENCE = 0.7, 1.1, 3  # the weights' ESS as a share; a rise in it; and the rounds allowed without one


@torch.no_grad()
def shaped_by_weights(target: Target, noise: Noise) -> Mixture:
    count = max(min(POINTS_PER_DIMENSION * min(max(target.dimension, 4), 24), MOST_POINTS // target.datasets), 2_000)
    proposal = _first(target, min(max(count // (6 * target.dimension**2), 2), COMPONENTS), noise)
    best, idle = 0.0, 0
    for _ in range(MOST_ROUNDS):
        points = proposal.sample(count, noise)
        weights = (
            (target.log_density(points) - target.in_blocks(proposal.log_density, points))
            .softmax(1)
            .nan_to_num(1 / count)
        )
        capped = weights.clamp(max=_cap(weights))
        points = _resampled(points, capped, noise)
        proposal = proposal.refit(points).refit(points)
        evenness = float((1 / weights.square().sum(1)).median()) / count
        best, idle = max(best, evenness), 0 if evenness > GAIN * best else idle + 1
        if evenness > GOOD or idle == PATIENCE:
            break
    return proposal


def _first(target: Target, components: int, noise: Noise) -> Mixture:
    """A hierarchy's is around its mass. Any other posterior that needs this may have several modes, or a plateau."""
    weight = target.units.new_full((target.datasets, components, 1), 1 / components)
    if target.tamed:
        centre, root = (each[:, None].expand(-1, components, -1, -1) for each in starting_gaussian(target, noise, None))
        return Mixture.around(weight, centre, root, DF, noise)
    modes = find_modes(target, components, noise)
    return Mixture.around(weight, modes.mode, modes.root, DF, noise).defended(0.3)


def _cap(weights: Tensor) -> Tensor:
    """So that many points share the largest weight, or a few would be all that the mixture is fitted to."""
    return weights.topk(math.ceil(2 * math.sqrt(weights.shape[1]))).values[:, -1:].clamp(min=1e-300)


def _resampled(points: Tensor, weights: Tensor, noise: Noise) -> Tensor:
    totals = weights.cumsum(1)
    chosen = torch.searchsorted(totals, noise.uniform(*weights.shape) * totals[:, -1:])
    return points.take_along_dim(chosen[:, None].clamp(max=points.shape[-1] - 1), 2)

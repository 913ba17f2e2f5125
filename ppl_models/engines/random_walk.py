"""The textbook sampler: random-walk Metropolis (Metropolis et al. 1953).

Every chain of every data set moves at once, as one column of a tensor.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from ppl_models.backends.target import Target
from ppl_models.numerics.noise import Noise


@dataclass(frozen=True)
class State:
    point: Tensor  # (dataset, dimension, chain)
    log_density: Tensor  # (dataset, chain)


def state_at(target: Target, point: Tensor) -> State:
    return State(point, target.log_density(point))


def step(target: Target, here: State, size: Tensor, noise: Noise) -> tuple[State, Tensor]:
    """Propose a normal step, and take it with probability min(1, density there / density here).

    `size` is a square root of the steps' covariance. Returns the new state and that probability.
    """
    there = state_at(target, here.point + size @ noise.normal(*here.point.shape))
    ratio = (there.log_density - here.log_density).exp().nan_to_num(0)  # 0 / 0 is refused
    probability = ratio.clamp(max=1)
    accept = noise.uniform(*probability.shape) <= probability
    point = torch.where(accept[:, None], there.point, here.point)
    return State(point, torch.where(accept, there.log_density, here.log_density)), probability


def walk(target: Target, state: State, size: Tensor, steps: int, noise: Noise) -> tuple[State, Tensor, Tensor]:
    """Returns the last state, the path (dataset, dimension, step, chain) and each data set's mean acceptance."""
    path, probabilities = [], []
    for _ in range(steps):
        state, probability = step(target, state, size, noise)
        path.append(state.point)  # a refused step counts too: the chain stays, and that is a draw
        probabilities.append(probability)
    return state, torch.stack(path, dim=2), torch.cat(probabilities, dim=1).mean(1)

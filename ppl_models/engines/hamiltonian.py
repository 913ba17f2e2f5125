"""Metropolis with Hamiltonian moves (Neal 2011, MCMC using Hamiltonian dynamics).

A chain is a puck on the surface of minus the log density. It is given a random push and slides for a while. Exact
sliding would keep its energy, so the move is refused only as often as the simulation errs.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from ppl_models.backends.target import Target
from ppl_models.numerics.noise import Noise

DIVERGED = 1_000  # an error in the energy that shows the steps to be too long for some region


@dataclass(frozen=True)
class State:
    point: Tensor  # (dataset, dimension, chain)
    log_density: Tensor  # (dataset, chain)
    gradient: Tensor


def state_at(target: Target, point: Tensor) -> State:
    log_density, gradient = target.with_gradient(point)
    return State(point, log_density, gradient.nan_to_num(0, 0, 0))


def energy(state: State, momentum: Tensor) -> Tensor:
    return momentum.square().sum(1) / 2 - state.log_density


def leapfrog(target: Target, state: State, momentum: Tensor, size: Tensor, steps: int) -> tuple[State, Tensor]:
    """Half a kick from the slope, a drift, and another half kick. It is reversible, and keeps volumes."""
    for _ in range(steps):
        momentum = momentum + size.mT @ state.gradient / 2
        state = state_at(target, state.point + size @ momentum)
        momentum = momentum + size.mT @ state.gradient / 2
    return state, momentum


def move(target: Target, here: State, size: Tensor, steps: int, noise: Noise) -> tuple[State, Tensor, Tensor]:
    """Returns the new state, each chain's probability of having moved, and whether it diverged.

    `size` is a square root of one step's covariance.
    """
    push = noise.normal(*here.point.shape)
    there, momentum = leapfrog(target, here, push, size, steps)
    error = (energy(there, momentum) - energy(here, push)).nan_to_num(torch.inf)
    probability = (-error).exp().clamp(max=1)
    accept = noise.uniform(*probability.shape) <= probability
    point = torch.where(accept[:, None], there.point, here.point)
    gradient = torch.where(accept[:, None], there.gradient, here.gradient)
    state = State(point, torch.where(accept, there.log_density, here.log_density), gradient)
    return state, probability, error > DIVERGED

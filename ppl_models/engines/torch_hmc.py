"""The `hamiltonian` move, tuned from many chains at once.

A data set's chains share their axes, their step and the length of a slide, and so move as one tensor. Warm-up learns
all three, and they are frozen before any draw is kept.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ppl_models.backends.target import Target, by_autograd
from ppl_models.backends.tracing import Traced
from ppl_models.core import require_probability, whole_number
from ppl_models.engines import hamiltonian
from ppl_models.engines.engine import Chains, Job, Source
from ppl_models.engines.hamiltonian import State, state_at
from ppl_models.numerics.metric import longest_sd, rounder_axes
from ppl_models.numerics.mixture import Mixture
from ppl_models.numerics.modes import Laplace, starting_modes
from ppl_models.numerics.noise import Noise
from ppl_models.numerics.recentring import recentred

QUARTER_TURN = math.pi / 2  # in sds: a slide of this length forgets where in a Gaussian it began
ROUNDS = (0.08, 0.08, 0.14, 0.2, 0.3, 0.2)  # shares of the warm-up. The last tunes only the step
MOST_LEAPS, EARLY_LEAPS = 64, 16  # in one move
SHORTENINGS, SHORTER = 3, 0.6  # of the step, after a divergence
STEPS_PER_CHAIN = 512  # R-hat needs long chains, however many there are
STRAGGLERS = 0.2  # of a batch's data sets, for which the others do not wait


@dataclass(frozen=True)
class Kernel:
    axes: Tensor  # (dataset, dimension, dimension)
    step: Tensor  # (dataset,), along the axes
    length: Tensor  # of a slide


def move(
    target: Target, state: State, kernel: Kernel, noise: Noise, most_leaps: int = MOST_LEAPS
) -> tuple[State, Tensor, Tensor]:
    """Of a random length, since a fixed one could bring some direction back to its start every time."""
    jitter = 0.5 + noise.uniform(1)
    needed = (kernel.length / kernel.step).quantile(1 - STRAGGLERS).clamp(max=most_leaps)
    leaps = math.ceil(jitter * needed)
    step = torch.minimum(kernel.step, jitter * kernel.length / leaps)
    return hamiltonian.move(target, state, step[:, None, None] * kernel.axes, leaps, noise)


def first_state(target: Target, modes: Laplace, chains: int, noise: Noise) -> State:
    """Around the modes, by their mass. A chain without density might never find any, so it starts at the best one."""
    weight = modes.log_mass.softmax(1).nan_to_num(1 / len(modes))
    points = Mixture(weight[..., None], modes.mode, modes.root, df=30).sample(chains, noise)
    return state_at(target, points.where(target.log_density(points).isfinite()[:, None], modes.best()[0]))


def without_stuck_chains(target: Target, state: State, acceptance: Tensor) -> State:
    """One that began on a slope too steep for the others' step would never move. It joins the liveliest."""
    best, liveliest = acceptance.max(1, keepdim=True)
    stuck = acceptance < best / 4
    return state_at(target, state.point.where(~stuck[:, None], state.point.take_along_dim(liveliest[:, None], 2)))


def warm_up(target: Target, modes: Laplace, chains: int, moves: int, aim: float, noise: Noise) -> tuple[State, Kernel]:
    state, ones = first_state(target, modes, chains, noise), torch.ones_like(modes.log_mass[:, 0])
    kernel = Kernel(modes.best()[1], ones / target.dimension**0.25 / 2, QUARTER_TURN * ones)
    for count, share in enumerate(ROUNDS):
        visited, probabilities = [], []
        for turn in range(math.ceil(share * moves)):
            state, probability, _ = move(target, state, kernel, noise, EARLY_LEAPS if count < 3 else MOST_LEAPS)
            change = 2 * (probability.mean(1) - aim) / math.sqrt(1 + turn)
            kernel = replace(kernel, step=(kernel.step * change.exp()).minimum(kernel.length))
            visited.append(state)
            probabilities.append(probability)
        if count == len(ROUNDS) - 1:
            break
        settled = visited[len(visited) // 4 :]
        points = torch.cat([each.point for each in settled], -1)
        axes = rounder_axes(kernel.axes, points, torch.cat([each.gradient for each in settled], -1))
        kernel = Kernel(axes, kernel.step, QUARTER_TURN * longest_sd(axes, points).clamp(min=1))
        state = without_stuck_chains(target, state, torch.stack(probabilities).mean(0))
    return state, kernel


def run(target: Target, state: State, kernel: Kernel, moves: int, noise: Noise, give_up: bool) -> Chains:
    """It may `give_up` at a divergence, and then returns shorter chains."""
    path, probabilities, divergences = list[Tensor](), [], []
    diverged = torch.zeros_like(kernel.step, dtype=torch.bool)
    while len(path) < moves and not (give_up and diverged.double().mean() > STRAGGLERS):
        state, probability, diverging = move(target, state, kernel, noise)
        path.append(state.point)
        probabilities.append(probability)
        divergences.append(diverging)
        diverged |= diverging.any(1)
    settings = {"step": round(float(kernel.step[0]), 4), "length": round(float(kernel.length[0]), 2)}
    return Chains(torch.stack(path, -1), torch.cat(probabilities, 1).mean(1), torch.stack(divergences, -1), settings)


def start(job: Job, random: np.random.Generator, chains: int | None = None, target_accept: float = 0.85) -> Source:
    chains = None if chains is None else whole_number("chains", chains, 2, 2**16)
    require_probability("target_accept", target_accept)
    target = job.problem.target(job.device).for_a_sampler()
    noise = Noise(random, target.device)
    modes = starting_modes(target, 4, noise, job.search)
    if not target.gradient and job.search and job.device == "cpu":  # one data set, whose time is all overhead
        target = replace(target, gradient=Traced(partial(by_autograd, target.density), target.terms))
    if len(modes) == 1:
        mode, axes = recentred(target, *modes.best(), noise)
        modes = replace(modes, mode=mode[:, None], root=axes[:, None])
    affordable = int(np.clip(2**15 // target.terms, 16, 128))  # beyond that, a further chain costs its full price
    shares = [SHORTER**times for times in range(SHORTENINGS + 1)]  # of the tuned step, that have not diverged yet

    def sample(state: State, kernel: Kernel, moves: int) -> Chains:
        """Divergences call for a shorter step. If even the shortest has them, the first shows them most cheaply."""
        while shares:
            found = run(target, state, replace(kernel, step=kernel.step * shares[0]), moves, noise, True)
            if found.values.shape[-1] == moves:
                return found
            del shares[0]
        return run(target, state, kernel, moves, noise, give_up=False)

    @torch.no_grad()
    def draw(count: int) -> Chains:
        width = chains or 2 ** int(math.log2(np.clip(count // STEPS_PER_CHAIN, 4, affordable)))
        moves = math.ceil(count / width)
        state, kernel = warm_up(target, modes, width, int(np.clip(moves // 3, 150, 600)), target_accept, noise)
        found = sample(state, kernel, moves)
        values = target.values(found.values.flatten(2), noise.normal).unflatten(2, (width, moves))
        return replace(found, values=values)

    return draw

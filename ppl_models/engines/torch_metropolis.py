"""Metropolis-Hastings, with every chain of every data set in one tensor.

Two moves alternate (Tierney 1994, Markov chains for exploring posterior distributions). A *walk* is the
textbook random step, which finds its way on any posterior. A *jump* proposes a point from a mixture fitted
during warm-up, wherever the chain is; so jumps can be evaluated in bulk, and each one accepted is nearly an
independent draw. Both moves are frozen before any draw is kept.
"""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor

from ppl_models.backends.target import Target
from ppl_models.core.draws import Draws
from ppl_models.core.errors import InputError, whole_number
from ppl_models.core.problem import Problem
from ppl_models.engines import Source
from ppl_models.engines.laplace import Laplace, find_modes
from ppl_models.engines.mixture import Mixture
from ppl_models.engines.noise import Noise

ACCEPTANCE = 0.32  # the aim for walks, in the middle of 0.20 to 0.45
JUMPS_PER_WALK = 15
STEPS_PER_CHAIN = 512  # R-hat needs long chains, however many there are
COMPONENTS = 3
BULK = 2**13  # jumps evaluated at once, for each data set


@dataclass(frozen=True)
class State:
    point: Tensor  # (dataset, dimension, chain)
    log_density: Tensor  # (dataset, chain)


@dataclass(frozen=True)
class Kernel:
    step: Tensor  # (dataset, dimension, dimension): a walk is `step` times standard normal noise
    proposal: Mixture | None
    jumps: int  # after each walk


def walk(target: Target, state: State, step: Tensor, noise: Noise) -> tuple[State, Tensor]:
    """One random-walk move of every chain, and the probability with which it was accepted."""
    proposed = torch.baddbmm(state.point, step, noise.normal(*state.point.shape))
    log_density = target.log_density(proposed)
    probability = (log_density - state.log_density).exp().clamp(max=1).nan_to_num(0)
    accept = noise.uniform(*probability.shape) <= probability
    point = torch.where(accept[:, None], proposed, state.point)
    return State(point, torch.where(accept, log_density, state.log_density)), probability


def jump(state: State, proposal: Mixture, offers: tuple[Tensor, ...]) -> tuple[State, Tensor]:
    """Offer each chain its proposals in turn. Returns the last state and the path.

    With weight = posterior / proposal density, a move is accepted if new weight / old weight > uniform.
    """
    points, log_densities, weights, bars = offers
    weight = state.log_density - proposal.log_density(state.point)
    accepted = [torch.ones_like(weight, dtype=torch.bool)]
    for offered, bar in zip(weights.unbind(1), bars.unbind(1), strict=True):
        accepted.append(bar > weight)
        weight = torch.where(accepted[-1], offered, weight)
    # At each step a chain stands on the last point that it accepted; its old state is number 0.
    numbers = torch.arange(len(accepted), device=weight.device)[:, None]
    standing = (torch.stack(accepted, 1) * numbers).cummax(1).values
    points = torch.cat([state.point[:, :, None], points], 2)
    path = points.gather(2, standing[:, None].expand_as(points))
    log_density = torch.cat([state.log_density[:, None], log_densities], 1).gather(1, standing[:, -1:])
    return State(path[:, :, -1], log_density[:, 0]), path


def make_offers(
    target: Target, proposal: Mixture, shape: tuple[int, int, int], noise: Noise
) -> list[tuple[Tensor, ...]]:
    """Jumps by (cycle, turn, chain): points, log densities, log weights and the bars for the old weight."""
    points = proposal.sample(math.prod(shape), noise)
    log_densities = target.log_density(points)
    weights = log_densities - proposal.log_density(points)
    bars = weights - noise.uniform(*weights.shape).log()
    parts = (part.unflatten(-1, shape).unbind(-3) for part in (points, log_densities, weights, bars))
    return list(zip(*parts, strict=True))


def run(
    target: Target, state: State, kernel: Kernel, steps: int, noise: Noise
) -> tuple[State, Tensor, Tensor]:
    """Advance the chains. Returns their state, their path (dataset, dimension, step, chain) and the acceptance."""
    chains, cycles = state.point.shape[-1], math.ceil(steps / (1 + kernel.jumps))
    paths, probabilities, offers = [], [], []
    for cycle in range(cycles):
        state, probability = walk(target, state, kernel.step, noise)
        path = state.point[:, :, None]
        if kernel.proposal and kernel.jumps:
            bulk = min(cycles - cycle, math.ceil(BULK / (kernel.jumps * chains * target.datasets**0.5)))
            offers = offers or make_offers(target, kernel.proposal, (bulk, kernel.jumps, chains), noise)
            state, path = jump(state, kernel.proposal, offers.pop())
        paths.append(path)
        probabilities.append(probability)
    return state, torch.cat(paths, 2)[:, :, :steps], torch.cat(probabilities, 1).mean(1)


def first_proposal(modes: Laplace, noise: Noise) -> Mixture:
    """A component at each mode, nudged so that those which found the same one can part."""
    _, components, dimension, _ = modes.root.shape
    weight = 0.9 * modes.log_mass.softmax(1).nan_to_num(1 / components) + 0.1 / components
    nudge = modes.root @ noise.normal(*modes.mode.shape) * (0.7 if components > 1 else 0)
    # The more dimensions, the more a heavy tail wastes proposals on the wrong radius.
    return Mixture(weight[..., None], modes.mode + nudge, modes.root, df=2 * min(max(dimension + 2, 6), 50))


def warm_up(target: Target, chains: int, steps: int, jumps: int, noise: Noise) -> tuple[State, Kernel]:
    """Start the chains scattered, and learn both moves from where they go."""
    dimension = target.dimension
    affordable = chains * steps // (25 * dimension**2)  # components that the warm-up's draws can fit
    modes = find_modes(target, 1 if target.unimodal else max(2, min(affordable, COMPONENTS)), noise)
    proposal, shape = first_proposal(modes, noise), modes.best()[1]
    start = replace(proposal, root=2 * proposal.root).sample(chains, noise)
    state = State(start, target.log_density(start))
    size = start.new_full((target.datasets, 1, 1), 2.2 / math.sqrt(dimension))

    rounds = 3 if jumps else 8
    for _ in range(rounds):
        kernel = Kernel(size * shape, proposal, jumps)
        state, path, acceptance = run(target, state, kernel, math.ceil(steps / rounds), noise)
        if jumps:
            proposal = proposal.refit(path.flatten(2))
        # For a Gaussian, acceptance is 2Φ(-c × size), which can be solved for the size that meets the aim.
        quantile = torch.special.ndtri(acceptance.clamp(0.02, 0.9) / 2)[:, None, None]
        size = size * NormalDist().inv_cdf(ACCEPTANCE / 2) / quantile
    return state, Kernel(size * shape, proposal, jumps)


def textbook_warm_up(
    target: Target, chains: int, steps: int, step: Tensor, noise: Noise
) -> tuple[State, Kernel]:
    """Start from the prior and tune nothing."""
    start = noise.normal(target.datasets, target.dimension, chains)
    kernel = Kernel(step, None, jumps=0)
    return run(target, State(start, target.log_density(start)), kernel, steps, noise)[0], kernel


def start(
    problem: Problem,
    random: np.random.Generator,
    jumps: int = JUMPS_PER_WALK,
    burn_in: float = 0.3,
    chains: int | None = None,
    step_size: float | None = None,
    device: str = "cpu",
) -> Source:
    """`step_size` fixes the sd of the textbook walk, in each parameter's units or, if positive, its log's."""
    whole_number("jumps", jumps, 0, 1000)
    whole_number("chains", 2 if chains is None else chains, 2, 2**16)
    if not 0 < burn_in < 1:
        raise InputError(f"burn_in is a share of the steps, between 0 and 1, not {burn_in!r}.")
    if step_size is not None and (jumps or not 0 < step_size < math.inf):
        raise InputError(
            "step_size must be positive, and belongs to the engine torch-metropolis:random-walk."
        )
    target = problem.target(device)
    target, noise = target.straightened() if jumps else target, Noise(random, target.device)

    @torch.inference_mode()
    def draw(count: int) -> Draws:
        width = chains or max(4, min(count // (STEPS_PER_CHAIN if jumps else 16 * STEPS_PER_CHAIN), 64))
        steps = math.ceil(count / width)
        discarded = max(1, round(steps * burn_in / (1 - burn_in)))
        if step_size is None:
            state, kernel = warm_up(target, width, discarded, jumps, noise)
        else:
            step = torch.diag_embed(step_size / target.units[..., 0])
            state, kernel = textbook_warm_up(target, width, discarded, step, noise)
        _, path, acceptance = run(target, state, kernel, steps, noise)
        values = target.constrain(path.mT.flatten(2)).unflatten(2, (width, steps))
        return Draws(values, acceptance=acceptance, settings={"burn_in": burn_in, "jumps_per_walk": jumps})

    return draw

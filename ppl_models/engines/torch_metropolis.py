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
from ppl_models.engines.laplace import Laplace
from ppl_models.engines.mixture import Mixture
from ppl_models.engines.modes import starting_modes
from ppl_models.engines.noise import Noise

ACCEPTANCE = 0.32  # the aim for walks, in the middle of 0.20 to 0.45
JUMPS_PER_WALK = 31
STEPS_PER_CHAIN = 256  # R-hat needs long chains, however many there are
COMPONENTS = 3
BULK = 2**18  # numbers in the jumps that are proposed at once


@dataclass(frozen=True)
class State:
    point: Tensor  # (dataset, dimension, chain)
    log_density: Tensor  # (dataset, chain)


@dataclass(frozen=True)
class Kernel:
    step: Tensor  # (dataset, dimension, dimension): a walk is `step` times standard normal noise
    proposal: Mixture | None
    jumps: int  # after each walk


@dataclass(frozen=True)
class Offers:
    """Proposed jumps. A point's weight is its posterior density over its proposal density, here in logs.

    A jump is accepted if new weight / old weight > a uniform draw: that is, if the old weight is below its bar.
    """

    points: Tensor  # (dataset, dimension, turn, chain)
    log_densities: Tensor  # (dataset, turn, chain)
    weights: Tensor  # (turn, dataset, chain)
    bars: Tensor


def walk(target: Target, state: State, step: Tensor, noise: Noise) -> tuple[State, Tensor]:
    """One random-walk move of every chain, and the probability with which it was accepted."""
    proposed = torch.baddbmm(state.point, step, noise.normal(*state.point.shape))
    log_density = target.log_density(proposed)
    probability = (log_density - state.log_density).exp().clamp(max=1).nan_to_num(0)
    accept = noise.uniform(*probability.shape) <= probability
    point = torch.where(accept[:, None], proposed, state.point)
    return State(point, torch.where(accept, log_density, state.log_density)), probability


def make_offers(target: Target, proposal: Mixture, shape: tuple[int, int, int], noise: Noise) -> list[Offers]:
    """The jumps of several cycles at once. `shape` is (cycle, turn, chain)."""
    points = proposal.sample(math.prod(shape), noise)
    log_densities = target.log_density(points)
    weights = log_densities - target.in_blocks(proposal.log_density, points)
    bars = weights - noise.uniform(*weights.shape).log()
    turn_first = (part.unflatten(1, shape).movedim(0, 2).contiguous() for part in (weights, bars))
    return list(
        map(Offers, points.unflatten(2, shape).unbind(2), log_densities.unflatten(1, shape).unbind(1), *turn_first)
    )


def jump(state: State, proposal: Mixture, offers: Offers) -> tuple[State, Tensor]:
    """Offer each chain its points in turn. Returns the last state and the path."""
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


def run(target: Target, state: State, kernel: Kernel, steps: int, noise: Noise) -> tuple[State, Tensor, Tensor]:
    """Advance the chains. Returns their state, their path (dataset, dimension, step, chain) and the acceptance."""
    chains, cycles = state.point.shape[-1], math.ceil(steps / (1 + kernel.jumps))
    turns = math.ceil(steps / cycles) - 1
    paths, probabilities, offers = [], [], list[Offers]()
    for cycle in range(cycles):
        state, probability = walk(target, state, kernel.step, noise)
        path = state.point[:, :, None]
        if kernel.proposal and turns:
            bulk = min(cycles - cycle, math.ceil(BULK / (turns * state.point.numel())))
            offers = offers or make_offers(target, kernel.proposal, (bulk, turns, chains), noise)
            state, path = jump(state, kernel.proposal, offers.pop())
        paths.append(path)
        probabilities.append(probability)
    return state, torch.cat(paths, 2)[:, :, :steps], torch.cat(probabilities, 1).mean(1)


def first_proposal(target: Target, modes: Laplace, least: int, noise: Noise) -> Mixture:
    """A component at each mode, or several if there are fewer modes than `least`."""
    modes = modes[list(range(len(modes))) * math.ceil(least / len(modes))]
    _, components, dimension, _ = modes.root.shape
    weight = 0.9 * modes.log_mass.softmax(1).nan_to_num(1 / components) + 0.1 / components
    # The more dimensions, the more a heavy tail wastes proposals on the wrong radius. But a user's model may need one.
    half_df = max(dimension // 4, 4) if target.unfamiliar else max(dimension + 2, 6)
    return Mixture.around(weight[..., None], modes.mode, modes.root, 2 * min(half_df, 50), noise)


def warm_up(
    target: Target, modes: Laplace | None, chains: int, steps: int, jumps: int, noise: Noise
) -> tuple[State, Kernel]:
    """Start the chains scattered around the modes, and learn both moves from where they go."""
    dimension = target.dimension
    affordable = chains * steps // (25 * dimension**2)  # components that the warm-up's draws can fit
    components = 1 if target.unimodal else max(2, min(affordable, COMPONENTS))
    modes = modes.to(target.device) if modes else starting_modes(target, components, noise)
    proposal, shape = first_proposal(target, modes, components, noise), modes.best()[1]
    start = replace(proposal, root=2 * proposal.root).sample(chains, noise)
    state = State(start, target.log_density(start))
    if not (possible := state.log_density.isfinite()).all():  # a chain without density might never find any
        start = start.where(possible[:, None], modes.best()[0])
        state = State(start, target.log_density(start))
    size = start.new_full((target.datasets, 1, 1), 2.2 / math.sqrt(dimension))

    rounds, visited = 3 if jumps else 8, []
    for _ in range(rounds):
        kernel = Kernel(size * shape, proposal, jumps)
        state, path, acceptance = run(target, state, kernel, math.ceil(steps / rounds), noise)
        visited.append(path.flatten(2))
        size = retuned(size, acceptance)
        if jumps:
            proposal = proposal.refit(torch.cat(visited[-2:], -1))
    # Among jumps, walks are too few to tune on: try one from many visited points at once.
    points = visited[-1][..., :: visited[-1].shape[-1] // 512 | (1 if target.datasets == 1 else 5)]
    trial = walk(target, State(points, target.log_density(points)), size * shape, noise)[1]
    # A proposal a little too wide costs little, while one too narrow traps chains in the tails.
    wider = replace(proposal, root=proposal.root * (1 + 0.5 / max(dimension, 4)))
    return state, Kernel(retuned(size, trial.mean(1)) * shape, wider, jumps)


def retuned(size: Tensor, acceptance: Tensor) -> Tensor:
    """For a Gaussian, acceptance is 2Φ(-c × size), which can be solved for the size that meets the aim."""
    quantile = torch.special.ndtri(acceptance.clamp(0.05, 0.8) / 2)[:, None, None]
    return size * NormalDist().inv_cdf(ACCEPTANCE / 2) / quantile


def textbook_warm_up(target: Target, chains: int, steps: int, step: Tensor, noise: Noise) -> tuple[State, Kernel]:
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
    *,
    modes: Laplace | None = None,
) -> Source:
    """`step_size` fixes the sd of the textbook walk, in each parameter's units or, if positive, its log's.

    `modes`, in the plain target's coordinates, stand in for the search that warm-up begins with.
    """
    jumps = whole_number("jumps", jumps, 0, 1000)
    chains = None if chains is None else whole_number("chains", chains, 2, 2**16)
    if not 0 < burn_in < 1:
        raise InputError(f"burn_in is a share of the steps, between 0 and 1, not {burn_in!r}.")
    if step_size is not None and (jumps or not 0 < step_size < math.inf):
        raise InputError("step_size must be positive, and belongs to the engine torch-metropolis:random-walk.")
    target = problem.target(device)
    if jumps and target.rounder and not modes:
        target = target.rounder
    noise = Noise(random, target.device)

    @torch.inference_mode()
    def draw(count: int) -> Draws:
        length = STEPS_PER_CHAIN * (32 if not jumps else 2 if count < 8_000 else 1)
        width = chains or max(4, min(count // length, 128))
        steps = math.ceil(count / width)
        discarded = max(1, round(steps * burn_in / (1 - burn_in)))
        if step_size is None:
            state, kernel = warm_up(target, modes, width, discarded, jumps, noise)
        else:
            step = torch.diag_embed(step_size / target.units[..., 0])
            state, kernel = textbook_warm_up(target, width, discarded, step, noise)
        _, path, acceptance = run(target, state, kernel, steps, noise)
        values = target.in_blocks(target.constrain, path.mT.flatten(2)).unflatten(2, (width, steps))
        return Draws(values, acceptance=acceptance, settings={"burn_in": burn_in, "jumps_per_walk": jumps})

    return draw

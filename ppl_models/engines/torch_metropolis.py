"""Metropolis-Hastings that tunes itself.

Two moves alternate (Tierney 1994, Markov chains for exploring posterior distributions). A step of the textbook
`random_walk` finds its way on any posterior. Each of the `jumps` that is accepted, from a mixture fitted during
warm-up, is nearly an independent draw. Both moves are frozen before any draw is kept.
"""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor

from ppl_models.backends.target import Target
from ppl_models.core import InputError, whole_number
from ppl_models.engines.engine import Chains, Job, Source
from ppl_models.engines.jumps import Offers, jump, make_offers
from ppl_models.engines.random_walk import State, state_at, step, walk
from ppl_models.numerics.importance import shaped_by_weights
from ppl_models.numerics.mixture import Mixture, thinned
from ppl_models.numerics.modes import Laplace, starting_modes
from ppl_models.numerics.noise import Noise

ACCEPTANCE = 0.32  # the aim for steps, in the middle of 0.20 to 0.45
JUMPS_PER_WALK = 31
STEPS_PER_CHAIN = 256  # R-hat needs long chains, however many there are
FEW_CHAINS, THINNING = 16, 4  # fewer and longer, for a posterior on which jumps are seldom accepted
SHOWN_JUMPS = 3  # if shaped on another's draws, since only steps free a chain from a place that the jumps cover badly
COMPONENTS = 3
BULK = 2**18  # numbers in the jumps that are proposed at once


@dataclass(frozen=True)
class Kernel:
    size: Tensor  # of the steps: (dataset, dimension, dimension)
    proposal: Mixture | None = None
    jumps: int = 0  # after each step


def run(target: Target, state: State, kernel: Kernel, steps: int, noise: Noise) -> tuple[State, Tensor, Tensor]:
    """Like `walk`, with jumps between its steps."""
    cycles = math.ceil(steps / (1 + kernel.jumps))
    turns = math.ceil(steps / cycles) - 1
    if not (kernel.proposal and turns):
        return walk(target, state, kernel.size, steps, noise)
    at_once = math.ceil(BULK / (turns * state.point.numel()))
    paths, probabilities, offers = [], [], list[Offers]()
    for remaining in range(cycles, 0, -1):
        state, probability = step(target, state, kernel.size, noise)
        if not offers:
            shape = min(at_once, remaining), turns, state.point.shape[-1]
            offers = make_offers(target, kernel.proposal, shape, noise)
        state, path = jump(state, kernel.proposal, offers.pop())
        paths.append(path)
        probabilities.append(probability)
    return state, torch.cat(paths, 2)[:, :, :steps], torch.cat(probabilities, 1).mean(1)


def thinned_run(target: Target, state: State, kernel: Kernel, steps: int, noise: Noise) -> tuple[State, Tensor, Tensor]:
    """Like `run`, with several moves for each step that is kept. It goes in parts, so that memory is as for `run`."""
    paths, part = [], THINNING * math.ceil(steps / THINNING)
    for _ in range(THINNING):
        state, path, acceptance = run(target, state, kernel, part, noise)
        paths.append(path[:, :, ::THINNING].contiguous())
    return state, torch.cat(paths, 2)[:, :, :steps], acceptance


def first_length(target: Target) -> Tensor:
    """Of a step, in the posterior's sds."""
    shape, length = (target.datasets, 1, 1), 2.2 / math.sqrt(target.dimension)
    return torch.full(shape, length, dtype=torch.float64, device=target.device)


def first_proposal(target: Target, modes: Laplace, least: int, noise: Noise) -> Mixture:
    """A component at each mode, or several if there are fewer modes than `least`."""
    copies = math.ceil(least / len(modes))
    modes = modes[list(range(len(modes))) * copies]
    weight = 0.9 * modes.log_mass.softmax(1).nan_to_num(1 / len(modes)) + 0.1 / len(modes)
    # The more dimensions, the more a heavy tail wastes proposals on the wrong radius. But a user's model may need one.
    half_df = max(target.dimension // 4, 4) if target.unfamiliar else max(target.dimension + 2, 6)
    return Mixture.around(weight[..., None], modes.mode, modes.root, 2 * min(half_df, 50), noise)


def scattered_start(target: Target, proposal: Mixture, mode: Tensor, chains: int, noise: Noise) -> State:
    """Twice as wide as the proposal. A chain without density might never find any, so it starts at the mode."""
    state = state_at(target, replace(proposal, root=2 * proposal.root).sample(chains, noise))
    possible = state.log_density.isfinite()
    return state if possible.all() else state_at(target, state.point.where(possible[:, None], mode))


def warm_up(target: Target, job: Job, chains: int, steps: int, jumps: int, noise: Noise) -> tuple[State, Kernel]:
    """Start the chains around the modes, and learn both moves from where they go."""
    affordable = chains * steps // (25 * target.dimension**2)  # components that the warm-up's draws can fit
    components = 1 if target.unimodal else max(2, min(affordable, COMPONENTS))
    modes = job.modes.to(target.device) if job.modes else starting_modes(target, components, noise, job.search)
    proposal, (mode, axes) = first_proposal(target, modes, components, noise), modes.best()
    state = scattered_start(target, proposal, mode, chains, noise)
    length = first_length(target)

    rounds, visited = 3 if jumps else 8, []
    for _ in range(rounds):
        kernel = Kernel(length * axes, proposal, jumps)
        state, path, acceptance = run(target, state, kernel, math.ceil(steps / rounds), noise)
        visited.append(path.flatten(2))
        length = retuned(length, acceptance)
        if jumps:
            proposal = proposal.refit(torch.cat(visited[-2:], -1))
    # Among jumps, steps are too few to tune on: try one from many visited points at once.
    points = thinned(visited[-1], 512, least_stride=1 if target.datasets == 1 else 5)
    _, probability = step(target, state_at(target, points), length * axes, noise)
    # A proposal a little too wide costs little, while one too narrow traps chains in the tails.
    wider = replace(proposal, root=proposal.root * (1 + 0.5 / max(target.dimension, 4)))
    return state, Kernel(retuned(length, probability.mean(1)) * axes, wider, jumps)


def short_warm_up(
    target: Target, proposal: Mixture, chains: int, steps: int, jumps: int, noise: Noise
) -> tuple[State, Kernel]:
    """With jumps that were shaped beforehand. However that was done, the chains' target is the same."""
    largest = torch.arange(target.datasets), proposal.weight[..., 0].argmax(1)
    axes, length = proposal.root[largest], first_length(target)
    state = scattered_start(target, proposal, proposal.centre[largest], chains, noise)
    for _ in range(3):
        kernel = Kernel(length * axes, proposal, jumps)
        state, _, acceptance = run(target, state, kernel, math.ceil(steps / 3), noise)
        length = retuned(length, acceptance)
    return state, kernel


def retuned(length: Tensor, acceptance: Tensor) -> Tensor:
    """For a Gaussian, acceptance is 2Φ(-c × length), which can be solved for the length that meets the aim."""
    quantile = torch.special.ndtri(acceptance.clamp(0.05, 0.8) / 2)[:, None, None]
    return length * NormalDist().inv_cdf(ACCEPTANCE / 2) / quantile


def textbook_warm_up(target: Target, chains: int, steps: int, step_size: float, noise: Noise) -> tuple[State, Kernel]:
    """Start from the prior and tune nothing."""
    from_prior = state_at(target, noise.normal(target.datasets, target.dimension, chains))
    size = torch.diag_embed(step_size / target.units[..., 0])
    return walk(target, from_prior, size, steps, noise)[0], Kernel(size)


def chains_for(draws: int, jumps: int) -> int:
    """As many as can each be long enough, which for a walk alone is very long."""
    length = STEPS_PER_CHAIN * (2 if draws < 8_000 else 1) if jumps else 32 * STEPS_PER_CHAIN
    return max(4, min(draws // length, 128))


def start(
    job: Job,
    random: np.random.Generator,
    jumps: int = JUMPS_PER_WALK,
    burn_in: float = 0.3,
    chains: int | None = None,
    step_size: float | None = None,
    defence: float = 0.0,
) -> Source:
    """`step_size` fixes the sd of the textbook walk, in each parameter's units or, if positive, its log's.

    `defence` is the share of the jumps that go anywhere that the prior does.
    """
    jumps = whole_number("jumps", jumps, 0, 1000)
    chains = None if chains is None else whole_number("chains", chains, 2, 2**16)
    if not 0 < burn_in < 1:
        raise InputError(f"burn_in is a share of the steps, between 0 and 1, not {burn_in!r}.")
    if step_size is not None and (jumps or not 0 < step_size < math.inf):
        raise InputError("step_size must be positive, and belongs to the engine torch-metropolis:random-walk.")
    if not 0 <= defence < 1:
        raise InputError(f"defence is a share of the jumps, from 0 to below 1, not {defence!r}.")
    target = job.problem.target(job.device)
    if jumps and not job.modes and job.shown is None:
        target = target.for_a_sampler()
    noise = Noise(random, target.device)
    shaped, learned = None, {}
    by_weights = bool(jumps) and job.shown is None and (target.tamed or (job.thorough and not job.modes))
    if job.shown is not None:
        shaped = Mixture.best_for(target.unconstrain(torch.as_tensor(job.shown)), noise)
        jumps, learned = SHOWN_JUMPS, {"shaped_on_draws": job.shown.shape[-1]}
    elif by_weights:
        shaped = shaped_by_weights(target, noise)

    @torch.inference_mode()
    def draw(count: int) -> Chains:
        nonlocal shaped
        width = chains or (min(FEW_CHAINS, chains_for(count, 1)) if shaped else chains_for(count, jumps))
        steps = math.ceil(count / width)
        discarded = max(1, round(steps * burn_in / (1 - burn_in)))
        if shaped:
            proposal = shaped.with_wider_copies() if by_weights else shaped
            state, kernel = short_warm_up(target, proposal, width, discarded, jumps, noise)
        elif step_size is None:
            state, kernel = warm_up(target, job, width, discarded, jumps, noise)
        else:
            state, kernel = textbook_warm_up(target, width, discarded, step_size, noise)
        if defence and kernel.proposal:
            kernel = replace(kernel, proposal=kernel.proposal.defended(defence))
        _, path, acceptance = (thinned_run if shaped else run)(target, state, kernel, steps, noise)
        if shaped and by_weights:  # should more draws be wanted, these show where the jumps were too few
            shaped = shaped.refit(path.flatten(2)).refit(path.flatten(2))
        values = target.values(path.mT.flatten(2), noise.normal).unflatten(2, (width, steps))
        return Chains(values, acceptance, settings={"burn_in": burn_in, "jumps_per_walk": kernel.jumps, **learned})

    return draw

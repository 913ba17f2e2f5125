"""A wide search for every mode of one posterior.

Climbs start in rounds, and the search ends with the first round that finds no new mode.
"""

import math
import time
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ppl_models.backends.target import Target
from ppl_models.numerics.laplace import Laplace, climb, find_modes
from ppl_models.numerics.noise import Noise

MOST_STARTS, MOST_ROUNDS, MOST_MODES = 64, 8, 64
NARROWEST, WIDEST = 0.1, 30  # the scatter of the outlying starts, in the prior's sds
NEGLIGIBLE = math.log(1e-5)  # of the largest mode's mass, which Laplace's approximation only guesses
APART = 2  # sds


@dataclass
class SharedSearch:
    """One wide search for all the engines of a comparison. The survey makes its own, as a second chance."""

    seed: int
    found: Laplace | None = None
    seconds: float = 0.0
    seconds_spared: float = 0.0

    def modes(self, target: Target) -> Laplace:
        self.seconds_spared += self.seconds
        if self.found is None:
            began = time.perf_counter()
            with torch.inference_mode(False), torch.no_grad():
                self.found = search(target, Noise(np.random.default_rng(self.seed), target.device))
            self.seconds = time.perf_counter() - began
        return self.found


@torch.no_grad()
def starting_modes(target: Target, starts: int, noise: Noise, shared: SharedSearch | None = None) -> Laplace:
    """For an engine to start from. A built-in model's posterior needs only a few starts, or one."""
    if target.unfamiliar:
        return shared.modes(target) if shared else search(target, noise)
    return find_modes(target, 1 if target.unimodal else starts, noise)


def search(target: Target, noise: Noise) -> Laplace:
    """The distinct modes, the largest first."""
    modes = distinct(climb(target, _scattered(target, noise)))
    for _ in range(MOST_ROUNDS if len(modes) > 1 else 0):
        tries = _scattered(target, noise)
        tries[0, ::4] = _crossed(modes, len(tries[0, ::4]), noise)
        before, modes = len(modes), distinct(modes + climb(target, tries))
        if len(modes) <= before:
            break
    return modes


def affordable_starts(target: Target) -> int:
    """A Newton step costs a gradient for each dimension, and a decomposition."""
    starts = min(2**11 // target.dimension, 2**22 // (target.dimension * target.terms), 2**24 // target.dimension**3)
    return int(np.clip(starts, 4 if target.dimension <= 200 else 2, MOST_STARTS))


def _scattered(target: Target, noise: Noise) -> Tensor:
    """Tries for `climb`. Half lie where the prior does, and half at any scale.

    Every other start takes the best of many tries, which finds a narrow peak. The rest have one try, so that the
    broadest mode does not draw them all.
    """
    starts = affordable_starts(target)
    tries = noise.normal(1, starts, target.dimension, int(np.clip(2**16 // target.terms, 16, 256)))
    scales = (math.log(NARROWEST) + noise.uniform(starts - starts // 2) * math.log(WIDEST / NARROWEST)).exp()
    tries[0, starts // 2 :] *= scales[:, None, None]
    tries[0, 1::2] = tries[0, 1::2, :, :1].clone()
    tries[0, 0, :, 0] = 0  # the centre of the prior
    return tries


def _crossed(modes: Laplace, count: int, noise: Noise) -> Tensor:
    """Points that take each coordinate from any known mode, since modes often multiply: two signs by two signs."""
    known = modes.mode[0]
    parents = ((1 - noise.uniform(count, *known.shape[1:])) * len(known)).long()
    return known.gather(0, parents)


def distinct(found: Laplace) -> Laplace:
    """Each mode once, without those that hold next to no mass."""
    log_mass = found.log_mass[0].nan_to_num(-math.inf, -math.inf, -math.inf)
    order = log_mass.argsort(descending=True)
    massive = int((log_mass > log_mass.max() + NEGLIGIBLE).sum())
    found = found[order[: max(massive, 1)]]
    modes, roots = found.mode[0], found.root[0]
    distances = torch.linalg.solve_ex(roots, modes[..., 0].T - modes).result.norm(dim=1)
    near = ~(torch.maximum(distances, distances.T) > APART).cpu().numpy()
    kept: list[int] = []
    for at in range(len(found)):
        if not near[at, kept].any():
            kept.append(at)
    return found[kept[:MOST_MODES]]

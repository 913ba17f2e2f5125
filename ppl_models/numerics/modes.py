"""Modes of the posterior and its curvature there: Newton's climb to one, and a wide search for them all."""

import math
import time
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ppl_models.backends.target import Target
from ppl_models.numerics.funnels import FunnelWatch
from ppl_models.numerics.noise import Noise

STEP_LENGTHS = (0.0, 0.004, 0.03, 0.125, 0.3, 0.6, 1.0, 1.6)
PROBE = 1e-4  # in posterior sds, for differences of the gradient
TRIES_PER_START = 16
STEEPEST = 1e100  # a gradient whose square is still finite
MOST_STARTS, MOST_ROUNDS, MOST_MODES = 64, 8, 64
NARROWEST, WIDEST = 0.1, 30  # the scatter of the outlying starts, in the prior's sds
NEGLIGIBLE = math.log(1e-5)  # of the largest mode's mass, which Laplace's approximation only guesses
APART, ARRIVED = 2, 1e-3  # sds
POLISHES = 20


@dataclass(frozen=True)
class Laplace:
    """A Gaussian at each mode found: the mode plus `root` times standard normal noise."""

    mode: Tensor  # (dataset, start, dimension, 1)
    root: Tensor  # (dataset, start, dimension, dimension)
    log_mass: Tensor  # (dataset, start)
    in_funnel: Tensor  # whether it is no mode, but only stands in for one

    def __len__(self) -> int:
        return self.log_mass.shape[1]

    def __getitem__(self, starts: Tensor | list[int]) -> Laplace:
        return Laplace(*(each[:, starts] for each in vars(self).values()))

    def __add__(self, other: Laplace) -> Laplace:
        return Laplace(*(torch.cat([ours, vars(other)[name]], 1) for name, ours in vars(self).items()))

    def to(self, device: torch.device) -> Laplace:
        return Laplace(*(each.to(device) for each in vars(self).values()))

    def best(self) -> tuple[Tensor, Tensor]:
        """The mode and root of the Gaussian that holds the most posterior mass."""
        datasets, start = torch.arange(len(self.mode)), self.log_mass.nan_to_num(-torch.inf).argmax(1)
        return self.mode[datasets, start], self.root[datasets, start]


def find_modes(target: Target, starts: int, noise: Noise) -> Laplace:
    """Climb from several scattered starts at once."""
    tries = noise.normal(target.datasets, starts, target.dimension, TRIES_PER_START)
    tries[:, 0, :, 0] = 0  # the centre of the prior
    return climb(target, tries)


def climb(target: Target, tries: Tensor, iterations: int = 60) -> Laplace:
    """Climb from the highest of each start's tries, which are (dataset, start, dimension, try).

    The curvature is that before the last small step, which is good enough to start an engine from.
    """
    datasets, starts, dimension, _ = tries.shape
    point, height = _highest(target, tries)
    root = torch.eye(dimension).to(point).repeat(datasets, starts, 1, 1)
    lengths, reach = point.new_tensor(STEP_LENGTHS), point.new_full((datasets, starts, 1), math.sqrt(10))
    active = torch.arange(starts, device=point.device)
    watch, arrived = FunnelWatch(point, root, height), torch.ones_like(height, dtype=torch.bool)
    for _ in range(iterations):
        before, old = height[:, active], point[:, active]
        root[:, active], step = _newton_step(target, old, root[:, active], reach[:, active])
        if target.hierarchy:
            watch.see(point, root, height)
            arrived[:, active] = _in_sds(step, root[:, active]) < 1
        trials = old + step * lengths
        point[:, active], height[:, active] = _highest(target, trials)
        if target.unfamiliar:  # a flat prior has no width, so a climb that wants longer steps may reach further
            reach[:, active] *= torch.where((point[:, active] == trials[..., -1:]).all(-2), 3, 1)
        gain = (height[:, active] - before).where(~watch.in_funnel[:, active], 0)
        if (gain > 0.05).sum() <= 0.02 * (datasets - 1) * starts:  # in a batch, do not wait for a few stragglers
            break
        active = active[(gain > 1e-3).any(0)]
    watch.in_funnel |= ~arrived & watch.in_funnel.any(1, keepdim=True)  # they stalled on the way there
    return Laplace(*watch.instead_of(point, root, height), watch.in_funnel)


def polish(target: Target, mode: Tensor, root: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """One mode of each data set, the root of the curvature exactly there, and whether it really is a mode."""
    mode, root = mode[:, None], root[:, None]
    lengths, reach = mode.new_tensor(STEP_LENGTHS), torch.full_like(mode[..., 0, :], 1e6)
    for _ in range(POLISHES):
        root, step = _newton_step(target, mode, root, reach)
        if (arrived := _in_sds(step, root) < ARRIVED).all():
            break
        mode, _ = _highest(target, mode + step * lengths)
    return mode[:, 0], root[:, 0], arrived[:, 0]


def _in_sds(step: Tensor, root: Tensor) -> Tensor:
    return torch.linalg.solve_ex(root, step).result.norm(dim=(-2, -1))


def _side_by_side(points: Tensor) -> Tensor:
    """(dataset, start, dimension, n) as columns."""
    return points.transpose(1, 2).flatten(2)


def _highest(target: Target, points: Tensor) -> tuple[Tensor, Tensor]:
    height, best = target.log_density(_side_by_side(points)).view(*points.shape[:2], -1).max(-1)
    return points.take_along_dim(best[..., None, None], dim=-1), height


def _newton_step(target: Target, point: Tensor, root: Tensor, reach: Tensor) -> tuple[Tensor, Tensor]:
    """The new root, and the step. Derivatives are taken along `root`, so the Hessian stays well conditioned."""
    datasets, starts, dimension, _ = point.shape
    probes = torch.cat([point, point + PROBE * root], dim=-1)
    gradients = target.with_gradient(_side_by_side(probes))[1].nan_to_num_(0, 0, 0).clamp_(-STEEPEST, STEEPEST)
    gradients = gradients.view(datasets, dimension, starts, -1).transpose(1, 2)
    gradient = gradients[..., :1]
    curvature = root.mT @ (gradient - gradients[..., 1:]) / PROBE
    strengths, axes = torch.linalg.eigh((curvature + curvature.mT) / 2)
    axes = root @ axes
    # The absolute value leads away from saddles, and the floor keeps flat directions within `reach` prior sds.
    floor = axes.square().sum(-2) / reach**2
    root = axes / torch.maximum(strengths.abs(), floor).sqrt()[..., None, :]
    return root, root @ (root.mT @ gradient)


def gaussian_root(root: Tensor, mean_field: bool) -> Tensor:
    """The Cholesky factor of `root @ root.mT`, or the diagonal one of the nearest mean-field Gaussian."""
    if mean_field:
        return torch.diag_embed(1 / torch.linalg.inv_ex(root).inverse.norm(dim=-2))
    # QR does not square the condition number. It runs on the CPU, since a GPU factorises a batch one by one.
    upper = torch.linalg.qr(root.mT.cpu(), mode="r").R.to(root)
    return upper.mT * upper.diagonal(dim1=-2, dim2=-1).sign()[..., None, :]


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
    if target.unfamiliar and target.datasets == 1:
        return shared.modes(target) if shared else search(target, noise)
    return find_modes(target, 1 if target.unimodal else starts, noise)


def search(target: Target, noise: Noise) -> Laplace:
    """The distinct modes, the largest first. Climbs start in rounds, until one finds no new mode."""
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
    near |= (found.in_funnel & found.in_funnel.T).cpu().numpy()  # each climb into a funnel ends somewhere else
    kept: list[int] = []
    for at in range(len(found)):
        if not near[at, kept].any():
            kept.append(at)
    return found[kept[:MOST_MODES]]

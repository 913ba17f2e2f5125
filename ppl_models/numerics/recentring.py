"""Moving a Gaussian from a posterior's mode to its mass, which in a hierarchy can lie far away.

Each step is Newton's, on the slope and the curvature averaged over the Gaussian's own draws (Khan and Rue 2023, The
Bayesian learning rule). It is only a start: it stops as soon as a step gains little.
"""

import torch
from torch import Tensor

from ppl_models.backends.target import Target
from ppl_models.numerics.modes import SharedSearch, starting_modes
from ppl_models.numerics.noise import Noise

MOST_STEPS, LITTLE = 60, 0.05  # the second in nats
SHARES = (1.0, 0.5, 0.2, 0.05, 0.01, 0.001)  # of a whole step


def starting_gaussian(target: Target, noise: Noise, shared: SharedSearch | None) -> tuple[Tensor, Tensor]:
    """The centre and the axes from which VI starts."""
    mode, axes = starting_modes(target, 4, noise, shared).best()
    return recentred(target, mode, axes, noise)


@torch.no_grad()
def recentred(target: Target, mode: Tensor, axes: Tensor, noise: Noise) -> tuple[Tensor, Tensor]:
    """The centre and the axes of each data set's Gaussian. Outside a hierarchy, the mode is near enough."""
    if not target.hierarchy:
        return mode, axes
    standard = noise.even_normal(target.dimension, 64)

    def bound(centre: Tensor, root: Tensor) -> Tensor:
        """The ELBO, but for a constant."""
        return target.log_density(centre + root @ standard).mean(-1) + torch.linalg.slogdet(root).logabsdet

    best = bound(mode, axes)
    for _ in range(MOST_STEPS):
        slopes = axes.mT @ target.with_gradient(mode + axes @ standard)[1].nan_to_num(0, 0, 0)
        curvature = (-slopes @ standard.T / standard.shape[1]).nan_to_num(0, 0, 0)  # by Stein's lemma
        strengths, turn = torch.linalg.eigh((curvature + curvature.mT) / 2)
        centre, turned, slope, before = mode, axes @ turn, turn.mT @ slopes.mean(-1, keepdim=True), best
        for share in SHARES:
            precision = (1 - share + share * strengths.abs()).clamp(min=0.1)[..., None]
            moved, root = centre + share * turned @ (slope / precision), turned / precision.mT.sqrt()
            better = (found := bound(moved, root)) > best
            mode, axes = moved.where(better[:, None, None], mode), root.where(better[:, None, None], axes)
            best = found.where(better, best)
            if (best > before).all():
                break
        if not (best > before + LITTLE).any():
            break
    return mode, axes

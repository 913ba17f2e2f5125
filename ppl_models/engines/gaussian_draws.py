"""Draws of a fitted Gaussian, with what is needed to judge it against the target."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ppl_models.backends.target import Target
from ppl_models.engines.elbo import Gaussian, elbo
from ppl_models.engines.engine import Approximation, Source
from ppl_models.numerics.noise import Noise

CHAINS = 4  # in name only, since the draws are independent
WEIGHTED_DRAWS = 10_000
ELBO_POINTS = 4_096


def source_of(
    q: Gaussian, target: Target, noise: Noise, converged: Tensor, trace: Sequence[float] = (), **settings: float
) -> Source:
    @torch.inference_mode()
    def draw(count: int) -> Approximation:
        standard = noise.normal(target.datasets, target.dimension, CHAINS * math.ceil(count / CHAINS))
        points, first = q.at(standard), slice(WEIGHTED_DRAWS)
        bound = elbo(target.log_density, q, noise.even_normal(target.dimension, min(count, ELBO_POINTS)))
        log_ratios = target.log_density(points[..., first]) - q.log_density_at(standard[..., first])
        values = target.constrain(points).unflatten(2, (CHAINS, -1))
        return Approximation(values, converged & bound.isfinite(), bound, log_ratios, trace, settings)

    return draw

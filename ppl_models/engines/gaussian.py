"""A Gaussian approximation to a posterior, and its evidence lower bound."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ppl_models.backends.target import Target
from ppl_models.backends.torch_priors import LOG_ROOT_2PI
from ppl_models.core.draws import Draws
from ppl_models.engines.noise import Noise

WEIGHTED_DRAWS = 10_000
ELBO_POINTS = 4_096


def kl_from_standard_normal(mean: Tensor, variance: Tensor, diagonal: Tensor) -> Tensor:
    """KL(q || standard normal), a term for each coordinate of a Gaussian q.

    `diagonal` is that of the Cholesky factor of q's covariance: just the sds, if q is mean-field.
    """
    return (mean**2 + variance - 1) / 2 - diagonal.log()


def standard_normal_log_density(points: Tensor) -> Tensor:
    return -(points * points / 2 + LOG_ROOT_2PI).sum(-2)


@dataclass(frozen=True)
class Gaussian:
    mean: Tensor  # (dataset, dimension, 1)
    root: Tensor  # (dataset, dimension, dimension), lower triangular

    @property
    def diagonal(self) -> Tensor:
        return self.root.diagonal(dim1=1, dim2=2)

    def at(self, standard: Tensor) -> Tensor:
        """The reparameterisation: standard normal columns become draws."""
        return self.mean + self.root @ standard

    def elbo(self, points: Tensor, log_density: Tensor) -> Tensor:
        """E[log likelihood] - KL(q || prior), from the log posterior at draws of q (Blundell et al. 2015).

        In a target's coordinates a normal prior is standard; what any other adds counts with the likelihood.
        """
        expected = (log_density - standard_normal_log_density(points)).mean(-1)
        kl = kl_from_standard_normal(self.mean[..., 0], self.root.square().sum(-1), self.diagonal)
        return expected - kl.sum(-1)

    @torch.inference_mode()
    def draw(self, target: Target, count: int, noise: Noise, converged: Tensor, trace: Sequence[float]) -> Draws:
        """Independent draws, with what is needed to judge them against the target."""
        standard = noise.normal(target.datasets, target.dimension, 4 * -(-count // 4))
        points, some = self.at(standard), slice(WEIGHTED_DRAWS)
        log_q = standard_normal_log_density(standard[..., some]) - self.diagonal.log().sum(-1, keepdim=True)
        fresh = self.at(noise.even_normal(target.dimension, min(count, ELBO_POINTS)))
        elbo = self.elbo(fresh, target.log_density(fresh))
        return Draws(
            target.constrain(points).unflatten(2, (4, -1)),
            converged=converged & elbo.isfinite(),
            elbo=elbo,
            elbo_trace=trace,
            log_ratios=target.log_density(points[..., some]) - log_q,
        )

"""The evidence lower bound of a Gaussian q (Blei, Kucukelbir and McAuliffe 2017, Variational inference).

ELBO = E_q[log p] + entropy of q = log evidence - KL(q || posterior). So to raise it is to move q to the posterior.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Gaussian:
    mean: Tensor  # (dataset, dimension, 1)
    root: Tensor  # (dataset, dimension, dimension): the Cholesky factor of the covariance, diagonal if mean-field

    def at(self, standard: Tensor) -> Tensor:
        """The reparameterisation: standard normal columns become draws, through which gradients can pass."""
        return self.mean + self.root @ standard

    def log_peak(self) -> Tensor:
        """The log density at the mean."""
        return -(self.root.diagonal(dim1=1, dim2=2) * math.sqrt(2 * math.pi)).log().sum(-1)

    def log_density_at(self, standard: Tensor) -> Tensor:
        """Of the draws that these columns become."""
        return self.log_peak()[:, None] - standard.square().sum(-2) / 2

    def entropy(self) -> Tensor:
        return self.mean.shape[1] / 2 - self.log_peak()


def elbo(log_p: Callable[[Tensor], Tensor], q: Gaussian, standard: Tensor) -> Tensor:
    """Of each data set, with the expectation taken as an average over standard normal columns."""
    return log_p(q.at(standard)).mean(-1) + q.entropy()

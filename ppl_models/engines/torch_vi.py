"""Gaussian variational inference (Kucukelbir et al. 2017, Automatic differentiation variational inference).

The noise in the reparameterised ELBO is drawn once and kept, which makes the ELBO an ordinary smooth
function: a quasi-Newton method reaches its optimum in a few steps and knows when it is there (Giordano,
Ingram and Broderick 2024, Black box variational inference with a deterministic objective).
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from ppl_models.backends.target import Target, differentiable
from ppl_models.core import whole_number
from ppl_models.engines.elbo import Gaussian, elbo
from ppl_models.engines.engine import Job, Source
from ppl_models.engines.gaussian_draws import source_of
from ppl_models.numerics.lbfgs import Optimum, maximise
from ppl_models.numerics.modes import gaussian_root
from ppl_models.numerics.noise import Noise
from ppl_models.numerics.recentring import starting_gaussian


def optimise(
    target: Target, mode: Tensor, axes: Tensor, mean_field: bool, standard: Tensor, steps: int
) -> tuple[Gaussian, Optimum]:
    """The Gaussian with the highest ELBO, on these standard normal columns."""
    dimension, first_root = target.dimension, gaussian_root(axes, mean_field)

    def gaussian(position: Tensor) -> Gaussian:
        """Measured from the Laplace approximation and in its units, so that every variable is near 0."""
        shift, log_scale, shear = position.tensor_split([dimension, 2 * dimension], dim=1)
        stretch = torch.diag_embed((log_scale / 2**0.5).exp())
        if not mean_field:
            stretch = stretch + shear.unflatten(1, (dimension, dimension)).tril(-1)
        return Gaussian(mode + axes @ shift[..., None], first_root @ stretch)

    @torch.enable_grad()
    def elbo_and_gradient(position: Tensor) -> tuple[Tensor, Tensor]:
        position = position.detach().requires_grad_()
        bound = elbo(partial(differentiable, target.with_gradient), gaussian(position), standard)
        return bound.detach()[:, None], torch.autograd.grad(bound.sum(), position)[0]

    variables = 2 * dimension + (0 if mean_field else dimension**2)
    optimum = maximise(elbo_and_gradient, mode.new_zeros(target.datasets, variables), steps)
    return gaussian(optimum.position), optimum


def start(
    job: Job, random: np.random.Generator, mean_field: bool = False, points: int | None = None, iterations: int = 400
) -> Source:
    target = job.problem.target(job.device)
    noise = Noise(random, target.device)
    if points is None:  # more data make the log posterior more nearly quadratic, for which few are exact
        points = int(np.clip(2**17 // (target.terms * target.datasets), 256, 2048))
    points, iterations = (whole_number("points", points, 8, 2**20), whole_number("iterations", iterations, 1, 10**6))
    mode, axes = starting_gaussian(target, noise, job.search)
    q, optimum = optimise(target, mode, axes, mean_field, noise.even_normal(target.dimension, points), iterations)
    return source_of(q, target, noise, optimum.converged, optimum.trace)

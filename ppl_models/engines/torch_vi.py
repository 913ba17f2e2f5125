"""Gaussian variational inference (Kucukelbir et al. 2017, Automatic differentiation variational inference).

The noise in the reparameterised ELBO is drawn once and kept, which makes the ELBO an ordinary smooth
function: a quasi-Newton method reaches its optimum in a few steps and knows when it is there (Giordano,
Ingram and Broderick 2024, Black box variational inference with a deterministic objective).
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from ppl_models.backends.target import Target
from ppl_models.core.errors import whole_number
from ppl_models.core.problem import Problem
from ppl_models.engines import Source
from ppl_models.engines.gaussian import Gaussian
from ppl_models.engines.laplace import gaussian_root
from ppl_models.engines.lbfgs import Optimum, maximise
from ppl_models.engines.modes import starting_modes
from ppl_models.engines.noise import Noise


def optimise(target: Target, mean_field: bool, points: int, iterations: int, noise: Noise) -> tuple[Gaussian, Optimum]:
    """The Gaussian with the highest ELBO."""
    dimension = target.dimension
    with torch.no_grad():
        mode, axes = starting_modes(target, 4, noise).best()
    first_root = gaussian_root(axes, mean_field)
    standard = noise.even_normal(dimension, points)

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
        q = gaussian(position)
        draws = q.at(standard)
        # The target differentiates itself in blocks, to bound memory; the chain rule goes on from there.
        log_density, slope = target.with_gradient(draws.detach())
        elbo = q.elbo(draws, log_density + (slope * (draws - draws.detach())).sum(1))
        return elbo.detach()[:, None], torch.autograd.grad(elbo.sum(), position)[0]

    variables = 2 * dimension + (0 if mean_field else dimension**2)
    optimum = maximise(elbo_and_gradient, mode.new_zeros(target.datasets, variables), iterations)
    return gaussian(optimum.position), optimum


def start(
    problem: Problem,
    random: np.random.Generator,
    mean_field: bool = False,
    points: int | None = None,
    iterations: int = 400,
    device: str = "cpu",
) -> Source:
    target = problem.target(device)
    noise = Noise(random, target.device)
    if points is None:  # more data make the log posterior more nearly quadratic, for which few are exact
        points = int(np.clip(2**17 // (target.terms * target.datasets), 256, 2048))
    points, iterations = (whole_number("points", points, 8, 2**20), whole_number("iterations", iterations, 1, 10**6))
    q, optimum = optimise(target, mean_field, points, iterations, noise)
    return partial(q.draw, target, noise=noise, converged=optimum.converged, trace=optimum.trace)

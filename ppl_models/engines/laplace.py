"""Laplace's approximation: the Gaussian with the posterior's mode and its curvature there.

Like the other Gaussians, it lives on the unconstrained scale, so a positive parameter is lognormal.
"""

import numpy as np
import torch

from ppl_models.engines.elbo import Gaussian
from ppl_models.engines.engine import Job, Source
from ppl_models.engines.gaussian_draws import source_of
from ppl_models.numerics.modes import gaussian_root, polish, starting_modes
from ppl_models.numerics.noise import Noise


@torch.no_grad()
def start(job: Job, random: np.random.Generator) -> Source:
    target = job.problem.target(job.device)
    noise = Noise(random, target.device)
    mode, root, arrived = polish(target, *starting_modes(target, 4, noise, job.search).best())
    return source_of(Gaussian(mode, gaussian_root(root, mean_field=False)), target, noise, arrived)

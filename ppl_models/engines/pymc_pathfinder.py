"""Pathfinder (Zhang, Carpenter, Gelman and Vehtari 2022), from pymc-extras with its own defaults.

It resamples the draws of several Gaussians by their weights, and so has no density of its own.
"""

import numpy as np
import torch
from pymc_extras import fit_pathfinder

from ppl_models.backends.nutpie_runs import parameters_of
from ppl_models.core import whole_number
from ppl_models.engines.engine import BareDraws, Job, Source
from ppl_models.engines.pymc_advi import compiling_apart, quiet_pymc


def start(job: Job, random: np.random.Generator, paths: int = 4) -> Source:
    paths, model = whole_number("paths", paths, 1, 1_000), job.problem.pymc_model(plain=True)

    def draw(count: int) -> BareDraws:
        sizes = {"num_paths": paths, "num_draws": count, "num_draws_per_path": count}
        with quiet_pymc(), compiling_apart():
            trace = fit_pathfinder(
                model, random_seed=int(random.integers(2**31)), parallel=False, progressbar=False, **sizes
            )
        return BareDraws(torch.as_tensor(parameters_of(trace, job.problem.outline))[None])

    return draw

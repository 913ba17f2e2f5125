"""Trials that a model and its design could produce."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ppl_models.core.maths import NUMPY, Parameter
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.dose_response.form import Groups
from ppl_models.models.regression import Regression


def sample_prior(problem: Regression, count: int, random: np.random.Generator) -> Tensor:
    """Of a single data set, as (1, parameter, draw)."""
    drawn = {name: prior.distribution().rvs(count, random_state=random) for name, prior in problem.priors.free.items()}
    value: Parameter = (problem.priors | drawn).__getitem__
    groups = problem.mean.groups if isinstance(problem.mean, Curve) else Groups()
    for name in groups.centred:  # their values are drawn again, around the shared parameters that were drawn
        for each in groups.coordinates(name):
            drawn[each] = random.normal(groups.shared(NUMPY, value, name), value(f"{name}_sd"), count)
    return torch.as_tensor(np.array(list(drawn.values())).reshape(1, -1, count))


def with_new_outcomes(batch: Regression, truths: Tensor, random: np.random.Generator) -> Regression:
    """Each data set's are drawn at its own parameters (dataset, parameter, 1)."""
    simulated = batch.in_torch().observations(truths).simulate(random)
    return batch.with_rows(batch.rows | {name: array[..., 0] for name, array in simulated.items()})


def simulate(problem: Regression, count: int, random: np.random.Generator) -> tuple[Tensor, Regression]:
    """Truths from the priors, and a batch of trials of this design, one from each."""
    truths = sample_prior(problem, count, random).permute(2, 1, 0)
    designs = replace(problem, observed=problem.observed.repeated(count, random))
    return truths, with_new_outcomes(designs, truths, random)

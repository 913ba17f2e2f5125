"""Trials that a model and its design could produce."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ppl_models.core.errors import InputError, listed
from ppl_models.core.priors import parse_priors
from ppl_models.data.columns import fold
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.logistic.linear import INTERCEPTS
from ppl_models.models.other_priors import with_priors
from ppl_models.models.regression import Regression


def sample_prior(problem: Regression, count: int, random: np.random.Generator) -> Tensor:
    """Of a single data set, as (1, parameter, draw)."""
    drawn = problem.mean.sample_prior(problem.priors, count, random)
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


def with_truth(problem: Regression, truth: Mapping[str, object]) -> Regression:
    """The problem whose priors are these true values and, for the rest, the priors that the user stated."""
    intercepts = [name for name in INTERCEPTS if name in map(fold, truth)]
    if isinstance(problem.mean, Curve):
        problem = replace(problem, mean=problem.mean.centring(()))
    elif intercepts and intercepts[0] not in problem.priors:  # the analysis has its prior on the other one
        slopes = {name: prior for name, prior in problem.stated.items() if name not in INTERCEPTS}
        problem = with_priors(problem, slopes | {intercepts[0]: 0.0})
    given = problem.stated | problem.priors.layout.resolve(parse_priors(truth))
    if missing := [name for name in problem.priors.explicit if name not in given]:
        raise InputError(
            f"The truth leaves out {listed(missing, 20)}. A default prior is too vague to stand for the truth, so "
            "give each a value or a prior, in `truth` ([design.truth]) or among the model's `priors`."
        )
    return replace(problem, frozen_priors={**problem.priors, **given})


def suited_to_rows(problem: Regression) -> Regression:
    """With the coordinates that an analysis of these rows would choose."""
    if not isinstance(problem.mean, Curve):
        return problem
    return replace(problem, mean=problem.mean.suited_to(problem.observed, problem.stated))

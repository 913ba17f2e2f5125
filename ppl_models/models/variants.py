"""The same problem with other priors, or with outcomes that are simulated from its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ppl_models.core import NUMPY, LogNormal, Parameter, Prior, Stated
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.dose_response.form import Groups
from ppl_models.models.logistic.linear import Linear, is_centred
from ppl_models.models.parameters import Resolved
from ppl_models.models.regression import Regression


def with_priors(problem: Regression, priors: Mapping[str, Stated]) -> Regression:
    mean = replace(problem.mean, centred=is_centred(priors)) if isinstance(problem.mean, Linear) else problem.mean
    return replace(problem, model=problem.model.replace(priors=priors), mean=mean)


def with_wanted(problem: object, names: Sequence[str]) -> Regression | None:
    """A dose-response problem that also computes these quantities. Any other has all of its own already."""
    if not (isinstance(problem, Regression) and isinstance(curve := problem.mean, Curve)):
        return None
    quantities = replace(curve.quantities, wanted=[*curve.quantities.wanted, *names])
    return replace(problem, mean=replace(curve, quantities=quantities))


def with_default_priors(problem: Regression) -> Regression:
    """Without the user's priors. Fixed values are structure, and stay."""
    return with_priors(problem, _structural(problem))


def with_rescaled_defaults(problem: Regression, factor: float) -> Regression:
    """With each default prior this many times as wide, whether it was left out or written out.

    A lognormal's log sd grows by the square root, since its range grows exponentially with that.
    """
    defaults, structural = with_default_priors(problem).priors, _structural(problem)
    rescaled = dict(problem.priors.explicit)
    for name, prior in rescaled.items():
        if isinstance(prior, Prior) and prior == defaults.get(name) and name not in structural:
            rescaled[name] = prior.rescaled(factor**0.5 if isinstance(prior, LogNormal) else factor)
    return with_priors(problem, rescaled)


def _structural(problem: Regression) -> Resolved:
    """The stated priors that have no default to stand in for them."""
    terms = zip(problem.mean.encoder.terms, problem.rows["x"][0].T, strict=True)
    constant = [term for term, x in terms if not np.ptp(x)]
    return {name: prior for name, prior in problem.stated.items() if isinstance(prior, float) or name in constant}


def sample_prior(problem: Regression, count: int, random: np.random.Generator) -> Tensor:
    """Of a single data set, as (1, parameter, draw)."""
    drawn = {name: prior.distribution().rvs(count, random_state=random) for name, prior in problem.priors.free.items()}
    if problem.priors.dependence:
        drawn["hill"] = problem.priors.dependence.draw_hill(drawn["ed50"], random)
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

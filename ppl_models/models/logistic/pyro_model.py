"""The logistic model in Pyro."""

import pyro
import pyro.distributions as dist
from torch import Tensor

from ppl_models.core import Parameter


def model(sample: Parameter, x: Tensor, events: Tensor, trials: Tensor) -> None:
    logits = x @ sample("coefficients")
    outcome = dist.Bernoulli(logits=logits) if trials.max() == 1 else dist.Binomial(trials, logits=logits)
    pyro.sample("events", outcome.to_event(1), obs=events)

"""The logistic model in Pyro."""

import pyro
import pyro.distributions as dist
from torch import Tensor

from ppl_models.backends.pyro_priors import sample
from ppl_models.core.blocks import Block


def model(priors: dict[str, Block], data: dict[str, Tensor]) -> None:
    x, events, trials = data["x"], data["events"], data["trials"]
    logits = x @ sample(priors["coefficients"])
    outcome = dist.Bernoulli(logits=logits) if trials.max() == 1 else dist.Binomial(trials, logits=logits)
    pyro.sample("events", outcome.to_event(1), obs=events)

"""The logistic model in PyMC. `pm.Binomial` would go through probabilities, which saturate."""

import pymc as pm
import pytensor.tensor as pt

from ppl_models.core import Array, Parameter


def model(sample: Parameter, x: Array, events: Array, trials: Array, log_ways: Array) -> None:
    logits = x @ sample("coefficients")
    pm.Potential("events", log_ways + pt.sum(events * logits - trials * pt.softplus(logits)))

"""The logistic model in PyMC."""

import pymc as pm

from ppl_models.backends.pymc_inputs import Inputs
from ppl_models.backends.pymc_priors import binomial_logp, sample
from ppl_models.core.blocks import Block


def model(priors: dict[str, Block], inputs: Inputs) -> pm.Model:
    with pm.Model(model=None) as declared:
        data = inputs.declare()
        logits = data["x"] @ sample(priors["coefficients"], data)
        pm.Potential("outcome", binomial_logp(data["events"], data["trials"], logits) + data["constant"])
    return declared

"""The logistic model in PyMC."""

import pymc as pm

from ppl_models.backends.pymc_priors import binomial_logp, sample
from ppl_models.core.blocks import Block
from ppl_models.models.regression import Arrays


def model(priors: dict[str, Block], data: Arrays) -> pm.Model:
    with pm.Model(model=None) as declared:
        x, events, trials = (pm.Data(name, data[name]) for name in ("x", "events", "trials"))
        logits = x @ sample(priors["coefficients"])
        pm.Potential("outcome", binomial_logp(events, trials, logits) + pm.Data("constant", data["constant"]))
    return declared

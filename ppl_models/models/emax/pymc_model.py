"""The Emax model in PyMC, on the sufficient statistics of the arms."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

from ppl_models.backends.pymc_inputs import Inputs
from ppl_models.backends.pymc_priors import binomial_logp, sample, sample_around
from ppl_models.core.blocks import Block
from ppl_models.models.emax.ridge import Line


def model(priors: dict[str, Block], inputs: Inputs) -> pm.Model:
    with pm.Model(model=None) as declared:
        data = inputs.declare()

        def vary(name: str, shared: Any) -> Any:
            if f"{name}_sd" not in priors:
                return shared
            sd = sample(priors[f"{name}_sd"], data)
            near = None
            if f"{name}_alone" in data:  # each group's own estimate, shrunk as this sd would shrink it
                precision, weighted = data[f"{name}_alone"]
                width = (precision + sd**-2) ** -0.5
                near = shared + width**2 * (weighted - precision * shared), width
            if f"{name}_z" in priors:
                z = sample(priors[f"{name}_z"], data, near and ((near[0] - shared) / sd, near[1] / sd))
                return (shared + sd * z)[data["group"]]
            return sample_around(priors[f"{name}_centred"], data, shared, sd, near)[data["group"]]

        log_ed50 = vary("ed50", pt.log(sample(priors["ed50"], data)))
        hill = sample(priors["hill"], data)
        sigma = sample(priors["sigma"], data) if "sigma" in priors else 1.0
        active = data["dose"] > 0
        fraction = active * pm.math.sigmoid(hill * (pt.log(pt.switch(active, data["dose"], 1)) - log_ed50))

        if "ridge_weights" in data:  # on the curved ridge, NUTS diverges at any target acceptance
            weights, weighted = data["ridge_weights"].T[0] * fraction, data["ridge_weights"].T[1] * fraction
            sums = weights.sum(), weighted.sum(), (weights * fraction).sum()
            line = Line(sums, [data["ridge_constants"][row] for row in range(6)], sigma**2)
            emax = sample(priors["emax"], data, near=(line.emax, line.emax_se))
            e0 = sample(priors["e0"], data, near=(line.e0(emax), line.e0_se))
        else:
            e0, emax = vary("e0", sample(priors["e0"], data)), vary("emax", sample(priors["emax"], data))
        mean = e0 + emax * fraction
        if "covariates" in priors:
            slopes = sample(priors["covariates"], data)
            mean = mean + data["x"] @ slopes

        if "events" in data:
            pm.Potential("outcome", binomial_logp(data["events"], data["trials"], mean) + data["constant"])
            return declared
        pm.Normal("means", mean, sigma / pt.sqrt(data["weight"]), observed=data["mean"])
        within = data["scatter"][-1] - (slopes @ pt.stack(data["scatter"][:-1]) if "covariates" in priors else 0)
        squares = pt.sum(within**2) / sigma**2
        pm.Potential("within_arms", data["constant"] - data["freedom"] * pt.log(sigma) - squares / 2)
    return declared

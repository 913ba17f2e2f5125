"""The Emax model in PyMC, on the sufficient statistics of the arms."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

from ppl_models.backends.pymc_priors import binomial_logp, sample, sample_around
from ppl_models.core.blocks import Block
from ppl_models.models.emax.ridge import Line
from ppl_models.models.regression import Arrays


def model(priors: dict[str, Block], arrays: Arrays) -> pm.Model:
    with pm.Model(model=None) as declared:
        data = {name: pm.Data(name, array) for name, array in arrays.items()}

        def vary(name: str, shared: Any) -> Any:
            if f"{name}_sd" not in priors:
                return shared
            sd = sample(priors[f"{name}_sd"])
            if f"{name}_z" in priors:
                return (shared + sd * sample(priors[f"{name}_z"]))[data["group"]]
            return sample_around(priors[f"{name}_centred"], shared, sd)[data["group"]]

        log_ed50 = vary("ed50", pt.log(sample(priors["ed50"])))
        hill = sample(priors["hill"])
        sigma = sample(priors["sigma"])[0] if "sigma" in priors else 1.0
        active = data["dose"] > 0
        fraction = active * pm.math.sigmoid(hill * (pt.log(pt.switch(active, data["dose"], 1)) - log_ed50))

        if "ridge_weights" in data:  # on the curved ridge, NUTS diverges at any target acceptance
            constants = [data["ridge_constants"][row, 0] for row in range(6)]
            line = Line(data["ridge_weights"], constants, fraction[:, None], sigma**2)
            emax = sample(priors["emax"], near=(line.emax[0, 0], line.emax_se[0, 0]))
            e0 = sample(priors["e0"], near=(line.e0(emax[0])[0, 0], line.e0_se))
        else:
            e0, emax = vary("e0", sample(priors["e0"])), vary("emax", sample(priors["emax"]))
        mean = e0 + emax * fraction
        if "covariates" in priors:
            slopes = sample(priors["covariates"])
            mean = mean + data["x"] @ slopes

        if "events" in data:
            pm.Potential("outcome", binomial_logp(data["events"], data["trials"], mean) + data["constant"])
            return declared
        pm.Normal("means", mean, sigma / pt.sqrt(data["weight"]), observed=data["mean"])
        within = data["scatter"][:, -1] - (data["scatter"][:, :-1] @ slopes if "covariates" in priors else 0)
        squares = pt.sum((within / sigma) ** 2)
        pm.Potential("within_arms", data["constant"] - data["freedom"] * pt.log(sigma) - squares / 2)
    return declared

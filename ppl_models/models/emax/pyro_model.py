"""The Emax model in Pyro, on the sufficient statistics of the arms."""

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from ppl_models.backends.pyro_priors import sample
from ppl_models.core.blocks import Block


def model(priors: dict[str, Block], data: dict[str, Tensor]) -> None:
    def vary(name: str, shared: Tensor) -> Tensor:
        if f"{name}_sd" not in priors:
            return shared
        sd = sample(priors[f"{name}_sd"])
        if f"{name}_z" in priors:
            return (shared + sd * sample(priors[f"{name}_z"]))[data["group"]]
        groups = dist.Normal(shared, sd).expand([len(priors[f"{name}_centred"].priors)])
        return pyro.sample(f"{name}_centred", groups.to_event(1))[data["group"]]

    e0 = vary("e0", sample(priors["e0"]))
    emax = vary("emax", sample(priors["emax"]))
    log_ed50 = vary("ed50", sample(priors["ed50"]).log())
    hill = sample(priors["hill"])

    active = data["dose"] > 0
    log_dose = torch.where(active, data["dose"], 1).log()
    mean = e0 + emax * active * torch.sigmoid(hill * (log_dose - log_ed50))
    if "covariates" in priors:
        slopes = sample(priors["covariates"])
        mean = mean + data["x"] @ slopes

    if "events" in data:
        pyro.sample("events", dist.Binomial(data["trials"], logits=mean).to_event(1), obs=data["events"])
        pyro.factor("within_arms", data["constant"] - data["arm_ways"])
        return
    sigma = sample(priors["sigma"]) if "sigma" in priors else mean.new_ones(1)
    pyro.sample("means", dist.Normal(mean, sigma / data["weight"].sqrt()).to_event(1), obs=data["mean"])
    within = data["scatter"][:, -1] - (data["scatter"][:, :-1] @ slopes if "covariates" in priors else 0)
    squares = (within / sigma).square().sum()
    pyro.factor("within_arms", data["constant"] - data["freedom"] * sigma[0].log() - squares / 2)

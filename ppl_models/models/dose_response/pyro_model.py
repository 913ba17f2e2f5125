"""The Emax model in Pyro. `sample` declares a parameter with its prior."""

from collections.abc import Callable

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from ppl_models.backends.torch_parts import Tensors
from ppl_models.core import Parameter
from ppl_models.shapes.shape import Doses


def emax_curve(dose: Doses, sample: Parameter) -> Tensor:
    """dose^hill / (ed50^hill + dose^hill)"""
    ed50, hill = sample("ed50"), sample("hill")
    return dose.active * torch.sigmoid(hill * (dose.log - ed50.log()))


def normal(mean: Tensor, sample: Parameter, arms: Tensors) -> None:
    pyro.sample("outcome", dist.Normal(mean, sample("sigma") / arms["weight"].sqrt()).to_event(1), obs=arms["outcome"])


def binomial(logit: Tensor, sample: Parameter, arms: Tensors) -> None:
    pyro.sample("outcome", dist.Binomial(arms["weight"], logits=logit).to_event(1), obs=arms["outcome"])


def model(sample: Parameter, dose: Doses, arms: Tensors, curve: Callable, outcome: Callable) -> None:
    mean = sample("e0") + sample("emax") * curve(dose, sample)
    if "x" in arms:
        mean = mean + arms["x"] @ sample("covariates")
    outcome(mean, sample, arms)

"""The Emax model's log likelihood in torch. Tensors are (dataset, arm, point), and `weight.mT @` sums over arms."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from ppl_models.backends.torch_parts import Tensors
from ppl_models.core import Parameter
from ppl_models.shapes.shape import Doses


def emax_curve(dose: Doses, value: Parameter) -> Tensor:
    """dose^hill / (ed50^hill + dose^hill)"""
    return dose.active * torch.sigmoid(value("hill") * (dose.log - value("ed50").log()))


def normal(mean: Tensor, value: Parameter, arms: Tensors) -> Tensor:
    sigma, squares = value("sigma"), arms["weight"].mT @ (arms["outcome"] - mean).square()
    return arms["normaliser"] - arms["count"] * sigma.log() - squares / (2 * sigma * sigma)


def binomial(logit: Tensor, value: Parameter, arms: Tensors) -> Tensor:
    trials, failures = arms["weight"], arms["weight"] - arms["outcome"]
    return arms["normaliser"] + trials.mT @ logsigmoid(logit) - failures.mT @ logit


def model(value: Parameter, dose: Doses, arms: Tensors, curve: Callable, outcome: Callable) -> Tensor:
    mean = value("e0") + value("emax") * curve(dose, value)
    if "x" in arms:
        mean = mean + arms["x"] @ value("covariates")
    return outcome(mean, value, arms)

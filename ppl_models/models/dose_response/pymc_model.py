"""The Emax model in PyMC. `sample` declares a parameter with its prior."""

from collections.abc import Callable

import pymc as pm
import pytensor.tensor as pt

from ppl_models.backends.pymc_parts import Variable, Variables
from ppl_models.core import Parameter
from ppl_models.shapes.shape import Doses


def emax_curve(dose: Doses, sample: Parameter) -> Variable:
    """dose^hill / (ed50^hill + dose^hill)"""
    ed50, hill = sample("ed50"), sample("hill")
    return dose.active * pt.sigmoid(hill * (dose.log - pt.log(ed50)))


def normal(mean: Variable, sample: Parameter, arms: Variables) -> None:
    pm.Normal("outcome", mean, sample("sigma") / pt.sqrt(arms["weight"]), observed=arms["outcome"])


def binomial(logit: Variable, sample: Parameter, arms: Variables) -> None:
    """`pm.Binomial` would go through probabilities, which saturate."""
    pm.Potential("outcome", arms["normaliser"] + pt.sum(arms["outcome"] * logit - arms["weight"] * pt.softplus(logit)))


def model(sample: Parameter, dose: Doses, arms: Variables, curve: Callable, outcome: Callable) -> None:
    mean = sample("e0") + sample("emax") * curve(dose, sample)
    if "x" in arms:
        mean = mean + arms["x"] @ sample("covariates")
    outcome(mean, sample, arms)

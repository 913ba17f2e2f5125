"""Priors, outcomes and shared formulas in Pyro."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import constraints

from ppl_models.backends.torch_parts import TORCH, Tensors
from ppl_models.core import Block, HalfNormal, LogNormal, Normal, Parameter, Prior, StudentT
from ppl_models.core.priors import arguments, undeclared
from ppl_models.families.named import NamedFamily

PYRO = replace(TORCH, total=torch.sum, dot=torch.dot)  # a Pyro model is written for one point
PRIORS = {Normal: dist.Normal, LogNormal: dist.LogNormal, HalfNormal: dist.HalfNormal, StudentT: dist.StudentT}


class SharedPrior(dist.TorchDistribution):
    """Of a vector with one entry."""

    arg_constraints: ClassVar[dict[str, constraints.Constraint]] = {}

    def __init__(self, prior: Prior) -> None:
        super().__init__(torch.Size([1]), validate_args=False)
        self.prior = prior

    @property
    def support(self) -> constraints.Constraint:
        lower, upper = self.prior.bounds
        if math.isfinite(lower):
            return constraints.interval(lower, upper) if math.isfinite(upper) else constraints.greater_than(lower)
        return constraints.less_than(upper) if math.isfinite(upper) else constraints.real

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return torch.as_tensor(self.prior.distribution().ppf(torch.rand(*sample_shape, 1).double().numpy()))

    def log_prob(self, value: Tensor) -> Tensor:
        return self.prior.log_density(PYRO, value)


def sample(block: Block) -> Tensor:
    """Declare a block's free entries, and return the whole vector."""
    pieces = []
    for site, priors in block.sites.items():
        first = next(iter(priors.values()))
        if type(first) in PRIORS:
            prior = PRIORS[type(first)](*torch.tensor(arguments(priors), dtype=torch.float64))
        elif first.shared:
            prior = SharedPrior(first)
        else:
            raise undeclared(first, "Pyro")
        pieces.append(pyro.sample(site, prior.to_event(1)))
    if len(pieces) == 1 and not block.fixed:
        return pieces[0]
    fixed = torch.tensor(list(block.fixed.values()), dtype=torch.float64)
    return torch.cat([*pieces, fixed])[block.order]


def observe(family: NamedFamily, linear: Tensor, parameter: Parameter, arms: Tensors) -> None:
    name, given = family.distribution(family.link.inverse(PYRO, linear), parameter).torch
    pyro.sample("outcome", getattr(dist, name)(**given).to_event(1), obs=arms["outcome"])

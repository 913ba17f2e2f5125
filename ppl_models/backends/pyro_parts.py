"""Priors, outcomes and shared formulas in Pyro."""

from dataclasses import replace

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from ppl_models.backends.torch_parts import TORCH, Tensors
from ppl_models.core import Block, HalfNormal, LogNormal, Normal, Parameter, StudentT
from ppl_models.core.priors import arguments, undeclared
from ppl_models.families.named import NamedFamily

PYRO = replace(TORCH, total=torch.sum)  # a Pyro model is written for one point
PRIORS = {Normal: dist.Normal, LogNormal: dist.LogNormal, HalfNormal: dist.HalfNormal, StudentT: dist.StudentT}


def sample(block: Block) -> Tensor:
    """Declare a block's free entries, and return the whole vector."""
    pieces = []
    for site, priors in block.sites.items():
        first = next(iter(priors.values()))
        if type(first) not in PRIORS:
            raise undeclared(first, "Pyro")
        prior = PRIORS[type(first)](*torch.tensor(arguments(priors), dtype=torch.float64))
        pieces.append(pyro.sample(site, prior.to_event(1)))
    if len(pieces) == 1 and not block.fixed:
        return pieces[0]
    fixed = torch.tensor(list(block.fixed.values()), dtype=torch.float64)
    return torch.cat([*pieces, fixed])[block.order]


def observe(family: NamedFamily, linear: Tensor, parameter: Parameter, arms: Tensors) -> None:
    name, given = family.distribution(family.link.inverse(PYRO, linear), parameter).torch
    pyro.sample("outcome", getattr(dist, name)(**given).to_event(1), obs=arms["outcome"])

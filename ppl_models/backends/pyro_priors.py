"""Priors in Pyro."""

from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from ppl_models.core.blocks import Block, arguments

FAMILIES: dict[str, Any] = {
    "normal": dist.Normal,
    "lognormal": dist.LogNormal,
    "halfnormal": dist.HalfNormal,
    "student_t": dist.StudentT,
}


def sample(block: Block) -> Tensor:
    """Declare a block's free entries, and return the whole vector."""
    pieces = []
    for site, priors in block.sites.items():
        family = FAMILIES[next(iter(priors.values())).family]
        prior = family(*torch.tensor(arguments(priors), dtype=torch.float64))
        pieces.append(pyro.sample(site, prior.to_event(1)))
    if len(pieces) == 1 and not block.fixed:
        return pieces[0]
    fixed = torch.tensor(list(block.fixed.values()), dtype=torch.float64)
    return torch.cat([*pieces, fixed])[block.order]

"""Shared formulas in torch, on tensors of shape (dataset, entry, point)."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from ppl_models.core.maths import Maths, Parameter
from ppl_models.data.rows import Arrays
from ppl_models.families.named import NamedFamily

Tensors = Mapping[str, Tensor]
TORCH = Maths(
    torch.exp, torch.log, torch.sigmoid, lambda x: -logsigmoid(-x), torch.where, lambda x: x.sum(1, keepdim=True)
)


def as_tensors(arrays: Arrays, device: str | torch.device = "cpu") -> dict[str, Tensor]:
    """Arrays (dataset, ...) with dimensions added at the end, so that they broadcast against parameters."""
    padded = {name: array.reshape(array.shape + (1,) * (3 - array.ndim)) for name, array in arrays.items()}
    return {name: torch.tensor(array, device=device) for name, array in padded.items()}


def log_likelihood(family: NamedFamily, linear: Tensor, parameter: Parameter, arms: Tensors) -> Tensor:
    name, arguments = family.distribution(family.link.inverse(TORCH, linear), parameter).torch
    distribution = getattr(torch.distributions, name)(**arguments, validate_args=False)
    present = arms["weight"] > 0
    outcome = arms["outcome"].where(present, arms["outcome"][:, :1])  # padding may lie outside the support
    return TORCH.total(distribution.log_prob(outcome).where(present, 0))

"""Where a distribution is undefined. Torch's validation would raise there, and without it the density is nonsense."""

from collections.abc import Iterator

import pyro.distributions as dist
import torch
from pyro.distributions.torch_distribution import ExpandedDistribution, MaskedDistribution
from torch import Tensor
from torch.distributions import ComposeTransform, Independent, TransformedDistribution, constraints
from torch.distributions.constraints import Constraint
from torch.distributions.utils import lazy_property

from ppl_models.backends.pyro_target import Distribution, Message

Bound = Tensor | float | None
WRAPPERS = Independent | MaskedDistribution | ExpandedDistribution


def undefined(site: Message) -> Tensor:
    """Whether any argument of a sample site, or its value, is out of bounds. What is masked does not count."""
    return (_undefined(site["fn"], site["value"]) & mask_of(site)).any()


def _undefined(distribution: Distribution, value: Tensor | None) -> Tensor:
    """For each member of the batch."""
    found = torch.tensor(False)
    for _, values, constraint in arguments_of(distribution):
        if any(end is not None for end in bounds_of(constraint)):
            found = found | _any(outside(values, constraint), constraint.event_dim)
    if value is not None and not isinstance(distribution, WRAPPERS):
        found = found | _any(_beyond_support(distribution, value), len(distribution.event_shape))
    for inner in parts_of(distribution):
        inside = _undefined(inner, value if isinstance(distribution, WRAPPERS) else None)
        found = found | _any(inside, len(inner.batch_shape) - len(distribution.batch_shape))
    return found & distribution._mask if isinstance(distribution, MaskedDistribution) else found


def _beyond_support(distribution: Distribution, value: Tensor) -> Tensor:
    """Only of bounds that can move with the parameters. The library's validation sees to the fixed ones, once."""
    if moves(distribution.support):
        return outside(value, distribution.support)
    if type(distribution) in (TransformedDistribution, dist.TransformedDistribution):  # as a shifted exponential
        return outside(ComposeTransform(distribution.transforms).inv(value), distribution.base_dist.support)
    return torch.tensor(False)


def _any(flags: Tensor, trailing: int) -> Tensor:
    for _ in range(min(trailing, flags.dim())):
        flags = flags.any(-1)
    return flags


def mask_of(site: Message) -> Tensor:
    """Which members of a site's batch count."""
    mask, distribution = torch.as_tensor(True if site["mask"] is None else site["mask"]), site["fn"]
    return mask & distribution._mask if isinstance(distribution, MaskedDistribution) else mask


def bounds_of(constraint: Constraint) -> tuple[Bound, Bound]:
    """The lower and the upper bound of each element, or None."""
    while isinstance(constraint, constraints.independent):
        constraint = constraint.base_constraint
    if constraint is constraints.simplex:
        return 0, 1
    return getattr(constraint, "lower_bound", None), getattr(constraint, "upper_bound", None)


def moves(support: Constraint) -> bool:
    return any(isinstance(end, Tensor) for end in bounds_of(support))


def outside(values: Tensor, constraint: Constraint) -> Tensor:
    lower, upper = bounds_of(constraint)
    found = torch.tensor(False) if lower is None else values < lower
    return found if upper is None else found | (values > upper)


def arguments_of(distribution: Distribution) -> Iterator[tuple[str, Tensor, Constraint]]:
    """Each argument that was given, with its constraint."""
    for name, constraint in getattr(distribution, "arg_constraints", {}).items():
        unused = name not in vars(distribution) and isinstance(getattr(type(distribution), name, None), lazy_property)
        if not unused and isinstance(values := getattr(distribution, name, None), Tensor):
            yield name, values, constraint


def parts_of(distribution: Distribution) -> list[Distribution]:
    return [inner for inner in vars(distribution).values() if isinstance(inner, torch.distributions.Distribution)]

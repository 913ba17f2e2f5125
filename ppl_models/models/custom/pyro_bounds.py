"""Where a distribution is undefined. Torch's validation would raise there, and without it the density is nonsense."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pyro.distributions as dist
import torch
from pyro.distributions.torch_distribution import ExpandedDistribution, MaskedDistribution
from torch import Tensor
from torch.distributions import ComposeTransform, Distribution, Independent, TransformedDistribution, constraints
from torch.distributions.utils import lazy_property


class Bounded(NamedTuple):
    name: str
    values: Tensor
    lower: Any
    upper: Any

    def outside(self) -> Tensor:
        if self.lower is None or self.upper is None:
            return self.values < self.lower if self.upper is None else self.values > self.upper
        return (self.values < self.lower) | (self.values > self.upper)


def undefined(site: Any) -> Tensor:
    """Whether any argument of a sample site, or its value, is out of bounds."""
    found = torch.zeros((), dtype=torch.bool)
    for bounded in (*bounded_arguments(site["fn"]), *bounded_values(site["fn"], site["value"])):
        found = found | bounded.outside().any()
    return found


def bounds_of(constraint: Any) -> tuple[Any, Any]:
    """The lower and the upper bound of each element, or None."""
    while isinstance(constraint, constraints.independent):
        constraint = constraint.base_constraint
    if constraint is constraints.simplex:
        return 0, 1
    return getattr(constraint, "lower_bound", None), getattr(constraint, "upper_bound", None)


def arguments_of(distribution: Distribution) -> Iterator[tuple[str, Tensor, Any]]:
    """Each argument with its constraint, and those of the distributions inside it."""
    for name, constraint in getattr(distribution, "arg_constraints", {}).items():
        unused = name not in vars(distribution) and isinstance(getattr(type(distribution), name, None), lazy_property)
        if not unused and isinstance(values := getattr(distribution, name, None), Tensor):
            yield name, values, constraint
    for inner in list(vars(distribution).values()):
        if isinstance(inner, Distribution):
            yield from arguments_of(inner)


def bounded_arguments(distribution: Distribution) -> Iterator[Bounded]:
    for name, values, constraint in arguments_of(distribution):
        lower, upper = bounds_of(constraint)
        if lower is not None or upper is not None:
            yield Bounded(name, values, lower, upper)


def bounded_values(distribution: Any, value: Tensor) -> Iterator[Bounded]:
    """Only bounds that can move with the parameters. The library's validation sees to the fixed ones, once."""
    while isinstance(distribution, Independent | MaskedDistribution | ExpandedDistribution):
        distribution = distribution.base_dist
    lower, upper = bounds_of(distribution.support)
    if isinstance(lower, Tensor) or isinstance(upper, Tensor):
        yield Bounded("value", value, lower, upper)
    elif type(distribution) in (TransformedDistribution, dist.TransformedDistribution):
        lower, upper = bounds_of(distribution.base_dist.support)  # as of a shifted exponential
        if lower is not None or upper is not None:
            yield Bounded("value", ComposeTransform(distribution.transforms).inv(value), lower, upper)

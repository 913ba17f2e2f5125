"""The log density of a user's Pyro model, which is zero wherever a distribution is undefined.

Torch's validation would raise there, and without it the density is nonsense.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Self

import pyro.distributions as dist
import torch
from pyro.distributions.torch_distribution import MaskedDistribution
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_factor
from torch import Tensor
from torch.distributions import ComposeTransform, TransformedDistribution, biject_to, constraints
from torch.distributions.constraints import Constraint
from torch.distributions.utils import lazy_property

from ppl_models.backends.pyro_target import WRAPPERS, Distribution, Message, PyroDensity, Trace, sample_sites, unwrapped
from ppl_models.backends.target import Target
from ppl_models.backends.torch_mode import UsersTorch
from ppl_models.core import Outline
from ppl_models.models.custom.calling import Call, discrete

Bound = Tensor | float | None


class AsTensors(Messenger):
    """`obs=5.0` means what it says, and a NaN that is masked must not spoil the gradient."""

    def _pyro_sample(self, message: Message) -> None:
        if message["is_observed"]:
            value = message["value"] = torch.as_tensor(message["value"])
            if (mask := mask_of(message)).dim() and value.is_floating_point():
                masked = ~mask[(..., *[None] * message["fn"].event_dim)]
                message["value"] = torch.where(masked & value.isnan(), 1, value)


class StartingFlat(Messenger):
    """An autoguide draws from each prior to find its start, and a flat one would raise."""

    class Flat(dist.ImproperUniform):
        def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
            transform = biject_to(self.support)
            return transform(torch.zeros(transform.inverse_shape((*sample_shape, *self.shape()))))

        def expand(self, batch_shape: Sequence[int], _instance: object = None) -> Self:  # type: ignore[override]
            return type(self)(self.support, batch_shape, self.event_shape)

    def _pyro_sample(self, message: Message) -> None:
        if isinstance(unwrapped(prior := message["fn"]), dist.ImproperUniform):
            message["fn"] = self.Flat(prior.support, prior.batch_shape, prior.event_shape)


class UsersDensity(PyroDensity):
    def __init__(self, call: Call) -> None:
        self.call = call
        self.writes = False  # whether the model writes a parameter into a tensor of its own
        self.validates = False  # whether torch's validation watches the log densities that it computes by hand
        super().__init__(AsTensors()(call), hierarchy=True)

    @property
    def declaration(self) -> Callable[..., object]:
        priors = [unwrapped(site["fn"]) for site in sample_sites(self.first_trace).values()]
        flat = any(isinstance(prior, dist.ImproperUniform) for prior in priors)
        return StartingFlat()(self.call.function) if flat else self.call.function

    def called_alike(self, guide: Callable[..., object], data: object) -> Callable[[], object]:
        return replace(
            Call.of(self.call.function, data) if self.call.arguments.arguments else self.call, function=guide
        )

    def support(self, prior: Distribution) -> constraints.Constraint:
        base = unwrapped(prior)
        if isinstance(base, torch.distributions.VonMises):  # it claims the real line, along which it repeats
            return constraints.interval(-math.pi, math.pi)
        component: Distribution = getattr(base, "component_distribution", prior)  # of a mixture
        return prior.support if moves(component.support) else component.support

    def _discover(self, message: Message) -> Tensor:
        if message["fn"].support.is_discrete:
            raise discrete(message["name"])
        return super()._discover(message)

    def vectorise(self) -> str | None:
        """Find the quickest way to run the model that works. If that is point by point, returns why."""
        sites = sample_sites(self.first_trace).values()
        # Validation knows no masks, so it would rule out what they leave out.
        by_hand = any(map(site_is_factor, sites)) and not any(mask_of(site).dim() for site in sites)
        for self.validates, self.writes in itertools.product((True, False) if by_hand else (False,), (False, True)):
            try:
                super().over_points(self.log_density, 0)(torch.zeros(1, self.dimension, 2, dtype=torch.float64))
                return None
            except RuntimeError as error:  # it branches on a value, or uses an operation that vmap lacks
                cause = str(error).partition(". ")[0]
        self.validates, self.writes, self.vectorised = by_hand, False, False
        return cause

    def context(self, point: Tensor | None = None) -> UsersTorch:
        self.mode = UsersTorch(torch.zeros_like(point[0]) if self.writes and point is not None else None)
        return self.mode

    def score(self, run: Callable[[], tuple[Trace, Tensor]]) -> Tensor:
        torch.distributions.Distribution.set_default_validate_args(self.validates)  # `plain_pyro` puts it back
        trace, term = run()
        ruled_out = [~valid for valid in self.mode.valid] + [undefined(site) for site in sample_sites(trace).values()]
        torch.distributions.Distribution.set_default_validate_args(False)
        return (trace.log_prob_sum() + term).masked_fill(torch.stack(ruled_out).any(), -math.inf)

    def over_points(self, function: Callable[[Tensor], Tensor], width: int) -> Callable[[Tensor], Tensor]:
        """A point at which the model raises, as a validation or a factorisation may, costs only itself."""
        together = super().over_points(function, width)

        def evaluate(points: Tensor) -> Tensor:
            try:
                return together(points)
            except (ValueError, RuntimeError) as error:
                if points.shape[-1] > 1:
                    return torch.cat([evaluate(half) for half in points.chunk(2, -1)], -1)
                if not isinstance(error, ValueError | torch.linalg.LinAlgError):
                    raise
                return math.nan * (points[:, :1].expand(-1, width, 1) if width else points[:, 0])

        return evaluate

    def target(self, outline: Outline) -> Target:
        return replace(super().target(outline), unfamiliar=True)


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

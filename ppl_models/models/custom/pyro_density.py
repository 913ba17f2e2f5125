"""The log density of a user's Pyro model, which is zero wherever the model is undefined."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace

import torch
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_factor
from torch import Tensor
from torch.distributions import constraints

from ppl_models.backends.pyro_target import Distribution, Message, PyroDensity, sample_sites
from ppl_models.backends.target import Target
from ppl_models.core.records import Outline
from ppl_models.models.custom.calling import discrete
from ppl_models.models.custom.pyro_bounds import WRAPPERS, mask_of, moves, undefined
from ppl_models.models.custom.torch_mode import UsersTorch


class AsTensors(Messenger):
    """`obs=5.0` means what it says, and a NaN that is masked must not spoil the gradient."""

    def _pyro_sample(self, message: Message) -> None:
        if message["is_observed"]:
            value = message["value"] = torch.as_tensor(message["value"])
            if (mask := mask_of(message)).dim() and value.is_floating_point():
                masked = ~mask[(..., *[None] * message["fn"].event_dim)]
                message["value"] = torch.where(masked & value.isnan(), 1, value)


class UsersDensity(PyroDensity):
    def __init__(self, model: Callable[[], object]) -> None:
        self.writes = False  # whether the model writes a parameter into a tensor of its own
        self.validates = False  # whether torch's validation watches the log densities that it computes by hand
        super().__init__(AsTensors()(model))

    def support(self, prior: Distribution) -> constraints.Constraint:
        base = prior
        while isinstance(base, WRAPPERS):
            base = base.base_dist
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

    def log_density(self, z: Tensor) -> Tensor:
        torch.distributions.Distribution.set_default_validate_args(self.validates)  # `plain_pyro` puts it back
        trace, jacobian = self.trace(z)
        ruled_out = [~valid for valid in self.mode.valid] + [undefined(site) for site in sample_sites(trace).values()]
        torch.distributions.Distribution.set_default_validate_args(False)
        return (trace.log_prob_sum() + jacobian).masked_fill(torch.stack(ruled_out).any(), -math.inf)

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
                return math.nan * (points[:, :1].expand(1, width, 1) if width else points[:, 0])

        return evaluate

    def target(self, outline: Outline) -> Target:
        return replace(super().target(outline), unfamiliar=True)

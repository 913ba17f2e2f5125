"""The log density of a user's Pyro model, which is zero wherever the model is undefined."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import torch
from pyro.poutine.messenger import Messenger
from torch import Tensor

from ppl_models.backends.pyro_target import PyroDensity, sample_sites
from ppl_models.backends.target import Target
from ppl_models.core.problem import Problem
from ppl_models.models.custom import complaints
from ppl_models.models.custom.pyro_bounds import undefined
from ppl_models.models.custom.torch_mode import UsersTorch


class AsTensors(Messenger):
    """`obs=5.0` means what it says."""

    def _pyro_sample(self, message: Any) -> None:
        if message["is_observed"]:
            message["value"] = torch.as_tensor(message["value"])


class UsersDensity(PyroDensity):
    def __init__(self, model: Callable[[], Any]) -> None:
        self.writes = False  # whether the model writes a parameter into a tensor of its own
        super().__init__(AsTensors()(model))

    def _discover(self, message: Any) -> Tensor:
        if message["fn"].support.is_discrete:
            raise complaints.discrete(message["name"])
        return super()._discover(message)

    def vectorise(self) -> str | None:
        """Find the quickest way to run the model that works. If that is point by point, returns why."""
        for self.writes in (False, True):
            try:
                super().over_points(self.log_density, 0)(torch.zeros(1, self.dimension, 2, dtype=torch.float64))
                return None
            except RuntimeError as error:  # it branches on a value, or uses an operation that vmap lacks
                cause = str(error).partition(". ")[0]
        self.writes = self.vectorised = False
        return cause

    def context(self, point: Tensor | None = None) -> AbstractContextManager[Any]:
        return UsersTorch(torch.zeros_like(point[0]) if self.writes and point is not None else None)

    def log_density(self, z: Tensor) -> Tensor:
        trace, jacobian = self.trace(z)
        total = trace.log_prob_sum() + jacobian
        for site in sample_sites(trace).values():
            total = total.masked_fill(undefined(site), -math.inf)
        return total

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

    def target(self, problem: Problem) -> Target:
        return replace(super().target(problem), unfamiliar=True)

"""What can be read from the user's Pyro model."""

import math
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from pyro import poutine
from torch import Tensor

from ppl_models.backends.pyro_state import private_pyro
from ppl_models.backends.pyro_target import Trace, sample_sites
from ppl_models.core.errors import InputError
from ppl_models.core.outline import Scale
from ppl_models.models.custom.calling import Call, running
from ppl_models.models.custom.pyro_bounds import bounds_of, undefined
from ppl_models.models.custom.pyro_checks import check_structure, check_values
from ppl_models.models.custom.pyro_density import UsersDensity
from ppl_models.models.custom.sameness import Point


class PyroSide:
    def __init__(self, model: Callable[..., object], data: object) -> None:
        call = Call.of(model, data)
        with running("Pyro"):
            self.density = density = UsersDensity(call)
            self.observes = bool(density.observed)
            call.require_data(self.observes, density.sites)
            check_structure(density.first_trace)
            if not density.sites:
                raise InputError("The Pyro model has no latent variable.")
            obstacle = density.vectorise()
            check_values(density)
        if obstacle:
            message = f"The Pyro model cannot be vectorised, so it runs point by point and slowly. {obstacle}."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        self.model = density.model
        self.shapes = {name: tuple(site.shape) for name, site in density.sites.items()}
        self.scales = {name: _scale(site.support) for name, site in density.sites.items()}
        self.derived = {
            name: tuple(node["value"].shape)
            for name, node in density.first_trace.nodes.items()
            if node.get("infer", {}).get("_deterministic")
        }

    def random_points(self, count: int) -> list[Point]:
        noise = torch.as_tensor(np.random.default_rng(0).normal(0, 0.7, (count, self.density.dimension)))
        values = self.density.over_points(partial(self.density.values, sites=self.shapes), self._count(self.shapes))
        return [self.point(each) for each in values(noise.T[None])[0].T.detach()]

    def point(self, flat: Tensor) -> Point:
        return {name: value.numpy() for name, value in self._split(flat).items()}

    def log_densities(self, point: Point) -> dict[str, float]:
        """Each variable's term, which is minus infinity outside its support."""
        with private_pyro(0), self.density.context():
            trace = self._trace({name: torch.as_tensor(value) for name, value in point.items()})
            trace.compute_log_prob()
            sites = sample_sites(trace)
            outside = {name for name in self.shapes if not sites[name]["fn"].support.check(sites[name]["value"]).all()}
            outside |= {name for name, site in sites.items() if undefined(site)}
        return {name: -np.inf if name in outside else float(site["log_prob_sum"]) for name, site in sites.items()}

    def _trace(self, values: dict[str, Tensor]) -> Trace:
        return poutine.trace(poutine.condition(self.model, values)).get_trace()

    def _split(self, flat: Tensor) -> dict[str, Tensor]:
        pieces = flat.split([math.prod(shape) for shape in self.shapes.values()])
        return {name: piece.reshape(shape) for (name, shape), piece in zip(self.shapes.items(), pieces, strict=True)}

    @staticmethod
    def _count(shapes: dict[str, tuple[int, ...]]) -> int:
        return sum(map(math.prod, shapes.values()))

    def derive(self, values: Tensor) -> Tensor:
        """The deterministic sites, flattened, from the flattened variables (1, parameter, draw)."""

        def at_point(flat: Tensor) -> Tensor:
            nodes = self._trace(self._split(flat)).nodes
            return torch.cat([nodes[name]["value"].reshape(-1).double() for name in self.derived])

        return self.density.over_points(at_point, self._count(self.derived))(values).detach()


def _scale(support: torch.distributions.constraints.Constraint) -> Scale:
    lower, upper = (torch.as_tensor(np.nan if end is None else end) for end in bounds_of(support))
    if (lower == 0).all() and (upper == 1).all():
        return "logit"
    return "log" if (lower == 0).all() and upper.isnan().all() else "linear"

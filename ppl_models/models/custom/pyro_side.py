"""What can be read from the user's Pyro model."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from pyro import poutine
from torch import Tensor
from torch.distributions import constraints
from torch.overrides import TorchFunctionMode

from ppl_models.backends.pyro_target import PyroDensity, private_pyro
from ppl_models.core.errors import InputError
from ppl_models.core.problem import Scale

Point = dict[str, np.ndarray]


class _Promote(TorchFunctionMode):
    """The engines work in double precision, and a matrix product would refuse the user's single."""

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        def promoted(value: Any) -> Any:
            return value.double() if isinstance(value, Tensor) and value.dtype == torch.float32 else value

        return function(*map(promoted, arguments), **{key: promoted(each) for key, each in (options or {}).items()})


class PyroSide:
    def __init__(self, model: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        def in_double() -> None:
            with _Promote():
                model(*arguments)

        self.model, self.density = in_double, PyroDensity(in_double)
        self.shapes = {name: tuple(site.shape) for name, site in self.density.sites.items()}
        self.scales = {name: _scale(site.support) for name, site in self.density.sites.items()}
        nodes = self._trace(self.random_points(1)[0]).nodes
        for name, node in nodes.items():
            partial = any(
                frame.full_size and frame.size < frame.full_size for frame in node.get("cond_indep_stack", ())
            )
            if node["type"] == "param" or partial:
                raise InputError(f"{name!r} is a `pyro.param` or is subsampled, so the model has no fixed posterior.")
        self.derived = {
            name: tuple(node["value"].shape)
            for name, node in nodes.items()
            if node.get("infer", {}).get("_deterministic")
        }

    def _trace(self, point: Point) -> Any:
        with private_pyro(0):
            values = {name: torch.as_tensor(value) for name, value in point.items()}
            return poutine.trace(poutine.condition(self.model, values)).get_trace()

    def random_points(self, count: int) -> list[Point]:
        noise = torch.as_tensor(np.random.default_rng(0).normal(0, 0.7, (count, self.density.dimension)))
        with private_pyro(0):
            traces = [self.density.trace(z)[0] for z in noise]
        return [{name: trace.nodes[name]["value"].detach().numpy() for name in self.shapes} for trace in traces]

    def log_densities(self, point: Point) -> dict[str, float]:
        """Each variable's term, which is minus infinity outside its support."""
        trace = self._trace(point)
        with private_pyro(0):
            trace.compute_log_prob()
        sites = {
            name: node for name, node in trace.nodes.items() if "log_prob_sum" in node and name not in self.derived
        }
        outside = {name for name in self.shapes if not sites[name]["fn"].support.check(sites[name]["value"]).all()}
        return {name: -np.inf if name in outside else float(node["log_prob_sum"]) for name, node in sites.items()}

    def derive(self, values: Tensor) -> Tensor:
        """The deterministic sites, flattened, from the flattened variables (1, parameter, draw)."""

        def at_point(flat: Tensor) -> Tensor:
            pieces = flat.split([int(np.prod(shape)) for shape in self.shapes.values()])
            point = {
                name: piece.reshape(shape) for (name, shape), piece in zip(self.shapes.items(), pieces, strict=True)
            }
            nodes: Any = poutine.trace(poutine.condition(self.model, point)).get_trace().nodes
            return torch.cat([nodes[name]["value"].reshape(-1) for name in self.derived])

        return self.density.over_points(at_point)(values).detach()


def _scale(support: Any) -> Scale:
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    lower, upper = (torch.as_tensor(getattr(support, end, np.nan)) for end in ("lower_bound", "upper_bound"))
    if support is constraints.simplex or ((lower == 0).all() and (upper == 1).all()):
        return "logit"
    return "log" if (lower == 0).all() and upper.isnan().all() else "linear"

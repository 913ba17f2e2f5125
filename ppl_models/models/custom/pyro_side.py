"""What can be read from the user's Pyro model, and the checks that it must pass."""

import math
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Self

import numpy as np
import pyro
import torch
from pyro import poutine
from torch import Tensor

from ppl_models.backends.pyro_target import Distribution, Message, Trace, private_pyro, sample_sites
from ppl_models.core import InputError, Scale
from ppl_models.models.custom import pyro_density as bounds
from ppl_models.models.custom.calling import Call, Point, first_bad, impossible, repeated, running
from ppl_models.models.custom.pyro_density import UsersDensity
from ppl_models.models.custom.pyro_outcomes import PyroOutcomes

MOST_TRIES = 2**14  # points at which to look for some density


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
        self.function, self.model, self.outcomes = model, density.model, PyroOutcomes(density)
        self.shapes = {name: tuple(site.shape) for name, site in density.sites.items()}
        self.scales = {name: _scale(site.support) for name, site in density.sites.items()}
        nodes = [node for node in density.first_trace.nodes.values() if node.get("infer", {}).get("_deterministic")]
        self.derived = {node["name"]: tuple(node["value"].shape) for node in nodes}

    def given(self, data: object) -> Self:
        return type(self)(self.function, data)

    def observing(self, outcomes: Point) -> Self:
        tensors = {name: torch.as_tensor(values) for name, values in outcomes.items()}
        return type(self)(lambda: poutine.condition(self.model, tensors)(), None)

    def random_points(self, count: int) -> list[Point]:
        noise = torch.as_tensor(np.random.default_rng(0).normal(0, 0.7, (count, self.density.dimension)))
        values = self.density.over_points(partial(self.density.values, sites=self.shapes), _count(self.shapes.values()))
        return [self.point(each) for each in values(noise.T[None])[0].T.detach()]

    def point(self, flat: Tensor) -> Point:
        return {name: value.numpy() for name, value in self.density.split(flat).items()}

    def log_densities(self, point: Point) -> dict[str, float]:
        """Each variable's term, which is minus infinity outside its support."""
        with private_pyro(0), self.density.context():
            trace = self.density.trace_at(torch.cat([torch.as_tensor(point[name]).reshape(-1) for name in self.shapes]))
            trace.compute_log_prob()
            sites = sample_sites(trace)
            outside = {name for name in self.shapes if not sites[name]["fn"].support.check(sites[name]["value"]).all()}
            outside |= {name for name, site in sites.items() if bounds.undefined(site)}
        return {name: -np.inf if name in outside else float(site["log_prob_sum"]) for name, site in sites.items()}

    def derive(self, values: Tensor, names: tuple[str, ...]) -> Tensor:
        """These deterministic sites, flattened, from the flattened variables (parameter, draw)."""

        def at_point(flat: Tensor) -> Tensor:
            nodes = self.density.trace_at(flat).nodes
            return torch.cat([nodes[name]["value"].reshape(-1).double() for name in names])

        return self.density.over_points(at_point, _count(self.derived[name] for name in names))(values[None])[
            0
        ].detach()


def _count(shapes: Iterable[tuple[int, ...]]) -> int:
    return sum(map(math.prod, shapes))


def _scale(support: torch.distributions.constraints.Constraint) -> Scale:
    lower, upper = (torch.as_tensor(np.nan if end is None else end) for end in bounds.bounds_of(support))
    if (lower == 0).all() and (upper == 1).all():
        return "logit"
    return "log" if (lower == 0).all() and upper.isnan().all() else "linear"


def check_structure(trace: Trace) -> None:
    for name, node in trace.nodes.items():
        partial = any(frame.full_size and frame.size < frame.full_size for frame in node.get("cond_indep_stack", ()))
        if node["type"] == "param" or partial:
            raise InputError(f"{name!r} is a `pyro.param` or is subsampled, so the model has no fixed posterior.")
    for name, site in sample_sites(trace).items():
        if site["is_observed"] and _is_repeated(site):
            raise repeated(name, site["value"].shape, site["fn"].shape())


def _is_repeated(site: Message) -> bool:
    """Whether broadcasting repeats the observations, other than along a plate that says so."""
    observed, expected = site["value"].shape, site["fn"].shape()
    if observed.numel() <= 1:
        return False
    both = torch.broadcast_shapes(observed, expected)
    plates = {frame.dim - site["fn"].event_dim for frame in site["cond_indep_stack"] if frame.dim is not None}
    padded = (1,) * len(both) + tuple(observed)
    stretched = {dim for dim in range(-len(both), 0) if padded[dim] < both[dim]}
    return bool(stretched - plates) or both.numel() > max(observed.numel(), expected.numel())


def check_values(density: UsersDensity) -> None:
    """By Pyro's own validation, at a point that the model allows. Without such a point, say what is in the way."""
    point = _point_with_density(density)
    with private_pyro(0):
        if point is None or not _is_valid(density, point):
            with density.context():
                error = _obstacle(density.trace(torch.zeros(density.dimension) if point is None else point)[0])
            if error or point is None:
                raise error or InputError("The model has no density at any point that was tried. Check its data.")
        heights = density.over_points(density.log_density, 0)
        first, again = heights(point[None, :, None]), heights(point[None, :, None])
    if not torch.isclose(first, again, rtol=1e-12):
        raise InputError("The model draws random numbers outside `pyro.sample`, so it has no fixed posterior.")


def _point_with_density(density: UsersDensity) -> Tensor | None:
    random, evaluate = np.random.default_rng(0), density.over_points(density.log_density, 0)
    tries = int(np.clip(2**24 // density.terms, 256, MOST_TRIES))
    for spreads in (np.array([0, 0.3, 1]), np.geomspace(0.1, 30, tries)):
        points = torch.as_tensor(spreads * random.standard_normal((1, density.dimension, len(spreads))))
        heights = evaluate(points)[0].detach().nan_to_num(-np.inf, -np.inf, -np.inf)
        if heights.max().isfinite():
            return points[0, :, heights.argmax()]
    return None


def _is_valid(density: UsersDensity, point: Tensor) -> bool:
    with pyro.validation_enabled(True), density.context() as mode:
        try:
            for site in sample_sites(density.trace(point)[0]).values():
                site["fn"].log_prob(site["value"])
        except ValueError:
            return False
    return all(mode.valid)


def _obstacle(trace: Trace) -> InputError | None:
    """The first thing that is wrong at this point, and is not masked."""
    for name, site in sample_sites(trace).items():
        distribution, value, ignored = site["fn"], site["value"], ~bounds.mask_of(site)
        possible = (distribution.log_prob(value).isfinite() | ignored) & ~bounds.undefined(site)
        if not possible.all() and (fault := _bad_argument(distribution)):
            return InputError(f"The distribution of {name!r} is undefined: {fault}. Check what goes into it.")
        observed = value.detach().numpy() if site["is_observed"] and value.numel() else None
        inside = distribution.support.check(value) | ignored if observed is not None else possible
        if observed is not None and not (inside.all() or bounds.moves(distribution.support)):
            found = first_bad(observed, inside.numpy())
            support = f"its support, {distribution.support}"
            return InputError(f"Variable {name!r} is observed as {found}, which is outside {support}.")
        if not possible.all():
            return impossible(name, observed, (possible if inside.all() else inside).numpy())
    return None


def _bad_argument(distribution: Distribution) -> str | None:
    for name, values, constraint in bounds.arguments_of(distribution):
        if (bad := values.isnan() | bounds.outside(values, constraint)).any():
            return f"its `{name}` is {first_bad(values.detach().numpy(), ~bad.numpy())}"
    return next(filter(None, map(_bad_argument, bounds.parts_of(distribution))), None)

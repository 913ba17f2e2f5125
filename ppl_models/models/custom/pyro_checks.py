"""The checks that a user's Pyro model must pass before it is believed."""

import numpy as np
import pyro
import torch
from torch import Tensor

from ppl_models.backends.pyro_state import private_pyro
from ppl_models.backends.pyro_target import Distribution, Message, Trace, sample_sites
from ppl_models.core.errors import InputError
from ppl_models.models.custom import complaints
from ppl_models.models.custom.pyro_bounds import arguments_of, mask_of, moves, outside, parts_of, undefined
from ppl_models.models.custom.pyro_density import UsersDensity

MOST_TRIES = 2**14  # points at which to look for some density


def check_structure(trace: Trace) -> None:
    for name, node in trace.nodes.items():
        partial = any(frame.full_size and frame.size < frame.full_size for frame in node.get("cond_indep_stack", ()))
        if node["type"] == "param" or partial:
            raise InputError(f"{name!r} is a `pyro.param` or is subsampled, so the model has no fixed posterior.")
    for name, site in sample_sites(trace).items():
        if site["is_observed"] and _is_repeated(site):
            raise complaints.repeated(name, site["value"].shape, site["fn"].shape())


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
        distribution, value, ignored = site["fn"], site["value"], ~mask_of(site)
        possible = (distribution.log_prob(value).isfinite() | ignored) & ~undefined(site)
        if not possible.all() and (fault := _bad_argument(distribution)):
            return InputError(f"The distribution of {name!r} is undefined: {fault}. Check what goes into it.")
        observed = value.detach().numpy() if site["is_observed"] and value.numel() else None
        inside = distribution.support.check(value) | ignored if observed is not None else possible
        if observed is not None and not (inside.all() or moves(distribution.support)):
            found = complaints.first_bad(observed, inside.numpy())
            return InputError(
                f"Variable {name!r} is observed as {found}, which is outside its support, {distribution.support}."
            )
        if not possible.all():
            return complaints.impossible(name, observed, (possible if inside.all() else inside).numpy())
    return None


def _bad_argument(distribution: Distribution) -> str | None:
    for name, values, constraint in arguments_of(distribution):
        if (bad := values.isnan() | outside(values, constraint)).any():
            return f"its `{name}` is {complaints.first_bad(values.detach().numpy(), ~bad.numpy())}"
    return next(filter(None, map(_bad_argument, parts_of(distribution))), None)

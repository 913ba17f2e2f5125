"""The checks that a user's Pyro model must pass before it is believed."""

from typing import Any

import numpy as np
import pyro
import torch
from torch import Tensor

from ppl_models.backends.pyro_state import private_pyro
from ppl_models.backends.pyro_target import sample_sites
from ppl_models.core.errors import InputError
from ppl_models.models.custom import complaints
from ppl_models.models.custom.pyro_bounds import arguments_of, bounded_arguments
from ppl_models.models.custom.pyro_density import UsersDensity

TRIES = 1_024  # points at which to look for some density


def check_structure(trace: Any) -> None:
    for name, node in trace.nodes.items():
        partial = any(frame.full_size and frame.size < frame.full_size for frame in node.get("cond_indep_stack", ()))
        if node["type"] == "param" or partial:
            raise InputError(f"{name!r} is a `pyro.param` or is subsampled, so the model has no fixed posterior.")
    for name, site in sample_sites(trace).items():
        if site["is_observed"] and _is_repeated(site):
            raise complaints.repeated(name, site["value"].shape, site["fn"].shape())


def _is_repeated(site: Any) -> bool:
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
        if point is None:
            with density.context():
                raise _obstacle(density.trace(torch.zeros(density.dimension))[0])
        with pyro.validation_enabled(True), density.context():
            for name, site in sample_sites(density.trace(point)[0]).items():
                try:
                    site["fn"].log_prob(site["value"])
                except ValueError as error:
                    raise _unsupported(name, site) or error from None
        with density.context():
            first, again = density.log_density(point), density.log_density(point)
    if not torch.isclose(first, again, rtol=1e-12):
        raise InputError("The model draws random numbers outside `pyro.sample`, so it has no fixed posterior.")


def _point_with_density(density: UsersDensity) -> Tensor | None:
    random, evaluate = np.random.default_rng(0), density.over_points(density.log_density, 0)
    for spreads in (np.array([0, 0.3, 1]), np.geomspace(0.1, 30, TRIES)):
        points = torch.as_tensor(spreads * random.standard_normal((1, density.dimension, len(spreads))))
        heights = evaluate(points)[0].detach().nan_to_num(-np.inf, -np.inf, -np.inf)
        if heights.max().isfinite():
            return points[0, :, heights.argmax()]
    return None


def _unsupported(name: str, site: Any) -> InputError | None:
    support = site["fn"].support
    if not site["is_observed"] or (inside := support.check(site["value"])).all():
        return None
    found = complaints.first_bad(site["value"].detach().numpy(), inside.numpy())
    return InputError(f"Variable {name!r} is observed as {found}, which is outside its support, {support}.")


def _obstacle(trace: Any) -> InputError:
    for name, site in sample_sites(trace).items():
        arguments = [(each, values, values.isnan()) for each, values, _ in arguments_of(site["fn"])]
        arguments += [(each.name, each.values, each.outside()) for each in bounded_arguments(site["fn"])]
        for argument, values, bad in arguments:
            if bad.any():
                found = complaints.first_bad(values.detach().numpy(), ~bad.numpy())
                return InputError(
                    f"The distribution of {name!r} is undefined: its `{argument}` is {found}. Check what goes into it."
                )
        if error := _unsupported(name, site):
            return error
        if not (possible := site["fn"].log_prob(site["value"]).isfinite()).all():
            observed = site["value"].detach().numpy() if site["is_observed"] and site["value"].numel() else None
            return complaints.impossible(name, observed, possible.numpy())
    return InputError("The model has no density at any point that was tried. Check its data against their supports.")

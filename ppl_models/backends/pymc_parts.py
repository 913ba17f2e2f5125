"""Priors, outcomes and shared formulas in PyMC.

Each prior is a standard variable, moved and scaled by the inputs, so NUTS starts and steps alike in any units.
"""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Variable

from ppl_models.backends.pymc_inputs import Inputs
from ppl_models.core import Array, Block, HalfNormal, LogNormal, Maths, Normal, Parameter, StudentT
from ppl_models.core.priors import undeclared
from ppl_models.core.shared_priors import Shared
from ppl_models.families.named import NamedFamily

Variables = Mapping[str, Array]
Near = tuple[Variable, Variable] | None  # where a real parameter is expected, and how widely
PYMC = Maths(pt.exp, pt.expm1, pt.log, pt.sigmoid, pt.softplus, pt.where, pt.sum, lambda a, b: pt.sum(a * b))


def declare_inputs(inputs: Inputs) -> dict[str, Array]:
    """Each input as a variable of the current model."""
    table, constants = (pm.Data(name, array) for name, array in inputs.packed().items())
    found, row, entry = {}, 0, 0
    for name, array in inputs.columns.items():
        found[name] = (table[row] if array.ndim == 1 else table[row : row + len(array)].T).astype(array.dtype.name)
        row += 1 if array.ndim == 1 else len(array)
    for name, array in inputs.constants.items():
        found[name] = _piece(constants, entry, array.shape)
        entry += array.size
    return found


def _piece(vector: Array, start: int, shape: tuple[int, ...]) -> Array:
    """A matrix comes as a list of its columns, which makes a smaller graph than reshaping."""
    if len(shape) == 2:
        return [_piece(vector, start + row * shape[1], shape[1:]) for row in range(shape[0])]
    return pt.specify_shape(vector[start : start + shape[0]], shape) if shape else vector[start]


def sample(block: Block, data: Variables, near: Near = None) -> Variable:
    """Declare a block's free entries, and return the whole vector, or the scalar. NUTS moves in terms of `near`."""
    pieces = []
    for site, priors in block.sites.items():
        given, name, size = data.get(f"{site}_prior", ()), f"{site}_standard", () if block.scalar else len(priors)
        match (prior := next(iter(priors.values()))).family:
            case Normal.family:
                value = _located(partial(pm.Normal, name, shape=size), given[0], given[1], near)
            case StudentT.family:
                value = _located(partial(pm.StudentT, name, given[0], shape=size), given[1], given[2], near)
            case LogNormal.family:
                value = pt.exp(given[0] + given[1] * pm.Normal(name, shape=size))
            case HalfNormal.family:
                value = given[0] * pm.HalfNormal(name, shape=size)
            case _ if isinstance(prior, Shared):
                value = _shared(prior, pm.Flat(name, shape=size), near)
            case _:
                raise undeclared(prior, "PyMC")
        pieces.append(pm.Deterministic(site, value))
    if block.fixed:
        pieces.append(data[f"{block.name}_fixed"])
    return pieces[0] if len(pieces) == 1 else pt.concatenate(pieces)[block.order]


def _shared(prior: Shared, standard: Variable, near: Near) -> Variable:
    offset, multiplier = near or map(pt.as_tensor, np.array(prior.centre_and_spread))
    coordinate = offset + multiplier * standard
    pm.Potential(f"{standard.name}_prior", pt.sum(prior.log_density_at(PYMC, coordinate)) + pt.log(multiplier))
    return prior.value(PYMC, coordinate)


def sample_around(block: Block, data: Variables, mean: Variable, sd: Variable, near: Near) -> Variable:
    """Declare a block of `Latent` entries as normal around other variables."""
    given = data[f"{block.name}_prior"]
    family = partial(pm.Normal, f"{block.name}_standard", shape=len(block.priors))
    return pm.Deterministic(block.name, _located(family, mean, sd, near or (given[0], given[1])))


def _located(family: Callable[..., Variable], location: Variable, scale: Variable, near: Near) -> Variable:
    """A variable with this location and scale whatever `near` is, like Stan's offset and multiplier."""
    if near is None:
        return location + scale * family()
    offset, multiplier = near
    return offset + multiplier * family(mu=(location - offset) / multiplier, sigma=scale / multiplier)


def observe(family: NamedFamily, linear: Variable, parameter: Parameter, arms: Variables) -> None:
    name, arguments = family.distribution(family.link.inverse(PYMC, linear), parameter).pymc
    getattr(pm, name)("outcome", **arguments, observed=arms["outcome"])

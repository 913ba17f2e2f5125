"""Priors in PyMC.

Each is a standard variable, moved and scaled by the inputs, so NUTS starts and steps alike in any units.
"""

from functools import partial
from typing import Any

import pymc as pm
import pytensor.tensor as pt

from ppl_models.core.blocks import Block

Data = dict[str, Any]


def sample(block: Block, data: Data, near: tuple[Any, Any] | None = None) -> Any:
    """Declare a block's free entries, and return the whole vector, or the scalar.

    `near` is where a real parameter is expected and how widely: NUTS then moves it in those terms.
    """
    pieces = []
    for site, priors in block.sites.items():
        given, name, size = data[f"{site}_prior"], f"{site}_standard", () if block.scalar else len(priors)
        match next(iter(priors.values())).family:
            case "normal":
                value = _located(partial(pm.Normal, name, shape=size), given[0], given[1], near)
            case "student_t":
                value = _located(partial(pm.StudentT, name, given[0], shape=size), given[1], given[2], near)
            case "lognormal":
                value = pt.exp(given[0] + given[1] * pm.Normal(name, shape=size))
            case _:
                value = given[0] * pm.HalfNormal(name, shape=size)
        pieces.append(pm.Deterministic(site, value))
    if block.fixed:
        pieces.append(data[f"{block.name}_fixed"])
    return pieces[0] if len(pieces) == 1 else pt.concatenate(pieces)[block.order]


def sample_around(block: Block, data: Data, mean: Any, sd: Any, near: tuple[Any, Any] | None) -> Any:
    """Declare a block of `Latent` entries as normal around other variables."""
    given = data[f"{block.name}_prior"]
    family = partial(pm.Normal, f"{block.name}_standard", shape=len(block.priors))
    return pm.Deterministic(block.name, _located(family, mean, sd, near or (given[0], given[1])))


def _located(family: Any, location: Any, scale: Any, near: tuple[Any, Any] | None) -> Any:
    """A variable with this location and scale whatever `near` is, like Stan's offset and multiplier."""
    if near is None:
        return location + scale * family()
    offset, multiplier = near
    return offset + multiplier * family(mu=(location - offset) / multiplier, sigma=scale / multiplier)


def binomial_logp(events: Any, trials: Any, logits: Any) -> Any:
    """The log likelihood without the binomial coefficients, which would cost more than all the rest.

    It stays on the logits, whereas `pm.Binomial` goes through probabilities, which saturate.
    """
    return pt.sum(events * logits - trials * pt.softplus(logits))

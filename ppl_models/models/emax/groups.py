"""Parameters that vary by group, around a shared mean: `e0[g] ~ normal(e0, e0_sd)`, and ed50 in logs.

A centred parameter has the groups' values as its coordinates; a non-centred one has their z-scores.
The posterior is the same, but sparse groups make a funnel of the first and rich groups of the second.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ppl_models.core.priors import Latent, Normal, Prior
from ppl_models.core.problem import Scale

if TYPE_CHECKING:
    from torch import Tensor

    from ppl_models.backends.torch_priors import Blocks
    from ppl_models.models.emax.problem import EmaxProblem

RICH = 4.0  # the variance between groups, in variances of one group's estimate, above which to centre


def _coordinates(problem: EmaxProblem, name: str) -> list[str]:
    centred = "log_ed50" if name == "ed50" else name
    return [f"{centred if name in problem.centred else name + '_z'}[{group}]" for group in problem.groups]


def coordinates(problem: EmaxProblem) -> list[str]:
    return [each for name in problem.model.varied for each in _coordinates(problem, name)]


def layout(problem: EmaxProblem) -> dict[str, list[str]]:
    blocks = {f"{name}_sd": [f"{name}_sd"] for name in problem.model.varied}
    for name in problem.model.varied:
        blocks[f"{name}_centred" if name in problem.centred else f"{name}_z"] = _coordinates(problem, name)
    return blocks


def priors(problem: EmaxProblem, shared: dict[str, Prior]) -> dict[str, Prior]:
    return {
        each: Latent(*shared[name].centre_and_spread) if name in problem.centred else Normal(0, 1)
        for name in problem.model.varied
        for each in _coordinates(problem, name)
    }


def complete_prior(problem: EmaxProblem, draws: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Redraw the centred values around the shared parameters that were drawn."""
    drawn: dict[str, Any] = problem.priors | dict(zip(problem.parameters, draws, strict=True))
    for name in problem.centred:
        mean = np.log(drawn[name]) if name == "ed50" else drawn[name]
        for each in _coordinates(problem, name):
            draws[problem.parameters.index(each)] = random.normal(mean, drawn[f"{name}_sd"], draws.shape[1])
    return draws


def _derived(problem: EmaxProblem) -> list[str]:
    return [name for name in problem.model.varied if name == "ed50" or name not in problem.centred]


def scales(problem: EmaxProblem) -> dict[str, Scale]:
    return {
        f"{name}[{group}]": "log" if name == "ed50" else "linear"
        for name in _derived(problem)
        for group in problem.groups
    }


def values(problem: EmaxProblem, blocks: Blocks) -> dict[str, Tensor]:
    from ppl_models.models.emax.torch_model import by_group

    matrices = [
        by_group(blocks, name).exp() if name == "ed50" else by_group(blocks, name) for name in _derived(problem)
    ]
    return dict(zip(scales(problem), (row for matrix in matrices for row in matrix.unbind(1)), strict=True))


def new_group(problem: EmaxProblem, blocks: Blocks) -> Blocks:
    """The parameters of a group that has not been seen."""
    from ppl_models.models.emax.torch_model import shared_mean

    drawn, random = {}, np.random.default_rng(0)
    for name in problem.model.varied:
        sd = blocks[f"{name}_sd"]
        value = shared_mean(blocks, name) + sd * sd.new_tensor(random.standard_normal(tuple(sd.shape)))
        drawn[name] = value.exp() if name == "ed50" else value
    return drawn


def alone(problem: EmaxProblem) -> dict[str, np.ndarray]:
    """Each group's precision and precision × estimate, from its own data, for NUTS.

    With them it moves between the two forms as the sd changes, and so meets neither funnel.
    """
    from ppl_models.models.emax.baseline import separate_estimates

    estimates, variances = separate_estimates(problem)
    pairs = np.nan_to_num(np.stack([1 / variances, estimates / variances], axis=-1), posinf=0, neginf=0)
    return {f"{name}_alone": pairs[:, at] for at, name in enumerate(problem.model.varied)}


def choose_centred(problem: EmaxProblem) -> tuple[str, ...]:
    """Centre the parameters on which the groups clearly differ, by one Gauss-Newton step from the pooled fit."""
    from ppl_models.models.emax.baseline import separate_estimates

    model = problem.model
    if model.parameterisation != "auto":
        return tuple(model.varied) if model.parameterisation == "centred" else ()
    estimates, variances = separate_estimates(problem)
    spread = (estimates - np.median(estimates, axis=0)) ** 2 / variances
    rich = np.median(spread, axis=0) / 0.455 > 1 + RICH  # 0.455 is the median of a chi-square
    return tuple(name for name, centre in zip(model.varied, rich, strict=True) if centre)

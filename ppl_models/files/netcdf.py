"""A fit as ArviZ's tree of groups, in memory and as netCDF."""

import io
import json
import math
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from arviz_base import from_dict
from torch import Tensor
from xarray import DataTree

from ppl_models.core import Outline
from ppl_models.core.elements import by_stem, element_names, labels_of
from ppl_models.data.draws import LABELLED
from ppl_models.data.rows import Arrays
from ppl_models.models.custom.problem import CustomProblem
from ppl_models.models.regression import Regression
from ppl_models.problem import Problem
from ppl_models.results.sample import Sample

MOST_LOG_LIKELIHOODS = 50_000_000
# A name that netCDF or ArviZ would refuse becomes a label along the dimension `quantity`.
RESERVED = {"chain", "draw", "sample", "row", "quantity", LABELLED, ".", ".."}
Dims = dict[str, list[str]]
Coords = dict[str, list]


def _is_storable(name: str) -> bool:
    return name not in RESERVED and "/" not in name and name.isprintable() and 0 < len(name.encode()) < 200


def _variables(draws: Arrays, vectors: bool) -> tuple[Arrays, Dims, Coords]:
    """With their dimensions and labels. A built-in model's `effect[16]` is a name, and not an element."""
    variables, dims, coords = {}, {LABELLED: ["quantity"]}, Coords()
    for name, elements in by_stem(draws).items():
        labels = labels_of(elements)
        if vectors and labels and _is_storable(name) and element_names(name, labels) == elements:
            stacked = np.stack([draws.pop(element) for element in elements], axis=-1)
            variables[name] = stacked.reshape(*stacked.shape[:2], *map(len, labels))
            dims[name] = [f"{name}_dim_{axis}" for axis in range(len(labels))]
            coords |= zip(dims[name], labels, strict=True)
        else:
            variables |= {element: draws.pop(element) for element in elements if _is_storable(element)}
    if draws:
        variables[LABELLED] = np.stack(list(draws.values()), axis=-1)
    return variables, dims, coords | {"quantity": list(draws)}


def _with_own_axes(outline: Outline, variables: Arrays, dims: Dims, coords: Coords) -> dict[str, str]:
    """Put the model's dims and coords in place of the numbered ones. Returns what that calls each element."""
    names = dict[str, str]()
    for name, axes in outline.axes.items():
        labels = [
            np.asarray(each).tolist() if np.asarray(each).dtype.kind == "i" else [*map(str, each)]
            for each in axes.values()
        ]
        free = all(_is_storable(dim) and dim not in variables for dim in axes)
        if name in variables and free and all(len(set(each)) == len(each) for each in labels):
            names |= zip(
                element_names(name, [coords.pop(dim) for dim in dims[name]]), element_names(name, labels), strict=True
            )
            dims[name] = list(axes)
            coords |= zip(axes, labels, strict=True)
    return names


def _observed(problem: Problem | None) -> tuple[str, np.ndarray, Callable[[Tensor], np.ndarray]] | None:
    """The outcome's name, its values, and each row's log likelihood at (1, parameter, draw)."""
    if isinstance(problem, Regression):
        return problem.family.outcome.name, problem.rows["outcome"][0], problem.row_log_likelihood
    if not (isinstance(problem, CustomProblem) and (outcomes := problem.first.outcomes).observed):
        return None
    values = np.concatenate([each.ravel() for each in outcomes.observed.values()])
    return " and ".join(outcomes.observed), values, lambda draws: outcomes.log_likelihood(draws[0])


def to_tree(fit: Sample, log_likelihood: bool) -> DataTree:
    observed, record = _observed(fit.problem), fit.origin and fit.origin.record
    terms = fit.size * len(observed[1]) if observed and log_likelihood else 1
    kept = np.s_[..., :: math.ceil(terms / MOST_LOG_LIKELIHOODS)]
    draws = {name: values[kept] for name, values in fit.draws.items()}
    posterior, dims, coords = _variables(draws, not isinstance(fit.problem, Regression))
    labelled = _with_own_axes(fit.origin.outline, posterior, dims, coords) if fit.origin else {}
    groups = {"posterior": posterior}
    if record and record.diverging is not None:
        groups["sample_stats"] = {"diverging": record.diverging[kept]}
    if observed and record:
        name, outcome, score = observed
        name = name if _is_storable(name) and name not in posterior else "observed outcome"
        groups["observed_data"], dims[name] = {name: outcome}, ["row"]
        if log_likelihood:
            chains = torch.as_tensor(record.values[kept])[None].unbind(2)
            groups["log_likelihood"] = {name: np.stack([score(chain).T for chain in chains])}
            if groups["log_likelihood"][name].shape[-1] != len(outcome):  # some are masked, or multivariate
                del dims[name]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*chain dimension to be longer")  # true of many short chains
        tree = from_dict(groups, dims=dims, coords=coords)
    tree["posterior"].attrs |= {"engine": fit.engine, "method": "sampler" if fit.sampler else "approximation"}
    if fit.draws.declared is not None:
        tree["posterior"].attrs["parameters"] = json.dumps([labelled.get(name, name) for name in fit.draws.declared])
    return tree


def write_draws(fit: Sample, path: Path) -> None:
    """The log likelihood is left out: it would be hundreds of times the size of the draws."""
    # HDF5 does not survive a full disk, so it writes to memory.
    to_tree(fit, log_likelihood=False).to_netcdf(content := io.BytesIO(), engine="h5netcdf")
    path.write_bytes(content.getvalue())

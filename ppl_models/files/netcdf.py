"""A fit as ArviZ's tree of groups, in memory and as netCDF."""

import io
import json
import math
import warnings
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from arviz_base import from_dict
from xarray import DataTree

from ppl_models.core.elements import by_stem, element_names, labels_of
from ppl_models.data.draws import LABELLED
from ppl_models.data.rows import Arrays
from ppl_models.models.regression import Regression
from ppl_models.results.sample import Sample

MOST_LOG_LIKELIHOODS = 50_000_000
# A name that netCDF or ArviZ would refuse becomes a label along the dimension `quantity`.
RESERVED = {"chain", "draw", "sample", "row", "quantity", LABELLED, ".", ".."}


def _is_storable(name: str) -> bool:
    return name not in RESERVED and "/" not in name and name.isprintable() and 0 < len(name.encode()) < 200


def _variables(draws: Arrays, vectors: bool) -> tuple[Arrays, dict[str, list[str]], dict[str, list[int] | list[str]]]:
    """With their dimensions and labels. A built-in model's `effect[16]` is a name, and not an element."""
    variables, dims, coords = {}, {LABELLED: ["quantity"]}, dict[str, list[int] | list[str]]()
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


def to_tree(fit: Sample, log_likelihood: bool) -> DataTree:
    problem, record = fit.problem if isinstance(fit.problem, Regression) else None, fit.origin and fit.origin.record
    terms = fit.size * problem.observed.length if problem and log_likelihood else 1
    kept = np.s_[..., :: math.ceil(terms / MOST_LOG_LIKELIHOODS)]
    posterior, dims, coords = _variables({name: values[kept] for name, values in fit.draws.items()}, not problem)
    groups = {"posterior": posterior}
    if record and record.diverging is not None:
        groups["sample_stats"] = {"diverging": record.diverging[kept]}
    if problem and record:
        name = problem.family.outcome.name
        name = name if _is_storable(name) and name not in posterior else "observed outcome"
        groups["observed_data"], dims[name] = {name: problem.rows["outcome"][0]}, ["row"]
        if log_likelihood:
            chains = torch.as_tensor(record.values[kept])[None].unbind(2)
            groups["log_likelihood"] = {name: np.stack([problem.row_log_likelihood(chain).T for chain in chains])}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*chain dimension to be longer")  # true of many short chains
        tree = from_dict(groups, dims=dims, coords=coords)
    tree["posterior"].attrs |= {"engine": fit.engine, "method": "sampler" if fit.sampler else "approximation"}
    if fit.draws.declared is not None:
        tree["posterior"].attrs["parameters"] = json.dumps(list(fit.draws.declared))
    return tree


def for_arviz(tree: DataTree) -> object:
    """Before its version 1, ArviZ's functions take only a class of its own."""
    if not version("arviz").startswith("0."):
        return tree
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        import arviz
    return arviz.InferenceData.from_datatree(tree)


def write_draws(fit: Sample, path: Path) -> None:
    """The log likelihood is left out: it would be hundreds of times the size of the draws."""
    # HDF5 does not survive a full disk, so it writes to memory.
    to_tree(fit, log_likelihood=False).to_netcdf(content := io.BytesIO(), engine="h5netcdf")
    path.write_bytes(content.getvalue())

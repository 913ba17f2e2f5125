"""A fit as ArviZ's tree of groups, in memory and as netCDF."""

from __future__ import annotations

import json
import math
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from arviz_base import from_dict
from xarray import DataTree

from ppl_models.models.observations import Observations
from ppl_models.models.regression import Regression

if TYPE_CHECKING:
    from ppl_models.results.fit import Fit

MOST_LOG_LIKELIHOODS = 50_000_000
# A name that netCDF or ArviZ would refuse becomes a label of this variable, along the dimension `quantity`.
LABELLED = "other_quantities"
RESERVED = {"chain", "draw", "sample", "row", "quantity", LABELLED, ".", ".."}


def _is_storable(name: str) -> bool:
    return name not in RESERVED and "/" not in name and name.isprintable() and 0 < len(name.encode()) < 200


def to_tree(fit: Fit, log_likelihood: bool) -> DataTree:
    problem = fit.problem if isinstance(fit.problem, Regression) else None
    rows = problem.rows["outcome"].shape[1] if problem else 0
    kept = np.s_[..., :: max(1, math.ceil(fit.size * rows * log_likelihood / MOST_LOG_LIKELIHOODS))]
    posterior = {name: values[kept] for name, values in fit.draws.items() if _is_storable(name)}
    if labelled := [name for name in fit.draws if name not in posterior]:
        posterior[LABELLED] = np.stack([fit.draws[name][kept] for name in labelled], axis=-1)
    groups: dict[str, dict[str, Any]] = {"posterior": posterior}
    dims = {LABELLED: ["quantity"]}
    if fit.origin and fit.origin.raw.diverging is not None:
        groups["sample_stats"] = {"diverging": fit.origin.raw.diverging[0].numpy()[kept]}
    if problem and fit.origin:
        outcome = (
            problem.outcome
            if _is_storable(problem.outcome) and problem.outcome not in posterior
            else "observed outcome"
        )
        groups["observed_data"], dims[outcome] = {outcome: problem.rows["outcome"][0]}, ["row"]
        if log_likelihood:
            chains = fit.origin.raw.values.cpu()[kept].unbind(2)
            groups["log_likelihood"] = {
                outcome: np.stack([Observations.at(problem, chain).log_likelihood()[0].T for chain in chains])
            }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*chain dimension to be longer")  # true of many short chains
        tree = from_dict(groups, dims=dims, coords={"quantity": labelled})
    tree["posterior"].attrs |= {"engine": fit.engine, "method": "sampler" if fit.sampler else "approximation"}
    if fit.declared is not None:
        tree["posterior"].attrs["parameters"] = json.dumps(list(fit.declared))
    return tree


def write_draws(fit: Fit, path: Path) -> None:
    """The log likelihood is left out: it would be hundreds of times the size of the draws."""
    to_tree(fit, log_likelihood=False).to_netcdf(path, engine="h5netcdf")

"""Default priors of the Emax model, which follow the data's scale."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ppl_models.core.errors import InputError
from ppl_models.core.priors import HalfNormal, LogNormal, Normal, Prior
from ppl_models.models.arrays import each, moments

if TYPE_CHECKING:
    from ppl_models.models.emax.problem import EmaxProblem
    from ppl_models.models.emax.spec import Emax

WIDTH = 2.5  # of the priors on e0 and the covariates, in sds of the response or in logits
EMAX_WIDTH = 5.0  # wider, since the asymptote may lie well beyond the top dose
ED50_LOG_SD = 1.5
HILL = LogNormal(0, 0.7)
ED50_SD = HalfNormal(0.7)


def default_priors(problem: EmaxProblem) -> dict[str, Prior]:
    rows = problem.rows
    centre, scale = centre_and_scale(problem)
    active = (rows["dose"] > 0) & (rows["weight"] > 0) & rows.get("informative", True)
    lowest, highest = np.where(active, rows["dose"], np.inf).min(1), (active * rows["dose"]).max(1)
    priors: dict[str, Prior] = {
        "e0": Normal(each(centre), each(WIDTH * scale)),
        "emax": Normal(0, each((WIDTH if problem.discrete else EMAX_WIDTH) * scale)),
        "ed50": LogNormal(each((np.log(lowest) + np.log(highest)) / 2), ED50_LOG_SD),
        "hill": HILL,
        "sigma": HalfNormal(each(scale)),
        "e0_sd": HalfNormal(each(scale)),
        "emax_sd": HalfNormal(each(scale)),
        "ed50_sd": ED50_SD,
    }
    for term, sd in zip(problem.terms, problem.spread_of_terms(rows["x"]).T, strict=True):
        priors[term] = Normal(0, each(WIDTH * scale / sd))
    return priors


def centre_and_scale(problem: EmaxProblem) -> tuple[np.ndarray, np.ndarray]:
    """The subjects' mean and total sd, in each data set."""
    rows, model = problem.rows, problem.model
    if problem.discrete:
        return np.zeros(problem.datasets), np.ones(problem.datasets)
    counted = rows["subjects"] * rows.get("informative", True)
    centre, between = moments(rows["outcome"], counted)
    subjects = counted.sum(1)
    variance = between**2 + rows["within"].sum(1) / (subjects - 1)
    if model.se:
        variance += (counted / np.where(rows["weight"] > 0, rows["weight"], 1)).sum(1) / subjects
    sigma = problem.stated.get("sigma")
    if model.has_sigma and isinstance(sigma, float):
        # No less than the noise, which a small trial may happen not to show.
        variance = np.maximum(variance, sigma**2)
    if not variance.all():
        raise InputError(
            f"Column {model.response!r} is constant, so sigma cannot be estimated. If it is known, fix it."
        )
    return centre, np.sqrt(variance)


def descriptions(model: Emax) -> dict[str, str]:
    centre, unit = ("0", "") if model.events else ("mean response", " × sd of the response")
    words = {
        "e0": f"normal({centre}, {WIDTH}{unit})",
        "emax": f"normal(0, {WIDTH if model.events else EMAX_WIDTH}{unit})",
        "ed50": f"lognormal(log of the middle active dose, {ED50_LOG_SD})",
        "hill": str(HILL),
    }
    words |= {"sigma": f"halfnormal(1{unit})"} if model.has_sigma else {}
    words |= {f"{name}_sd": str(ED50_SD) if name == "ed50" else f"halfnormal(1{unit})" for name in model.varied}
    return words | dict.fromkeys(model.covariates, f"normal(0, {WIDTH}{unit} / spread of the covariate)")

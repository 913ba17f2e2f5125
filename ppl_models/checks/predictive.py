"""Do the data support the model? Posterior predictive checks and PSIS-LOO."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, stats
from torch import Tensor

from ppl_models.checks.diagnostics import MAX_PARETO_K, quietly
from ppl_models.models.observations import Observations, bins, spread_out
from ppl_models.models.regression import Regression

ALARM = 0.05  # shared among the checks; posterior predictive p-values are conservative besides
LOO_ROWS, LOO_DRAWS = 1_000, 2_000


@dataclass(frozen=True)
class PredictiveCheck:
    what: str
    p_value: float
    failed: bool


@dataclass(frozen=True)
class Loo:
    elpd: float
    se: float
    effective_parameters: float
    unreliable_rows: int  # with Pareto k above 0.7
    rows_used: int
    rows: int


def predictive_checks(problem: Regression, values: Tensor) -> list[PredictiveCheck]:
    """How often data from the fitted model would stray as far from it as the real data do.

    Rows are binned, and the discrepancy is the sum of the bins' squared standardised residuals.
    """
    rows = problem.rows["weight"].shape[1]
    observations = Observations.at(problem, spread_out(values, int(np.clip(4_000_000 // rows, 8, 500))))
    observed, expected, variance = (array[0] for array in observations.totals())
    residual, subjects, p_values = observed - expected, problem.rows["subjects"].sum(), {}
    if observations.sigma is not None:
        scatter = (residual**2 / variance).sum(0) + problem.rows["within"].sum() / observations.sigma[0, 0] ** 2
    for name, by in problem.groupings(observations.location[0].mean(-1)).items():
        codes = bins(by)
        if "sigma" in problem.parameters and subjects < 2 * (codes.max() + 1):  # too few replicates: merge bins
            codes = bins(by, max(3, int(subjects) // 3))
        summing = sparse.csr_array((np.ones(rows), (codes, np.arange(rows))))
        # A count's variance is padded, or one event in a bin that expected few would sound the alarm alone.
        squares = (summing @ residual) ** 2 / (summing @ variance + 0.25 * problem.discrete)
        between, rest = squares.sum(0), subjects - len(squares)
        if "sigma" in problem.parameters and rest > 0:  # misfit inflates sigma, so the scatter in bins stands in
            p = stats.f.sf(between / len(squares) / ((scatter - between) / rest).clip(1e-300), len(squares), rest)
        else:
            p = stats.chi2.sf(between, len(squares))
        p_values[f"the outcome across {name}"] = p.mean()
    if isinstance(problem.priors.get("sigma"), float):
        above = stats.chi2.sf(scatter, subjects).mean()
        p_values["the scatter, given the fixed sigma"] = 2 * min(above, 1 - above)
    return [PredictiveCheck(what, float(p), not p >= ALARM / len(p_values)) for what, p in p_values.items()]


def loo(problem: Regression, values: Tensor) -> Loo:
    """Leave-one-out cross-validation by ArviZ. A large table is estimated from a random sample of its rows."""
    from arviz_base import from_dict
    from arviz_stats import loo

    rows = problem.rows["weight"].shape[1]
    chosen = np.sort(np.random.default_rng(0).permutation(rows)[:LOO_ROWS])
    log_likelihood = Observations.at(problem, spread_out(values, LOO_DRAWS), chosen).log_likelihood()
    # ArviZ cannot smooth a row that is predicted perfectly by every draw, and its weights need no smoothing.
    log_likelihood = log_likelihood + 1e-10 * np.random.default_rng(0).random(log_likelihood.shape)
    tree = from_dict({"log_likelihood": {"outcome": log_likelihood.swapaxes(1, 2)}})
    result = quietly(loo, tree, pointwise=True, reff=1.0)
    spread = np.ptp(log_likelihood[0], axis=1) > 0.5  # nearly constant weights have a meaningless k
    unreliable = int(((result.pareto_k.values > MAX_PARETO_K) & spread).sum())
    share = len(chosen) / rows
    return Loo(
        float(result.elpd / share), float(result.se / share), float(result.p / share), unreliable, len(chosen), rows
    )

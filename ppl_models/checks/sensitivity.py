"""What other priors would make of a sampler's draws, by importance weights."""

import numpy as np
import pandas as pd
from arviz_base import from_dict
from arviz_stats import psense

from ppl_models.checks.diagnostics import EVEN_WEIGHTS, MAX_PARETO_K, smoothed_weights, spread_out
from ppl_models.core.record import Record
from ppl_models.core.summaries import quietly
from ppl_models.models.parameters import Priors
from ppl_models.models.regression import Regression

USABLE_WEIGHTS = 0.1  # their ESS, as a share of the draws
POWER_DRAWS = 2_000


def resampled(record: Record, priors: Priors, other: Priors) -> Record | None:
    """The draws as if with the other priors, if even weights can make them so."""
    if list(other.free) != list(priors.free):
        return None
    values = record.points[0]
    weights, k = smoothed_weights(other.log_density(values) - priors.log_density(values))
    share = 1 / (len(weights) * (weights**2).sum())
    if not (share > EVEN_WEIGHTS or (share > USABLE_WEIGHTS and k < MAX_PARETO_K)):
        return None
    # Evenly spaced and in order, so that a repeated draw counts as autocorrelation.
    chosen = weights.cumsum().searchsorted((np.arange(len(weights)) + 0.5) / len(weights))
    return Record(values[:, chosen.clip(max=len(weights) - 1)].reshape(record.values.shape))


def power_scaling(problem: Regression, record: Record) -> pd.DataFrame:
    """ArviZ's sensitivity of each parameter to raising the prior, or the likelihood, to a power near 1."""
    values, priors = spread_out(record.points, POWER_DRAWS), problem.priors
    drawn = {name: row for name, row in zip(priors.free, values[0].numpy(), strict=True) if name in priors.explicit}
    matrix = np.array(list(drawn.values())).T
    tree = from_dict(
        {
            "posterior": {"theta": ((matrix - matrix.mean(0)) / matrix.std(0))[None]},
            "log_prior": {"all": priors.log_density(values[0].numpy())[None]},
            "log_likelihood": {"all": problem.in_torch().log_likelihood_at(values).numpy()},
        }
    )
    table = {group: quietly(psense, tree, group=group)["theta"].values for group in ("prior", "likelihood")}
    return pd.DataFrame(table, index=pd.Index(list(drawn), name="parameter"))

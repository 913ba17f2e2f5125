"""What Pareto-smoothed importance sampling makes of an approximation's draws (Vehtari et al. 2024)."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ppl_models.checks.diagnostics import smoothed_weights
from ppl_models.core.summaries import INTERVAL, STATISTICS


def reweighted_summary(draws: Mapping[str, np.ndarray], log_ratios: np.ndarray) -> pd.DataFrame:
    """`log_ratios` belong to the first draws."""
    weights, rows = smoothed_weights(log_ratios)[0], {}
    for name, everything in draws.items():
        values = everything.ravel()[: len(weights)]
        with np.errstate(all="ignore"):  # a draw may be infinite
            mean = weights @ values
            sd = np.sqrt(weights @ (values - mean) ** 2)
        rows[name] = [mean, sd, *np.quantile(values, [0.5, *INTERVAL], weights=weights, method="inverted_cdf")]
    return pd.DataFrame.from_dict(rows, orient="index", columns=list(STATISTICS)).rename_axis("quantity")

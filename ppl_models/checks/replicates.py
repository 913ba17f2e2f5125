"""LOO and a posterior predictive check for any model: do data that the fit simulates look like the real ones?

Nothing is known of the model's mean or scatter. So a row's residual is the normal score of its rank among its own
replicates, which has the same meaning for every distribution.
"""

from collections.abc import Iterator

import numpy as np
from scipy import special, stats

from ppl_models.checks.diagnostics import spread_out
from ppl_models.checks.loo import FEWEST_DRAWS, MOST_DRAWS, Loo, loo_of
from ppl_models.checks.predictive import PredictiveCheck
from ppl_models.core import Record, number
from ppl_models.models.custom.problem import CustomProblem

REPLICATES = 500
MOST_TERMS = 20_000_000  # rows × draws, which are all held at once
FEWEST_ROWS, MOST_ROWS, MOST_VARIABLES = 5, 4_000, 4
POOLED = "the observations"


def custom_loo(problem: CustomProblem, record: Record) -> Loo | None:
    if not problem.first.outcomes.observed:
        return None
    values = spread_out(record.points[0], int(np.clip(MOST_TERMS // problem.size, FEWEST_DRAWS, MOST_DRAWS)))
    return loo_of(problem.first.outcomes.log_likelihood(values))


def replicate_checks(problem: CustomProblem, record: Record, seed: int) -> list[PredictiveCheck]:
    """A check fails if the real data lie beyond every replicate. There is none if the model cannot simulate."""
    outcomes, tables = problem.first.outcomes, {}
    if not outcomes.observed or record.points.shape[-1] < REPLICATES or problem.size > MOST_TERMS / FEWEST_DRAWS:
        return []
    if outcomes.unsimulated:  # it may stand for censoring, which the replicates would lack
        return []
    try:
        for name, simulated in outcomes.replicates(spread_out(record.points[0], REPLICATES), seed).items():
            real = np.broadcast_to(outcomes.observed[name], simulated.shape[1:])
            tables[name] = np.concatenate([real[None], simulated], dtype=float)[:, outcomes.counted[name]]
    except RuntimeError, ValueError:  # which NotImplementedError is too
        return []
    if len(tables) > MOST_VARIABLES or all(table.shape[1] < FEWEST_ROWS for table in tables.values()):
        tables = {POOLED: np.hstack(list(tables.values()))}
    checks = []
    for name, table in tables.items():
        for what, values in _statistics(table) if table.shape[1] >= FEWEST_ROWS else ():
            if np.isfinite(values).all() and np.ptp(values):
                checks.append(_check(f"{what} of {name}", values[0], values[1:]))
    return checks


def _check(what: str, real: float, simulated: np.ndarray) -> PredictiveCheck:
    as_extreme = int(min((simulated <= real).sum(), (simulated >= real).sum()))
    p_value = min(2 * (as_extreme + 1) / (len(simulated) + 1), 1)
    span = f"{number(simulated.min())} to {number(simulated.max())}"
    cause = f"{what[0].upper()}{what[1:]} is {number(real)}, where {len(simulated)} data sets from the fit have {span}."
    return PredictiveCheck(what, p_value, not as_extreme, None if as_extreme else cause)


def _statistics(table: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each treats the real data, which come first, just as it does a replicate."""
    yield "the smallest value", table.min(1)
    yield "the largest value", table.max(1)
    if not (table[1:] % 1).any() or (table[1:] == 0).any():  # in a continuous outcome, a zero is only rounding
        yield "the share of zeros", (table == 0).mean(1)
    table = table[:, :: 1 + table.shape[1] // MOST_ROWS]
    residuals = special.ndtri((stats.rankdata(table, axis=0) - 0.5) / len(table))
    residuals -= residuals.mean(0)  # which ties would shift
    yield "the mean residual", residuals.mean(1)
    yield "the spread of the residuals", residuals.std(1)
    yield "the skew of the residuals", (residuals**3).mean(1)

    fitted = stats.rankdata(stats.trim_mean(table, 0.01, axis=0)) / (table.shape[1] + 1) - 0.5
    bend, size = fitted**2 - np.mean(fitted**2), np.abs(residuals) - np.abs(residuals).mean(0)
    yield "the residuals' bend along the fitted values", residuals @ bend / len(fitted)
    yield "the scatter's trend along the fitted values", size @ fitted / len(fitted)

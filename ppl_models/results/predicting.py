"""What a fit says of new rows, a block of them at a time."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from ppl_models.backends.threads import own_threads
from ppl_models.backends.torch_parts import TORCH
from ppl_models.checks.diagnostics import spread_out
from ppl_models.checks.performance import Scores, outcomes_apart, scores
from ppl_models.core import INTERVAL, STATISTICS, InputError, Record, positions, unknown
from ppl_models.data.columns import fold
from ppl_models.data.rows import Arrays
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.new_rows import NewRows, with_levels
from ppl_models.models.region import Region
from ppl_models.models.regression import Regression
from ppl_models.models.world import World
from ppl_models.specs.further_tables import as_table, read_rows

KINDS = ("mean", "observation")
MOST_VALUES, FEWEST_DRAWS = 2**28, 4_000  # all the draws serve until rows × draws would pass the first
ENCODED, BLOCK = 2_048, 2**17  # rows at a time, and values at a time, which stay in the processor's cache


def predict(
    problem: Regression, record: Record, data: object, kind: str, new_groups: bool, drop_incomplete: bool, seed: int
) -> pd.DataFrame:
    if kind not in KINDS:
        raise unknown("kind of prediction", kind, KINDS)
    return _predicted(_sized(problem, data, kind, new_groups, drop_incomplete), record, kind, seed)


def _predicted(new: NewRows, record: Record, kind: str, seed: int) -> pd.DataFrame:
    problem = new.problem
    values = spread_out(record.points, max(MOST_VALUES // len(new), FEWEST_DRAWS))
    world, region = World(problem, values), Region(problem.rows["x"][0])
    world.add_groups(new.arrays, np.random.default_rng([seed, *b"groups"]))
    size = max(BLOCK // values.shape[-1], 1)
    figures, far = np.empty((len(new), len(STATISTICS))), np.empty(len(new), bool)

    def draws_of(rows: Arrays, random: np.random.Generator) -> np.ndarray:
        if kind == "observation":
            return world.observations(rows).simulate(random)["outcome"]
        means = problem.family.link.inverse(TORCH, torch.as_tensor(world.linear(rows))).numpy()
        return means * rows["weight"][..., None] if problem.family.outcome.exposure else means

    def fill(first: int) -> None:
        rows, random = new.encoded(chunk := slice(first, first + ENCODED)), np.random.default_rng([seed, first])
        far[chunk] = region.are_far(rows["x"][0]) | _are_untested(problem, rows)
        for block in (slice(at, at + size) for at in range(0, len(far[chunk]), size)):
            some = {name: array[:, block] for name, array in rows.items()}
            figures[chunk][block] = _summaries(draws_of(some, random)[0])

    with own_threads() as pool:
        list(pool.map(fill, range(0, len(new), ENCODED)))
    return pd.DataFrame(figures, new.table.index, STATISTICS).assign(extrapolation=far)


def held_out_scores(problem: Regression, record: Record, data: object, drop_incomplete: bool) -> Scores:
    keys = problem.family.outcome
    new = read_rows(problem, data, drop_incomplete=drop_incomplete, more=keys.columns)
    for column in keys.columns[1:]:
        _require_numbers(new, column)
    seen = problem.family.read(new.table)
    rows, outcome, counts = outcomes_apart(seen["outcome"], seen["weight"])
    return scores(_predicted(new, record, "mean", 0)["mean"].to_numpy()[rows], outcome, counts)


def _require_numbers(new: NewRows, column: str) -> None:
    if not new.table.is_numeric(column):
        raise InputError(f"Column {column!r} must hold numbers.")


def _sized(problem: Regression, data: object, kind: str, new_groups: bool, drop_incomplete: bool) -> NewRows:
    """A row is one subject with one unit of exposure, unless it has the column that says otherwise."""
    keys = problem.family.outcome
    column = keys.exposure if kind == "mean" else keys.exposure or keys.trials or keys.n or keys.se
    table = as_table(problem, data)
    given = column and fold(column) in map(fold, table.columns)
    if kind == "observation" and keys.has_errors and not given:
        advice = f"Give each new row its {keys.se!r}" if keys.se else "Predict the mean"
        raise InputError(f"The fit is of estimates, and does not know how subjects scatter. {advice}.")
    new = read_rows(problem, table, new_groups, drop_incomplete, [column] if column and given else [])
    arrays = with_levels(problem, new.arrays) if kind == "observation" else new.arrays
    if column and given:
        _require_numbers(new, column)
        new.table.require(column, new.table[column] > 0, "a positive number")
        amounts = new.table.counts(column, 1) if column in (keys.trials, keys.n) else new.table[column]
        arrays = arrays | {"weight": amounts**-2 if column == keys.se else amounts}
    if isinstance(problem.mean, Curve) and "group" in arrays:  # taken one row at a time, all new groups are alike
        arrays = arrays | {"group": arrays["group"].clip(max=len(problem.mean.groups.labels))}
    return replace(new, arrays=arrays)


def _are_untested(problem: Regression, rows: Arrays) -> np.ndarray | bool:
    if not isinstance(problem.mean, Curve):
        return False
    tested, dose = problem.mean.quantities.tested, rows["dose"][0]
    return ((dose < tested[0]) | (dose > tested[-1])) & ~rows.get("control", 0 * rows["dose"])[0].astype(bool)


def _summaries(draws: np.ndarray) -> np.ndarray:
    """Of each row. NumPy finds one order statistic at a time much faster than three at once."""
    median, lower, upper = positions(draws.shape[1], (0.5, *INTERVAL))
    draws.partition(median)
    draws[:, :median].partition(lower)
    draws[:, median + 1 :].partition(upper - median - 1)
    quantiles, mean = draws[:, [median, lower, upper]], draws.mean(1)
    draws -= mean[:, None]
    return np.column_stack([mean, np.sqrt(np.vecdot(draws, draws) / (draws.shape[1] - 1)), quantiles])

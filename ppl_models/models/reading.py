"""A built-in model's columns, taken from a table whose rows are what the model takes them for."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ppl_models.core.errors import InputError
from ppl_models.data.columns import Columns, find, fold
from ppl_models.data.rows import Arrays, kinds
from ppl_models.data.subjects import chosen_rows, refuse_repeated_subjects, refuse_totals
from ppl_models.families.outcome import Outcome
from ppl_models.models.settings import RegressionModel

FREQUENCY_NAMES = ("freq", "frequency", "count", "counts", "weight", "weights", "_freq_")


def read_columns(
    model: RegressionModel,
    frame: pd.DataFrame,
    predictors: Sequence[str],
    amounts: Sequence[str] = (),
    groups: Sequence[str] = (),
) -> Columns:
    outcome, frame = model.outcome_keys, chosen_rows(frame, model.where)
    stated = {find(name, predictors, "category") for name in (*model.categorical, *model.reference)}
    numeric = [*amounts, *outcome.columns[len(outcome.labelled) :]]
    categorical = [*(name for name in predictors if name in stated), *groups]
    either = [*outcome.labelled, *(name for name in predictors if name not in stated)]
    table = Columns(frame, numeric, categorical, either, model.drop_incomplete, _named_levels(model))
    refuse_repeated_subjects(frame, table, [name for name in model.column_names if name not in model.where])
    if outcome.weights:
        if not (counted := table.counts(outcome.weights, 0) > 0).any():
            raise InputError(f"Column {outcome.weights!r} is 0 in every row.")
        table.keep(counted)
    if outcome.size:
        sizes, values = table.counts(outcome.size, 1), table[outcome.name]
        # A total has the sum of the events too, or the mean of the means.
        sums = [] if outcome.weights else [values if outcome.trials else sizes * values]
        refuse_totals(frame, table, np.column_stack([sizes, *sums]))
    elif found := [name for name in frame if fold(name) in ("freq", "_freq_") and name not in model.column_names]:
        raise InputError(
            f"Column {found[0]!r} seems to say how many subjects each row stands for. Name it as `weights` "
            "(--weights), or else remove it."
        )
    return table


def _named_levels(model: RegressionModel) -> dict[str, set[str]]:
    """Of each category: by its `reference`, in `where`, or by a prior such as that of `smoker[NA]`."""
    named = [*model.reference.items(), *((column, value) for column, values in model.where.items() for value in values)]
    for name in model.priors:
        column, _, level = name.removesuffix("]").partition("[")
        named.append((column, level))
    levels: dict[str, set[str]] = {}
    for column, level in named:
        levels.setdefault(fold(column), set()).add(fold(level))
    return levels


def refuse_frequencies(outcome: Outcome, rows: Arrays, design: Sequence[str]) -> None:
    """A table of frequencies has rows in pairs, for 0 and for 1. Counts that happen to be 0 or 1 seldom do."""
    events, trials = rows["outcome"], rows["weight"]
    if not outcome.trials or events.max() != 1 or trials.max() == 1:
        return
    alike = kinds(*(rows[name] for name in design if name in rows))
    ones = np.bincount(alike, events)[alike] / np.bincount(alike)[alike]
    paired = ((ones > 0) & (ones < 1)).mean() > 0.3 and events.mean() > 0.3
    # An escalation's cohorts are small, and arms are of like size.
    uneven = trials.max() > 2 * trials.min() or (trials.max() >= 10 and len(np.unique(trials)) > 2)
    if fold(outcome.trials) in FREQUENCY_NAMES or (paired and uneven):
        raise InputError(
            f"Column {outcome.name!r} is only 0 or 1, so {outcome.trials!r} seems to say how many subjects had each "
            "row's outcome. Name it as `weights` (--weights), not as `trials`. If the rows do count events, add up "
            "those that are alike, and name the column otherwise than a frequency."
        )

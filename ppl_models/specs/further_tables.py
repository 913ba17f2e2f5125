"""A further table for a fitted model: new subjects to predict, a held-out sample, or the design of another trial."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
import pandas as pd

from ppl_models.core import SEVERAL, InputError, as_list
from ppl_models.data.columns import Columns, as_frame, fold
from ppl_models.data.subjects import meanings
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.new_rows import NewRows
from ppl_models.models.regression import Regression
from ppl_models.specs.dose_tables import CONTROL, with_numeric_doses


def needed_columns(problem: Regression) -> list[str]:
    predictors = [each.column for each in problem.mean.encoder.predictors]
    return [problem.mean.column, *predictors] if isinstance(problem.mean, Curve) else predictors


def read_rows(
    problem: Regression, data: object, new_groups: bool = False, drop_incomplete: bool = False, more: Sequence[str] = ()
) -> NewRows:
    """`more` are further columns to keep, of numbers or of labels."""
    frame, mean = as_table(problem, data), problem.mean
    levels = {each.column: each.levels for each in mean.encoder.predictors if each.levels}
    numeric = mean.encoder.numeric
    if isinstance(mean, Curve):
        frame, numeric = _with_doses(frame, mean), [mean.column, *numeric]
        if mean.groups.labels and fold(mean.groups.column) in map(fold, frame.columns):
            levels[mean.groups.column] = mean.groups.labels
    if not (numeric or levels or more):
        frame, numeric = pd.DataFrame({"none": 0.0}, frame.index), ["none"]
    named = {fold(column): set(map(fold, own)) for column, own in levels.items()}
    table, doses = Columns(frame, numeric, list(levels), more, drop_incomplete, named), {}
    if isinstance(mean, Curve):
        control = table[mean.column] == CONTROL
        table.require(mean.column, (table[mean.column] >= 0) | control, "a dose, which is never negative")
        doses = {"dose": np.where(control, 0, table[mean.column])}
        doses |= {"control": control.astype(float)} if mean.quantities.comparator else {}
    return NewRows.of(problem, table, doses, new_groups)


def as_table(problem: Regression, data: object) -> pd.DataFrame:
    """One row may come as a mapping of plain values, candidates by their names, and doses as a list."""
    if isinstance(data, list) and all(isinstance(each, dict) for each in data):
        return pd.DataFrame(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return pd.DataFrame(data)
    if isinstance(problem.mean, Curve) and isinstance(data, Real | SEVERAL | pd.Series):
        if not all(map(np.isscalar, as_list(data) if not isinstance(data, pd.Series) else ())):
            raise InputError("A list of doses holds one number for each. Give anything more as a table.")
        return pd.DataFrame({problem.mean.column: data if isinstance(data, pd.Series) else as_list(data)})
    if isinstance(data, dict) and data:
        if all(isinstance(each, dict) for each in data.values()):
            return pd.DataFrame.from_dict(data, orient="index")
        if all(map(np.isscalar, data.values())):
            return pd.DataFrame([data])
    if data is None:
        raise InputError("Give the new rows, as a table.")
    return as_frame(data)


def _with_doses(frame: pd.DataFrame, curve: Curve) -> pd.DataFrame:
    comparator = curve.quantities.comparator
    column = frame.loc[:, [fold(name) == fold(curve.column) for name in frame.columns]]
    present = comparator and meanings([comparator])[0] in meanings(pd.unique(column.to_numpy().ravel()))
    return with_numeric_doses(frame, curve.column, comparator if present else None)

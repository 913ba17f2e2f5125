"""A simulated trial in the form in which the user gave their data, for their own method."""

from contextlib import suppress

import numpy as np
import pandas as pd

from ppl_models.core import InputError
from ppl_models.data.rows import single
from ppl_models.engines.engine import Engine
from ppl_models.models.custom.problem import CustomProblem
from ppl_models.models.custom.simulation import users_data
from ppl_models.models.regression import Regression
from ppl_models.problem import Problem


def data_for(engine: Engine, original: Problem, trial: Problem) -> object:
    if isinstance(original, Regression) and isinstance(trial, Regression):
        return _table(original, trial)
    assert isinstance(trial, CustomProblem)
    if engine.is_method:
        return users_data(trial)
    with suppress(InputError):  # a guide seldom reads the outcomes, and its target has the simulated ones
        return users_data(trial)
    return trial.data


def _table(original: Regression, trial: Regression) -> pd.DataFrame:
    keys, rows = original.family.outcome, single(trial.rows)
    frame = trial.table.frame().iloc[rows.get("source", slice(None))].reset_index(drop=True)
    frame = frame.assign(**{name: values[0] for name, values in original.model.where.items() if name not in frame})
    if keys.size:
        frame[keys.size] = rows["subjects"]
    if keys.sd:
        frame[keys.sd] = np.sqrt(rows["within"] / np.maximum(rows["subjects"] - 1, 1))
    if keys.events is None or keys.trials:
        return frame.assign(**{keys.name: rows["outcome"]})

    no, yes = _labels(original)
    if not keys.weights:
        return frame.assign(**{keys.name: np.array([no, yes])[(rows["outcome"] > 0).astype(int)]})
    counts = (yes, rows["outcome"]), (no, rows["subjects"] - rows["outcome"])
    both = pd.concat(frame.assign(**{keys.name: label, keys.weights: count}) for label, count in counts)
    return both[both[keys.weights] > 0].groupby(list(frame.columns.drop(keys.weights)), as_index=False).sum()


def _labels(problem: Regression) -> tuple[object, object]:
    """Of a failure and of a success, as the user's table has them."""
    keys, succeeded = problem.family.outcome, problem.rows["outcome"][0] > 0
    column = problem.table[keys.name]
    if succeeded.any() and not succeeded.all():
        return column[~succeeded][0], column[succeeded][0]
    return (f"not {keys.success}", keys.success) if keys.success else (0, 1)

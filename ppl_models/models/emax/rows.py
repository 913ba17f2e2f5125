"""Every form of dose-response table as the same arrays, and those reduced to arms."""

import numpy as np
import pandas as pd

from ppl_models.core.columns import Columns, find, fold
from ppl_models.core.errors import InputError
from ppl_models.core.subjects import ERROR_COLUMNS
from ppl_models.models.arrays import Arrays, log_ways
from ppl_models.models.emax.spec import Emax

MOST_ARMS = 12  # in a table that may be of arms
PLACEBO = ("placebo", "pbo", "vehicle")  # not "control", which may be an active one


def read_table(model: Emax, frame: pd.DataFrame) -> Columns:
    labelled = [model.events] if model.events and not model.trials else []
    counts = (model.events, model.trials) if model.trials else (model.weights,)
    numeric = [name for name in (model.dose, model.response, model.se, model.sd, model.n, *counts) if name]
    heading = find(model.dose, frame.columns, "column")
    if frame[heading].dtype.kind not in "fiub":
        doses = frame[heading].astype(object)
        placebo = doses.isin([cell for cell in doses.unique() if fold(cell) in PLACEBO])
        frame = frame.copy(deep=False)
        frame[heading] = doses.where(~placebo, 0)
    groups = [model.group] if model.group else []
    table = model.read_columns(frame, numeric, model.covariates, either=labelled, categorical=groups)
    errors = [name for name in frame if fold(name) in ERROR_COLUMNS and fold(name) not in map(fold, model.column_names)]
    plain = model.has_sigma and not (model.sd or model.covariates or model.group)
    if errors and plain and len(np.unique(table[model.dose])) == len(table.index) <= MOST_ARMS:
        raise InputError(
            f"The table has a column {errors[0]!r}, so its rows seem to be the means of arms, but each would count as "
            "one subject. Name their `se` (--se), or their `sd` and `n`; or else remove that column."
        )
    return table


def read_outcome(model: Emax, table: Columns, patterns: np.ndarray) -> Arrays:
    """A row stands for `subjects` people. If normal, its mean has variance sigma² / `weight`."""
    if model.events:
        events, trials = model.read_events(table, model.events, patterns)
        return {"outcome": events, "weight": trials, "subjects": trials}
    assert model.response
    ones = np.ones(len(table.index))
    rows = {"outcome": table[model.response], "weight": ones, "subjects": ones, "within": 0 * ones}
    if model.se:
        table.require(model.se, table[model.se] > 1e-100, "a positive standard error")
        rows["weight"] = table[model.se] ** -2
        rows["informative"] = _informative(table[model.dose], rows["outcome"], table[model.se])
    if model.sd and model.n:
        table.require(model.sd, table[model.sd] >= 0, "a standard deviation, which is never negative")
        rows["weight"] = rows["subjects"] = table.counts(model.n, 1)
        rows["within"] = (table[model.n] - 1) * table[model.sd] ** 2
    return rows


def _informative(dose: np.ndarray, mean: np.ndarray, se: np.ndarray) -> np.ndarray:
    """False for an arm whose error dwarfs both the best arms' and the whole range of the response."""
    precise = se <= 10 * np.sort(se)[min(1, len(se) - 1)]
    informative = precise | (se <= 2 * np.ptp(mean[precise]))
    return informative | (len(np.unique(dose[informative])) < 2)


def read_doses(model: Emax, table: Columns) -> tuple[np.ndarray, np.ndarray]:
    """The different doses in rising order, and which of them each row has."""
    doses = np.unique(table[model.dose])
    if doses[0] < 0:
        table.require(model.dose, table[model.dose] >= 0, "a dose, which is never negative")
    if len(doses) < 2:
        raise InputError(f"Column {model.dose!r} has one dose only, {doses[0]:g}. A curve needs two or more.")
    return doses, doses.searchsorted(table[model.dose])


def reduce_to_arms(rows: Arrays, discrete: bool) -> Arrays:
    """Sufficient statistics, so that the cost of a fit follows the number of arms and not of subjects."""
    datasets, arms = len(rows["arm"]), int(rows["arm"].max()) + 1
    cells = (rows["arm"] + arms * np.arange(datasets)[:, None]).ravel()
    weight = rows["weight"]

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(cells, values.ravel(), datasets * arms).reshape(datasets, arms)

    def shared(values: np.ndarray) -> np.ndarray:
        present, result = (weight > 0).ravel(), np.zeros(datasets * arms, values.dtype)
        result[cells[present]] = values.ravel()[present]
        return result.reshape(datasets, arms)

    data: Arrays = {name: shared(rows[name]) for name in ("dose", "group") if name in rows}
    arm_weight = total(weight)
    columns = np.concatenate([rows["x"], rows["outcome"][..., None]], axis=-1)
    sums = np.stack([total(weight * column) for column in np.moveaxis(columns, -1, 0)], axis=-1)
    means = sums / np.where(arm_weight > 0, arm_weight, 1)[..., None]
    if rows["x"].shape[-1]:
        data["x"] = means[..., :-1]
    if discrete:
        events = total(rows["outcome"])
        ways, arm_ways = log_ways(rows["outcome"], weight).sum(1), log_ways(events, arm_weight).sum(1)
        return data | {"events": events, "trials": arm_weight, "constant": ways, "arm_ways": arm_ways}

    # Within arms, the sum of squares is a quadratic in the covariates' coefficients: |scatter · (b, -1)|².
    deviations = np.sqrt(weight)[..., None] * (columns - np.take_along_axis(means, rows["arm"][..., None], 1))
    reported = np.zeros((datasets, 1, columns.shape[-1]))
    reported[:, 0, -1] = np.sqrt(rows["within"].sum(1))
    scatter = np.linalg.qr(np.concatenate([deviations, reported], axis=1), mode="r")
    freedom = rows["subjects"].sum(1) - (arm_weight > 0).sum(1)
    precision = np.divide(weight, rows["subjects"], out=np.ones_like(weight), where=weight > 0)
    log_weights = np.log(precision).sum(1) - np.log(np.where(arm_weight > 0, arm_weight, 1)).sum(1)
    return data | {
        "mean": means[..., -1],
        "weight": arm_weight,
        "scatter": scatter,
        "freedom": freedom,
        "constant": (log_weights - freedom * np.log(2 * np.pi)) / 2,
    }

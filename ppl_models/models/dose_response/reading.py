"""From any form of dose-response table to a problem."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ppl_models.core.errors import InputError
from ppl_models.data.columns import Columns, find, fold
from ppl_models.data.encoder import Encoder
from ppl_models.data.rows import Arrays, kinds
from ppl_models.data.subjects import ERROR_COLUMNS
from ppl_models.families.family import Family
from ppl_models.families.links import IDENTITY
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.dose_response.groups import Groups
from ppl_models.models.dose_response.keys import DoseKeys
from ppl_models.models.dose_response.quantities import DoseQuantities
from ppl_models.models.observed import Observed
from ppl_models.models.reading import read_columns, refuse_frequencies
from ppl_models.models.regression import Regression

MOST_ARMS = 12  # in a table that may be of arms
PLACEBO = ("placebo", "pbo", "vehicle")  # not "control", which may be an active one


def bind(model: DoseKeys, frame: pd.DataFrame, wanted: Sequence[str]) -> Regression:
    family, shape = model.outcome_family(), model.curve_shape()
    table = _read_table(model, family, frame)
    encoder = Encoder.of(table, model.covariates, model.reference)
    doses, groups = _read_doses(model.dose, table), _read_groups(model, table)
    rows = family.read(table) | {"dose": table[model.dose], "x": encoder.encode(table.values, len(table.index))}
    if encoder.terms:  # e0 is placebo at the reference levels and the means of numeric covariates
        encoder = encoder.centred(rows["x"], rows["subjects"])
        rows["x"] = encoder.encode(table.values, len(table.index))
    if groups.labels:
        rows["group"] = pd.Index(groups.labels).get_indexer(table[groups.column])
    rows["arm"] = _arms(rows, doses, len(groups.labels), family)
    refuse_frequencies(family.outcome, rows, ["arm"])
    if not rows["informative"].all():  # the others stay in the likelihood, but set no scale and no top dose
        rows["informative"] |= len(np.unique(rows["dose"][rows["informative"]])) < 2
        doses = np.unique(rows["dose"][rows["informative"]])

    observed = Observed({name: array[None] for name, array in rows.items()}, family)
    asked = DoseQuantities(doses, model.effects_at, model.ed, model.target_effect, wanted, bool(shape.potency))
    curve = Curve(encoder, model.dose, shape, groups, asked)
    if groups.automatic:
        curve = curve.suited_to(observed, curve.layout(family).resolve(model.priors))
    return Regression(model, table, observed, curve)


def _read_table(model: DoseKeys, family: Family, frame: pd.DataFrame) -> Columns:
    heading = find(model.dose, frame.columns, "column")
    if frame[heading].dtype.kind not in "fiub":
        doses = frame[heading].astype(object)
        placebo = doses.isin([cell for cell in doses.unique() if fold(cell) in PLACEBO])
        frame = frame.copy(deep=False)
        frame[heading] = doses.where(~placebo, 0)
    table = read_columns(model, frame, model.covariates, [model.dose], [model.group] if model.group else [])
    errors = [name for name in frame if fold(name) in ERROR_COLUMNS and fold(name) not in map(fold, model.column_names)]
    plain = family.outcome.form == {"response"} and not (model.covariates or model.group)
    if errors and plain and len(np.unique(table[model.dose])) == len(table.index) <= MOST_ARMS:
        raise InputError(
            f"The table has a column {errors[0]!r}, so its rows seem to be the means of arms, but each would count as "
            "one subject. Name their `se` (--se), or their `sd` and `n`; or else remove that column."
        )
    return table


def _read_doses(column: str, table: Columns) -> np.ndarray:
    """The different doses, in rising order."""
    doses = np.unique(table[column])
    if doses[0] < 0:
        table.require(column, table[column] >= 0, "a dose, which is never negative")
    if len(doses) < 2:
        raise InputError(f"Column {column!r} has one dose only, {doses[0]:g}. A curve needs two or more.")
    return doses


def _read_groups(model: DoseKeys, table: Columns) -> Groups:
    if not model.group:
        return Groups()
    if len(labels := table.levels(model.group)) < 2:
        raise InputError(f"Column {model.group!r} has one group only. Leave `group` out.")
    centred = model.varied if model.parameterisation == "centred" else ()
    return Groups(model.group, tuple(labels), model.varied, centred, automatic=model.parameterisation == "auto")


def _arms(rows: Arrays, doses: np.ndarray, groups: int, family: Family) -> np.ndarray:
    """A code for each row, which those share whose outcomes can be added up."""
    arm = doses.searchsorted(rows["dose"])
    if groups:
        arm = np.unique(arm * groups + rows["group"], return_inverse=True)[1]
    if family.link is not IDENTITY and rows["x"].size:  # only subjects with the same covariates share a mean
        arm = kinds(arm, rows["x"])
    return arm

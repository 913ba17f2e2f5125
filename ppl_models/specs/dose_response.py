"""A dose-response model as a user states it, and its binding to any form of table."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from ppl_models.core import InputError, Names, in_words, unknown
from ppl_models.data.columns import Columns, as_frame, find, fold
from ppl_models.data.encoder import Encoder
from ppl_models.data.rows import Arrays, kinds
from ppl_models.data.subjects import ERROR_COLUMNS, MOST_ARMS
from ppl_models.families import FAMILIES
from ppl_models.families.family import IDENTITY, Family, Outcome
from ppl_models.models.dose_response import defaults
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.dose_response.form import LINEAR, Form, Groups
from ppl_models.models.dose_response.quantities import DoseQuantities
from ppl_models.models.observed import Observed
from ppl_models.models.regression import Regression
from ppl_models.models.settings import IF_SET, RegressionModel, read_columns, refuse_frequencies
from ppl_models.shapes import SHAPES
from ppl_models.shapes.shape import Shape

PLACEBO = ("placebo", "pbo", "vehicle")  # not "control", which may be an active one


class DoseModel(RegressionModel):
    """Its `kind` is the name of any of the `SHAPES`."""

    dose: str
    response: str | None = None
    se: str | None = None
    sd: str | None = None
    n: str | None = None
    events: str | None = None
    family: Annotated[str | None, IF_SET] = None
    covariates: Names = ()
    effects_at: tuple[Annotated[float, Field(gt=0)], ...] = ()
    ed: tuple[Annotated[float, Field(gt=0, lt=100)], ...] = (90.0,)
    target_effect: float | None = None
    group: str | None = None
    varying: Names = LINEAR
    parameterisation: Literal["auto", "centred", "non-centred"] = "auto"

    @model_validator(mode="after")
    def _check_form(self) -> Self:
        self.outcome_family()
        if self.target_effect == 0:
            raise InputError("`target_effect` must not be zero, which placebo already reaches.")
        for name in self.varying:
            if name not in self._can_vary:
                raise unknown("parameter to vary by group:", name, self._can_vary)
        chosen = self.varying != type(self).model_fields["varying"].default or self.parameterisation != "auto"
        if chosen and self.group is None:
            raise InputError("`varying` and `parameterisation` need a `group` column.")
        if not self.varying:
            raise InputError(f"`varying` must name at least one of {in_words(self._can_vary)}.")
        return self

    def curve_shape(self) -> Shape:
        if self.kind not in SHAPES:
            raise unknown("shape", self.kind, SHAPES)
        return SHAPES[self.kind]

    @property
    def outcome_keys(self) -> Outcome:
        return Outcome(self.response, self.se, self.sd, self.n, self.events, self.trials, self.weights, self.success)

    def outcome_family(self) -> Family:
        if self.family is not None and self.family not in FAMILIES:
            raise unknown("family", self.family, FAMILIES)
        outcome, allowed = self.outcome_keys, [FAMILIES[self.family]] if self.family else FAMILIES.values()
        for family in allowed:
            if outcome.form in family.forms:
                return family(outcome)
        keys = list(vars(outcome))
        forms = [sorted(form, key=keys.index) for family in allowed for form in family.forms]
        options = "; or ".join(dict.fromkeys(in_words(f"`{key}`" for key in form) for form in forms))
        raise InputError(
            f"Beside `dose`, {f'the {self.family} family' if self.family else 'a dose-response model'} names "
            f"{options}. It got: {', '.join(sorted(outcome.form)) or 'none'}."
        )

    @property
    def _can_vary(self) -> tuple[str, ...]:
        potency = self.curve_shape().potency
        return (*LINEAR, potency) if potency else LINEAR

    @property
    def varied(self) -> tuple[str, ...]:
        """The parameters that vary by group."""
        return tuple(name for name in self._can_vary if self.group and name in self.varying)

    @property
    def formula(self) -> str:
        left = self.outcome_family().link.formula.format(self.outcome_keys.name)
        curve = f"e0 + emax × {self.curve_shape().formula.format(dose=self.dose)}"
        groups = f", with {', '.join(self.varied)} varying by {self.group}" if self.group else ""
        return f"{left} = {' + '.join([curve, *self.covariates])}{groups}"

    @property
    def column_names(self) -> list[str]:
        groups = [] if self.group is None else [self.group]
        return [self.dose, *self.outcome_keys.columns, *groups, *self.covariates, *self.where]

    def default_descriptions(self) -> dict[str, str]:
        return defaults.descriptions(self.curve_shape(), self.outcome_family(), self.varied, self.covariates)

    def bind(self, data: object, candidates: object = None, wanted: Sequence[str] = ()) -> Regression:
        if candidates is not None:
            raise InputError("Candidates belong to the logistic model. Ask for other doses with `effects_at`.")
        family, shape = self.outcome_family(), self.curve_shape()
        table = _read_table(self, family, as_frame(data))
        encoder = Encoder.of(table, self.covariates, self.reference)
        doses, groups = _read_doses(self.dose, table), _read_groups(self, table)
        rows = family.read(table) | {"dose": table[self.dose], "x": encoder.encode(table.values, len(table.index))}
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
        asked = DoseQuantities(doses, self.effects_at, self.ed, self.target_effect, wanted, bool(shape.potency))
        curve = Curve(encoder, self.dose, Form(shape, family, groups), asked)
        if groups.automatic:
            curve = curve.suited_to(observed, curve.layout.resolve(self.priors))
        return Regression(self, table, observed, curve)


class Emax(DoseModel):
    """mean = e0 + emax × dose^hill / (ed50^hill + dose^hill), plus any covariates.

    The columns named choose the likelihood: `response` alone for subjects; with `se`, or with `sd` and `n`,
    for the means of arms; `events`, with or without `trials`, for a binary endpoint on the logit scale.
    `weights` gives the frequency of each row's binary outcome, and `where` picks rows by their values.
    """

    kind: Literal["emax"] = Field(default="emax", exclude=True)
    varying: Names = ("e0", "emax", "ed50")


def _read_table(model: DoseModel, family: Family, frame: pd.DataFrame) -> Columns:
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


def _read_groups(model: DoseModel, table: Columns) -> Groups:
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

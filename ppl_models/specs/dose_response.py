"""A dose-response model as a user states it, and its binding to any form of table."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, model_validator

from ppl_models.core import InputError, Names, Scale, in_words, unknown
from ppl_models.data.columns import Columns, as_frame, fold, label
from ppl_models.data.covariance import Covariance
from ppl_models.data.encoder import Encoder
from ppl_models.data.formula import term_name
from ppl_models.data.subjects import ERROR_COLUMNS, MOST_ARMS
from ppl_models.families import BY_DOSE, CORRELATED, FAMILIES
from ppl_models.families.correlated import Correlated
from ppl_models.families.family import IDENTITY, LOGIT, Family, Outcome
from ppl_models.families.scatter import Scattered
from ppl_models.models.dose_response import defaults
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.dose_response.form import Form, Groups
from ppl_models.models.dose_response.quantities import MAX_LISTED_DOSES, DoseQuantities
from ppl_models.models.observed import Observed
from ppl_models.models.parameters import RATE
from ppl_models.models.regression import Regression
from ppl_models.models.settings import IF_SET, Label, RegressionModel, read_columns, refuse_frequencies
from ppl_models.shapes import SHAPES, USUAL
from ppl_models.shapes.emax import EMAX
from ppl_models.shapes.one_of import PICK, OneOf
from ppl_models.shapes.shape import Shape
from ppl_models.specs.covariates import formula_of, settled
from ppl_models.specs.dose_tables import Dosing, with_numeric_doses

Matrix = Annotated[Covariance, PlainValidator(Covariance.of), PlainSerializer(Covariance.stored)]
Rates = Annotated[tuple[float, ...], BeforeValidator(lambda given: np.ravel(given).tolist())]


class DoseModel(RegressionModel):
    """What `Emax` and `DoseResponse` share."""

    dose: str
    response: str | None = None
    se: str | None = None
    sd: str | None = None
    n: str | None = None
    events: str | None = None
    family: Annotated[str | None, IF_SET] = None
    exposure: Annotated[str | None, IF_SET] = None
    scatter: Annotated[Literal["constant", "by-dose"], Field(exclude_if="constant".__eq__)] = "constant"
    covariance: Annotated[Matrix | None, IF_SET] = None
    comparator: Annotated[Label | None, IF_SET] = None
    covariates: Names = ()
    effects_at: tuple[Annotated[float, Field(gt=0)], ...] = ()
    ed: tuple[Annotated[float, Field(gt=0, lt=100)], ...] = (90.0,)
    target_effect: float | None = None
    target_rate: Annotated[Rates, IF_SET] = ()
    group: str | None = None
    varying: Names = ()
    parameterisation: Literal["auto", "centred", "non-centred"] = "auto"

    @model_validator(mode="after")
    def _check_form(self) -> Self:
        self.curve_shape()
        formula_of(self.covariates)
        self._check_rates(self.target_rate)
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

    def _check_rates(self, rates: Sequence[float]) -> None:
        link = self.outcome_family().link
        if rates and link is IDENTITY:
            raise InputError("`target_rate` belongs to events or counts. For a response, give `target_effect`.")
        if not all(0 < rate < (1 if link is LOGIT else np.inf) for rate in rates):
            raise InputError(f"A target rate must lie {'between 0 and 1' if link is LOGIT else 'above 0'}.")

    @abstractmethod
    def curve_shape(self) -> Shape: ...

    @property
    def outcome_keys(self) -> Outcome:
        columns = self.response, self.se, self.sd, self.n, self.events, self.trials, self.weights
        return Outcome(*columns, self.success, self.exposure, correlated=self.covariance is not None)

    def outcome_family(self) -> Family:
        if self.family is not None and self.family not in FAMILIES:
            raise unknown("family", self.family, FAMILIES)
        by_dose, outcome = self.scatter == "by-dose", self.outcome_keys
        known = BY_DOSE.items() if by_dose else [*FAMILIES.items(), *CORRELATED.items()]
        if not (allowed := [family for name, family in known if self.family in (None, name)]):
            raise InputError(f"Scatter by dose belongs to the families {in_words(BY_DOSE)}, not to {self.family}.")
        for family in allowed:
            if outcome.form in family.forms:
                found = family(outcome)  # its levels are known once there is a table
                return replace(found, levels=("each dose",)) if by_dose and isinstance(found, Scattered) else found
        keys = [*vars(outcome), "covariance"]
        forms = [sorted(form, key=keys.index) for family in allowed for form in family.forms]
        options = "; or ".join(dict.fromkeys(in_words(f"`{key}`" for key in form) for form in forms))
        which = f"the {self.family} family" if self.family else "a dose-response model"
        raise InputError(
            f"Beside `dose`, {which}{' with scatter by dose' * by_dose} names {options}. "
            f"It got: {', '.join(sorted(outcome.form)) or 'none'}."
        )

    @property
    def _can_vary(self) -> tuple[str, ...]:
        shape = self.curve_shape()
        return "e0", shape.height, *filter(None, [shape.potency])

    @property
    def varied(self) -> tuple[str, ...]:
        """The parameters that vary by group."""
        return tuple(name for name in self._can_vary if self.group and name in self.varying)

    @property
    def equation(self) -> str:
        left, shape = self.outcome_family().link.formula.format(self.outcome_keys.mean_name), self.curve_shape()
        curve = f"e0 + {shape.height} × {shape.formula.format(dose=self.dose)}"
        further = [
            self.group and f"{', '.join(self.varied)} varying by {self.group}",
            self.family and f"the {self.family} family",
            self.scatter == "by-dose" and "scatter by dose",
            self.covariance and "correlated estimates",
            self.comparator and f"{self.comparator} as comparator",
        ]
        beyond = in_words(str(each) for each in further if each) if any(further) else ""
        return f"{left} = {' + '.join([curve, *self._covariate_terms])}{beyond and f', with {beyond}'}"

    @property
    def covariate_columns(self) -> Sequence[str]:
        formula = formula_of(self.covariates)
        return formula.columns if formula else self.covariates

    @property
    def _covariate_terms(self) -> Sequence[str]:
        formula = formula_of(self.covariates)
        return [*map(term_name, formula.terms)] if formula else self.covariates

    @property
    def column_names(self) -> list[str]:
        groups = [] if self.group is None else [self.group]
        return [self.dose, *self.outcome_keys.columns, *groups, *self.covariate_columns, *self.where]

    def default_descriptions(self) -> dict[str, str]:
        shape, family = self.curve_shape(), self.outcome_family()
        found = defaults.descriptions(shape, family, self.varied, self._covariate_terms, self.comparator is not None)
        return {name: words for name, words in found.items() if not (name == "e0" and RATE in self.priors)}

    def bind(self, data: object, candidates: object = None, wanted: Sequence[str] = ()) -> Regression:
        if candidates is not None:
            raise InputError("Candidates belong to the logistic model. Ask for other doses with `effects_at`.")
        frame = as_frame(data)
        if (covariates := settled(self.covariates, frame.columns)) != self.covariates:
            return self.replace(covariates=covariates).bind(frame, None, wanted)
        table = _read_table(self, frame)
        encoder = Encoder.of(table, self.covariate_columns, self.reference, formula_of(self.covariates))
        dosing, groups = Dosing.of(table, self.dose, self.comparator), _read_groups(self, table)
        family, doses = self._family_for(table, dosing), dosing.tested
        rows = family.read(table) | dosing.rows(family) | {"x": encoder.of_table(table)}
        if encoder.terms:  # e0 is placebo at the reference levels and the means of numeric covariates
            encoder = encoder.centred(rows["x"], rows["subjects"])
            rows["x"] = encoder.of_table(table)
        if groups.labels:
            rows["group"] = pd.Index(groups.labels).get_indexer(table[groups.column])
        rows["arm"] = dosing.arms(rows, len(groups.labels), family)
        refuse_frequencies(family.outcome, rows, ["arm"])
        family.check(rows)
        if not rows["informative"].all():  # the others stay in the likelihood, but set no scale and no top dose
            rows["informative"] |= len(np.unique(rows["dose"][rows["informative"] & ~dosing.control])) < 2
            doses = np.unique(rows["dose"][rows["informative"] & ~dosing.control])

        observed = Observed({name: array[None] for name, array in rows.items()}, family)
        curve = Curve(encoder, self.dose, Form(self.curve_shape(), family, groups), self._asked(doses, wanted))
        if groups.automatic:
            curve = curve.suited_to(observed, curve.layout.resolve(self.priors))
        return Regression(self, table, observed, curve)

    def _family_for(self, table: Columns, dosing: Dosing) -> Family:
        family = self.outcome_family()
        if isinstance(family, Correlated) and self.covariance:
            doses = [label(dose) for dose in table.frame()[self.dose]]
            matrix = self.covariance.of_rows(doses, table.positions, len(table.all_rows[self.dose]))
            return replace(family, matrix=matrix)
        if isinstance(family, Scattered) and family.levels:
            if len(dosing.tested) > MAX_LISTED_DOSES:
                raise InputError(f"Scatter by dose takes up to {MAX_LISTED_DOSES} doses, not {len(dosing.tested):,}.")
            return replace(family, levels=dosing.labels)
        return family

    def _asked(self, doses: np.ndarray, wanted: Sequence[str]) -> DoseQuantities:
        shape, link = self.curve_shape(), self.outcome_family().link
        asked = DoseQuantities(doses, self.effects_at, self.ed, self.target_effect, wanted, bool(shape.potency))
        scale: Scale = None if link is IDENTITY else "logit" if link is LOGIT else "log"
        shapes = tuple(shape.shapes) if isinstance(shape, OneOf) and len(shape.shapes) > 1 else ()
        asked = replace(asked, rates=self.target_rate, rate_scale=scale, comparator=self.comparator, shapes=shapes)
        self._check_rates(list(asked.at_rates.values()))
        return asked


class Emax(DoseModel):
    """mean = e0 + emax × dose^hill / (ed50^hill + dose^hill), plus any covariates.

    The columns named choose the likelihood: `response` alone for subjects; with `se`, or with `sd` and `n`,
    for the means of arms; `events`, with or without `trials`, for a binary endpoint on the logit scale.
    `weights` gives the frequency of each row's binary outcome, and `where` picks rows by their values.
    `family`, `exposure`, `scatter` and `covariance` give further likelihoods, and `comparator` is the label of an
    active control in the dose column.
    """

    kind: Literal["emax"] = Field(default="emax", exclude=True)
    varying: Names = ("e0", "emax", "ed50")

    def curve_shape(self) -> Shape:
        return EMAX


class DoseResponse(DoseModel):
    """mean = e0 + size × f(dose), averaged over several `shapes` of f by their evidence. Its data are as for `Emax`.

    The shapes are linear, emax, sigmoid-emax, exponential, quadratic and beta. Each f is at most 1 within the doses.
    """

    kind: Literal["dose-response"] = Field(default="dose-response", exclude=True)
    shapes: Names = USUAL
    varying: Names = ("e0", "size")

    def curve_shape(self) -> Shape:
        for name in self.shapes:
            if name not in SHAPES:
                raise unknown("shape", name, SHAPES)
        if PICK in map(fold, self.priors):
            raise InputError("`shape` takes no prior. The `shapes` that are named are equally likely beforehand.")
        if not self.shapes:
            raise InputError(f"`shapes` must name at least one of {in_words(SHAPES)}.")
        return OneOf({name: SHAPES[name] for name in self.shapes})


def _read_table(model: DoseModel, frame: pd.DataFrame) -> Columns:
    frame = with_numeric_doses(frame, model.dose, model.comparator)
    table = read_columns(model, frame, model.covariate_columns, [model.dose], [model.group] if model.group else [])
    errors = [name for name in frame if fold(name) in ERROR_COLUMNS and fold(name) not in map(fold, model.column_names)]
    plain = model.outcome_keys.form == {"response"} and not (model.covariates or model.group)
    if errors and plain and len(np.unique(table[model.dose])) == len(table.index) <= MOST_ARMS:
        raise InputError(
            f"The table has a column {errors[0]!r}, so its rows seem to be the means of arms, but each would count as "
            "one subject. Name their `se` (--se), or their `sd` and `n`; or else remove that column."
        )
    return table


def _read_groups(model: DoseModel, table: Columns) -> Groups:
    if not model.group:
        return Groups()
    if len(labels := table.levels(model.group)) < 2:
        raise InputError(f"Column {model.group!r} has one group only. Leave `group` out.")
    centred = model.varied if model.parameterisation == "centred" else ()
    return Groups(model.group, tuple(labels), model.varied, centred, automatic=model.parameterisation == "auto")

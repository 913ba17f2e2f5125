"""The logistic model as a user states it, and its binding to a table and to candidates."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from ppl_models.core import Candidates, InputError, Names
from ppl_models.data.columns import Columns, as_frame, find, fold, label
from ppl_models.data.encoder import MAX_TERMS, Encoder, Predictor
from ppl_models.data.formula import Formula, parse_formula, term_name
from ppl_models.families.binomial import Binomial
from ppl_models.families.family import Outcome
from ppl_models.models.logistic.linear import DEFAULT_SD, INTERCEPTS, Linear, is_centred
from ppl_models.models.observed import Observed
from ppl_models.models.parameters import Priors
from ppl_models.models.regression import Regression
from ppl_models.models.settings import IF_SET, RegressionModel, read_columns, refuse_frequencies

MAX_CANDIDATES = 1_000


class Logistic(RegressionModel):
    """logit P(outcome = 1) = intercept + the sum of coefficient × predictor.

    Without `predictors`, every other column is one. In their place, a `formula` such as "y ~ a * b + log(c)" gives
    interactions, transforms and splines. With `trials`, the outcome counts events; with `weights`,
    a row stands for that many subjects. `where` picks rows by their values.
    """

    kind: Literal["logistic"] = Field(default="logistic", exclude=True)
    formula: Annotated[str | None, IF_SET] = None
    outcome: str | None = None
    predictors: Names | None = None

    @property
    def _parsed(self) -> Formula | None:
        return None if self.formula is None else parse_formula(self.formula)

    @property
    def _outcome(self) -> str:
        named = {self.outcome, self._parsed.outcome if self._parsed else None} - {None}
        if not named:
            raise InputError("The logistic settings need 'outcome', or a `formula` that has it.")
        if len(named) > 1:
            raise InputError(f"The `formula` has another outcome than {self.outcome!r}.")
        return str(named.pop())

    @property
    def predictor_columns(self) -> Sequence[str] | None:
        """None if every other column is one."""
        return self._parsed.columns if self._parsed else self.predictors

    @model_validator(mode="after")
    def _one_list_of_terms(self) -> Self:
        if self.formula is not None and self.predictors is not None:
            raise InputError("Give a `formula` or the `predictors`, not both.")
        return self

    @model_validator(mode="after")
    def _one_intercept(self) -> Self:
        if set(INTERCEPTS) <= set(map(fold, self.priors)):
            raise InputError("Put a prior on 'intercept' or on 'centred_intercept', not on both.")
        return self

    @property
    def outcome_keys(self) -> Outcome:
        return Outcome(events=self._outcome, trials=self.trials, weights=self.weights, success=self.success)

    @property
    def equation(self) -> str:
        predictors = ["every other column"] if self.predictors is None else self.predictors
        predictors = [*map(term_name, self._parsed.terms)] if self._parsed else predictors
        return f"logit P({self._outcome}) = {' + '.join(['intercept', *predictors])}"

    @property
    def column_names(self) -> list[str]:
        return [*self.outcome_keys.columns, *(self.predictor_columns or ()), *self.where]

    def default_descriptions(self) -> dict[str, str]:
        intercept = {"centred_intercept": f"normal(0, {DEFAULT_SD})"} if is_centred(self.priors) else {}
        names = ("each coefficient",) if self.predictors is None else self.predictors
        return intercept | dict.fromkeys(names, f"normal(0, {DEFAULT_SD} / spread of the predictor)")

    def resolved(self, priors: Priors) -> Self:
        columns = None if self.formula else [each.column for each in priors.layout.encoder.predictors]
        return super().resolved(priors).replace(predictors=columns)

    def bind(self, data: object, candidates: object = None, wanted: Sequence[str] = ()) -> Regression:
        frame, family = as_frame(data), Binomial(self.outcome_keys)
        named = self.predictor_columns
        names = _other_columns(frame, self.column_names) if named is None else named
        table = read_columns(self, frame, names)
        encoder = Encoder.of(table, names, self.reference, self._parsed)
        if named is None:
            _refuse_row_numbers(table, encoder.numeric)
        rows = {"x": encoder.of_table(table)} | family.read(table)
        refuse_frequencies(family.outcome, rows, ["x"])
        mean = Linear(encoder, read_candidates(candidates, encoder.predictors), is_centred(self.priors))
        return Regression(self, table, Observed({name: array[None] for name, array in rows.items()}, family), mean)


def _other_columns(frame: pd.DataFrame, named: Sequence[str]) -> list[str]:
    used = [find(name, frame.columns, "column") for name in named]
    others = [name for name in frame.columns if name not in used]
    if len(others) > MAX_TERMS:
        raise InputError(f"The table has {len(others):,} other columns; name up to {MAX_TERMS} `predictors`.")
    for at, name in enumerate(frame.columns):
        if not fold(name):
            place = f"after {frame.columns[at - 1]!r}" if at else "at the start"
            raise InputError(f"The column {place} has no name. Name it, or list the `predictors` (--predictors).")
    return [" ".join(str(name).split()) for name in others]


def _refuse_row_numbers(table: Columns, numeric: Sequence[str]) -> None:
    for name in numeric:
        if len(table[name]) > 12 and (np.diff(np.sort(table[name])) == 1).all():
            raise InputError(
                f"Column {name!r} numbers the rows, like an identifier. "
                "Name the `predictors` (--predictors) to leave it out or to keep it."
            )


def read_candidates(given: object, predictors: Sequence[Predictor]) -> Candidates:
    """Each candidate's value of each predictor, from a mapping by name or a table with a row each."""
    if given is None:
        return {}
    if not isinstance(given, pd.DataFrame | Mapping):
        raise InputError("`candidates` must be a table, or map each name to its predictors' values.")
    if len(given) > MAX_CANDIDATES:
        raise InputError(f"There are {len(given):,} candidates; the limit is {MAX_CANDIDATES:,}.")
    columns = {predictor.column: predictor for predictor in predictors}
    candidates: dict[str, dict[str, float | str]] = {}
    for name, values in _rows(given, list(columns)) if isinstance(given, pd.DataFrame) else given.items():
        try:
            if label(name) in candidates:
                raise InputError("another candidate has the same name.")
            if not isinstance(values, Mapping):
                raise InputError("it must map each predictor to its value.")
            named = {find(key, columns, "predictor"): value for key, value in values.items()}
            for column in columns:
                if column not in named:
                    raise InputError(f"it has no value for {column!r}.")
            candidates[label(name)] = {column: each.read(named[column]) for column, each in columns.items()}
        except InputError as error:
            raise InputError(f"Candidate {name!r}: {error}") from None
    return candidates


def _rows(table: pd.DataFrame, predictors: list[str]) -> list[tuple[object, dict[str, object]]]:
    """The names are in a `name` column, or else in the first that is no predictor, or else in the index."""
    used = {name: find(name, table.columns, "column of the candidates:") for name in predictors}
    others = [at for at, heading in enumerate(table.columns) if heading not in used.values()]
    others.sort(key=lambda at: fold(table.columns[at]) not in ("name", "candidate", "compound"))
    if others:
        names = table.iloc[:, others[0]].tolist()
    else:
        names = [f"line {at}" if table.index.name == "line" else at for at in table.index]
    if any(pd.isna(name) or not fold(name) for name in names):
        raise InputError("A row of the candidates' table has no name.")
    values = [{name: table[heading].iloc[row] for name, heading in used.items()} for row in range(len(table))]
    return list(zip(names, values, strict=True))

"""The logistic model as a user states it."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from ppl_models.core.errors import InputError
from ppl_models.core.settings import Names
from ppl_models.data.columns import Columns, as_frame, find, fold
from ppl_models.data.encoder import MAX_TERMS, Encoder
from ppl_models.families.binomial import Binomial
from ppl_models.families.outcome import Outcome
from ppl_models.models.logistic.candidates import read_candidates
from ppl_models.models.logistic.linear import DEFAULT_SD, INTERCEPTS, Linear, is_centred
from ppl_models.models.observed import Observed
from ppl_models.models.parameters import Priors
from ppl_models.models.reading import read_columns, refuse_frequencies
from ppl_models.models.regression import Regression
from ppl_models.models.settings import RegressionModel


class Logistic(RegressionModel):
    """logit P(outcome = 1) = intercept + the sum of coefficient × predictor.

    Without `predictors`, every other column is one. With `trials`, the outcome counts events; with `weights`,
    a row stands for that many subjects. `where` picks rows by their values.
    """

    outcome: str
    predictors: Names | None = None

    @model_validator(mode="after")
    def _one_intercept(self) -> Self:
        if set(INTERCEPTS) <= set(map(fold, self.priors)):
            raise InputError("Put a prior on 'intercept' or on 'centred_intercept', not on both.")
        return self

    @property
    def kind(self) -> str:
        return "logistic"

    @property
    def outcome_keys(self) -> Outcome:
        return Outcome(events=self.outcome, trials=self.trials, weights=self.weights, success=self.success)

    @property
    def formula(self) -> str:
        predictors = ["every other column"] if self.predictors is None else self.predictors
        return f"logit P({self.outcome}) = {' + '.join(['intercept', *predictors])}"

    @property
    def column_names(self) -> list[str]:
        return [*self.outcome_keys.columns, *(self.predictors or ()), *self.where]

    def default_descriptions(self) -> dict[str, str]:
        intercept = {"centred_intercept": f"normal(0, {DEFAULT_SD})"} if is_centred(self.priors) else {}
        names = ("each coefficient",) if self.predictors is None else self.predictors
        return intercept | dict.fromkeys(names, f"normal(0, {DEFAULT_SD} / spread of the predictor)")

    def resolved(self, priors: Priors) -> Self:
        return super().resolved(priors).replace(predictors=[each.column for each in priors.layout.encoder.predictors])

    def bind(self, data: object, candidates: object = None, wanted: Sequence[str] = ()) -> Regression:
        frame, family = as_frame(data), Binomial(self.outcome_keys)
        names = _other_columns(frame, self.column_names) if self.predictors is None else self.predictors
        table = read_columns(self, frame, names)
        encoder = Encoder.of(table, names, self.reference)
        if self.predictors is None:
            _refuse_row_numbers(table, encoder.numeric)
        rows = {"x": encoder.encode(table.values, len(table.index))} | family.read(table)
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

"""Predictors as the columns of a design matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ppl_models.core.columns import MAX_MAGNITUDE, Columns, as_numbers, find, label
from ppl_models.core.errors import InputError

MAX_TERMS = 200
MAX_CELLS = 100_000_000


@dataclass(frozen=True)
class Predictor:
    """A numeric column, or a category with one indicator for each level but the first."""

    column: str
    levels: tuple[str, ...] = ()

    @property
    def terms(self) -> list[str]:
        return [f"{self.column}[{level}]" for level in self.levels[1:]] if self.levels else [self.column]

    def encode(self, values: np.ndarray) -> list[np.ndarray]:
        return [values == level for level in self.levels[1:]] if self.levels else [values]

    def read(self, value: object) -> float | str:
        """One value given by the user, such as a candidate's."""
        if self.levels:
            return find(label(value), self.levels, f"level of {self.column!r}:")
        number = as_numbers(pd.Series([value]))[0][0]
        if not abs(number) < MAX_MAGNITUDE:
            raise InputError(f"{self.column!r} is {value!r}, which is not a finite number.")
        return float(number)


def read_predictors(columns: Columns, names: Sequence[str], reference: Mapping[str, str]) -> tuple[Predictor, ...]:
    first = {find(name, names, "category"): level for name, level in reference.items()}
    predictors = []
    for name in names:
        levels = [] if columns.is_numeric(name) else columns.levels(name)
        if len(levels) == 1:
            raise InputError(f"Column {name!r} is {levels[0]!r} in every row. Leave it out of the model.")
        if name in first:
            level = find(first[name], levels, f"reference level of {name!r}:")
            levels.sort(key=lambda each: each != level)
        predictors.append(Predictor(name, tuple(levels)))
    count = len(terms_of(predictors))
    if count > MAX_TERMS or count * len(columns.index) > MAX_CELLS:
        raise InputError(
            f"The model has {count:,} coefficients and {len(columns.index):,} rows. The limits are "
            f"{MAX_TERMS} coefficients and {MAX_CELLS:,} for the product."
        )
    return tuple(predictors)


def terms_of(predictors: Sequence[Predictor]) -> list[str]:
    return [term for predictor in predictors for term in predictor.terms]


def design_matrix(predictors: Sequence[Predictor], values: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
    """An array of shape (row, term)."""
    encoded = [term for predictor in predictors for term in predictor.encode(values[predictor.column])]
    return np.array(encoded, float).reshape(len(encoded), rows).T

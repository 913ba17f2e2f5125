"""Predictors as the columns of a design matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from ppl_models.core import InputError
from ppl_models.data.columns import MAX_MAGNITUDE, Columns, as_numbers, find, label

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


@dataclass(frozen=True, eq=False)
class Encoder:
    """Fitted once to a table, it turns any rows into terms."""

    predictors: tuple[Predictor, ...]
    centre: np.ndarray | None = None  # taken from each term

    @classmethod
    def of(cls, columns: Columns, names: Sequence[str], reference: Mapping[str, str]) -> Self:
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
        encoder = cls(tuple(predictors))
        count = len(encoder.terms)
        if count > MAX_TERMS or count * len(columns.index) > MAX_CELLS:
            raise InputError(
                f"The model has {count:,} coefficients and {len(columns.index):,} rows. The limits are "
                f"{MAX_TERMS} coefficients and {MAX_CELLS:,} for the product."
            )
        return encoder

    @cached_property
    def terms(self) -> list[str]:
        return [term for predictor in self.predictors for term in predictor.terms]

    @property
    def numeric(self) -> list[str]:
        return [each.column for each in self.predictors if not each.levels]

    @property
    def references(self) -> dict[str, str]:
        """Each category's first level."""
        return {each.column: each.levels[0] for each in self.predictors if each.levels}

    def centred(self, x: np.ndarray, weights: np.ndarray) -> Self:
        """With each numeric term measured from its mean in these encoded rows."""
        is_numeric = [not predictor.levels for predictor in self.predictors for _ in predictor.terms]
        return replace(self, centre=np.average(x, axis=0, weights=weights) * is_numeric)

    def encode(self, values: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
        """An array of shape (row, term)."""
        encoded = [term for predictor in self.predictors for term in predictor.encode(values[predictor.column])]
        x = np.array(encoded, float).reshape(len(encoded), rows).T
        return x if self.centre is None else x - self.centre

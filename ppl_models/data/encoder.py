"""Predictors as the columns of a design matrix."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from ppl_models.core import InputError
from ppl_models.data.columns import MAX_MAGNITUDE, Columns, as_numbers, find, label
from ppl_models.data.expansion import Expansion
from ppl_models.data.formula import Formula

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
    expansion: Expansion | None = None  # of a formula. Without one, each predictor is a term

    @classmethod
    def of(cls, columns: Columns, names: Sequence[str], reference: Mapping[str, str], formula: Formula | None) -> Self:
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
        categories = {each.column: each.levels for each in predictors}
        expansion = Expansion.of(formula, columns.values, categories) if formula else None
        encoder = cls(tuple(predictors), None, expansion)
        count = expansion.width if expansion else len(encoder.terms)
        if count > MAX_TERMS or count * len(columns.index) > MAX_CELLS:
            raise InputError(
                f"The model has {count:,} coefficients and {len(columns.index):,} rows. The limits are "
                f"{MAX_TERMS} coefficients and {MAX_CELLS:,} for the product."
            )
        return encoder

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """The terms that belong together, as a category's or a spline's do."""
        return self.expansion.groups if self.expansion else {each.column: each.terms for each in self.predictors}

    @cached_property
    def terms(self) -> list[str]:
        return [term for group in self.groups.values() for term in group]

    @property
    def families(self) -> list[list[str]]:
        return self.expansion.families if self.expansion else []

    @property
    def meaningful(self) -> list[str]:
        """The terms whose coefficients can be read alone, as those of a spline's basis cannot."""
        bases = self.expansion.bases if self.expansion else []
        return [term for name, group in self.groups.items() if name not in bases for term in group]

    @property
    def numeric(self) -> list[str]:
        return [each.column for each in self.predictors if not each.levels]

    @property
    def references(self) -> dict[str, str]:
        """Each category's first level."""
        return {each.column: each.levels[0] for each in self.predictors if each.levels}

    @property
    def is_numeric(self) -> list[bool]:
        """Of each term."""
        return self.expansion.numeric if self.expansion else [not x.levels for x in self.predictors for _ in x.terms]

    def centred(self, x: np.ndarray, weights: np.ndarray) -> Self:
        """With each numeric term measured from its mean in these encoded rows."""
        return replace(self, centre=np.average(x, axis=0, weights=weights) * self.is_numeric)

    def encode(self, values: Mapping[str, np.ndarray], rows: int, where: Callable[[list[int]], str]) -> np.ndarray:
        """An array of shape (row, term). `where` names rows as the user knows them."""
        if not (rows and self.terms):
            return np.zeros((rows, len(self.terms)))
        if self.expansion:
            encoded = self.expansion.encode(values)
        else:
            encoded = [term for predictor in self.predictors for term in predictor.encode(values[predictor.column])]
        x = np.array(encoded, float).T
        for row, term in np.argwhere(~(np.abs(x) < MAX_MAGNITUDE))[:1] if self.expansion else ():
            raise InputError(f"{self.terms[term]} has no finite value in {where([row])}.")
        return x if self.centre is None else x - self.centre

    def of_table(self, table: Columns) -> np.ndarray:
        return self.encode(table.values, len(table.index), table.where)

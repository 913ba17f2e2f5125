"""Rows that a model was not fitted to, read and encoded as its own were."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ppl_models.core import InputError, unknown
from ppl_models.data.columns import Columns, fold
from ppl_models.data.rows import Arrays
from ppl_models.data.subjects import meanings
from ppl_models.families.scatter import Scattered
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.regression import Regression

NEW_GROUP = " For a group that the fit has not seen, give `new_groups` (--new-groups)."


@dataclass(frozen=True, eq=False)
class NewRows:
    problem: Regression
    table: Columns
    arrays: Arrays  # all but `x`, which may be large. A new group's code comes after those of the known ones

    @classmethod
    def of(cls, problem: Regression, table: Columns, doses: Arrays, new_groups: bool) -> Self:
        """`doses` has each row's `dose` and any `control`, if the model has a curve."""
        for each in [each for each in problem.mean.encoder.predictors if each.levels]:
            table.values[each.column] = np.array(each.levels, object)[_codes(table, each.column, each.levels)]
        ones = np.ones(len(table.index))
        arrays = {"outcome": 0 * ones, "within": 0 * ones, "weight": ones, "subjects": ones, **doses}
        if isinstance(problem.mean, Curve) and (groups := problem.mean.groups).labels:
            arrays["group"] = np.full(len(ones), len(groups.labels))
            if groups.column in table.values:
                arrays["group"] = _codes(table, groups.column, groups.labels, new_groups, NEW_GROUP)
        return cls(problem, table, arrays)

    def __len__(self) -> int:
        return len(self.table.index)

    def encoded(self, chosen: slice = slice(None)) -> Arrays:
        """As a batch of one data set."""
        index, values = self.table.index[chosen], {name: each[chosen] for name, each in self.table.values.items()}
        places = range(len(self))[chosen]
        x = self.problem.mean.encoder.encode(values, len(index), lambda at: self.table.where([places[at[0]]]))
        return {name: array[None, chosen] for name, array in self.arrays.items()} | {"x": x[None]}


def _codes(table: Columns, column: str, levels: tuple[str, ...], extend: bool = False, advice: str = "") -> np.ndarray:
    """Each row's place among the levels. 2.0 is the level 2, unless that is a level of its own."""
    codes, cells = pd.factorize(table[column])
    places = {key: at for keys in (meanings(levels), [*map(fold, levels)]) for at, key in enumerate(keys)}
    found, count = [], len(levels)
    for code, (cell, meaning) in enumerate(zip(cells, meanings(cells), strict=True)):
        place = places.get(fold(cell), places.get(meaning))
        if place is None and not extend:
            where = table.where([int(np.argmax(codes == code))])
            raise InputError(f"{unknown(f'level of {column!r} in {where}:', cell, levels)}{advice}")
        found.append(count if place is None else place)
        count += place is None
    return np.array(found)[codes]


def with_levels(problem: Regression, rows: Arrays) -> Arrays:
    """Where the scatter differs by dose, each row needs its place among the doses."""
    if not (isinstance(family := problem.family, Scattered) and family.levels):
        return rows
    doses, codes = np.unique(np.where(rows.get("control", 0), -1, rows["dose"]), return_inverse=True)
    labels = ["comparator" if dose < 0 else f"{dose:.12g}" for dose in doses]
    for label in [label for label in labels if label not in family.levels]:
        raise InputError(f"The scatter is by dose, and dose {label} was not tested, so its scatter is not known.")
    return rows | {"level": np.array([*map(family.levels.index, labels)])[codes].reshape(rows["dose"].shape)}

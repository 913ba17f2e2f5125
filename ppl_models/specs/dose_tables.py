"""The rows of a dose-response table: their doses, any comparator, and the arms into which they can be added up."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ppl_models.core import InputError, unknown
from ppl_models.data.columns import Columns, find, fold, label
from ppl_models.data.rows import Arrays, kinds
from ppl_models.data.subjects import PLACEBO, meanings
from ppl_models.families.family import IDENTITY, Family
from ppl_models.families.named import NamedFamily

CONTROL = -9e99  # stands for the comparator in a column of numbers


def with_numeric_doses(frame: pd.DataFrame, column: str, comparator: str | None) -> pd.DataFrame:
    heading = find(column, frame.columns, "column")
    if frame[heading].dtype.kind in "fiub" and comparator is None:
        return frame
    doses = frame[heading].astype(object)
    cells = doses.dropna().unique()
    codes = {cell: 0.0 for cell in cells if fold(cell) in PLACEBO}
    if comparator is not None:
        (wanted,) = meanings([comparator])
        own = [cell for cell, meaning in zip(cells, meanings(cells), strict=True) if meaning == wanted]
        if not own:
            raise unknown(f"comparator in column {column!r}:", comparator, map(label, cells))
        codes |= dict.fromkeys(own, CONTROL)
    frame = frame.copy(deep=False)
    frame[heading] = doses.where(~doses.isin(list(codes)), doses.map(codes))
    return frame


@dataclass(frozen=True, eq=False)
class Dosing:
    given: np.ndarray  # each row's dose, which for the comparator is 0
    control: np.ndarray  # whether it is the comparator's
    tested: np.ndarray  # the different doses, in rising order

    @classmethod
    def of(cls, table: Columns, column: str, comparator: str | None) -> Self:
        control = table[column] == CONTROL
        table.require(column, (table[column] >= 0) | control, "a dose, which is never negative")
        tested = np.unique(table[column][~control])
        if comparator is not None:
            table.words[column] = {CONTROL: comparator}
            if not control.any():
                raise InputError(f"No row of the comparator, {comparator!r}, is among those that are used.")
        if len(tested) < 2:
            some = f"one dose only, {tested[0]:g}" if len(tested) else "no dose"
            raise InputError(f"Column {column!r} has {some}. A curve needs two or more.")
        return cls(np.where(control, 0, table[column]), control, tested)

    @property
    def levels(self) -> np.ndarray:
        """Each row's place among the doses. The comparator comes last."""
        return np.where(self.control, len(self.tested), self.tested.searchsorted(self.given))

    @property
    def labels(self) -> tuple[str, ...]:
        """Of the levels."""
        return *(f"{dose:.12g}" for dose in self.tested), *(["comparator"] if self.control.any() else [])

    def rows(self, family: Family) -> Arrays:
        rows = {"dose": self.given} | ({"control": self.control.astype(float)} if self.control.any() else {})
        return rows | ({"level": self.levels} if family.discrete or isinstance(family, NamedFamily) else {})

    def arms(self, rows: Arrays, groups: int, family: Family) -> np.ndarray:
        """A code for each row, which those share whose outcomes can be added up."""
        arm = self.levels
        if groups:
            arm = np.unique(arm * groups + rows["group"], return_inverse=True)[1]
        if rows["x"].size and (family.link is not IDENTITY or isinstance(family, NamedFamily)):
            arm = kinds(arm, rows["x"])  # only subjects with the same covariates share a mean
        return arm

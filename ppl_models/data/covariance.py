"""The covariance matrix of the arms' estimates, as other programs give it, matched to the rows of their table."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from ppl_models.core import InputError, listed
from ppl_models.data.columns import as_numbers, fold, label
from ppl_models.data.numbers import with_plain_numbers
from ppl_models.data.subjects import PLACEBO
from ppl_models.data.tables import DELIMITERS, read_text

MOST_ESTIMATES, MOST_BYTES = 1_000, 2**25
ASYMMETRY, SINGULAR = 1e-3, 1e-10  # of the correlations, and their smallest eigenvalue


@dataclass(frozen=True)
class Covariance:
    rows: tuple[tuple[float, ...], ...]
    labels: tuple[str, ...] = ()

    @classmethod
    def of(cls, given: object) -> Self:
        """From a matrix, a DataFrame, a mapping of each label to its row, or the path of a file."""
        if isinstance(given, cls):
            return given
        if isinstance(given, str | PathLike):
            given = _read(Path(given))
        labels = (
            list(given) if isinstance(given, Mapping) else _labels(given) if isinstance(given, pd.DataFrame) else []
        )
        try:
            matrix = np.array(list(given.values()) if isinstance(given, Mapping) else given, float)
        except TypeError, ValueError:
            raise InputError("`covariance` must be a square matrix of numbers, or the path of its file.") from None
        if matrix.ndim != 2 or len(matrix) != matrix.shape[1] or not 2 <= len(matrix) <= MOST_ESTIMATES:
            raise InputError(
                f"`covariance` has shape {matrix.shape}; it must be square, of 2 to {MOST_ESTIMATES:,} rows."
            )
        _check(matrix)
        return cls(tuple(map(tuple, ((matrix + matrix.T) / 2).tolist())), tuple(map(label, labels)))

    def stored(self) -> list[list[float]] | dict[str, list[float]]:
        rows = [list(row) for row in self.rows]
        return dict(zip(self.labels, rows, strict=True)) if len(set(self.labels)) == len(rows) else rows

    def of_rows(self, doses: Sequence[str], positions: np.ndarray, count: int) -> np.ndarray:
        """For the rows with these doses, which stand at these positions among the `count` of their table.

        Labels that name the doses set the order. Otherwise it is that of the table.
        """
        matrix, wanted = np.array(self.rows), [*map(fold, doses)]
        named = [fold(each) if fold(each) in wanted else _dose_in(each) for each in self.labels]
        numbered = any(named == [str(first + at) for at in range(len(matrix))] for first in (0, 1))
        by_dose = len(set(named)) == len(matrix) and len(set(wanted)) == len(wanted) and set(wanted) <= set(named)
        if by_dose and not numbered:
            if "0" in named and "0" not in wanted:
                raise InputError("`covariance` has placebo, which the table lacks. It must be of the same estimates.")
            order = [named.index(dose) for dose in wanted]
            return matrix[np.ix_(order, order)]
        if len(matrix) not in (count, len(doses)):
            raise InputError(f"`covariance` has {len(matrix):,} rows, and the table has {len(doses):,} estimates.")
        order = positions.tolist() if len(matrix) == count else list(range(len(doses)))
        if named and [named[at] for at in order] != wanted and (by_dose or not numbered):
            doubt = "which may be the doses or only count the rows" if by_dose else "which are not the table's doses"
            raise InputError(
                f"`covariance` is labelled {listed(self.labels)}, {doubt}, {listed(doses)}. Put it in the table's "
                "order, and leave its labels out."
            )
        return matrix[np.ix_(order, order)]


def _dose_in(text: str) -> str:
    """As in `factor(dose)12.5` or `50 mg`."""
    numbers = re.findall(r"\d+\.?\d*(?:e[-+]?\d+)?|\.\d+", fold(text))
    return "0" if fold(text).endswith(PLACEBO) else label(float(numbers[0])) if len(numbers) == 1 else fold(text)


def _labels(frame: pd.DataFrame) -> list[object]:
    rows, columns = ([] if isinstance(axis, pd.RangeIndex) else list(axis) for axis in frame.axes)
    down, across = ([_dose_in(label(each)) for each in axis] for axis in (rows, columns))
    if set(down) == set(across) and down != across:
        raise InputError("The rows and the columns of `covariance` are not in the same order.")
    return columns or rows


def _check(matrix: np.ndarray) -> None:
    if not np.isfinite(matrix).all():
        raise InputError("`covariance` has a blank, or a cell that is not a number. Give the whole matrix alone.")
    if not (matrix.diagonal() > 0).all():
        raise InputError(
            "`covariance` has a variance that is not positive. If the estimates are differences from placebo, leave "
            "placebo's row out of it and of the table, and fix `e0` at 0."
        )
    correlation = matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
    if np.abs(correlation - correlation.T).max() > ASYMMETRY:
        raise InputError("`covariance` is not symmetric. Give the whole matrix.")
    if np.linalg.eigvalsh(correlation)[0] < SINGULAR:
        raise InputError("`covariance` is not positive definite. If it was rounded, give more digits.")


def _read(path: Path) -> pd.DataFrame:
    """With a header, with the rows' names, with both or with neither."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"it has more than {MOST_BYTES:,} bytes.")
        cells = _cells(path)
    except Exception as error:  # each format's reader has its own kinds
        raise InputError(f"The covariance in {path} cannot be read: {getattr(error, 'strerror', error)}") from None
    if cells.empty:
        raise InputError(f"The covariance in {path} is empty.")
    rows, columns = cells.shape
    if rows == columns and cells.iloc[0, -1] == "" and (cells.iloc[0, :-1] != "").all():  # R leaves out the corner
        cells.iloc[0] = ["", *cells.iloc[0, :-1]]
    both = rows == columns and np.isnan(as_numbers(cells.iloc[:1, 0])[0][0])
    header, names = int(both or rows > columns), int(both or rows < columns)
    body = pd.DataFrame([as_numbers(row)[0] for _, row in cells.iloc[header:, names:].iterrows()])
    body.columns = pd.Index(cells.iloc[0, names:]) if header else body.columns
    return body.set_axis(pd.Index(cells.iloc[header:, 0])) if names else body


def _cells(path: Path) -> pd.DataFrame:
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls"):
        cells = pd.read_excel(path, header=None, dtype=object, na_filter=False)
    else:
        text = read_text(path)
        delimiter = next((each for each in reversed(DELIMITERS) if each in text), " ")
        rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        columns = pd.DataFrame(zip_longest(*rows, fillvalue=""), dtype=object)
        cells = with_plain_numbers(columns.T, None, delimiter == ",", ())
    filled = cells.map(lambda cell: bool(str(cell).strip()))
    return cells.loc[filled.any(axis=1), filled.any(axis=0)]

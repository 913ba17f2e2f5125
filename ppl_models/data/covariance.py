"""The covariance matrix of the arms' estimates, as other programs give it, matched to the rows of their table."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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
        except (TypeError, ValueError):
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
        if len(set(named)) == len(matrix) and len(set(wanted)) == len(wanted) and set(wanted) <= set(named):
            order = [named.index(dose) for dose in wanted]
            return matrix[np.ix_(order, order)]
        if len(matrix) not in (count, len(doses)):
            raise InputError(f"`covariance` has {len(matrix):,} rows, and the table has {len(doses):,} estimates.")
        order = positions.tolist() if len(matrix) == count else list(range(len(doses)))
        numbered = any(named == [str(first + at) for at in range(len(matrix))] for first in (0, 1))
        if self.labels and not numbered and [named[at] for at in order] != wanted:
            raise InputError(
                f"`covariance` is labelled {listed(self.labels)}, which are not the table's doses, {listed(doses)}. "
                "If it is of the arms' own estimates, in the table's order, leave its labels out."
            )
        return matrix[np.ix_(order, order)]


def _dose_in(text: str) -> str:
    """As in `factor(dose)12.5` or `50 mg`."""
    numbers = re.findall(r"\d+\.?\d*(?:e[-+]?\d+)?|\.\d+", fold(text))
    return "0" if fold(text).endswith(PLACEBO) else label(float(numbers[0])) if len(numbers) == 1 else fold(text)


def _labels(frame: pd.DataFrame) -> list[object]:
    rows, columns = ([] if isinstance(axis, pd.RangeIndex) else list(axis) for axis in frame.axes)
    if rows and {*map(label, rows)} == {*map(label, columns)} and [*map(label, rows)] != [*map(label, columns)]:
        raise InputError("The rows and the columns of `covariance` are not in the same order.")
    return columns or rows


def _check(matrix: np.ndarray) -> None:
    if not np.isfinite(matrix).all():
        raise InputError("`covariance` has a blank, or a cell that is not a number. Give the whole matrix.")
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
        cells = with_plain_numbers(pd.DataFrame(rows, dtype=object).fillna(""), None, delimiter == ",", ())
    filled = cells.map(lambda cell: bool(str(cell).strip()))
    return cells.loc[filled.any(axis=1), filled.any(axis=0)]

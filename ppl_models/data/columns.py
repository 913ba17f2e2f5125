"""A model's columns, taken from a table and checked."""

import datetime
import hashlib
import re
import unicodedata
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from ppl_models.core import InputError, listed, unknown

MAX_ROWS = 5_000_000
MAX_LEVELS = 100
MAX_MAGNITUDE = 1e100  # squares must stay finite
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", ".", "-")
DOUBTFUL = ("NA", ".", "NaN", "nan", "N/A", "n/a", "#N/A", "NULL", "null", "<NA>")  # as programs write a blank
SPREADSHEET_ERRORS = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!")
# What a reader tells of a file, in a frame's `attrs`: that it cannot tell NA from a label, and its codes' labels.
NA_IS_DOUBTFUL, LABELS = "ppl_models.na_is_doubtful", "ppl_models.labels"
SUCCESS = {"0": "1", "no": "yes", "false": "true", "n": "y", "f": "t", "failure": "success"}


def fold(text: object) -> str:
    """A name or label without the differences of case and spacing that people do not mean."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).split()).casefold()


def find[Name](name: object, known: Iterable[Name], what: str) -> Name:
    """The known name that `name` stands for."""
    known = list(known)
    found = [each for each in known if each == name] or [each for each in known if fold(each) == fold(name)]
    if not found:
        raise unknown(what, name, known)
    if len(found) > 1:
        raise InputError(f"More than one {what} is named {name!r}. Rename all but one.")
    return found[0]


def label(value: object) -> str:
    """A cell as a category's label, in which 2.0 is the label 2."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return " ".join(str(value).split())


def as_numbers(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """A column's numbers, NaN where there is none, and which of its cells hold words instead."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
        return column.to_numpy().astype(float), np.zeros(len(column), bool)
    codes, cells = pd.factorize(column.astype(object))  # a blank has code -1, which picks the "" below
    text = pd.Series([*map(str, cells), ""]).str.strip().str.replace("−", "-")
    numeric = text.str.fullmatch(r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf)", case=False)
    numbers = text.where(numeric, "nan").to_numpy(object).astype(float)
    words = ~(numeric | text.str.lower().isin(MISSING)).to_numpy(bool)
    return numbers[codes], words[codes]


class Columns:
    """The used columns of a table, without its incomplete rows."""

    def __init__(
        self,
        frame: pd.DataFrame,
        numeric: Sequence[str] = (),
        categorical: Sequence[str] = (),
        either: Sequence[str] = (),
        drop_incomplete: bool = False,
        levels: Mapping[str, Collection[str]] | None = None,
    ) -> None:
        """`levels` are those that the user has named, and so are labels whatever they look like."""
        if not 0 < len(frame) <= MAX_ROWS:
            raise InputError(f"The table has {len(frame):,} rows; it needs from 1 to {MAX_ROWS:,}.")
        self.index, self.positions = frame.index, np.arange(len(frame))
        self.values: dict[str, np.ndarray] = {}
        self.orders: dict[str, list[str]] = {}
        self.words: dict[str, dict[float, str]] = {}  # for which some of a column's numbers stand
        header, headings = frame.columns.tolist(), dict[str, Hashable]()
        for name in (*numeric, *categorical, *either):
            heading = find(name, header, "column")
            if heading in headings.values():
                raise InputError(f"Column {name!r} is used twice in the model.")
            headings[name] = heading
        # What else stands in a row that is left out anyway does not matter: it may be a footnote.
        spared = _blanks(frame[list(headings.values())]) if drop_incomplete else np.zeros(len(frame), bool)
        for name, heading in headings.items():
            if name in numeric:
                _refuse_codes(name, frame, heading)
            column = frame[heading] if name in numeric else labelled(frame, heading)
            self.values[name] = self._read(name, column, name in numeric, name in categorical, spared)
            if frame.attrs.get(NA_IS_DOUBTFUL) and not self.is_numeric(name):
                self._settle_doubts(name, (levels or {}).get(fold(name), ()), drop_incomplete)
        self.all_rows = self.values
        self.dropped = self._leave_out_incomplete(drop_incomplete)
        for name, values in self.values.items():
            if self.is_numeric(name):
                self.require(name, np.abs(values) < MAX_MAGNITUDE, f"a finite number below {MAX_MAGNITUDE}")

    def _read(self, name: str, column: pd.Series, numeric: bool, categorical: bool, spared: np.ndarray) -> np.ndarray:
        if column.dtype.kind in "mMc":
            raise InputError(f"Column {name!r} holds {column.dtype} values. Turn them into plain numbers.")
        if isinstance(column.dtype, pd.CategoricalDtype) and not numeric:
            self.orders[name], categorical = [fold(label(each)) for each in column.cat.categories], True
        if not categorical:
            numbers, words = as_numbers(column)
            if not (words := words & ~spared).any():
                return numbers
        codes, cells = pd.factorize(column.astype(object))
        for code, cell in enumerate(cells):
            kind = "a spreadsheet's error" if cell in SPREADSHEET_ERRORS else None
            kind = "a date or a time" if isinstance(cell, datetime.date | datetime.time) and not categorical else kind
            if kind and (rows := np.flatnonzero((codes == code) & ~spared)).size:
                raise InputError(f"Column {name!r}, {self.where(rows[:1])}: {cell} is {kind}. Replace it, or clear it.")
        if not categorical and (numeric or not np.isnan(numbers).all()):
            row = int(words.argmax())
            hint = "" if numeric else " If the column is a category, list it under `categorical`."
            raise InputError(f"Column {name!r}, {self.where([row])}: {str(column.iloc[row])!r} is not a number.{hint}")
        labels = [label(cell) for cell in cells]
        spelling: dict[str, str] = {}
        for code in np.lexsort((np.array(labels), -np.bincount(codes[codes >= 0]))):  # the commonest one wins
            spelling.setdefault(fold(labels[code]), labels[code])
        return np.array([spelling[fold(each)] or None for each in labels] + [None], object)[codes]

    def _settle_doubts(self, name: str, levels: Collection[str], as_blanks: bool) -> None:
        """In a text file, NA is R's blank or North America."""
        doubtful = pd.Series(self[name]).isin([each for each in DOUBTFUL if fold(each) not in levels]).to_numpy()
        if doubtful.any() and not as_blanks:
            raise InputError(
                f"Column {name!r} has {self[name][doubtful][0]!r} in {self.where(np.flatnonzero(doubtful))}, which may "
                "be a blank or a label. Leave those rows out with `drop_incomplete` (--drop-incomplete), or keep it as "
                "a label with `keep_na` (--keep-na)."
            )
        self[name][doubtful] = None

    def _leave_out_incomplete(self, allowed: bool) -> str | None:
        """Returns which rows were left out, in words."""
        blank = {name: pd.isna(values) for name, values in self.values.items()}
        incomplete = np.logical_or.reduce(list(blank.values()))
        if not incomplete.any():
            return None
        name = max(blank, key=lambda each: blank[each].sum())
        if incomplete.all():
            raise InputError(f"No row is complete: column {name!r} is blank in {blank[name].sum():,} of them.")
        if not allowed:
            raise InputError(
                f"Column {name!r} has no value in {self.where(np.flatnonzero(blank[name]))}. Fill it in, or "
                "leave incomplete rows out with `drop_incomplete` (--drop-incomplete)."
            )
        dropped = f"{incomplete.sum():,} of {len(incomplete):,} rows ({self.where(np.flatnonzero(incomplete))})"
        self.keep(~incomplete)
        return dropped

    def keep(self, rows: np.ndarray) -> None:
        self.index, self.positions = self.index[rows], self.positions[rows]
        self.values = {name: values[rows] for name, values in self.values.items()}

    def as_given(self) -> pd.DataFrame:
        """The used columns with every row, and with any order that the user gave to a category's levels."""
        frame = self._worded(self.all_rows)
        for name in self.orders:
            levels = sorted(frame[name].dropna().unique(), key=lambda level: self.orders[name].index(fold(level)))
            frame[name] = pd.Categorical(frame[name], levels)
        return frame

    def frame(self) -> pd.DataFrame:
        """The rows and columns that are used."""
        return self._worded(self.values)

    def _worded(self, values: Mapping[str, np.ndarray]) -> pd.DataFrame:
        frame = pd.DataFrame(values)
        for name, words in self.words.items():
            frame[name] = frame[name].map(
                {cell: words.get(cell, label(cell)) for cell in frame[name].dropna().unique()}
            )
        return frame

    def digest(self) -> str:
        """Their SHA-256, whatever file format they came in."""
        digest = hashlib.sha256()
        for name, values in self.values.items():
            cells = values.astype("<f8").tobytes() if self.is_numeric(name) else "\0".join(values).encode()
            digest.update(name.encode() + b"\0" + cells)
        return digest.hexdigest()

    def __getitem__(self, name: str) -> np.ndarray:
        return self.values[name]

    def is_numeric(self, name: str) -> bool:
        return self.values[name].dtype != object

    def where(self, rows: Sequence[int] | np.ndarray) -> str:
        return rows_in_words(self.index[rows])

    def require(self, name: str, holds: np.ndarray, need: str) -> None:
        """Refuse the first row in which something does not hold."""
        if not holds.all():
            row = int(holds.argmin())
            raise InputError(f"Column {name!r}, {self.where([row])}: {label(self[name][row])} is not {need}.")

    def counts(self, name: str, least: int) -> np.ndarray:
        self.require(name, (self[name] >= least) & (self[name] % 1 == 0), f"a whole number of {least} or more")
        return self[name]

    def levels(self, name: str) -> list[str]:
        """A category's labels in their natural order."""
        levels = pd.unique(self[name]).tolist()
        if len(levels) > MAX_LEVELS or len(levels) == len(self.index) > 12:
            raise InputError(
                f"Column {name!r} has {len(levels):,} different labels in {len(self.index):,} rows, such as "
                f"{levels[0]!r}. It looks like an identifier: a category has at most {MAX_LEVELS} levels, "
                "which repeat. Name the other `predictors` (--predictors), to leave it out."
            )
        if name in self.orders:
            return sorted(levels, key=lambda level: self.orders[name].index(fold(level)))
        numbers, _ = as_numbers(pd.Series(levels))
        return [levels[at] for at in np.lexsort((np.array([*map(fold, levels)]), numbers))]

    def events(self, name: str, trials: str | None, success: str | None) -> tuple[np.ndarray, np.ndarray]:
        """The events and the trials of each row, before any `weights`."""
        values = self[name]
        if trials is not None:
            self.require(name, self.counts(name, 0) <= self.counts(trials, 1), f"within its {trials!r}")
            return values, self[trials]
        if self.is_numeric(name) and success is None:
            advice = "For other codes name the `success` label (--success); for counts name `trials`"
            self.require(name, (values == 0) | (values == 1), f"0 or 1. {advice}")
            return values, np.ones(len(values))
        codes, cells = pd.factorize(values)
        labels = [fold(label(cell)) for cell in cells]
        commonest = np.argsort(-np.bincount(codes), kind="stable")[:2]
        two = " and ".join(repr(label(cells[code])) for code in commonest)
        self.require(name, np.isin(codes, commonest), f"one of the outcome's two labels, {two}")
        if success is None:
            success = next((yes for no, yes in SUCCESS.items() if set(labels) <= {no, yes}), None)
            if success is None:
                raise InputError(f"Column {name!r} holds {two}. Name the `success` label (--success).")
        elif SUCCESS.get(labels[0]) != fold(success) or len(labels) > 1:
            find(success, labels, f"success label of column {name!r}:")
        return np.array([each == fold(success) for each in labels], float)[codes], np.ones(len(values))


def rows_in_words(index: pd.Index) -> str:
    """Rows as the user knows them: by line in a file, by index in a frame."""
    word = "line" if index.name == "line" else "row"
    return f"{word}{'s' * (len(index) > 1)} {listed(index)}"


def _blanks(frame: pd.DataFrame) -> np.ndarray:
    """Which rows have an empty cell."""
    return (frame.isna() | frame.isin([""])).any(axis=1).to_numpy()


def labelled(frame: pd.DataFrame, heading: Hashable) -> pd.Series:
    """Stata and SPSS store a category as codes with labels."""
    column, named = frame[heading], frame.attrs.get(LABELS, {}).get(heading)
    if named and column.dropna().isin(named).all():
        order = pd.unique(pd.Series([named[code] for code in sorted(named)]))
        return column.map(named).astype(pd.CategoricalDtype(order))
    return column


def _refuse_codes(name: str, frame: pd.DataFrame, heading: Hashable) -> None:
    """Doses coded 1, 2 and 3 and labelled 10 mg, 50 mg and 200 mg are not the numbers 1, 2 and 3."""
    for code, text in frame.attrs.get(LABELS, {}).get(heading, {}).items():
        said = re.search(r"\d+(?:[.,]\d+)?", text)
        differs = float(said[0].replace(",", ".")) != code if said else fold(text) == "placebo" and code != 0
        if differs and (frame[heading] == code).any():
            meaning = f"{label(code)} stands for {text!r}"
            raise InputError(f"Column {name!r} holds codes: {meaning}. Give the amounts themselves.")


def as_frame(data: object) -> pd.DataFrame:
    """A table as a DataFrame."""
    if isinstance(data, pd.DataFrame):
        return data
    if data is None:
        raise InputError("The model needs a table: give the `data`. Only a design can do without.")
    if isinstance(data, dict):
        try:
            return pd.DataFrame(data)
        except ValueError as error:
            raise InputError(f"The data are not a table: {error}.") from None
    raise InputError(f"The data must be a DataFrame, not {type(data).__name__}. `read_table` reads a file.")

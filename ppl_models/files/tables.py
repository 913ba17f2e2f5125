"""Tables as people save them. A text cell stays text until a model says what its column is."""

import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import pandas as pd
from pydantic import Field

from ppl_models.core.columns import MAX_ROWS, find, fold
from ppl_models.core.errors import InputError, listed
from ppl_models.core.settings import Settings
from ppl_models.files.numbers import with_plain_numbers

MAX_BYTES, MAX_COLUMNS = 2**30, 10_000
PIECE = 2**24  # characters read at a time
TITLE_ROWS = 50  # within which the header must lie
DELIMITERS = (",", ";", "\t", "|")
SAS_ZERO = 16.0**-65  # what pandas makes of a zero in a transport file
Rows = Iterator[tuple[int, list[Any]]]  # each with its line number


class Likeness(NamedTuple):
    """How much a row looks like the header, the weightiest sign first."""

    known_names: int
    only_words: bool
    width: int


class Reading(Settings):
    """What settles an ambiguous file."""

    encoding: str = "utf-8-sig"
    delimiter: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None
    candidates_sheet: str | None = None


def read_table(
    path: str | PathLike[str], columns: Sequence[str] = (), *, only: bool = False, **options: Any
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet or SAS file.

    `columns` are names that the header holds, which tell it from a title; with `only`, no others are kept.
    The options are `encoding`, `delimiter`, `decimal` and `sheet`.
    """
    path, reading = Path(path), Reading(**options)
    readers = {".xlsx": _excel, ".xlsm": _excel, ".xls": _excel, ".parquet": _parquet, ".xpt": _sas, ".sas7bdat": _sas}
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"it has {path.stat().st_size:,} bytes; the limit is {MAX_BYTES:,}.")
        return readers.get(path.suffix.lower(), _text)(path, columns, only, reading)
    except UnicodeError as error:
        raise InputError(
            f"{path}: it is not {reading.encoding.removesuffix('-sig')} text ({error}). Save it as UTF-8, or name its "
            "`encoding` (--encoding), such as cp1252 or utf-16."
        ) from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # each format's reader has its own kinds
        raise InputError(f"{path}: it cannot be read as a table ({error}).") from None


def _check_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS + TITLE_ROWS or columns > MAX_COLUMNS:
        raise InputError(
            f"it has {rows:,} rows and {columns:,} columns; the limits are {MAX_ROWS:,} and {MAX_COLUMNS:,}."
        )


def read_text(path: Path, encoding: str) -> str:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding=encoding) as file:
        pieces = list(islice(iter(lambda: file.read(PIECE), ""), MAX_BYTES // PIECE + 1))
    if sum(map(len, pieces)) > MAX_BYTES:
        raise InputError(f"it holds more than {MAX_BYTES:,} characters, which is the limit.")
    return "".join(pieces)


def _text(path: Path, columns: Sequence[str], only: bool, reading: Reading) -> pd.DataFrame:
    text = read_text(path, reading.encoding)
    if "\0" in text:
        raise UnicodeError("it holds zero bytes")
    last = text.count("\n")
    _check_size(last, 0)
    top = text.split("\n", TITLE_ROWS)[:TITLE_ROWS]
    delimiters = [reading.delimiter] if reading.delimiter else DELIMITERS
    delimiter = max(
        delimiters,
        key=lambda each: _header(
            [row for line in top for row in csv.reader([line], delimiter=each, skipinitialspace=True)], columns
        )[0],
    )

    def rows() -> Rows:
        reader, line = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), 0
        for row in reader:
            if reader.line_num > line + 1 and reader.line_num >= last and row[-1].endswith("\n"):
                raise InputError(f"a quote opened on line {line + 1} is never closed.")
            yield line + 1, row
            line = reader.line_num

    frame = _frame(rows(), columns, only)
    if delimiter == "," and '"' not in text and reading.decimal != ",":
        return frame  # no cell can hold a comma
    return with_plain_numbers(frame, reading.decimal, point_is_usual=delimiter == ",")


def _header(rows: Sequence[list[Any]], columns: Sequence[str]) -> tuple[Likeness, int]:
    """The first row that looks most like a header, and its position."""
    wanted, cells = set(map(fold, columns)), [[fold(cell) for cell in row if fold(cell)] for row in rows]
    widths = Counter(len(row) for row in cells if row)
    usual = max(widths, key=lambda width: (widths[width], width), default=0)
    full = usual - (usual > 2)  # an index column has no name

    def likeness(row: list[str]) -> Likeness:
        words = len(row) > 1 and not any(re.fullmatch(r"[-+\d.,;e]*\d", cell) for cell in row)
        return Likeness(len(wanted.intersection(row)), words, min(len(row), full))

    scores = [*map(likeness, cells)] or [likeness([])]
    at = max(range(len(scores)), key=lambda at: (scores[at].known_names, scores[at].width))
    return scores[at], at


def _frame(rows: Rows, columns: Sequence[str], only: bool) -> pd.DataFrame:
    top = list(islice(rows, TITLE_ROWS))
    (*_, width), at = _header([row for _, row in top], columns)
    if not width:
        raise InputError("it is empty.")
    header = [" ".join(str(cell).split()) for cell in top[at][1]]
    _check_size(0, len(header))
    named = max(index for index, name in enumerate(header) if name) + 1
    used = {header.index(find(name, header, "column")) for name in columns}
    kept = sorted(used) if only else [index for index, name in enumerate(header) if name]
    lines, body = [], []
    for part in (top[at + 1 :], rows):
        for line, row in part:
            if not any(str(cell).strip() for cell in row):
                continue
            if len(row) < named or any(str(cell).strip() for cell in row[len(header) :]):
                raise InputError(
                    f"line {line} has {len(row)} cell(s) where the header has {len(header)}: {str(row[0])[:40]!r}. "
                    "Remove what is not data, and quote any cell that holds the delimiter."
                )
            lines.append(line)
            body.append([row[index] for index in kept])
    return pd.DataFrame(body, pd.Index(lines, name="line"), [header[index] for index in kept], dtype=object)


def _excel(path: Path, columns: Sequence[str], only: bool, reading: Reading) -> pd.DataFrame:
    with pd.ExcelFile(path) as book:

        def cells(sheet: Any, count: int) -> list[list[Any]]:
            return (
                pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False, nrows=count).to_numpy().tolist()
            )

        sheets = [find(reading.sheet, book.sheet_names, "sheet")] if reading.sheet else book.sheet_names
        scores = {sheet: _header(cells(sheet, TITLE_ROWS), columns)[0] for sheet in sheets}
        best = [sheet for sheet, (found, _, width) in scores.items() if width and found == max(scores.values())[0]]
        if len(best) > 1 and max(scores.values())[0] == len(set(map(fold, columns))):
            raise InputError(
                f"the sheets {listed(map(repr, best))} could each be the data. Name the `sheet` (--sheet)."
            )
        frame = _frame(enumerate(cells((best or sheets)[0], MAX_ROWS), 1), columns, only)
    return with_plain_numbers(frame, reading.decimal, point_is_usual=True)


def _parquet(path: Path, columns: Sequence[str], only: bool, reading: Reading) -> pd.DataFrame:
    from pyarrow import parquet

    metadata = parquet.read_metadata(path)
    _check_size(metadata.num_rows, metadata.num_columns)
    names = metadata.schema.to_arrow_schema().names
    kept = (
        [find(name, names, "column") for name in columns]
        if only
        else [name for name in names if not name.startswith("__index_level_")]
    )
    return _numbered(parquet.read_table(path, columns=list(dict.fromkeys(kept))).to_pandas(ignore_metadata=True))


def _sas(path: Path, columns: Sequence[str], only: bool, reading: Reading) -> pd.DataFrame:
    frame = pd.read_sas(
        path, format="xport" if path.suffix.lower() == ".xpt" else "sas7bdat", encoding=reading.encoding
    )
    _check_size(*frame.shape)
    return _numbered(frame.replace(SAS_ZERO, 0.0))


def _numbered(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))

"""Tables as people save them. A text cell stays text until a model says what its column is."""

import csv
import gzip
import io
import re
from collections.abc import Sequence
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import Field

from ppl_models.core import InputError, Settings, listed
from ppl_models.data.columns import LABELS, MAX_ROWS, NA_IS_DOUBTFUL, find, fold
from ppl_models.data.grids import SMALL, TITLE_ROWS, Likeness, Rows, check_size, find_header, needed, table_in
from ppl_models.data.numbers import with_plain_numbers

MAX_BYTES = 2**30
PIECE = 2**24  # bytes read at a time
DELIMITERS = (",", ";", "\t", "|")
STATISTICAL = {".xpt": "xport", ".sas7bdat": "sas7bdat", ".dta": "dta", ".sav": "sav", ".zsav": "sav"}
OF_R = (".rds", ".rdata", ".rda")
SAS_RECORD, SAS_MEMBER = 80, b"HEADER RECORD*******MEMB"


class Reading(Settings):
    """What settles an ambiguous file."""

    encoding: str | None = None
    delimiter: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    decimal: Literal[".", ","] | None = None
    keep_na: bool | None = None
    sheet: str | None = None
    candidates_sheet: str | None = None


def read_table(
    path: str | PathLike[str], columns: Sequence[str] = (), *, only: bool = False, **options: Any
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, SAS, Stata or SPSS file.

    `columns` are names that the header holds, which tell it from a title; with `only`, no others need be kept.
    The options are `encoding`, `delimiter`, `decimal`, `keep_na` and `sheet`.
    """
    path, reading = Path(path), Reading(**options)
    readers = {".xlsx": _excel, ".xlsm": _excel, ".xls": _excel, ".parquet": _parquet}
    readers |= dict.fromkeys(STATISTICAL, _statistical)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"it has {path.stat().st_size:,} bytes; the limit is {MAX_BYTES:,}.")
        if path.suffix.lower() in OF_R:
            raise InputError("R's own formats cannot be read. In R, save the table with write.csv or haven::write_dta.")
        return readers.get(path.suffix.lower(), _text)(path, columns, only, reading)
    except UnicodeError as error:
        raise InputError(f"{path}: its text cannot be decoded ({error}). Name its `encoding` (--encoding).") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # each format's reader has its own kinds
        raise InputError(f"{path}: it cannot be read as a table ({error}).") from None


def read_text(path: Path, encoding: str | None = None) -> str:
    """By default as its byte-order mark says, or else as UTF-8, or else as Windows-1252: all that Excel writes."""
    from bs4 import UnicodeDammit

    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        data = b"".join(islice(iter(lambda: file.read(PIECE), b""), MAX_BYTES // PIECE + 1))
    if len(data) > MAX_BYTES:
        raise InputError(f"it holds more than {MAX_BYTES:,} bytes, which is the limit.")
    usual = ["utf-8", "windows-1252", "latin-1"]
    text = data.decode(encoding) if encoding else UnicodeDammit(data, user_encodings=usual).unicode_markup or ""
    if "\0" in text:
        raise InputError("it is not text, or needs its `encoding` (--encoding). Save it as CSV, Excel or Parquet.")
    return io.StringIO(text.removeprefix("\ufeff"), newline=None).read()


def _text(path: Path, columns: Sequence[str], only: bool, reading: Reading) -> pd.DataFrame:
    text = read_text(path, reading.encoding)
    last = text.count("\n")
    check_size(last, 0)
    top = text.split("\n", TITLE_ROWS)[:TITLE_ROWS]
    delimiters = [reading.delimiter] if reading.delimiter else DELIMITERS

    def likeness(delimiter: str) -> Likeness:
        cells = [row for line in top for row in csv.reader([line], delimiter=delimiter, skipinitialspace=True)]
        return find_header(cells, columns)[0]

    delimiter = max(delimiters, key=likeness)

    def rows() -> Rows:
        reader, line = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), 0
        for row in reader:
            if reader.line_num > line + 1:
                if reader.line_num >= last and row[-1].endswith("\n"):
                    raise InputError(f"a quote opened on line {line + 1} is never closed.")
                if _swallows_rows(row, delimiter):
                    raise InputError(
                        f"a quote opened on line {line + 1} runs on to line {reader.line_num}, over what look like "
                        'rows of data. If it is a ditto mark or means inches, replace it, or write it as """".'
                    )
            yield line + 1, row
            line = reader.line_num

    frame = table_in(rows(), columns, only)
    if delimiter != "," or '"' in text or reading.decimal == ",":  # or else no cell can hold a comma
        frame = with_plain_numbers(frame, reading.decimal, delimiter == ",", columns if only else ())
    frame.attrs[NA_IS_DOUBTFUL] = not reading.keep_na
    return frame


def _swallows_rows(row: list[str], delimiter: str) -> bool:
    """Whether a cell of several lines holds as many delimiters as a row does, and numbers or a lone quote."""
    number = rf"(?:^|{re.escape(delimiter)}) *[-+]?[\d.,]*\d *(?:$|{re.escape(delimiter)})"
    long = [cell for cell in row if "\n" in cell and cell.count(delimiter) >= max(len(row) - 1, 1)]
    return any(cell[0] in (delimiter, "\n") or re.search(number, cell, re.MULTILINE) for cell in long)


def _excel(path: Path, columns: Sequence[str], only: bool, reading: Reading) -> pd.DataFrame:
    with pd.ExcelFile(path) as book:

        def cells(sheet: str, count: int) -> list[list[object]]:
            grid = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False, nrows=count)
            if book.engine == "openpyxl" and grid.isna().any(axis=None):  # pandas makes NaN of an error's name
                rows = book.book[sheet].iter_rows(max_row=len(grid), max_col=grid.shape[1], values_only=True)
                grid = grid.where(grid.notna(), pd.DataFrame(rows, dtype=object))
            return grid.where(grid.notna(), "#VALUE!").to_numpy().tolist()

        sheets = [find(reading.sheet, book.sheet_names, "sheet")] if reading.sheet else book.sheet_names
        scores = {sheet: find_header(cells(sheet, TITLE_ROWS), columns)[0] for sheet in sheets}
        best = [sheet for sheet, (found, _, width) in scores.items() if width and found == max(scores.values())[0]]
        if len(best) > 1 and max(scores.values())[0] == len(set(map(fold, columns))):
            names = listed(map(repr, best))
            raise InputError(f"the sheets {names} could each be the data. Name the `sheet` (--sheet).")
        frame = table_in(enumerate(cells((best or sheets)[0], MAX_ROWS), 1), columns, only)
    return with_plain_numbers(frame, reading.decimal, True, columns if only else ())


def _parquet(path: Path, columns: Sequence[str], only: bool, reading: Reading) -> pd.DataFrame:
    from pyarrow import parquet

    metadata = parquet.read_metadata(path)
    check_size(metadata.num_rows, metadata.num_columns)
    schema = metadata.schema.to_arrow_schema()
    names = [name for name in schema.names if not name.startswith("__index_level_")]
    kept = [names[at] for at in needed(names, columns, only and metadata.num_rows >= SMALL)]
    frame = parquet.read_table(path, columns=kept).to_pandas(ignore_metadata=True)
    for column in (schema.pandas_metadata or {}).get("columns", ()):  # Parquet stores a category of numbers plainly
        if column["pandas_type"] == "categorical" and column["field_name"] in frame:
            frame[column["field_name"]] = frame[column["field_name"]].astype("category")
    return _numbered(frame)


def _statistical(path: Path, columns: Sequence[str], only: bool, reading: Reading) -> pd.DataFrame:
    """SAS, Stata and SPSS, in the encoding that the file records."""
    import pyreadstat

    kind = STATISTICAL[path.suffix.lower()]
    if kind == "xport":  # it does not record its number of rows
        data = path.read_bytes()
        if len(data) % SAS_RECORD:
            raise InputError("it is not a whole SAS transport file: it ends within a record.")
        if data.count(SAS_MEMBER) > 1:
            raise InputError(f"it holds {data.count(SAS_MEMBER)} data sets. Export the one to analyse on its own.")
    read = getattr(pyreadstat, f"read_{kind}")
    # Analysis files of 0.1.0 name this encoding whatever the format.
    encoding = None if reading.encoding == "utf-8-sig" else reading.encoding
    frame, metadata = read(str(path), encoding=encoding, row_limit=MAX_ROWS + TITLE_ROWS + 1)
    check_size(*frame.shape)
    frame = _numbered(frame)
    frame.attrs[LABELS] = metadata.variable_value_labels
    return frame


def _numbered(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))

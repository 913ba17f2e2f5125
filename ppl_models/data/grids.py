"""Finding the table in a grid of cells, as a text file or a sheet holds it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import pandas as pd

from ppl_models.core import InputError
from ppl_models.data.columns import MAX_ROWS, find, fold
from ppl_models.data.subjects import SUBJECT_COLUMNS

MAX_COLUMNS = 10_000
TITLE_ROWS = 50  # within which the header must lie
SMALL = 2_000  # rows. Any column of such a table may show that a row is a total or an arm, so all are kept
Rows = Iterator[tuple[int, Sequence[object]]]  # each with its line number


class Likeness(NamedTuple):
    """How much a row looks like the header, the weightiest sign first."""

    known_names: int
    only_words: bool
    width: int


def check_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS + TITLE_ROWS or columns > MAX_COLUMNS:
        limits = f"the limits are {MAX_ROWS:,} and {MAX_COLUMNS:,}"
        raise InputError(f"it has {rows:,} rows and {columns:,} columns; {limits}.")


def needed(header: Sequence[str], columns: Sequence[str], only: bool) -> list[int]:
    """The positions of the columns to keep. Where rows name their subjects, any column may tell a subject's apart."""
    used = {header.index(find(name, header, "column")) for name in columns}
    return sorted(used) if only and not set(map(fold, header)) & set(SUBJECT_COLUMNS) else list(range(len(header)))


def find_header(rows: Sequence[Sequence[object]], columns: Sequence[str]) -> tuple[Likeness, int, list[str]]:
    """The first row that looks most like a header, its position and its names."""
    wanted, names = set(map(fold, columns)), [_names(rows, at) for at in range(len(rows))] or [[]]
    cells = [[fold(name) for name in row if name] for row in names]
    widths = Counter(len(row) for row in cells if row)
    usual = max(widths, key=lambda width: (widths[width], width), default=0)
    full = usual - (usual > 2)  # an index column has no name

    def likeness(row: list[str]) -> Likeness:
        return Likeness(len(wanted.intersection(row)), _only_words(row), min(len(row), full))

    scores = [*map(likeness, cells)]
    at = max(range(len(scores)), key=lambda at: (scores[at].known_names, scores[at].width))
    return scores[at], at, names[at]


def _only_words(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and not any(re.fullmatch(r"[-+\d.,;e]*\d", cell) for cell in cells)


def _names(rows: Sequence[Sequence[object]], at: int) -> list[str]:
    """In a header of two rows, a name that is merged over both stands in the upper one."""
    above, row = ([" ".join(str(cell).split()) for cell in each] for each in (rows[at - 1] if at else [], rows[at]))
    if all(_only_words([cell for cell in each if cell]) for each in (above, row)):
        return [name or upper for name, upper in zip_longest(row, above[: len(row)], fillvalue="")]
    return row


def table_in(rows: Rows, columns: Sequence[str], only: bool) -> pd.DataFrame:
    top = list(islice(rows, SMALL))
    likeness, at, header = find_header([row for _, row in top[:TITLE_ROWS]], columns)
    if not likeness.width:
        raise InputError("it is empty.")
    check_size(0, len(header))
    named = max(index for index, name in enumerate(header) if name) + 1
    kept, lines, body = needed(header, columns, only and len(top) == SMALL), [], []
    for line, row in chain(top[at + 1 :], rows):
        if not any(str(cell).strip() for cell in row):
            continue
        if len(row) < named or any(str(cell).strip() for cell in row[len(header) :]):
            raise InputError(
                f"line {line} has {len(row)} cell(s) where the header has {len(header)}: {str(row[0])[:40]!r}. "
                "Remove what is not data, and quote any cell that holds the delimiter."
            )
        lines.append(line)
        body.append([row[index] if index < len(row) else "" for index in kept])
    frame = pd.DataFrame(body, pd.Index(lines, name="line"), [header[index] for index in kept], dtype=object)
    return frame.iloc[:, _with_data(frame)]


def _with_data(frame: pd.DataFrame) -> list[int]:
    """The columns but for those without a name that are empty, or that lead the table and only name its rows."""
    kept: list[int] = []
    for at, name in enumerate(frame.columns):
        cells = None if name else frame.iloc[:, at].astype(str).str.strip()
        if cells is None or ((cells != "").any() and (kept or not _names_rows(cells))):
            kept.append(at)
    return kept


def _names_rows(cells: pd.Series) -> bool:
    """As pandas and R write them: whole numbers, which may start again, or words that all differ."""
    if cells.str.fullmatch(r"\d+").all():
        return cells.is_unique or cells.astype(float).diff().eq(1).mean() > 0.6
    return cells.is_unique and pd.to_numeric(cells.str.replace(",", "."), errors="coerce").isna().any()

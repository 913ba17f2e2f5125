"""Which rows of a table are analysed, and whether each is a subject or an arm of its own."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from ppl_models.core import InputError, listed, unknown
from ppl_models.data.columns import Columns, as_numbers, find, fold, label, labelled

SUBJECT_COLUMNS = ("usubjid", "subjid")  # CDISC's; the second is unique only within a study and a site
ERROR_COLUMNS = ("se", "sem", "stderr", "sd", "std")
MOST_ARMS = 12  # in a table that may be of arms
PLACEBO = ("placebo", "pbo", "vehicle")  # not "control", which may be an active one
WITHIN = ("studyid", "siteid")
TOTAL = re.compile(r"\b(\w*totals?|overall|all|sum|pooled|combined)\b")


def chosen_rows(frame: pd.DataFrame, where: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """The rows in which each of these columns has one of its values."""
    chosen = np.ones(len(frame), bool)
    for name, values in where.items():
        codes, cells = pd.factorize(labelled(frame, find(name, frame.columns, "column in `where`:")).astype(object))
        keys, wanted = meanings(cells), meanings(values)
        for value, key in zip(values, wanted, strict=True):
            if key not in keys:
                raise unknown(f"value of {name!r} in `where`:", value, map(label, cells))
        chosen &= np.isin(codes, [code for code, key in enumerate(keys) if key in wanted])
    if where and not chosen.any():
        raise InputError("No row meets every condition in `where`.")
    return frame[chosen] if where else frame


def meanings(cells: Collection[object]) -> list[float | str]:
    """Equal for cells that mean the same, such as 12 and '12.0'."""
    numbers = as_numbers(pd.Series(list(cells), dtype=object))[0]
    return [fold(cell) if np.isnan(number) else number for cell, number in zip(cells, numbers, strict=True)]


def refuse_repeated_subjects(frame: pd.DataFrame, table: Columns, named: Collection[str]) -> None:
    """Rows are taken to be independent, unless the model itself has the subject among its `named` columns."""
    headings = {fold(name): name for name in frame.columns[~frame.columns.duplicated()]}
    subject = next((name for name in SUBJECT_COLUMNS if name in headings), None)
    if subject is None or set(map(fold, named)) & set(SUBJECT_COLUMNS):
        return
    keys = [headings[name] for name in ([subject] if subject == "usubjid" else [subject, *WITHIN]) if name in headings]
    frame = frame.iloc[table.positions].loc[:, ~frame.columns.duplicated()]
    frame = frame[frame[keys[0]].notna() & (frame[keys[0]].astype(str).str.strip() != "")]
    repeated = frame[frame.duplicated(keys, keep=False)]
    if repeated.empty:
        return
    varying = repeated.astype(str).groupby(keys).nunique().max() > 1
    apart = [name for name in varying.index[varying] if fold(name) not in map(fold, named)]
    apart.sort(key=lambda name: frame[name].nunique())
    advice = "Their rows differ in no other column: remove the copies, or average each subject's."
    if apart:
        example = f"{apart[0]}={label(repeated[apart[0]].iloc[-1])}"
        columns, flag = listed(map(repr, apart), 5), f"--where {example!r}"
        advice = f"Their rows are told apart by {columns}. Pick one row a subject with `where`, such as {flag}."
    raise InputError(
        f"Column {keys[0]!r} has {len(frame.drop_duplicates(keys)):,} subjects in {len(frame):,} rows, and each row "
        f"would count as a subject. {advice}"
    )


def refuse_totals(frame: pd.DataFrame, table: Columns, amounts: np.ndarray) -> None:
    """In a table of groups, rows that are called a total and add up others. `amounts` (row, kind) should add up."""
    texts = frame.iloc[table.positions].select_dtypes(exclude="number").astype(str).to_numpy()
    for column in texts.T:
        codes, cells = pd.factorize(column)
        totals = np.isin(codes, [code for code, cell in enumerate(cells) if TOTAL.search(fold(cell))])
        if totals.any() and (~totals).sum() > 1 and _add_up(amounts[totals], amounts[~totals]):
            raise InputError(
                f"{column[totals][0]!r}, in {table.where(np.flatnonzero(totals))}, adds up other rows, and would "
                "count their subjects twice. Remove it, or pick the others with `where`."
            )


def _add_up(totals: np.ndarray, others: np.ndarray) -> bool:
    """Together, as all the others; or the first of them, as the first or the last few."""
    runs = np.concatenate([others.cumsum(0)[1:], others[::-1].cumsum(0)[1:]])
    pairs = ((totals.sum(0), others.sum(0)[None]), (totals[0], runs))
    return any(((sums[:, 0] == total[0]) & np.isclose(sums, total, rtol=0.02).all(1)).any() for total, sums in pairs)

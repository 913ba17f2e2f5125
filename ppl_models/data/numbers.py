"""Numbers written with a decimal comma or with thousands grouped."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ppl_models.core import InputError
from ppl_models.data.columns import fold

SPACES = " \u00a0\u202f\u2009'\u2019"
OTHER = {".": ",", ",": "."}


def _written_with(mark: str) -> str:
    """The pattern of a number whose decimal mark is `mark`."""
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{OTHER[mark]}{SPACES}][0-9]{{3}})+"
    return rf"[-+−]?(?:(?:{grouped}|[0-9]+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"


def with_plain_numbers(
    frame: pd.DataFrame, decimal: str | None, point_is_usual: bool, used: Sequence[str]
) -> pd.DataFrame:
    """Rewrite such cells with a decimal point and no grouping, in the `used` columns or else in all.

    A cell such as 1,234 can be read both ways. It follows its column, or else the table, or else is refused.
    """
    wanted = [not used or fold(name) in map(fold, used) for name in frame.columns]
    words = [[cell if isinstance(cell, str) else "" for cell in column] for column in frame.to_numpy().T[wanted]]
    texts = [pd.Series(column, frame.index, "string").str.strip() for column in words]
    fits = [{mark: text.str.fullmatch(_written_with(mark)).astype(bool) for mark in OTHER} for text in texts]
    shown = [{mark for mark in OTHER if (fit[mark] & ~fit[OTHER[mark]]).any()} for fit in fits]
    result = frame.copy()
    for at, text, fit, own in zip(np.flatnonzero(wanted), texts, fits, shown, strict=True):
        marks = {decimal} if decimal else own or set().union(*shown)
        both_ways = fit["."] & fit[","] & text.str.contains(r"[.,]").astype(bool)
        if point_is_usual and marks == {","} and not (decimal or own) and text[both_ways].str.contains(r"\.").any():
            marks = set(OTHER)  # a comma in another column is too little to turn 1.250 into 1250
        if len(marks) != 1:
            doubtful = both_ways & text.str.contains(",").astype(bool) if point_is_usual and not marks else both_ways
            if doubtful.any():
                line = doubtful.idxmax()
                raise InputError(
                    f"column {frame.columns[at]!r}, line {line}: {text[line]!r} could be a decimal or a number in "
                    "thousands. Name the `decimal` mark (--decimal), '.' or ','."
                )
        for mark in OTHER if not decimal else [decimal]:
            chosen = fit[mark] & (~both_ways | (mark == (min(marks) if len(marks) == 1 else ".")))
            grouping = f"[{re.escape(OTHER[mark])}{SPACES}]"
            plain = text[chosen].str.replace(grouping, "", regex=True).str.replace(",", ".")
            result.iloc[chosen.to_numpy(), at] = plain.to_numpy(object)
    return result

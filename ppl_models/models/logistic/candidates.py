"""The compounds to decide on."""

from collections.abc import Mapping, Sequence

import pandas as pd

from ppl_models.core.errors import InputError
from ppl_models.core.outline import Candidates
from ppl_models.data.columns import find, fold, label
from ppl_models.data.encoder import Predictor

MAX_CANDIDATES = 1_000


def read_candidates(given: object, predictors: Sequence[Predictor]) -> Candidates:
    """Each candidate's value of each predictor, from a mapping by name or a table with a row each."""
    if given is None:
        return {}
    if not isinstance(given, pd.DataFrame | Mapping):
        raise InputError("`candidates` must be a table, or map each name to its predictors' values.")
    if len(given) > MAX_CANDIDATES:
        raise InputError(f"There are {len(given):,} candidates; the limit is {MAX_CANDIDATES:,}.")
    columns = {predictor.column: predictor for predictor in predictors}
    candidates: dict[str, dict[str, float | str]] = {}
    for name, values in _rows(given, list(columns)) if isinstance(given, pd.DataFrame) else given.items():
        try:
            if label(name) in candidates:
                raise InputError("another candidate has the same name.")
            if not isinstance(values, Mapping):
                raise InputError("it must map each predictor to its value.")
            named = {find(key, columns, "predictor"): value for key, value in values.items()}
            for column in columns:
                if column not in named:
                    raise InputError(f"it has no value for {column!r}.")
            candidates[label(name)] = {column: each.read(named[column]) for column, each in columns.items()}
        except InputError as error:
            raise InputError(f"Candidate {name!r}: {error}") from None
    return candidates


def _rows(table: pd.DataFrame, predictors: list[str]) -> list[tuple[object, dict[str, object]]]:
    """The names are in a `name` column, or else in the first that is no predictor, or else in the index."""
    used = {name: find(name, table.columns, "column of the candidates:") for name in predictors}
    others = sorted(
        (at for at, heading in enumerate(table.columns) if heading not in used.values()),
        key=lambda at: fold(table.columns[at]) not in ("name", "candidate", "compound"),
    )
    if others:
        names = table.iloc[:, others[0]].tolist()
    else:
        names = [f"line {at}" if table.index.name == "line" else at for at in table.index]
    if any(pd.isna(name) or not fold(name) for name in names):
        raise InputError("A row of the candidates' table has no name.")
    values = [{name: table[heading].iloc[row] for name, heading in used.items()} for row in range(len(table))]
    return list(zip(names, values, strict=True))

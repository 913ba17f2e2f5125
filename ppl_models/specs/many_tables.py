"""Many data sets as a few batches. A long table is read once and cut up as arrays, with no loop over its data sets."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ppl_models.core import InputError, Note
from ppl_models.core.elements import stem
from ppl_models.data.columns import as_frame, as_numbers, find, fold, label, labelled, rows_in_words
from ppl_models.data.rows import Arrays, distinct_doses, moments, ranks, single, stack
from ppl_models.data.subjects import ERROR_COLUMNS, SUBJECT_COLUMNS, TOTAL, chosen_rows
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.dose_response.quantities import MAX_LISTED_DOSES
from ppl_models.models.regression import Regression
from ppl_models.specs import BuiltIn
from ppl_models.specs.covariates import doubtful
from ppl_models.specs.dose_response import RATE, DoseModel


@dataclass(frozen=True)
class Alike:
    """Data sets that have the same quantities, and are of like size."""

    positions: np.ndarray
    problem: Regression

    def take(self, some: np.ndarray) -> Alike:
        return Alike(self.positions[some], self.problem.take(some.tolist()))


@dataclass
class Tables:
    model: BuiltIn
    candidates: object
    wanted: Sequence[str]
    labels: Sequence[object]
    table_at: Callable[[int], object]
    lenient: bool  # a bad data set then gets a message, and the others go on
    batches: list[Alike] = field(default_factory=list)
    errors: dict[int, str] = field(default_factory=dict)
    incomplete: set[int] = field(default_factory=set)  # those from which rows were dropped
    notes: dict[int, list[Note]] = field(default_factory=dict)  # on how one stands to the others
    references: dict[str, str] = field(default_factory=dict)

    def bind(self, table: object) -> Regression:
        return self.model.bind(table, self.candidates, self.wanted)

    def refuse(self, position: int, error: InputError) -> None:
        if not self.lenient:
            raise InputError(f"Data set {position}: {error}") from None
        self.errors[position] = str(error)

    def why_none(self) -> str:
        """A cause that all have, such as a mistyped rule, is no data set's fault. Otherwise, the commonest."""
        if not self.errors:
            return "There is no data set to fit."
        [(cause, count)] = Counter(self.errors.values()).most_common(1)
        first = min(at for at, each in self.errors.items() if each == cause)
        return cause if count == len(self.labels) else f"No data set can be fitted. {self.labels[first]}: {cause}"

    def add_one_by_one(self, positions: Iterable[int]) -> None:
        sets: dict[Hashable, dict[int, Regression]] = {}
        for position in positions:
            try:
                problem = self.bind(self.table_at(position))
                self.compare_references(problem, position)
            except InputError as error:
                self.refuse(position, error)
                continue
            self.incomplete |= {position} if problem.table.dropped else set()
            sets.setdefault(
                (problem.mean.batch_key, getattr(problem.family, "levels", ()), problem.observed.length.bit_length()),
                {},
            )[position] = problem
        for alike in sets.values():
            first, *others = alike.values()
            self.add(np.array(list(alike)), first, stack([each.rows for each in (first, *others)]))

    def add(self, positions: np.ndarray, like: Regression, rows: Arrays) -> None:
        mean = like.mean.of_batch(rows) if isinstance(like.mean, Curve) else like.mean
        self.batches.append(Alike(positions, replace(like, mean=mean).with_rows(rows)))

    def compare_references(self, problem: Regression, position: int | None = None) -> None:
        """A coefficient is to mean the same in all. A screen may differ, if nothing asked rests on it."""
        for column, level in problem.mean.encoder.references.items():
            if fold(self.references.setdefault(column, level)) == fold(level):
                continue
            words = f"reference level of {column!r} is {level!r}, but elsewhere it is {self.references[column]!r}."
            asked = {stem(fold(name)) for name in self.wanted} & {fold(column), "e0", RATE, "intercept"}
            if asked or position is None or not self.lenient:
                raise InputError(f"The {words} State a `reference` that every table has.")
            note = Note("own-reference", f"Its {words} So its coefficients cannot be set beside the others'.")
            self.notes.setdefault(position, []).append(note)


def of_list(model: BuiltIn, frames: Sequence[Any], candidates: object, wanted: Sequence[str]) -> Tables:
    tables = Tables(model, candidates, wanted, range(len(frames)), frames.__getitem__, lenient=False)
    if len(frames) > 1 and not model.where and _are_one_kind(frames):
        _add_all(tables, pd.concat(frames), np.arange(len(frames)).repeat([*map(len, frames)]))
    else:
        tables.add_one_by_one(range(len(frames)))
    return tables


def _are_one_kind(frames: Sequence[Any]) -> bool:
    """With the same columns, of the same plain types."""
    if not all(isinstance(each, pd.DataFrame) and len(each) and not each.attrs for each in frames):
        return False
    kinds = {(*each.columns.tolist(), *each.dtypes.tolist()) for each in frames}
    return len(kinds) == 1 and frames[0].columns.is_unique and "category" not in map(str, frames[0].dtypes)


def of_long_table(model: BuiltIn, data: object, by: str, candidates: object, wanted: Sequence[str]) -> Tables:
    if not isinstance(by, str):
        raise InputError(f"`by` names one column, not {by!r}. To go by several, join them into one.")
    frame = chosen_rows(as_frame(data), model.where)
    heading = find(by, frame.columns, "column for `by`:")
    parts = doubtful(model.covariates) if isinstance(model, DoseModel) else []
    for name in [name for name in model.column_names if name not in parts]:
        if find(name, frame.columns, "column") == heading and name not in model.where:
            raise InputError(f"Column {by!r} tells the data sets apart, so the model cannot use it too.")
    codes, labels = _codes(frame, heading)
    if (codes < 0).any() and not model.drop_incomplete:
        rows = rows_in_words(frame.index[codes < 0])
        raise InputError(f"Column {heading!r} has no value in {rows}. Fill it in, or set `drop_incomplete`.")
    filters, model = set(map(fold, model.where)), model.replace(where={})
    unused = [name for name in frame if name == heading or fold(name) in filters - set(map(fold, model.column_names))]
    order = np.argsort(codes, kind="stable")[(codes < 0).sum() :]
    frame, codes = frame.drop(columns=unused).iloc[order], codes[order]
    ends = np.searchsorted(codes, np.arange(len(labels) + 1))
    tables = Tables(model, candidates, wanted, labels, lambda at: frame.iloc[ends[at] : ends[at + 1]], lenient=True)
    _note_like_labels(tables)
    if isinstance(model, DoseModel) and not {"e0", RATE} & set(map(fold, model.priors)):
        _refuse_those_that_share_controls(
            tables, as_numbers(frame[find(model.dose, frame.columns, "column")])[0], codes
        )
    _add_all(tables, frame, codes)
    return tables


def _note_like_labels(tables: Tables) -> None:
    folded = pd.Series([fold(each) for each in tables.labels])
    for at in np.flatnonzero(folded.duplicated(keep=False)).tolist():
        message = "Another data set has this label but for its case. If they are one, spell them alike."
        tables.notes[at] = [Note("like-label", message)]


def _refuse_those_that_share_controls(tables: Tables, doses: np.ndarray, codes: np.ndarray) -> None:
    """Without its controls, a potent compound looks inactive. Only the user knows which ones are its own."""
    ranges = pd.Series(doses).groupby(codes).agg(["min", "max"])
    if not (controls := ranges.index[ranges["max"] == 0]).size:
        return
    message = (
        f"It has no row at dose 0, and those of {str(tables.labels[controls[0]])!r} are not shared. "
        "Give each data set a copy of its controls, or state e0."
    )
    tables.errors |= dict.fromkeys(ranges.index[ranges["min"] > 0].tolist(), message)


def _add_all(tables: Tables, frame: pd.DataFrame, codes: np.ndarray) -> None:
    """Whatever is unusual about a data set sends it the way of a single table, and so gets it that one's message."""
    left = np.setdiff1d(np.arange(len(tables.labels)), list(tables.errors))
    plain = left[~_look_unusual(tables.model, frame, codes)[left] & _can_be_pooled(tables.model)]
    done = _add_pooled(tables, frame, codes, plain)
    tables.add_one_by_one(np.setdiff1d(left, done).tolist())


def _codes(frame: pd.DataFrame, heading: Hashable) -> tuple[np.ndarray, list[object]]:
    """Each row's data set, or -1 if it has none, and their labels. Case matters here, as it does in a SMILES."""
    codes, cells = pd.factorize(labelled(frame, heading).astype(object))  # a blank has code -1, which picks the None
    tidy = [unicodedata.normalize("NFC", label(cell)) or None for cell in cells]
    same, texts = pd.factorize(np.array([*tidy, None], object))
    firsts = dict(zip(tidy[::-1], cells[::-1], strict=True))
    return same[codes], [text if isinstance(firsts[text], str) else firsts[text] for text in texts]


def _can_be_pooled(model: BuiltIn) -> bool:
    return not (isinstance(model, DoseModel) and (model.group or model.covariance or model.scatter == "by-dose"))


def _look_unusual(model: BuiltIn, frame: pd.DataFrame, codes: np.ndarray) -> np.ndarray:
    """Which data sets may repeat a subject, hold a row of totals, or be arms that would be read as subjects."""
    rows = np.zeros(len(frame), bool)
    for at, name in enumerate(frame.columns):
        column = frame.iloc[:, at]
        if fold(name) in SUBJECT_COLUMNS:
            rows |= pd.DataFrame({"of": codes, "subject": column.to_numpy()}).duplicated().to_numpy()
        elif fold(name) in ERROR_COLUMNS and fold(name) not in map(fold, model.column_names):
            rows[:] = model.outcome_keys.form == {"response"} or rows
        elif model.outcome_keys.size and not pd.api.types.is_numeric_dtype(column):
            rows |= column.isin([cell for cell in column.unique() if TOTAL.search(fold(cell))]).to_numpy()
    return np.bincount(codes, rows) > 0


def _add_pooled(tables: Tables, frame: pd.DataFrame, codes: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Returns the data sets that it added. A pool that cannot be read is halved, until the bad ones stand alone."""
    if len(chosen) < 2:
        return chosen[:0]
    inside = np.isin(codes, chosen)
    frame, codes = frame[inside], codes[inside]
    try:
        named = set(map(fold, tables.model.column_names))
        subjects = [name for name in frame if fold(name) in SUBJECT_COLUMNS and fold(name) not in named]
        pooled = tables.bind(frame.drop(columns=subjects))
        tables.compare_references(pooled)
        tables.bind(tables.table_at(chosen[0]))  # as a check of all that one table's header may show
    except InputError:
        return np.concatenate([_add_pooled(tables, frame, codes, half) for half in np.array_split(chosen, 2)])
    encoder = pooled.mean.encoder
    if encoder.expansion and (encoder.expansion.states or encoder.expansion.categories):
        return chosen[:0]  # a formula's knots and levels are each data set's own
    kept = codes[pooled.table.positions]
    if pooled.table.dropped:
        tables.incomplete |= set(np.delete(codes, pooled.table.positions).tolist())
    positions, starts, lengths = np.unique(kept, return_index=True, return_counts=True)
    added = []
    for bits in np.unique(sizes := np.frexp(lengths)[1]):
        own = sizes == bits
        rows = _cut(pooled, starts[own], lengths[own])
        regular, counts = _are_regular(pooled, rows), _dose_counts(rows)
        for count in np.unique(counts[regular]):
            alike = regular & (counts == count)
            added.append(positions[own][alike])
            tables.add(added[-1], pooled, {name: array[alike] for name, array in rows.items()})
    return np.concatenate([chosen[:0], *added])


def _cut(pooled: Regression, starts: np.ndarray, lengths: np.ndarray) -> Arrays:
    """Runs of the pooled rows, each as its own table would have been read, and padded to one length."""
    present = np.arange(lengths.max()) < lengths[:, None]
    places = starts[:, None] + np.arange(lengths.max()) * present  # padding copies the first row, until it is zeroed
    rows = {name: array[places] for name, array in single(pooled.rows).items()} | {"informative": present}
    rows |= {name: ranks(rows[name]) for name in ("arm", "level") if name in rows}
    if isinstance(pooled.mean, Curve):
        means = moments(rows["x"], (rows["subjects"] * present)[..., None])[0]
        rows["x"] = rows["x"] - means[:, None] * pooled.mean.encoder.is_numeric
    return {name: array * present.reshape(*present.shape, *[1] * (array.ndim - 2)) for name, array in rows.items()}


def _dose_counts(rows: Arrays) -> np.ndarray:
    """Of those whose effects are listed."""
    if "dose" not in rows:
        return np.zeros(len(rows["weight"]), int)
    doses = distinct_doses(rows)
    return np.where(np.isfinite(doses).sum(1) > MAX_LISTED_DOSES, 0, (doses > 0).sum(1))


def _are_regular(pooled: Regression, rows: Arrays) -> np.ndarray:
    """Whether each data set has every level and a curve's doses, with no vague arm and no frequencies for trials."""
    present, keys = rows["weight"] > 0, pooled.family.outcome
    regular = (moments(rows["x"], 1.0 * present[..., None])[1] > 0).all(1)
    for predictor in [
        each for each in pooled.mean.encoder.predictors if each.levels and not pooled.mean.encoder.expansion
    ]:
        columns = [pooled.mean.encoder.terms.index(term) for term in predictor.terms]
        regular &= (present & ~rows["x"][..., columns].any(-1)).any(1)  # the reference level
    if keys.se:
        regular &= rows["weight"].max(1) <= 100 * rows["weight"].min(1, initial=np.inf, where=present)
    if keys.trials:
        regular &= rows["outcome"].max(1) != 1
    if "control" in rows:
        regular &= rows["control"].any(1)
    return regular & (np.isfinite(distinct_doses(rows)).sum(1) > 1) if "dose" in rows else regular

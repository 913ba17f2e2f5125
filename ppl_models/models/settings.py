"""The settings that both built-in models have."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import PlainSerializer, PlainValidator, model_validator

from ppl_models.core.columns import Columns, find, fold, label
from ppl_models.core.errors import InputError
from ppl_models.core.priors import Stated, parse_prior
from ppl_models.core.settings import Names, Settings
from ppl_models.core.subjects import chosen_rows, refuse_repeated_subjects, refuse_totals

if TYPE_CHECKING:
    from ppl_models.models.regression import Regression

FREQUENCY_NAMES = ("freq", "frequency", "count", "counts", "weight", "weights", "_freq_")


def parse_priors(given: Any) -> dict[str, Stated]:
    if not isinstance(given, Mapping):
        raise InputError(f"`priors` must map each parameter's name to its prior, not be {given!r}.")
    priors = {}
    for name, prior in given.items():
        try:
            priors[str(name)] = parse_prior(prior)
        except InputError as error:
            raise InputError(f"The prior of {name!r}: {error}") from None
    return priors


def _write_priors(priors: dict[str, Stated]) -> dict[str, Any]:
    return {name: prior if isinstance(prior, float) else str(prior) for name, prior in priors.items()}


def _labels(given: Any) -> tuple[str, ...]:
    return tuple(map(label, given if isinstance(given, list | tuple | set) else [given]))


Label = Annotated[str, PlainValidator(label)]


class RegressionModel(Settings):
    """A model is a value: it names columns and priors, and holds no data."""

    kind: ClassVar[str]
    trials: str | None = None
    weights: str | None = None
    success: Label | None = None
    categorical: Names = ()
    reference: dict[str, Label] = {}  # noqa: RUF012
    where: dict[str, Annotated[tuple[str, ...], PlainValidator(_labels)]] = {}  # noqa: RUF012
    drop_incomplete: bool = False
    priors: Annotated[dict[str, Any], PlainValidator(parse_priors), PlainSerializer(_write_priors)] = {}  # noqa: RUF012

    @model_validator(mode="after")
    def _success_needs_labels(self) -> Self:
        if self.success is not None and (self.trials or getattr(self, "response", None)):
            raise InputError(
                "`success` names one of a binary outcome's labels, so it cannot go with counts or a `response`."
            )
        if self.weights and (self.trials or getattr(self, "response", None)):
            raise InputError(
                "`weights` are frequencies of a binary outcome, and cannot go with `trials` or a `response`."
            )
        return self

    @property
    @abstractmethod
    def formula(self) -> str:
        """The model in one line."""

    @property
    @abstractmethod
    def column_names(self) -> list[str]:
        """The columns that the model names."""

    @property
    @abstractmethod
    def outcome_columns(self) -> list[str]:
        """Those that a trial yields, and so that its design lacks."""

    @abstractmethod
    def default_descriptions(self) -> dict[str, str]:
        """Each default prior in words."""

    @abstractmethod
    def bind(self, data: Any, candidates: Any = None, wanted: Sequence[str] = ()) -> Regression:
        """Check the data and join them to the model."""

    def read_columns(
        self, frame: pd.DataFrame, numeric: list[str], predictors: Sequence[str], **others: list[str]
    ) -> Columns:
        stated = {find(name, predictors, "category") for name in (*self.categorical, *self.reference)}
        categorical = [name for name in predictors if name in stated] + others.get("categorical", [])
        either = others.get("either", []) + [name for name in predictors if name not in stated]
        frame = chosen_rows(frame, self.where)
        table = Columns(frame, numeric, categorical, either, self.drop_incomplete, self._named_levels())
        refuse_repeated_subjects(frame, table, [name for name in self.column_names if name not in self.where])
        if self.weights:
            if not (counted := table.counts(self.weights, 0) > 0).any():
                raise InputError(f"Column {self.weights!r} is 0 in every row.")
            table.keep(counted)
        if size := self.trials or self.weights or getattr(self, "n", None):
            sizes, outcome = table.counts(size, 1), table[self.outcome_columns[0]]
            # A total has the sum of the events too, or the mean of the means.
            sums = [] if self.weights else [outcome if self.trials else sizes * outcome]
            refuse_totals(frame, table, np.column_stack([sizes, *sums]))
        elif found := [name for name in frame if fold(name) in ("freq", "_freq_") and name not in self.column_names]:
            raise InputError(
                f"Column {found[0]!r} seems to say how many subjects each row stands for. Name it as `weights` "
                "(--weights), or else remove it."
            )
        return table

    def with_placeholders(self, design: pd.DataFrame) -> pd.DataFrame:
        """The table with outcomes that only hold the place of simulated ones, whatever it had for them."""
        outcomes = set(map(fold, self.outcome_columns))
        frame = design[[name for name in design.columns if fold(name) not in outcomes]].copy()
        varied = np.arange(1.0, len(frame) + 1)
        for name in self.outcome_columns:
            frame[name] = varied if getattr(self, "response", None) else self.success or 0.0
        return frame

    def _named_levels(self) -> dict[str, set[str]]:
        """Of each category, by its `reference` or by a prior such as that of `smoker[NA]`."""
        named = [*self.reference.items(), *(name.removesuffix("]").partition("[")[::2] for name in self.priors)]
        named += [(column, value) for column, values in self.where.items() for value in values]
        levels: dict[str, set[str]] = {}
        for column, level in named:
            levels.setdefault(fold(column), set()).add(fold(level))
        return levels

    def read_events(self, table: Columns, outcome: str, patterns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The events and the trials of each row. `patterns` holds all else that the model knows of a row."""
        events, trials = table.events(outcome, self.trials, self.success)
        if self.weights:
            return events * table[self.weights], table[self.weights]
        if self.trials and _are_frequencies(events, trials, patterns, self.trials):
            raise InputError(
                f"Column {outcome!r} is only 0 or 1, so {self.trials!r} seems to say how many subjects had each row's "
                "outcome. Name it as `weights` (--weights), not as `trials`. If the rows do count events, add up those "
                "that are alike, and name the column otherwise than a frequency."
            )
        return events, trials

    def __str__(self) -> str:
        priors = {name: f"{words} (default)" for name, words in self.default_descriptions().items()}
        for name, prior in self.priors.items():
            priors[name] = f"fixed at {prior:.4g}" if isinstance(prior, float) else str(prior)
        width = max(map(len, priors))
        lines = [f"  {name:<{width}}  {prior}" for name, prior in priors.items()]
        return "\n".join([f"{type(self).__name__}: {self.formula}", *lines])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f"<pre>{escape(str(self))}</pre>"


def _are_frequencies(events: np.ndarray, trials: np.ndarray, patterns: np.ndarray, heading: str) -> bool:
    """A table of frequencies has rows in pairs, for 0 and for 1. Counts that happen to be 0 or 1 seldom do."""
    if events.max() != 1 or trials.max() == 1:
        return False
    kinds = np.unique(patterns, axis=0, return_inverse=True)[1].ravel()
    ones = np.bincount(kinds, events)[kinds] / np.bincount(kinds)[kinds]
    paired = ((ones > 0) & (ones < 1)).mean() > 0.3 and events.mean() > 0.3
    # An escalation's cohorts are small, and arms are of like size.
    uneven = trials.max() > 2 * trials.min() or (trials.max() >= 10 and len(np.unique(trials)) > 2)
    return fold(heading) in FREQUENCY_NAMES or bool(paired and uneven)

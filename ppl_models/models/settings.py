"""The settings that the built-in models share, and the columns that they pick from a table."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from html import escape
from operator import not_
from typing import Annotated, Self

import numpy as np
import pandas as pd
from pydantic import Field, PlainSerializer, PlainValidator, model_validator

from ppl_models.core import InputError, Keys, Names, Settings, Stated
from ppl_models.core.prior_text import parse_priors
from ppl_models.data.columns import Columns, find, fold, label
from ppl_models.data.rows import Arrays, kinds
from ppl_models.data.subjects import chosen_rows, refuse_repeated_subjects, refuse_totals
from ppl_models.families.family import Outcome
from ppl_models.models.parameters import Priors

FREQUENCY_NAMES = ("freq", "frequency", "count", "counts", "weight", "weights", "_freq_")


def _write_priors(priors: dict[str, Stated]) -> dict[str, float | str]:
    return {name: prior if isinstance(prior, float) else str(prior) for name, prior in priors.items()}


def _labels(given: object) -> tuple[str, ...]:
    return tuple(map(label, given if isinstance(given, list | tuple | set) else [given]))


Label = Annotated[str, PlainValidator(label)]
StatedPriors = Annotated[Keys, PlainValidator(parse_priors), PlainSerializer(_write_priors)]
# Marks a key that came after format 1. Unless it is set, what is stored and what that hashes to are as they were.
IF_SET = Field(exclude_if=not_)


class RegressionModel(Settings):
    """A model is a value: it names columns and priors, and holds no data."""

    kind: str = Field(exclude=True)  # its name in an analysis file
    trials: str | None = None
    weights: Annotated[str | None, IF_SET] = None
    success: Label | None = None
    categorical: Names = ()
    reference: dict[str, Label] = {}  # noqa: RUF012
    where: Annotated[dict[str, Annotated[tuple[str, ...], PlainValidator(_labels)]], IF_SET] = {}  # noqa: RUF012
    drop_incomplete: bool = False
    priors: StatedPriors = {}  # noqa: RUF012

    @model_validator(mode="after")
    def _success_needs_labels(self) -> Self:
        binary = not (self.trials or self.outcome_keys.response)
        if self.success is not None and not binary:
            meaning = "`success` names one of a binary outcome's labels"
            raise InputError(f"{meaning}, so it cannot go with counts or a `response`.")
        if self.weights and not binary:
            meaning = "`weights` are frequencies of a binary outcome"
            raise InputError(f"{meaning}, and cannot go with `trials` or a `response`.")
        return self

    @property
    @abstractmethod
    def outcome_keys(self) -> Outcome: ...

    @property
    @abstractmethod
    def equation(self) -> str:
        """The model in one line."""

    @property
    @abstractmethod
    def column_names(self) -> list[str]:
        """The columns that the model names."""

    @abstractmethod
    def default_descriptions(self) -> Mapping[str, str]:
        """Each default prior in words."""

    def resolved(self, priors: Priors) -> Self:
        """With every default written out."""
        return self.replace(priors=priors.explicit, reference=priors.layout.encoder.references)

    def with_placeholders(self, design: pd.DataFrame) -> pd.DataFrame:
        """The table with outcomes that only hold the place of simulated ones, whatever it had for them."""
        yielded = self.outcome_keys.yielded
        frame = design[[name for name in design.columns if fold(name) not in map(fold, yielded)]].copy()
        for name in yielded:
            frame[name] = np.arange(1.0, len(frame) + 1) if self.outcome_keys.response else self.success or 0.0
        return frame

    def __str__(self) -> str:
        priors = {name: f"{words} (default)" for name, words in self.default_descriptions().items()}
        for name, prior in self.priors.items():
            priors[name] = f"fixed at {prior:.4g}" if isinstance(prior, float) else str(prior)
        width = max(map(len, priors))
        lines = [f"  {name:<{width}}  {prior}" for name, prior in priors.items()]
        return "\n".join([f"{type(self).__name__}: {self.equation}", *lines])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f"<pre>{escape(str(self))}</pre>"


def read_columns(
    model: RegressionModel,
    frame: pd.DataFrame,
    predictors: Sequence[str],
    amounts: Sequence[str] = (),
    groups: Sequence[str] = (),
) -> Columns:
    outcome, frame = model.outcome_keys, chosen_rows(frame, model.where)
    stated = {find(name, predictors, "category") for name in (*model.categorical, *model.reference)}
    labelled = [outcome.events] if outcome.events is not None and not outcome.trials else []  # may hold yes and no
    numeric = [*amounts, *outcome.columns[len(labelled) :]]
    categorical = [*(name for name in predictors if name in stated), *groups]
    either = [*labelled, *(name for name in predictors if name not in stated)]
    table = Columns(frame, numeric, categorical, either, model.drop_incomplete, _named_levels(model))
    refuse_repeated_subjects(frame, table, [name for name in model.column_names if name not in model.where])
    if outcome.weights:
        if not (counted := table.counts(outcome.weights, 0) > 0).any():
            raise InputError(f"Column {outcome.weights!r} is 0 in every row.")
        table.keep(counted)
    if outcome.size:
        sizes, values = table.counts(outcome.size, 1), table[outcome.name]
        # A total has the sum of the events too, or the mean of the means.
        sums = [] if outcome.weights else [values if outcome.trials else sizes * values]
        refuse_totals(frame, table, np.column_stack([sizes, *sums]))
    elif found := [name for name in frame if fold(name) in ("freq", "_freq_") and name not in model.column_names]:
        raise InputError(
            f"Column {found[0]!r} seems to say how many subjects each row stands for. Name it as `weights` "
            "(--weights), or else remove it."
        )
    return table


def _named_levels(model: RegressionModel) -> dict[str, set[str]]:
    """Of each category: by its `reference`, in `where`, or by a prior such as that of `smoker[NA]`."""
    named = [*model.reference.items(), *((column, value) for column, values in model.where.items() for value in values)]
    for name in model.priors:
        column, _, level = name.removesuffix("]").partition("[")
        named.append((column, level))
    levels: dict[str, set[str]] = {}
    for column, level in named:
        levels.setdefault(fold(column), set()).add(fold(level))
    return levels


def refuse_frequencies(outcome: Outcome, rows: Arrays, design: Sequence[str]) -> None:
    """A table of frequencies has rows in pairs, for 0 and for 1. Counts that happen to be 0 or 1 seldom do."""
    events, trials = rows["outcome"], rows["weight"]
    if not outcome.trials or events.max() != 1 or trials.max() == 1:
        return
    alike = kinds(*(rows[name] for name in design if name in rows))
    ones = np.bincount(alike, events)[alike] / np.bincount(alike)[alike]
    paired = ((ones > 0) & (ones < 1)).mean() > 0.3 and events.mean() > 0.3
    # An escalation's cohorts are small, and arms are of like size.
    uneven = trials.max() > 2 * trials.min() or (trials.max() >= 10 and len(np.unique(trials)) > 2)
    if fold(outcome.trials) in FREQUENCY_NAMES or (paired and uneven):
        raise InputError(
            f"Column {outcome.name!r} is only 0 or 1, so {outcome.trials!r} seems to say how many subjects had each "
            "row's outcome. Name it as `weights` (--weights), not as `trials`. If the rows do count events, add up "
            "those that are alike, and name the column otherwise than a frequency."
        )

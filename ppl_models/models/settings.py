"""The settings that the built-in models share."""

from abc import abstractmethod
from collections.abc import Mapping
from html import escape
from operator import not_
from typing import Annotated, Self

import numpy as np
import pandas as pd
from pydantic import Field, PlainSerializer, PlainValidator, model_validator

from ppl_models.core.errors import InputError
from ppl_models.core.priors import Stated, parse_priors
from ppl_models.core.settings import Keys, Names, Settings
from ppl_models.data.columns import fold, label
from ppl_models.families.outcome import Outcome
from ppl_models.models.parameters import Priors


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
            raise InputError(
                "`success` names one of a binary outcome's labels, so it cannot go with counts or a `response`."
            )
        if self.weights and not binary:
            raise InputError(
                "`weights` are frequencies of a binary outcome, and cannot go with `trials` or a `response`."
            )
        return self

    @property
    @abstractmethod
    def kind(self) -> str:
        """Its name in an analysis file."""

    @property
    @abstractmethod
    def outcome_keys(self) -> Outcome: ...

    @property
    @abstractmethod
    def formula(self) -> str:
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
        return "\n".join([f"{type(self).__name__}: {self.formula}", *lines])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f"<pre>{escape(str(self))}</pre>"

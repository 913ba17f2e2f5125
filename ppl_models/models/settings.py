"""The settings that both built-in models have."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import pandas as pd
from pydantic import PlainSerializer, PlainValidator, model_validator

from ppl_models.core.columns import Columns, find, label
from ppl_models.core.errors import InputError
from ppl_models.core.priors import Stated, parse_prior
from ppl_models.core.settings import Names, Settings

if TYPE_CHECKING:
    from ppl_models.models.regression import Regression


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


Label = Annotated[str, PlainValidator(label)]


class RegressionModel(Settings):
    """A model is a value: it names columns and priors, and holds no data."""

    kind: ClassVar[str]
    trials: str | None = None
    success: Label | None = None
    categorical: Names = ()
    reference: dict[str, Label] = {}  # noqa: RUF012
    drop_incomplete: bool = False
    priors: Annotated[dict[str, Any], PlainValidator(parse_priors), PlainSerializer(_write_priors)] = {}  # noqa: RUF012

    @model_validator(mode="after")
    def _success_needs_labels(self) -> Self:
        if self.success is not None and (self.trials or getattr(self, "response", None)):
            raise InputError(
                "`success` names one of a binary outcome's labels, so it cannot go with counts or a `response`."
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
        return Columns(frame, numeric, categorical, either, self.drop_incomplete)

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

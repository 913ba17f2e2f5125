"""The logistic model's settings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from pydantic import model_validator

from ppl_models.core.columns import as_frame, fold
from ppl_models.core.errors import InputError
from ppl_models.core.settings import Names
from ppl_models.models.settings import RegressionModel

if TYPE_CHECKING:
    from ppl_models.models.logistic.problem import LogisticProblem

DEFAULT_SD = 2.5
INTERCEPTS = ("intercept", "centred_intercept")


class Logistic(RegressionModel):
    """logit P(outcome = 1) = intercept + the sum of coefficient × predictor.

    Without `predictors`, every other column is one. With `trials`, the outcome counts events; with `weights`,
    a row stands for that many subjects. `where` picks rows by their values.
    """

    kind = "logistic"
    outcome: str
    predictors: Names | None = None

    @model_validator(mode="after")
    def _one_intercept(self) -> Self:
        if set(INTERCEPTS) <= set(map(fold, self.priors)):
            raise InputError("Put a prior on 'intercept' or on 'centred_intercept', not on both.")
        return self

    @property
    def centred(self) -> bool:
        """Whether the intercept's prior is stated at the predictors' means."""
        return "intercept" not in map(fold, self.priors)

    @property
    def formula(self) -> str:
        predictors = ["every other column"] if self.predictors is None else self.predictors
        return f"logit P({self.outcome}) = {' + '.join(['intercept', *predictors])}"

    @property
    def column_names(self) -> list[str]:
        size = self.trials or self.weights
        return [self.outcome, *([size] if size else []), *(self.predictors or ()), *self.where]

    @property
    def outcome_columns(self) -> list[str]:
        return [self.outcome]

    def default_descriptions(self) -> dict[str, str]:
        intercept = {"centred_intercept": f"normal(0, {DEFAULT_SD})"} if self.centred else {}
        names = ("each coefficient",) if self.predictors is None else self.predictors
        return intercept | dict.fromkeys(names, f"normal(0, {DEFAULT_SD} / spread of the predictor)")

    def bind(self, data: Any, candidates: Any = None, wanted: Sequence[str] = ()) -> LogisticProblem:
        from ppl_models.models.logistic.problem import LogisticProblem

        return LogisticProblem(self, as_frame(data), candidates)

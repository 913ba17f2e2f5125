"""The Emax model's settings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ppl_models.core.columns import as_frame
from ppl_models.core.errors import InputError, unknown
from ppl_models.core.settings import Names
from ppl_models.models.settings import RegressionModel

if TYPE_CHECKING:
    from ppl_models.models.emax.problem import EmaxProblem

FORMS = ({"response"}, {"response", "se"}, {"response", "sd", "n"}, {"events"}, {"events", "trials"})
CAN_VARY = ("e0", "emax", "ed50")


class Emax(RegressionModel):
    """mean = e0 + emax × dose^hill / (ed50^hill + dose^hill), plus any covariates.

    The columns named choose the likelihood: `response` alone for subjects; with `se`, or with `sd` and `n`,
    for the means of arms; `events`, with or without `trials`, for a binary endpoint on the logit scale.
    `weights` gives the frequency of each row's binary outcome, and `where` picks rows by their values.
    """

    kind = "emax"
    dose: str
    response: str | None = None
    se: str | None = None
    sd: str | None = None
    n: str | None = None
    events: str | None = None
    covariates: Names = ()
    effects_at: tuple[Annotated[float, Field(gt=0)], ...] = ()
    ed: tuple[Annotated[float, Field(gt=0, lt=100)], ...] = (90.0,)
    target_effect: float | None = None
    group: str | None = None
    varying: Names = CAN_VARY
    parameterisation: Literal["auto", "centred", "non-centred"] = "auto"

    @model_validator(mode="after")
    def _check_form(self) -> Self:
        if self._outcome_keys() not in FORMS:
            raise InputError(
                "Beside `dose`, an Emax model names `response`; `response` and `se`; `response`, `sd` and `n`; "
                f"`events`; or `events` and `trials`. It got: {', '.join(sorted(self._outcome_keys())) or 'none'}."
            )
        if self.target_effect == 0:
            raise InputError("`target_effect` must not be zero, which placebo already reaches.")
        for name in self.varying:
            if name not in CAN_VARY:
                raise unknown("parameter to vary by group:", name, CAN_VARY)
        if self.group is None and (self.varying != CAN_VARY or self.parameterisation != "auto"):
            raise InputError("`varying` and `parameterisation` need a `group` column.")
        if not self.varying:
            raise InputError("`varying` must name at least one of e0, emax and ed50.")
        return self

    def _outcome_keys(self) -> set[str]:
        return {key for form in FORMS for key in form if getattr(self, key) is not None}

    @property
    def has_sigma(self) -> bool:
        return self.response is not None and self.se is None

    @property
    def varied(self) -> list[str]:
        """The parameters that vary by group."""
        return [name for name in CAN_VARY if self.group and name in self.varying]

    @property
    def formula(self) -> str:
        left = f"mean {self.response}" if self.response else f"logit P({self.events})"
        curve = f"e0 + emax × {self.dose}^hill / (ed50^hill + {self.dose}^hill)"
        groups = f", with {', '.join(self.varied)} varying by {self.group}" if self.group else ""
        return f"{left} = {' + '.join([curve, *self.covariates])}{groups}"

    @property
    def column_names(self) -> list[str]:
        names = self.dose, self.response, self.se, self.sd, self.n, self.events, self.trials, self.weights, self.group
        return [*(name for name in names if name is not None), *self.covariates, *self.where]

    @property
    def outcome_columns(self) -> list[str]:
        return [name for name in (self.response, self.sd, self.events) if name is not None]

    def default_descriptions(self) -> dict[str, str]:
        from ppl_models.models.emax.defaults import descriptions

        return descriptions(self)

    def bind(self, data: Any, candidates: Any = None, wanted: Sequence[str] = ()) -> EmaxProblem:
        from ppl_models.models.emax.problem import EmaxProblem

        if candidates is not None:
            raise InputError("Candidates belong to the logistic model. Ask for other doses with `effects_at`.")
        return EmaxProblem(self, as_frame(data), wanted)

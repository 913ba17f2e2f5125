"""The settings of a dose-response model, whatever its shape."""

from abc import abstractmethod
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ppl_models.core.errors import InputError, unknown
from ppl_models.core.settings import Names
from ppl_models.core.text import in_words
from ppl_models.families import FAMILIES
from ppl_models.families.family import Family
from ppl_models.families.outcome import Outcome
from ppl_models.models.dose_response import defaults
from ppl_models.models.dose_response.groups import LINEAR
from ppl_models.models.settings import IF_SET, RegressionModel
from ppl_models.shapes.shape import Shape


class DoseKeys(RegressionModel):
    dose: str
    response: str | None = None
    se: str | None = None
    sd: str | None = None
    n: str | None = None
    events: str | None = None
    family: Annotated[str | None, IF_SET] = None
    covariates: Names = ()
    effects_at: tuple[Annotated[float, Field(gt=0)], ...] = ()
    ed: tuple[Annotated[float, Field(gt=0, lt=100)], ...] = (90.0,)
    target_effect: float | None = None
    group: str | None = None
    varying: Names = LINEAR
    parameterisation: Literal["auto", "centred", "non-centred"] = "auto"

    @model_validator(mode="after")
    def _check_form(self) -> Self:
        self.outcome_family()
        if self.target_effect == 0:
            raise InputError("`target_effect` must not be zero, which placebo already reaches.")
        for name in self.varying:
            if name not in self._can_vary:
                raise unknown("parameter to vary by group:", name, self._can_vary)
        chosen = self.varying != type(self).model_fields["varying"].default or self.parameterisation != "auto"
        if chosen and self.group is None:
            raise InputError("`varying` and `parameterisation` need a `group` column.")
        if not self.varying:
            raise InputError(f"`varying` must name at least one of {in_words(self._can_vary)}.")
        return self

    @abstractmethod
    def curve_shape(self) -> Shape: ...

    @property
    def outcome_keys(self) -> Outcome:
        return Outcome(self.response, self.se, self.sd, self.n, self.events, self.trials, self.weights, self.success)

    def outcome_family(self) -> Family:
        if self.family is not None and self.family not in FAMILIES:
            raise unknown("family", self.family, FAMILIES)
        outcome, allowed = self.outcome_keys, [FAMILIES[self.family]] if self.family else FAMILIES.values()
        for family in allowed:
            if outcome.form in family.forms:
                return family(outcome)
        forms = [[key for key in vars(outcome) if key in form] for family in allowed for form in family.forms]
        options = "; or ".join(dict.fromkeys(in_words(f"`{key}`" for key in form) for form in forms))
        raise InputError(
            f"Beside `dose`, {f'the {self.family} family' if self.family else 'a dose-response model'} names "
            f"{options}. It got: {', '.join(sorted(outcome.form)) or 'none'}."
        )

    @property
    def _can_vary(self) -> tuple[str, ...]:
        potency = self.curve_shape().potency
        return (*LINEAR, potency) if potency else LINEAR

    @property
    def varied(self) -> tuple[str, ...]:
        """The parameters that vary by group."""
        return tuple(name for name in self._can_vary if self.group and name in self.varying)

    @property
    def formula(self) -> str:
        left = self.outcome_family().link.formula.format(self.outcome_keys.name)
        curve = f"e0 + emax × {self.curve_shape().formula.format(dose=self.dose)}"
        groups = f", with {', '.join(self.varied)} varying by {self.group}" if self.group else ""
        return f"{left} = {' + '.join([curve, *self.covariates])}{groups}"

    @property
    def column_names(self) -> list[str]:
        groups = [] if self.group is None else [self.group]
        return [self.dose, *self.outcome_keys.columns, *groups, *self.covariates, *self.where]

    def default_descriptions(self) -> dict[str, str]:
        return defaults.descriptions(self.curve_shape(), self.outcome_family(), self.varied, self.covariates)

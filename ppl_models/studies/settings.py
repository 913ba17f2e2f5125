"""The settings of each study, as Python, flags or an analysis file give them."""

from os import PathLike, fspath
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from ppl_models.core import SEVERAL, InputError, Outline, Settings, as_list
from ppl_models.decision import Decision

MOST_SUBJECTS, MOST_LOOKS = 1_000_000, 20
Size = Annotated[int, Field(ge=2, le=MOST_SUBJECTS)]
Share = Annotated[float, Field(gt=0, lt=1)]
Doses = list[Annotated[float, Field(ge=0)]]


class Look(Settings):
    """An interim analysis after `n` subjects in all, or after that share of them if it is below 1.

    The trial ends with a go if the rule `go` holds, or if the predictive probability of a final go reaches `success`.
    It ends with a no-go if the rule `stop` holds, or if that probability is below `futility`. The probability comes
    from up to so many `completions` of each trial.
    """

    n: Annotated[float, Field(gt=0)]
    go: str | None = None
    stop: str | None = None
    success: Share | None = None
    futility: Share | None = None
    completions: Annotated[int, Field(ge=20, le=800)] = 100

    @model_validator(mode="after")
    def _can_stop(self) -> Self:
        if not (self.rules(Decision()) or self.success or self.futility):
            raise InputError("A look needs a reason to end the trial: `go`, `stop`, `success` or `futility`.")
        if self.n >= 1 and self.n % 1:
            raise InputError(f"A look's `n` is a number of subjects or a share below 1, not {self.n:g}.")
        if (self.futility or 0) > (self.success or 1):
            raise InputError("A look's `futility` must lie below its `success`.")
        return self

    def rules(self, final: Decision) -> dict[str, Decision]:
        """Each says go where it holds. An early go passes the final rule's guard on the effect's direction."""
        found = {} if self.go is None else {"go": Decision(go=self.go, better=final.better)}
        return found | ({} if self.stop is None else {"stop": Decision(go=self.stop)})

    def quantities(self, final: Decision, outline: Outline) -> list[str]:
        """Those that its rules read."""
        rules = [rule.replace(better=final.better) for rule in self.rules(final).values()]
        return [name for rule in rules for name in rule.quantities(outline)]


def _dose_sets(given: object) -> list[list[object]]:
    sets = as_list(given)
    if sets and not isinstance(sets[0], SEVERAL):  # one set of doses
        return [sets]
    return [as_list(each) for each in sets]


def _truth(given: object) -> object:
    if isinstance(given, dict):
        return {name: as_list(values) for name, values in given.items()}
    return fspath(given) if isinstance(given, PathLike) else given


class Calibration(Settings):
    trials: Annotated[int, Field(ge=20, le=10_000_000)] = 1_000
    ess: Annotated[int, Field(ge=400, le=100_000)] = 1_000


class Design(Calibration):
    truth: Annotated[dict[str, list] | str, BeforeValidator(_truth)] = {}  # noqa: RUF012 - or where a fit is saved
    n: Annotated[list[Size], BeforeValidator(as_list)] = []  # noqa: RUF012
    doses: Annotated[list[Doses], BeforeValidator(_dose_sets)] = []  # noqa: RUF012
    looks: Annotated[list[Look], BeforeValidator(as_list), Field(max_length=MOST_LOOKS)] = []  # noqa: RUF012


class Interim(Calibration):
    ess: Annotated[int, Field(ge=400, le=100_000)] = 400  # only the call is read of each fit
    n: Size
    doses: Annotated[Doses, BeforeValidator(as_list)] = []  # noqa: RUF012

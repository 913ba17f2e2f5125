"""The `[calibration]` and `[design]` tables of an analysis file."""

from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field

from ppl_models.core.settings import Settings

DEFAULT_ENGINES = ("torch-metropolis", "torch-vi", "torch-vi:mean-field")
SEVERAL = list | tuple | range | np.ndarray


def as_list(given: object) -> list:
    return list(given) if isinstance(given, SEVERAL) else [given]


def _dose_sets(given: object) -> list[list[object]]:
    sets = as_list(given)
    if sets and not isinstance(sets[0], SEVERAL):  # one set of doses
        return [sets]
    return [as_list(each) for each in sets]


class Calibration(Settings):
    trials: Annotated[int, Field(ge=20, le=10_000_000)] = 1_000
    ess: Annotated[int, Field(ge=400, le=100_000)] = 1_000


class Design(Calibration):
    truth: dict[str, Annotated[list, BeforeValidator(as_list)]] = {}  # noqa: RUF012
    n: Annotated[list[Annotated[int, Field(ge=2, le=1_000_000)]], BeforeValidator(as_list)] = []  # noqa: RUF012
    doses: Annotated[list[list[Annotated[float, Field(ge=0)]]], BeforeValidator(_dose_sets)] = []  # noqa: RUF012

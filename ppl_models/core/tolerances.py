"""The gaps between two answers that do not matter."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ppl_models.core.errors import InputError
from ppl_models.core.settings import Settings


class Tolerances(Settings):
    """`mean` and each end of the `interval` in the yardstick's sds, and a factor for the `sd`."""

    mean: Annotated[float, Field(gt=0)] = 0.1
    sd: Annotated[float, Field(gt=1)] = 1.1
    interval: Annotated[float, Field(gt=0)] = 0.25

    @classmethod
    def of(cls, given: Any) -> "Tolerances":
        if not (given is None or isinstance(given, Mapping | Tolerances)):
            raise InputError(f"`tolerances` must give any of mean, sd and interval, not be {given!r}.")
        return cls(**dict(given or {}))

    def of_gaps(self) -> np.ndarray:
        return np.array([self.mean, math.log(self.sd), self.interval, self.interval])

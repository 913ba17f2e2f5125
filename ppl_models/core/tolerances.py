"""The gaps between two answers that do not matter."""

import math
from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from ppl_models.core.errors import InputError
from ppl_models.core.settings import Settings


class Tolerances(Settings):
    """`mean` and each end of the `interval` in the yardstick's sds, and a factor for the `sd`.

    Those of the tails and of combinations of parameters follow from these three.
    """

    mean: Annotated[float, Field(gt=0)] = 0.1
    sd: Annotated[float, Field(gt=1)] = 1.1
    interval: Annotated[float, Field(gt=0)] = 0.25

    @classmethod
    def of(cls, given: object) -> "Tolerances":
        if not (given is None or isinstance(given, Mapping | Tolerances)):
            raise InputError(f"`tolerances` must give any of mean, sd and interval, not be {given!r}.")
        return cls(**dict(given or {}))

    def of_gaps(self) -> dict[str, float]:
        """By statistic, in the units of its gap."""
        log_sd = math.log(self.sd)
        return {
            "mean": self.mean,
            "sd": log_sd,
            "lower": self.interval,
            "upper": self.interval,
            "lower tail": 2 * self.interval,
            "upper tail": 2 * self.interval,
            "shape": log_sd / 3,
            "share": log_sd,
            "joint mean": 2 * self.mean,
            "joint sd": log_sd,
            "curved sd": 2.5 * log_sd,
        }

"""Whether two sets of draws say the same, allowing for Monte Carlo error."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Annotated

from pydantic import Field

from ppl_models.core import Z95, InputError, Settings

FALSE_ALARMS = 0.01
CENTRAL = ("mean", "sd", "lower", "upper")  # the statistics of one quantity, but for its tails


class Tolerances(Settings):
    """`mean` and each end of the `interval` in the yardstick's sds, and a factor for the `sd`.

    Those of the tails and of combinations of parameters follow from these three.
    """

    mean: Annotated[float, Field(gt=0)] = 0.1
    sd: Annotated[float, Field(gt=1)] = 1.1
    interval: Annotated[float, Field(gt=0)] = 0.25

    @classmethod
    def of(cls, given: object) -> Tolerances:
        if not (given is None or isinstance(given, Mapping | Tolerances)):
            raise InputError(f"`tolerances` must give any of mean, sd and interval, not be {given!r}.")
        return cls(**dict(given or {}))

    def of_gaps(self) -> dict[str, float]:
        """By statistic, in the units of its gap."""
        log_sd = math.log(self.sd)
        ends = dict.fromkeys(("lower", "upper"), self.interval)
        tails = dict.fromkeys(("lower tail", "upper tail"), 2 * self.interval)
        joint = {"joint mean": 2 * self.mean, "joint sd": log_sd, "curved sd": 2.5 * log_sd}
        shares = {"share": log_sd, "weight": self.mean / 2}  # a half is the largest sd of what is 0 or 1
        return {"mean": self.mean, "sd": log_sd, **ends, **tails, "shape": log_sd / 3, **shares, **joint}


@dataclass(frozen=True)
class Gap:
    """How far one statistic lies from the yardstick's. `Tolerances.of_gaps` lists the statistics."""

    quantity: str  # or a combination of several, in words
    statistic: str
    gap: float
    error: float
    tolerance: float
    scale: str = "linear"

    @property
    def joint(self) -> bool:
        return self.statistic.startswith(("joint", "curved"))

    @property
    def of_tails(self) -> bool:
        return self.statistic in ("lower tail", "upper tail", "shape")

    @property
    def size(self) -> float:
        """In tolerances."""
        return abs(self.gap) / self.tolerance

    @property
    def inside(self) -> bool:
        return abs(self.gap) + Z95 * self.error <= self.tolerance

    @property
    def glaring(self) -> bool:
        """So far outside that it counts even among gaps that are otherwise not judged."""
        return self.outside(5)

    def outside(self, z: float) -> bool:
        return abs(self.gap) - z * self.error > self.tolerance

    def growth_to_settle(self, z: float) -> float:
        """By what factor both sides' draws must grow for the interval to clear the tolerance."""
        # A gap that lies on its tolerance is only there by chance.
        room = max(abs(self.tolerance - abs(self.gap)), min(self.error, self.tolerance) / 2)
        return (z * self.error / room) ** 2 if room > 0 and math.isfinite(self.error) else math.inf


@dataclass(frozen=True)
class Agreement:
    verdict: str
    gaps: tuple[Gap, ...] = ()  # the largest first
    culprits: tuple[Gap, ...] = ()  # those that differ, or that are still open
    growth: float | None = None  # of the draws, to settle an inconclusive verdict
    message: str | None = None
    left_out: Mapping[str, str] = field(default_factory=dict)  # each quantity that was not compared, and why


def judge(measured: Iterable[Gap]) -> Agreement:
    gaps = tuple(sorted(measured, key=lambda gap: -gap.size))
    if not gaps:
        return Agreement("inconclusive", message="There is no quantity to compare.")
    z = NormalDist().inv_cdf(1 - FALSE_ALARMS / (2 * len(gaps)))
    if outside := tuple(gap for gap in gaps if gap.outside(z)):
        return Agreement("differs", gaps, outside)
    unsettled = tuple(gap for gap in gaps if not gap.inside)
    if not unsettled:
        return Agreement("agrees", gaps)
    # One gap outside would settle it; to agree, every gap must come inside.
    beyond = [gap.growth_to_settle(z) for gap in unsettled if gap.size > 1]
    growth = min(beyond) if beyond else max(gap.growth_to_settle(Z95) for gap in unsettled)
    return Agreement("inconclusive", gaps, unsettled, growth)

"""Whether two sets of draws say the same, allowing for Monte Carlo error."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ppl_models.checks.diagnostics import INTERVAL, mcse
from ppl_models.core.columns import MAX_MAGNITUDE
from ppl_models.core.priors import Z95
from ppl_models.core.tolerances import Tolerances

GAPS = ("mean", "sd", "lower", "upper")
FALSE_ALARMS = 0.01


@dataclass(frozen=True)
class Estimates:
    """A quantity's mean, log sd and interval ends, on the scale of comparison, with their standard errors."""

    values: np.ndarray
    errors: np.ndarray
    sd: float
    finite: bool  # if not, an infinite draw was counted as the most extreme finite one

    @classmethod
    def of(cls, draws: np.ndarray) -> "Estimates":
        finite = np.isfinite(draws)
        if not finite.all():
            ends = draws[finite] if finite.any() else np.array([MAX_MAGNITUDE])
            draws = np.nan_to_num(draws, nan=ends.max(), posinf=ends.max(), neginf=ends.min())
        sd = float(draws.std(ddof=1)) if np.ptp(draws) > 1e-14 * np.abs(draws).max() else 0.0
        values = [draws.mean(), math.log(sd) if sd else -math.inf, *np.quantile(draws, INTERVAL)]
        errors = [mcse(draws, "quantile", share) for share in INTERVAL]
        return cls(
            np.array(values), np.array([mcse(draws), mcse(draws, "sd") / (sd or 1), *errors]), sd, bool(finite.all())
        )

    @property
    def relative_errors(self) -> np.ndarray:
        """The errors in the units of the gaps."""
        return self.errors / self.units

    @property
    def units(self) -> np.ndarray:
        return np.array([self.sd, 1, self.sd, self.sd])


@dataclass(frozen=True)
class Gap:
    """In the yardstick's sds; for `sd`, the log of the ratio."""

    quantity: str
    statistic: str
    gap: float
    error: float
    tolerance: float

    @property
    def size(self) -> float:
        """In tolerances."""
        return abs(self.gap) / self.tolerance

    @property
    def inside(self) -> bool:
        return abs(self.gap) + Z95 * self.error <= self.tolerance

    def outside(self, z: float) -> bool:
        return abs(self.gap) - z * self.error > self.tolerance

    def growth_to_settle(self, z: float) -> float:
        """By what factor both sides' draws must grow for the interval to clear the tolerance."""
        room = abs(self.tolerance - abs(self.gap))
        return (z * self.error / room) ** 2 if room > 0 and math.isfinite(self.error) else math.inf


@dataclass(frozen=True)
class Agreement:
    verdict: str
    gaps: tuple[Gap, ...] = ()  # the largest first
    culprits: tuple[Gap, ...] = ()  # those that differ, or that are still open
    growth: float | None = None  # of the draws, to settle an inconclusive verdict
    message: str | None = None


def judge(draws: Mapping[str, Estimates], yardstick: Mapping[str, Estimates], tolerances: Tolerances) -> Agreement:
    gaps = []
    for name, reference in yardstick.items():
        if name not in draws or not reference.finite:
            continue
        if reference.sd == 0:  # a constant is left out, provided that it is one on both sides
            ours, theirs = draws[name].values[0], reference.values[0]
            if draws[name].sd or not math.isclose(ours, theirs, rel_tol=1e-3):  # files round their digits
                gaps.append(Gap(name, "mean", math.copysign(math.inf, ours - theirs), 0, tolerances.mean))
        else:
            apart = (draws[name].values - reference.values) / reference.units
            errors = np.hypot(draws[name].errors, reference.errors) / reference.units
            for row in zip(GAPS, apart.tolist(), errors.tolist(), tolerances.of_gaps().tolist(), strict=True):
                gaps.append(Gap(name, *row))
    if not gaps:
        return Agreement("inconclusive", message="There is no quantity to compare.")
    gaps.sort(key=lambda gap: -gap.size)

    z = NormalDist().inv_cdf(1 - FALSE_ALARMS / (2 * len(gaps)))
    if outside := [gap for gap in gaps if gap.outside(z)]:
        return Agreement("differs", tuple(gaps), tuple(outside))
    unsettled = [gap for gap in gaps if not gap.inside]
    if not unsettled:
        return Agreement("agrees", tuple(gaps))
    # One gap outside would settle it; to agree, every gap must come inside.
    beyond = [gap.growth_to_settle(z) for gap in unsettled if gap.size > 1]
    growth = min(beyond) if beyond else max(gap.growth_to_settle(Z95) for gap in unsettled)
    return Agreement("inconclusive", tuple(gaps), tuple(unsettled), growth)

"""The smallest size at which a chance of success reaches a target, by doubling and then halving the gap."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import pandas as pd

from ppl_models.core import InputError, percent, require_probability

Estimate = tuple[float, float]  # a probability, and its Monte Carlo standard error
NEARBY = 1.3  # the factor either side of a size, over which the slope is measured


@dataclass(frozen=True, eq=False)
class SampleSize:
    """`n` reaches the `target`, with the chance `value`. Each error is a Monte Carlo standard error."""

    n: int
    error: float
    value: float
    value_error: float
    target: float
    measure: str  # power, or assurance
    unit: str
    table: pd.DataFrame = field(repr=False)  # every size that was tried

    def __int__(self) -> int:
        return self.n

    def __str__(self) -> str:
        error = f"{self.error:,.1f}" if math.isfinite(self.error) else "unknown, since the chance hardly rises there"
        return (
            f"{self.n:,} {self.unit} are the fewest to give {percent(self.target)} {self.measure}. It is then "
            f"{self.value:.1%} ± {self.value_error:.1%}, and the size's Monte Carlo error is {error}."
        )


@dataclass(frozen=True)
class Search:
    """Among the multiples of `step`. It takes the chance to rise with the size."""

    measure: str
    unit: str
    least: int
    first: int
    most: int
    step: int = 1
    resolution: float = 0.0  # a gap that is not worth halving, as a share of the size

    def smallest(self, chance: Callable[[int], Estimate], target: float) -> SampleSize:
        require_probability(f"The target {self.measure}", target)
        tried: dict[int, Estimate] = {}

        def tried_at(size: float) -> int:
            n = self.step * min(max(round(size / self.step), math.ceil(self.least / self.step)), self.most // self.step)
            tried[n] = tried.get(n) or chance(n)
            return n

        low = high = tried_at(self.first)
        while tried[high][0] < target:
            low, high = high, tried_at(2 * high)
            if high == low:
                best = max(tried, key=tried.__getitem__)
                raise InputError(
                    f"No size up to {high:,} {self.unit} gives {percent(target)} {self.measure}. The most that was "
                    f"found is {percent(tried[best][0])}, with {best:,}."
                )
        while tried[low][0] >= target and (smaller := tried_at(low / 2)) < low:
            low, high = smaller, low
        high = low if tried[low][0] >= target else high
        while high - low > max(self.step, self.resolution * high):
            middle = tried_at((low + high) / 2)
            low, high = (low, middle) if tried[middle][0] >= target else (middle, high)

        below, above = tried_at(min(high / NEARBY, high - self.step)), tried_at(max(high * NEARBY, high + self.step))
        rise, (value, error) = tried[above][0] - tried[below][0], tried[high]
        spread = error * (above - below) / rise if rise > 0 else math.inf if error else 0.0
        table = pd.DataFrame([(n, *tried[n]) for n in sorted(tried)], columns=["n", self.measure, "error"])
        return SampleSize(high, spread, value, error, target, self.measure, self.unit, table)

"""What is asked of a dose-response curve: effects, effective doses, and the doses for a target effect or rate."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppl_models.core import NUMBER, Scale

MAX_LISTED_DOSES = 30  # beyond that, dose is a continuous exposure and only its top is listed
COMPARATOR = "effect[comparator]"
AIMS = {"higher": "highest effect", "lower": "lowest effect"}  # which a rule wants of the best dose, by its `better`


def effect_name(dose: float) -> str:
    return f"effect[{dose:.12g}]"


@dataclass(frozen=True, eq=False)
class DoseQuantities:
    """With groups these describe the typical group."""

    tested: np.ndarray  # the doses, in rising order
    effects_at: Sequence[float]
    percentages: Sequence[float]
    target: float | None
    wanted: Sequence[str]  # by a rule
    has_asymptote: bool
    rates: Sequence[float] = ()
    rate_scale: Scale = None  # on which the placebo rate is compared, if it is reported
    comparator: str | None = None  # its label
    shapes: Sequence[str] = ()  # that are averaged
    differing: bool = False  # in a batch. Each data set then has doses of its own, and `tested` are the first's

    @property
    def top(self) -> float:
        return float(self.tested[-1])

    @property
    def aim(self) -> str:
        return next((each for each in AIMS.values() if each in self.wanted), "largest effect")

    @cached_property
    def listed(self) -> dict[str, float]:
        """The tested doses whose effects are reported. Those that differ are named by their places."""
        doses = self.tested[self.tested > 0] if len(self.tested) <= MAX_LISTED_DOSES else self.tested[-1:]
        return {
            f"effect[#{at}]" if self.differing else effect_name(dose): dose for at, dose in enumerate(doses.tolist())
        }

    @cached_property
    def effects(self) -> dict[str, float]:
        """Each name, with its dose. Those that differ come first."""
        doses = self.listed | {effect_name(dose): dose for dose in self.effects_at}
        doses = doses if self.differing else dict(sorted(doses.items(), key=lambda pair: pair[1]))
        asked = self._wanted(rf"effect\[({NUMBER})\]")
        return doses | {name: dose for name, dose in asked.items() if dose > 0 and name != f"effect[{self.comparator}]"}

    @cached_property
    def versus(self) -> dict[str, str]:
        """Each difference from the comparator, with the effect that it is of."""
        effects = [*self.effects, *([] if self.has_asymptote else ["best_effect"])]
        return {f"{name} - {COMPARATOR}": name for name in effects if self.comparator}

    @cached_property
    def at_rates(self) -> dict[str, float]:
        """Each name, with its rate."""
        stated = {f"dose_at_rate[{rate:.12g}]": rate for rate in self.rates}
        return stated | self._wanted(rf"dose_at_rate\[({NUMBER})\]")

    @cached_property
    def of_asymptote(self) -> dict[str, float]:
        """Each name, with its share. The dose for a half is a parameter."""
        shares = self._shares("") if self.has_asymptote else {}
        return {name: share for name, share in shares.items() if name != "ed50"}

    @cached_property
    def of_top(self) -> dict[str, float]:
        """The same as shares of the largest effect within the doses, which for a rising curve is the top one's."""
        return self._shares("_top" if self.has_asymptote else "_best")

    def _shares(self, suffix: str) -> dict[str, float]:
        percentages = {f"ed{each:g}{suffix}": each for each in self.percentages} | self._wanted(f"ed({NUMBER}){suffix}")
        return {name: each / 100 for name, each in percentages.items() if 0 < each < 100}

    def _wanted(self, pattern: str) -> dict[str, float]:
        return {name: float(match[1]) for name in self.wanted if (match := re.fullmatch(pattern, name))}

    def scales(self) -> dict[str, Scale]:
        scales: dict[str, Scale] = {"placebo_rate": self.rate_scale} if self.rate_scale else {}
        scales |= dict.fromkeys([*self.effects, *([COMPARATOR] if self.comparator else []), *self.versus], "linear")
        scales |= {} if self.has_asymptote else {"best_dose": None, "best_effect": "linear"}
        scales |= dict.fromkeys([*self.of_asymptote, *self.of_top], "log")
        scales |= dict.fromkeys([*(["target_dose", "target_missed"] if self.target else []), *self.at_rates])
        return scales | {f"weight[{name}]": "weight" for name in self.shapes}

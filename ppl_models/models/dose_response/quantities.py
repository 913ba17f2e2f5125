"""What is asked of a dose-response curve: effects, effective doses and the dose for a target."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppl_models.core import NUMBER, Scale

MAX_LISTED_DOSES = 30  # beyond that, dose is a continuous exposure and only its top is listed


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

    @property
    def top(self) -> float:
        return float(self.tested[-1])

    @cached_property
    def effects(self) -> dict[str, float]:
        """Each name, with its dose."""
        listed = self.tested[self.tested > 0] if len(self.tested) <= MAX_LISTED_DOSES else self.tested[-1:]
        doses = {effect_name(dose): dose for dose in sorted([*listed.tolist(), *self.effects_at])}
        return doses | {name: dose for name, dose in self._wanted(rf"effect\[({NUMBER})\]").items() if dose > 0}

    @cached_property
    def of_asymptote(self) -> dict[str, float]:
        """Each name, with its share. The dose for a half is a parameter."""
        shares = self._shares("") if self.has_asymptote else {}
        return {name: share for name, share in shares.items() if name != "ed50"}

    @cached_property
    def of_top(self) -> dict[str, float]:
        return self._shares("_top")

    def _shares(self, suffix: str) -> dict[str, float]:
        percentages = {f"ed{each:g}{suffix}": each for each in self.percentages} | self._wanted(f"ed({NUMBER}){suffix}")
        return {name: each / 100 for name, each in percentages.items() if 0 < each < 100}

    def _wanted(self, pattern: str) -> dict[str, float]:
        return {name: float(match[1]) for name in self.wanted if (match := re.fullmatch(pattern, name))}

    def scales(self) -> dict[str, Scale]:
        scales: dict[str, Scale] = dict.fromkeys(self.effects, "linear")
        scales |= dict.fromkeys([*self.of_asymptote, *self.of_top], "log")
        return scales | (dict.fromkeys(["target_dose", "target_missed"]) if self.target else {})

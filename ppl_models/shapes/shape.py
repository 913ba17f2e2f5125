"""What a shape is: mean = e0 + size × fraction(dose).

The fraction is 0 for placebo, and its largest size within the tested doses is 1. So `size` means the same for every
shape and can have one prior, and the shapes' evidence compares their forms and not the widths of their priors.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from ppl_models.core import Array, Maths, Parameter, Prior

SEARCHED, HALVINGS = 40.0, 30  # how far below the turn the log of a dose is looked for, and in how many steps


@dataclass(frozen=True)
class Doses:
    amount: Array
    active: Array  # 0 for placebo, and else 1
    log: Array  # 0 for placebo, where the log's gradient would be NaN
    top: Array  # the highest tested dose

    @classmethod
    def of(cls, maths: Maths, amount: Array, top: Array) -> Self:
        safe = maths.where(amount > 0, amount, 1.0)
        return cls(amount, amount / safe, maths.log(safe), top)


class Shape(ABC):
    """Its formulas are in arithmetic that every backend shares."""

    title: str
    formula: str  # the fraction, with {dose} for the column's name
    height: ClassVar[str] = "size"  # the parameter by which it is multiplied
    descriptions: Mapping[str, str] = {}  # each of its parameters, with its default prior in words
    potency: ClassVar[str | None] = None  # the parameter that is the dose for half of the asymptote, if it has one

    def default_priors(self, lowest: np.ndarray | float, top: np.ndarray | float) -> dict[str, Prior]:
        """Given the lowest active dose and the top one. A parameter with a positive prior is itself positive."""
        return {}

    @property
    def key(self) -> Hashable:
        """Equal for shapes that have the same formula."""
        return type(self)

    @cached_property
    def parameters(self) -> list[str]:
        return list(self.default_priors(1.0, 2.0))

    @cached_property
    def positive(self) -> list[str]:
        return [name for name, prior in self.default_priors(1.0, 2.0).items() if prior.positive]

    @abstractmethod
    def fraction(self, maths: Maths, dose: Doses, parameter: Parameter) -> Array: ...

    def turn(self, maths: Maths, top: Array, parameter: Parameter) -> Array:
        """The dose up to which it rises, and beyond which it falls. It is at most the top dose."""
        return top

    def dose_reaching(self, maths: Maths, fraction: Array, top: Doses, parameter: Parameter) -> Array:
        """The lowest dose that gives this fraction, by bisection of its log. Else it is NaN or out of range."""

        def at(log: Array) -> Array:
            return self.fraction(maths, Doses(maths.exp(log), 1.0, log, top.amount), parameter)

        turn = maths.log(self.turn(maths, top.amount, parameter)) + 0 * fraction
        high = maths.where(fraction >= 0, turn, top.log)  # a negative one is met only on the way down
        width, reached = maths.where(fraction >= 0, SEARCHED, high - turn), at(high) / fraction >= 1
        for _ in range(HALVINGS):
            width = width / 2
            high = high - width * (at(high - width) / fraction >= 1)
        return maths.where(reached, maths.smaller(maths.exp(high), top.amount), math.nan)

    def dose_for_share(self, maths: Maths, share: Array, of: Doses, parameter: Parameter) -> Array:
        """The lowest dose that gives this share of another's effect."""
        top = Doses.of(maths, of.top, of.top)
        return self.dose_reaching(maths, share * self.fraction(maths, of, parameter), top, parameter)

    def search(self, doses: np.ndarray) -> dict[str, tuple[np.ndarray, float]]:
        """For a classical fit: each parameter's values to start from, and how far it or its log may then move."""
        priors = self.default_priors(doses[0], doses[-1])
        starts = {name: prior.distribution().ppf(np.linspace(0.05, 0.95, 7)) for name, prior in priors.items()}
        return {name: (starts[name], 8.0 if prior.positive else np.inf) for name, prior in priors.items()}

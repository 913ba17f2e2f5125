"""What a shape is: mean = e0 + emax × fraction(dose), with a fraction that is 0 for placebo."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from ppl_models.core import Array, Maths, Parameter, Prior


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

    title: ClassVar[str]
    formula: ClassVar[str]  # the fraction, with {dose} for the column's name
    descriptions: ClassVar[dict[str, str]] = {}  # each of its parameters, with its default prior in words
    potency: ClassVar[str | None] = None  # the parameter that is the dose for half of the asymptote, if it has one

    def default_priors(self, lowest: np.ndarray | float, top: np.ndarray | float) -> dict[str, Prior]:
        """Given the lowest active dose and the top one. A parameter with a positive prior is itself positive."""
        return {}

    @cached_property
    def parameters(self) -> list[str]:
        return list(self.default_priors(1.0, 2.0))

    @cached_property
    def positive(self) -> list[str]:
        return [name for name, prior in self.default_priors(1.0, 2.0).items() if prior.positive]

    @abstractmethod
    def fraction(self, maths: Maths, dose: Doses, parameter: Parameter) -> Array: ...

    @abstractmethod
    def dose_reaching(self, maths: Maths, fraction: Array, top: Doses, parameter: Parameter) -> Array:
        """The lowest dose that gives this fraction. It is NaN or negative if none does."""

    def dose_for_share(self, maths: Maths, share: Array, top: Doses, parameter: Parameter) -> Array:
        """The lowest dose that gives this share of the top dose's effect."""
        return self.dose_reaching(maths, share * self.fraction(maths, top, parameter), top, parameter)

    def search(self, doses: np.ndarray) -> dict[str, tuple[np.ndarray, float]]:
        """For a classical fit: each parameter's values to start from, and how far it or its log may then move."""
        priors = self.default_priors(doses[0], doses[-1])
        starts = {name: prior.distribution().ppf(np.linspace(0.05, 0.95, 7)) for name, prior in priors.items()}
        return {name: (starts[name], 8.0 if prior.positive else np.inf) for name, prior in priors.items()}

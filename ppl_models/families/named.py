"""A family that torch, Pyro, PyMC and SciPy each have under some name."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import scipy

from ppl_models.core import NUMPY, Array, Parameter
from ppl_models.data.rows import Arrays
from ppl_models.families.family import Family, Observations

Named = tuple[str, dict[str, Array]]  # a distribution's name in a library, and its arguments there


@dataclass(frozen=True)
class Distribution:
    torch: Named  # which Pyro has too
    pymc: Named
    scipy: Named


class NamedFamily(Family):
    @abstractmethod
    def distribution(self, mean: Array, parameter: Parameter) -> Distribution:
        """Of one row's outcome, in arithmetic that every library shares. `parameter` has the row's `weight` too."""

    def observations(self, linear: np.ndarray, rows: Arrays, parameter: Parameter) -> Observations:
        mean = self.link.inverse(NUMPY, linear)
        name, arguments = self.distribution(mean, lambda key: rows[key] if key == "weight" else parameter(key)).scipy
        return ScipyRows(linear, rows, getattr(scipy.stats, name)(**arguments), self.discrete)


@dataclass(frozen=True)
class ScipyRows(Observations):
    distribution: scipy.stats.rv_frozen
    discrete: bool

    def totals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.rows["outcome"], self.distribution.mean(), self.distribution.var()

    def log_likelihood(self) -> np.ndarray:
        return (self.distribution.logpmf if self.discrete else self.distribution.logpdf)(self.rows["outcome"])

    def tails(self) -> tuple[np.ndarray, np.ndarray]:
        outcome = self.rows["outcome"]
        return self.distribution.cdf(outcome), self.distribution.sf(outcome - 1 if self.discrete else outcome)

    def simulate(self, random: np.random.Generator) -> Arrays:
        return {"outcome": self.distribution.rvs(self.linear.shape, random).astype(float)}

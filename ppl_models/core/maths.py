"""Arithmetic that NumPy, torch and PyTensor share, so that a formula is written once for all of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

type Array = Any  # of any of the three. They have the same operators, and no common type
Parameter = Callable[[str], Array]  # gives a parameter by its name


@dataclass(frozen=True)
class Maths:
    exp: Callable[[Array], Array]
    expm1: Callable[[Array], Array]
    log: Callable[[Array], Array]
    sigmoid: Callable[[Array], Array]
    softplus: Callable[[Array], Array]  # log(1 + exp(x))
    where: Callable[[Array, Array, Array], Array]
    total: Callable[[Array], Array]  # the sum of a vector's entries
    dot: Callable[[Array, Array], Array]  # of two vectors

    def logit(self, p: Array) -> Array:
        return self.log(p / (1 - p))

    def larger(self, a: Array, b: Array) -> Array:
        return self.where(a > b, a, b)

    def smaller(self, a: Array, b: Array) -> Array:
        return self.where(a < b, a, b)


NUMPY = Maths(
    np.exp, np.expm1, np.log, lambda x: scipy.special.expit(x), lambda x: np.logaddexp(0, x), np.where, np.sum, np.dot
)

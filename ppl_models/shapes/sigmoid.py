"""The Emax curves as shares of their effect at the top dose, and not of an asymptote that may lie anywhere."""

import math

import numpy as np

from ppl_models.core import Array, LogNormal, Maths, Parameter, Prior
from ppl_models.shapes.emax import EMAX
from ppl_models.shapes.shape import Doses, Shape

STEEP = LogNormal(math.log(2), 0.7)  # a hill of 1 has a shape to itself


class Hyperbola(Shape):
    title, formula = "Emax", "{dose} / (ed50 + {dose}), over its value at the top dose"
    descriptions = {"ed50": EMAX.descriptions["ed50"]}

    def default_priors(self, lowest: np.ndarray | float, top: np.ndarray | float) -> dict[str, Prior]:
        return {"ed50": EMAX.default_priors(lowest, top)["ed50"]}

    def fraction(self, maths: Maths, dose: Doses, parameter: Parameter) -> Array:
        return dose.amount / dose.top * (parameter("ed50") + dose.top) / (parameter("ed50") + dose.amount)


class Sigmoid(Shape):
    title, formula = "Sigmoid Emax", f"{EMAX.formula}, over its value at the top dose"
    descriptions = EMAX.descriptions | {"hill": "lognormal(log(2), 0.7)"}

    def default_priors(self, lowest: np.ndarray | float, top: np.ndarray | float) -> dict[str, Prior]:
        return EMAX.default_priors(lowest, top) | {"hill": STEEP}

    def fraction(self, maths: Maths, dose: Doses, parameter: Parameter) -> Array:
        """In logs, since both values vanish if ed50 lies far above the doses."""
        log_ed50, hill = maths.log(parameter("ed50")), parameter("hill")
        at_top, at_dose = (-maths.softplus(hill * (log_ed50 - log)) for log in (maths.log(dose.top), dose.log))
        return dose.active * maths.exp(dose.active * (at_dose - at_top))

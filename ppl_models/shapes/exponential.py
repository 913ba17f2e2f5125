"""A curve that steepens with the dose."""

import numpy as np

from ppl_models.core import Array, LogNormal, Maths, Parameter, Prior
from ppl_models.shapes.shape import Doses, Shape

TYPICAL, LOG_SD = 0.4, 0.8  # of delta over the top dose, which is then 0.08 to 2 with probability 0.95


class Exponential(Shape):
    title, formula = "Exponential", "(exp({dose} / delta) − 1) / (exp(top / delta) − 1)"
    descriptions = {"delta": f"lognormal(log({TYPICAL} × the top dose), {LOG_SD})"}

    def default_priors(self, lowest: np.ndarray | float, top: np.ndarray | float) -> dict[str, Prior]:
        return {"delta": LogNormal(np.log(TYPICAL * top), LOG_SD)}

    def fraction(self, maths: Maths, dose: Doses, parameter: Parameter) -> Array:
        """In a form that cannot overflow within the doses."""
        here, top = dose.amount / parameter("delta"), dose.top / parameter("delta")
        return maths.exp(here - top) * maths.expm1(-here) / maths.expm1(-top)

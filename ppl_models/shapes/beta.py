"""A hump of any skew, which is back at placebo a little beyond the top dose."""

import numpy as np

from ppl_models.core import Array, LogNormal, Maths, Parameter, Prior
from ppl_models.shapes.shape import Doses, Shape

END = 1.2  # times the top dose
POWER = LogNormal(0, 0.7)


class BetaCurve(Shape):
    title = "Beta"
    formula = f"x^delta1 × (1 − x)^delta2 for x = {{dose}} / ({END} × top), over its largest value within the doses"
    descriptions = {"delta1": str(POWER), "delta2": str(POWER)}

    def default_priors(self, lowest: np.ndarray | float, top: np.ndarray | float) -> dict[str, Prior]:
        return {"delta1": POWER, "delta2": POWER}

    def turn(self, maths: Maths, top: Array, parameter: Parameter) -> Array:
        rise, fall = parameter("delta1"), parameter("delta2")
        return top * maths.smaller(END * rise / (rise + fall), 1.0)

    def fraction(self, maths: Maths, dose: Doses, parameter: Parameter) -> Array:
        turn, end = self.turn(maths, dose.top, parameter), END * dose.top
        left = maths.log(maths.larger(1 - dose.amount / end, 1e-30)) - maths.log(1 - turn / end)
        log_fraction = parameter("delta1") * (dose.log - maths.log(turn)) + parameter("delta2") * left
        return dose.active * maths.exp(dose.active * log_fraction)

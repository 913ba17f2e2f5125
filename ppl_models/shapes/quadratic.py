"""A parabola. With a `bend` below −1/2 it turns within the doses, and at −1 it is back at placebo by the top one."""

import numpy as np

from ppl_models.core import Array, Maths, Normal, Parameter, Prior
from ppl_models.shapes.shape import Doses, Shape

BEND = Normal(-0.7, 0.3)


class Quadratic(Shape):
    title, formula = "Quadratic", "({dose} / top + bend × ({dose} / top)²), over its largest size within the doses"
    descriptions = {"bend": str(BEND)}

    def default_priors(self, lowest: np.ndarray | float, top: np.ndarray | float) -> dict[str, Prior]:
        return {"bend": BEND}

    def turn(self, maths: Maths, top: Array, parameter: Parameter) -> Array:
        return top / maths.larger(-2 * parameter("bend"), 1.0)

    def fraction(self, maths: Maths, dose: Doses, parameter: Parameter) -> Array:
        x, turn, bend = dose.amount / dose.top, self.turn(maths, 1.0, parameter), parameter("bend")
        return (x + bend * x * x) / maths.larger(turn + bend * turn * turn, -1 - bend)

"""A straight line."""

from ppl_models.core import Array, Maths, Parameter
from ppl_models.shapes.shape import Doses, Shape


class Line(Shape):
    title, formula = "Linear", "{dose} / top"

    def fraction(self, maths: Maths, dose: Doses, parameter: Parameter) -> Array:
        return dose.amount / dose.top

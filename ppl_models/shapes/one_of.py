"""Several shapes as one, of which the parameter `shape` picks the first from 0 to 1, the second from 1 to 2, and so on.

The parameters of the shapes that are not picked have no effect, and so follow their priors.
"""

from collections.abc import Callable, Hashable, Mapping

import numpy as np

from ppl_models.core import Array, Maths, Parameter, Prior, in_words
from ppl_models.core.shared_priors import Uniform
from ppl_models.shapes.shape import Doses, Shape

PICK = "shape"


class OneOf(Shape):
    def __init__(self, shapes: Mapping[str, Shape]) -> None:
        self.shapes, (first, *others) = dict(shapes), shapes.values()
        self.title = "Averaged" if others else first.title
        self.formula = f"f({{dose}}), averaged over the shapes {in_words(shapes)}" if others else first.formula
        self.descriptions = {name: words for each in shapes.values() for name, words in each.descriptions.items()}

    @property
    def key(self) -> Hashable:
        return tuple(shape.key for shape in self.shapes.values())

    def default_priors(self, lowest: np.ndarray | float, top: np.ndarray | float) -> dict[str, Prior]:
        own = {name: prior for each in self.shapes.values() for name, prior in each.default_priors(lowest, top).items()}
        return own | ({PICK: Uniform(0, len(self.shapes))} if len(self.shapes) > 1 else {})

    @property
    def unshared(self) -> list[str]:
        """The parameters whose draws mean nothing without knowing the shape."""
        return [name for name in self.parameters if any(name not in each.parameters for each in self.shapes.values())]

    def idle(self, name: str) -> list[str]:
        """The parameters that this shape does not read."""
        return [each for each in self.parameters if each not in self.shapes[name].parameters]

    def picking(self, name: str) -> float:
        """The value of `shape` for this one."""
        return list(self.shapes).index(name) + 0.5

    def _picked(self, maths: Maths, parameter: Parameter, of_shape: Callable[[Shape], Array]) -> Array:
        found, *others = map(of_shape, self.shapes.values())
        for place, other in enumerate(others, 1):
            found = maths.where(parameter(PICK) >= place, other, found)
        return found

    def fraction(self, maths: Maths, dose: Doses, parameter: Parameter) -> Array:
        return self._picked(maths, parameter, lambda shape: shape.fraction(maths, dose, parameter))

    def turn(self, maths: Maths, top: Array, parameter: Parameter) -> Array:
        return self._picked(maths, parameter, lambda shape: shape.turn(maths, top, parameter))

    def dose_reaching(self, maths: Maths, fraction: Array, top: Doses, parameter: Parameter) -> Array:
        """A search is dear, so each shape does it for its own draws alone."""
        fraction = fraction + 0 * parameter(self.height)
        found, picks = 0 * fraction, parameter(PICK) // 1 if len(self.shapes) > 1 else 0 * parameter(self.height)
        for place, shape in enumerate(self.shapes.values()):
            own = picks == place
            values = {name: parameter(name)[own] for name in shape.parameters}
            highest = (top.amount + 0 * picks)[own]
            found[own] = shape.dose_reaching(
                maths, fraction[own], Doses.of(maths, highest, highest), values.__getitem__
            )
        return found

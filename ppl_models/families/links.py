"""From an outcome's mean to the scale on which a model's terms add up, and back."""

from collections.abc import Callable
from dataclasses import dataclass

from ppl_models.core.maths import Array, Maths


@dataclass(frozen=True)
class Link:
    name: str
    formula: str  # the left side of a model's, around the outcome's name
    mean_is: str
    forward: Callable[[Maths, Array], Array]
    inverse: Callable[[Maths, Array], Array]


IDENTITY = Link("identity", "mean {}", "mean", lambda _, mean: mean, lambda _, linear: linear)
LOG = Link("log", "log mean {}", "mean", lambda maths, mean: maths.log(mean), lambda maths, linear: maths.exp(linear))
LOGIT = Link("logit", "logit P({})", "probability", Maths.logit, lambda maths, linear: maths.sigmoid(linear))

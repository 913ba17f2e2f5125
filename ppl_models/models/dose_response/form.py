"""The form of a dose-response model: all that a backend needs to put a declaration together."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import ModuleType

from ppl_models.core.maths import Array, Maths
from ppl_models.families.binomial import Binomial
from ppl_models.families.family import Family
from ppl_models.families.normal import Normal
from ppl_models.models.dose_response.groups import Groups
from ppl_models.shapes.emax import SigmoidEmax
from ppl_models.shapes.shape import Shape


@dataclass(frozen=True)
class Form:
    shape: Shape
    family: Family
    groups: Groups

    def curve(self, declaration: ModuleType, maths: Maths) -> Callable[..., Array]:
        """The declaration's own Emax curve, or else the shape's one formula."""
        return declaration.emax_curve if type(self.shape) is SigmoidEmax else partial(self.shape.fraction, maths)

    def outcome(self, declaration: ModuleType, by_name: Callable[..., Array]) -> Callable[..., Array]:
        """The declaration's own likelihood, or else the backend's distribution that the family names."""
        own = {Normal: declaration.normal, Binomial: declaration.binomial}
        return own.get(type(self.family), partial(by_name, self.family))

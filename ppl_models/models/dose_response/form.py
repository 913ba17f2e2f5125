"""The form of a dose-response model: its shape, its family, and what varies by group.

That is `e0[g] ~ normal(e0, e0_sd)`, and a potency likewise in logs. A centred parameter has the groups' values as its
coordinates; a non-centred one has their z-scores. The posterior is the same, but sparse groups make a funnel of the
first and rich groups of the second.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from types import ModuleType

from ppl_models.core import Array, Latent, Maths, Normal, Parameter, Prior, Scale
from ppl_models.families.family import Family
from ppl_models.families.named import NamedFamily
from ppl_models.shapes.emax import SigmoidEmax
from ppl_models.shapes.shape import Shape

LINEAR = ("e0", "emax", "size")


@dataclass(frozen=True)
class Groups:
    """Without groups, nothing varies."""

    column: str = ""
    labels: tuple[str, ...] = ()
    varied: tuple[str, ...] = ()
    centred: tuple[str, ...] = ()
    automatic: bool = False  # whether the data choose what is centred

    def block(self, name: str) -> str:
        return f"{name}_centred" if name in self.centred else f"{name}_z"

    def coordinates(self, name: str) -> list[str]:
        own = name if name in LINEAR else f"log_{name}"
        stem = own if name in self.centred else f"{name}_z"
        return [f"{stem}[{label}]" for label in self.labels]

    def blocks(self) -> dict[str, list[str]]:
        sds = {f"{name}_sd": [f"{name}_sd"] for name in self.varied}
        return sds | {self.block(name): self.coordinates(name) for name in self.varied}

    def priors(self, shared: Mapping[str, Prior]) -> dict[str, Prior]:
        """Of the coordinates."""
        own = {name: Latent(*shared[name].centre_and_spread) for name in self.centred}
        return {each: own.get(name, Normal(0, 1)) for name in self.varied for each in self.coordinates(name)}

    def derived_scales(self) -> dict[str, Scale]:
        """The groups' values that are not coordinates themselves."""
        derived = [name for name in self.varied if not (name in LINEAR and name in self.centred)]
        return {f"{name}[{label}]": "linear" if name in LINEAR else "log" for name in derived for label in self.labels}

    def shared(self, maths: Maths, parameter: Parameter, name: str) -> Array:
        """The mean of the groups' values."""
        return parameter(name) if name in LINEAR else maths.log(parameter(name))

    def values(self, maths: Maths, parameter: Parameter, name: str) -> Array:
        """Each group's, on the scale on which they are normal."""
        if name in self.centred:
            return parameter(self.block(name))
        return self.shared(maths, parameter, name) + parameter(f"{name}_sd") * parameter(self.block(name))

    def natural(self, maths: Maths, name: str, values: Array) -> Array:
        return values if name in LINEAR else maths.exp(values)

    def by_row(self, maths: Maths, parameter: Parameter, pick: Callable[[Array], Array]) -> Parameter:
        """The parameters as a declaration sees them. `pick` takes each row's own from the groups' values."""

        def of_each_row(name: str) -> Array:
            if name not in self.varied:
                return parameter(name)
            return self.natural(maths, name, pick(self.values(maths, parameter, name)))

        return of_each_row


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
        family = self.family
        own = declaration.binomial if family.discrete else declaration.normal
        likelihood = partial(by_name, family) if isinstance(family, NamedFamily) else own

        def of_arms(mean: Array, parameter: Parameter, arms: Mapping[str, Array]) -> Array:
            if "control" in arms:  # whose dose is 0, so that it stays off the curve
                mean = mean + arms["control"] * parameter("comparator")
            return likelihood(family.whitened(mean, arms), parameter, arms)

        return of_arms

    def declared(self, parameter: Parameter) -> Parameter:
        """The declarations call every curve's height `emax`."""
        return lambda name: parameter(self.shape.height if name == "emax" else name)

"""Priors, in the data's own units: the families that every library has, and the blocks that declarations take."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from statistics import NormalDist
from typing import ClassVar, Self

import numpy as np
import scipy

from ppl_models.core.errors import InputError
from ppl_models.core.maths import Array, Maths

Z95 = NormalDist().inv_cdf(0.975)
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)
WIDTHS = ("sd", "log_sd", "scale", "df", "a", "b", "shape", "rate", "projection")  # the arguments that are positive
Number = float | np.ndarray  # or one for each data set of a batch


@dataclass(frozen=True, repr=False)
class Prior:
    """A parameter is `centre + spread * z` for a standard `z`, or the exponential of that if positive."""

    family: ClassVar[str]
    shared: ClassVar[bool] = False  # whether the backends all take its `log_density`, for want of their own

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            least = 0 if name in WIDTHS else -math.inf
            numeric = isinstance(value, Real | np.ndarray)
            if not numeric or not np.all((value > least) & (value < math.inf)):
                need = "a positive number" if least == 0 else "a finite number"
                raise InputError(f"The {name} of a {self.family} prior must be {need}, not {value!r}.")

    @property
    def plain(self) -> Prior:
        """Without any account of where it came from."""
        return self

    @property
    def bounds(self) -> tuple[float, float]:
        return -math.inf, math.inf

    @property
    def positive(self) -> bool:
        return self.bounds[0] >= 0

    @property
    def centre_and_spread(self) -> tuple[Number, Number]:
        """The last two fields, for a location-scale family."""
        *_, centre, spread = vars(self).values()
        return centre, spread

    def rescaled(self, factor: float) -> Self:
        """With its last field, which is its width, multiplied."""
        *_, (name, width) = vars(self).items()
        return replace(self, **{name: factor * width})

    def distribution(self) -> scipy.stats.rv_frozen:
        """The prior as a SciPy distribution."""
        raise undeclared(self, "SciPy")

    def log_density(self, maths: Maths, x: Array) -> Array:
        """Within its bounds."""
        raise undeclared(self, "arithmetic")

    def __format__(self, spec: str) -> str:
        return f"{self.family}({', '.join(format(float(value), spec) for value in vars(self).values())})"

    def __repr__(self) -> str:
        return format(self)


@dataclass(frozen=True, repr=False)
class Normal(Prior):
    """A normal prior."""

    family = "normal"
    mean: Number
    sd: Number

    def distribution(self) -> scipy.stats.rv_frozen:
        return scipy.stats.norm(self.mean, self.sd)

    def log_density(self, maths: Maths, x: Array) -> Array:
        return -(((x - self.mean) / self.sd) ** 2) / 2 - math.log(self.sd) - LOG_ROOT_2PI


@dataclass(frozen=True, repr=False)
class LogNormal(Prior):
    """A prior under which the log of the parameter is normal."""

    family, bounds = "lognormal", (0, math.inf)
    log_mean: Number
    log_sd: Number

    def distribution(self) -> scipy.stats.rv_frozen:
        return scipy.stats.lognorm(self.log_sd, scale=np.exp(self.log_mean))

    def log_density(self, maths: Maths, x: Array) -> Array:
        return Normal(self.log_mean, self.log_sd).log_density(maths, maths.log(x)) - maths.log(x)


@dataclass(frozen=True, repr=False)
class HalfNormal(Prior):
    """The positive half of normal(0, scale)."""

    family, bounds = "halfnormal", (0, math.inf)
    scale: Number

    @property
    def centre_and_spread(self) -> tuple[Number, Number]:
        return np.log(self.scale), 1.0

    def distribution(self) -> scipy.stats.rv_frozen:
        return scipy.stats.halfnorm(scale=self.scale)

    def log_density(self, maths: Maths, x: Array) -> Array:
        return Normal(0, self.scale).log_density(maths, x) + math.log(2)


@dataclass(frozen=True, repr=False)
class StudentT(Prior):
    """A Student-t prior: heavier tails than the normal."""

    family = "student_t"
    df: Number
    location: Number
    scale: Number

    def distribution(self) -> scipy.stats.rv_frozen:
        return scipy.stats.t(self.df, self.location, self.scale)

    def log_density(self, maths: Maths, x: Array) -> Array:
        df, t = float(self.df), (x - self.location) / self.scale
        peak = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - math.log(self.scale * math.sqrt(df * math.pi))
        return peak - (df + 1) / 2 * maths.log(1 + t * t / df)


@dataclass(frozen=True, repr=False)
class Latent(Normal):
    """Marks a parameter whose prior depends on others, so that the declarations state it themselves.

    The fields only tell the engines roughly where it lies.
    """

    family = "latent"


def undeclared(prior: Prior, library: str) -> InputError:
    return InputError(f"A {prior.family} prior is not declared in {library}.")


@dataclass(frozen=True)
class Range:
    """What an expert says: the parameter is 95% sure to lie in this range, and perhaps its median.

    It becomes a lognormal prior on a positive parameter and a normal prior on any other.
    """

    lower: float
    upper: float
    median: float | None = None

    def __post_init__(self) -> None:
        ends = [self.lower, self.upper] if self.median is None else [self.lower, self.median, self.upper]
        if not (np.isfinite(ends).all() and (np.diff(ends) > 0).all()):
            raise InputError(f"{self} needs finite numbers with lower < median < upper.")

    def __str__(self) -> str:
        median = "" if self.median is None else f", median={self.median}"
        return f"range({self.lower}, {self.upper}{median})"

    def prior(self, positive: bool) -> Prior:
        """The prior with this median that puts 95% of its mass in the range."""
        if positive and self.lower <= 0:
            raise InputError(f"{self} must lie above zero, since the parameter is positive.")
        forth, back, family = (math.log, math.exp, LogNormal) if positive else (float, float, Normal)
        lower, upper = forth(self.lower), forth(self.upper)
        middle, half = (lower + upper) / 2, (upper - lower) / 2
        if self.median is None:
            return family(middle, half / Z95)
        offset = (forth(self.median) - middle) / half
        if abs(offset) > 1 / 3:
            raise InputError(
                f"No {family.family} prior is close to {self}: that range has its middle at "
                f"{back(middle):.3g}. Move the median or an end, or leave the median out."
            )
        cdf = NormalDist().cdf
        sd = scipy.optimize.brentq(lambda sd: cdf((1 - offset) / sd) - cdf((-1 - offset) / sd) - 0.95, 0.1, 1)
        return family(forth(self.median), sd * half)


Stated = Prior | Range | float


@dataclass(frozen=True)
class Block:
    """A vector in a model's formula, such as the coefficients. A number in place of a prior fixes an entry."""

    name: str
    priors: Mapping[str, Prior | float]
    vector: bool = False  # even if its one entry, which the user named, has the block's own name

    @property
    def scalar(self) -> bool:
        return not self.vector and list(self.priors) == [self.name]

    @cached_property
    def sites(self) -> dict[str, dict[str, Prior]]:
        """The free entries by family: one vector variable is far faster than many scalar ones.

        An entry with a shared prior is a site to itself.
        """
        families: dict[str, dict[str, Prior]] = {}
        for at, (name, prior) in enumerate(self.priors.items()):
            if isinstance(prior, Prior):
                families.setdefault(f"{prior.family}_{at}" if prior.shared else prior.family, {})[name] = prior
        if len(families) == 1:
            return {self.name: families.popitem()[1]}
        return {f"{self.name}_{family}": priors for family, priors in families.items()}

    @cached_property
    def fixed(self) -> dict[str, float]:
        return {name: value for name, value in self.priors.items() if not isinstance(value, Prior)}

    @cached_property
    def order(self) -> list[int]:
        """Where each entry stands once the sites, and then the fixed values, are joined end to end."""
        joined = [name for priors in self.sites.values() for name in priors] + list(self.fixed)
        return [joined.index(name) for name in self.priors]


def arguments(priors: Mapping[str, Prior]) -> list[list[float]]:
    """The arguments of priors of one family, a list for each argument."""
    rows = [[float(value) for value in vars(prior).values()] for prior in priors.values()]
    return [list(column) for column in zip(*rows, strict=True)]

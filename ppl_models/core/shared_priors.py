"""Priors whose density is written once, for every backend: bounded ones, mixtures, and those of a logit or a log."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy

from ppl_models.core.errors import InputError
from ppl_models.core.maths import NUMPY, Array, Maths, Parameter
from ppl_models.core.priors import Z95, Prior, StudentT
from ppl_models.core.summaries import INTERVAL, quietly

# Of log(ed50 / projection) and log hill, over many programmes: the defaults of `emaxPrior.control` in clinDR.
META_DF, META_ED50_SCALE, META_HILL_SCALE, META_CORRELATION = 5, 1.73, 0.425, -0.45


@dataclass(frozen=True, repr=False)
class Shared(Prior):
    """Engines move in a coordinate `u`, which may be any number however the parameter is bounded."""

    shared = True

    def value(self, maths: Maths, u: Array) -> Array:
        lower, upper = self.bounds
        if math.isfinite(lower):
            return lower + ((upper - lower) * maths.sigmoid(u) if math.isfinite(upper) else maths.exp(u))
        return upper - maths.exp(-u) if math.isfinite(upper) else u

    def coordinate(self, maths: Maths, x: Array) -> Array:
        lower, upper = self.bounds
        if math.isfinite(lower):
            return maths.log(x - lower) - (maths.log(upper - x) if math.isfinite(upper) else 0)
        return -maths.log(upper - x) if math.isfinite(upper) else x

    def log_density_at(self, maths: Maths, u: Array) -> Array:
        """Of the coordinate, so with the Jacobian."""
        lower, upper = self.bounds
        if math.isfinite(lower) and math.isfinite(upper):
            log_slope = math.log(upper - lower) - maths.softplus(u) - maths.softplus(-u)
        else:
            log_slope = u if math.isfinite(lower) else -u if math.isfinite(upper) else 0
        return self.log_density(maths, self.value(maths, u)) + log_slope

    @property
    def centre_and_spread(self) -> tuple[float, float]:
        return _centre_and_spread(self)


@lru_cache
def _centre_and_spread(prior: Shared) -> tuple[float, float]:
    """Of its coordinate. A very vague prior's quantiles overflow, and say nothing."""
    lower, centre, upper = quietly(prior.coordinate, NUMPY, prior.distribution().ppf([INTERVAL[0], 0.5, INTERVAL[1]]))
    return (float(centre), float(upper - lower) / (2 * Z95)) if np.isfinite([lower, upper]).all() else (0.0, 10.0)


class Bounded(Shared):
    lower: float
    upper: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.lower < self.upper:
            raise InputError(f"{self} needs its lower bound below its upper one.")

    @property
    def bounds(self) -> tuple[float, float]:
        return self.lower, self.upper


@dataclass(frozen=True, repr=False)
class Uniform(Bounded):
    """A uniform prior."""

    family = "uniform"
    lower: float
    upper: float

    def distribution(self) -> scipy.stats.rv_frozen:
        return scipy.stats.uniform(self.lower, self.upper - self.lower)

    def log_density(self, maths: Maths, x: Array) -> Array:
        return 0 * x - math.log(self.upper - self.lower)


@dataclass(frozen=True, repr=False)
class Beta(Bounded):
    """A beta prior, stretched over the range from `lower` to `upper`."""

    family = "beta"
    a: float
    b: float
    lower: float = 0
    upper: float = 1

    def distribution(self) -> scipy.stats.rv_frozen:
        return scipy.stats.beta(self.a, self.b, self.lower, self.upper - self.lower)

    def log_density(self, maths: Maths, x: Array) -> Array:
        a, b = self.a, self.b
        constant = (
            math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) - (a + b - 1) * math.log(self.upper - self.lower)
        )
        return constant + (a - 1) * maths.log(x - self.lower) + (b - 1) * maths.log(self.upper - x)

    def __format__(self, spec: str) -> str:
        numbers = (self.a, self.b) if self.bounds == (0, 1) else (self.a, self.b, *self.bounds)
        return f"beta({', '.join(format(float(each), spec) for each in numbers)})"


@dataclass(frozen=True, repr=False)
class Gamma(Shared):
    """A gamma prior, whose mean is `shape / rate`."""

    family, bounds = "gamma", (0, math.inf)
    shape: float
    rate: float

    def distribution(self) -> scipy.stats.rv_frozen:
        return scipy.stats.gamma(self.shape, scale=1 / self.rate)

    def log_density(self, maths: Maths, x: Array) -> Array:
        constant = self.shape * math.log(self.rate) - math.lgamma(self.shape)
        return constant + (self.shape - 1) * maths.log(x) - self.rate * x


@dataclass(frozen=True)
class Distribution:
    """As much of a SciPy distribution as is used, for a prior that SciPy lacks."""

    prior: Prior
    cdf: Callable[[np.ndarray], np.ndarray]
    ppf: Callable[[np.ndarray], np.ndarray]

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        lower, upper = self.prior.bounds
        return np.where((lower < x) & (x < upper), quietly(self.prior.log_density, NUMPY, x), -np.inf)

    def rvs(self, size: int | tuple[int, ...], random_state: np.random.Generator) -> np.ndarray:
        return self.ppf(random_state.random(size))


@dataclass(frozen=True, repr=False)
class Mixture(Shared):
    """A mixture of `priors` with these `weights`, which add up to 1."""

    family = "mixture"
    weights: Sequence[float]
    priors: Sequence[Prior]

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", tuple(map(float, self.weights)))  # so that it can be hashed
        object.__setattr__(self, "priors", tuple(self.priors))
        if not (len(self.weights) == len(self.priors) > 0 and all(isinstance(each, Prior) for each in self.priors)):
            raise InputError("A mixture needs a weight for each of its priors, and none may be a range or a number.")
        if not (min(self.weights) > 0 and abs(sum(self.weights) - 1) <= 0.011):
            raise InputError(f"The weights of a mixture must be positive and add up to 1, unlike those of {self}.")
        if len({each.bounds for each in self.priors}) > 1:
            raise InputError(f"The priors of a mixture must have the same bounds, unlike those of {self}.")

    @property
    def bounds(self) -> tuple[float, float]:
        return self.priors[0].bounds

    @property
    def shares(self) -> list[float]:
        """The weights without their rounding."""
        return [weight / sum(self.weights) for weight in self.weights]

    def distribution(self) -> Distribution:
        parts = [each.distribution() for each in self.priors]

        def cdf(x: np.ndarray) -> np.ndarray:
            return np.tensordot(self.shares, [each.cdf(x) for each in parts], 1)

        def ppf(shares: np.ndarray) -> np.ndarray:
            """By bisection, between the parts' own quantiles."""
            own = [each.ppf(shares) for each in parts]
            low, high = np.min(own, axis=0), np.max(own, axis=0)
            for _ in range(50):
                below = cdf(middle := (low + high) / 2) < shares
                low, high = np.where(below, middle, low), np.where(below, high, middle)
            return high

        return Distribution(self, cdf, ppf)

    def log_density(self, maths: Maths, x: Array) -> Array:
        terms = [
            math.log(share) + each.log_density(maths, x) for share, each in zip(self.shares, self.priors, strict=True)
        ]
        total = terms[0]
        for term in terms[1:]:
            total = maths.larger(total, term) + maths.softplus(-abs(total - term))
        return total

    def __format__(self, spec: str) -> str:
        parts = (f"{weight:{spec}} * {prior:{spec}}" for weight, prior in zip(self.weights, self.priors, strict=True))
        return f"mixture({', '.join(parts)})"


@dataclass(frozen=True, repr=False)
class OnLink(Shared):
    """The prior of a rate's logit or log, given that of the rate."""

    family = "link"
    link: str
    rate: Prior

    def __post_init__(self) -> None:
        most, advice = (1, "between 0 and 1, as a beta does") if self.link == "logit" else (math.inf, "above 0")
        if not (isinstance(self.rate, Prior) and self.rate.positive and self.rate.bounds[1] <= most):
            raise InputError(f"The prior of a rate must lie {advice}, and {self.rate} does not.")

    def _of_rate(self, rate: Array) -> np.ndarray:
        return quietly(NUMPY.logit if self.link == "logit" else np.log, np.asarray(rate, float))

    def _rate(self, maths: Maths, x: Array) -> Array:
        return maths.sigmoid(x) if self.link == "logit" else maths.exp(x)

    @property
    def bounds(self) -> tuple[float, float]:
        lower, upper = self._of_rate(self.rate.bounds).tolist()
        return lower, upper

    def distribution(self) -> Distribution:
        rate = self.rate.distribution()
        return Distribution(self, lambda x: rate.cdf(self._rate(NUMPY, x)), lambda p: self._of_rate(rate.ppf(p)))

    def log_density(self, maths: Maths, x: Array) -> Array:
        log_slope = -maths.softplus(x) - maths.softplus(-x) if self.link == "logit" else x
        return self.rate.log_density(maths, self._rate(maths, x)) + log_slope

    def __format__(self, spec: str) -> str:
        return f"{self.link}({self.rate:{spec}})"


@dataclass(frozen=True, repr=False)
class MetaAnalytic(Shared):
    """The published prior of `ed50`, given a projection of it. Unless `hill` has another, it is theirs jointly."""

    family, bounds = "meta_analytic", (0, math.inf)
    projection: float

    @property
    def of_log(self) -> StudentT:
        return StudentT(META_DF, math.log(self.projection), META_ED50_SCALE)

    def standard(self, maths: Maths, x: Array) -> Array:
        return (maths.log(x) - self.of_log.location) / self.of_log.scale

    def distribution(self) -> Distribution:
        logs = self.of_log.distribution()
        return Distribution(self, lambda x: logs.cdf(np.log(x)), lambda shares: np.exp(logs.ppf(shares)))

    def log_density(self, maths: Maths, x: Array) -> Array:
        return self.of_log.log_density(maths, maths.log(x)) - maths.log(x)


@dataclass(frozen=True, repr=False)
class MetaAnalyticHill(MetaAnalytic):
    """The margin of `hill`."""

    @property
    def of_log(self) -> StudentT:
        return StudentT(META_DF, 0, META_HILL_SCALE)


@dataclass(frozen=True)
class Dependence:
    """What the joint meta-analytic prior has beyond its two margins."""

    ed50: MetaAnalytic
    hill: MetaAnalytic

    @classmethod
    def among(cls, priors: Mapping[str, Prior | float]) -> Dependence | None:
        ed50, hill = priors.get("ed50"), priors.get("hill")
        return cls(ed50, hill) if isinstance(ed50, MetaAnalytic) and isinstance(hill, MetaAnalytic) else None

    def _given(self, maths: Maths, ed50: Array) -> tuple[Array, Array]:
        """Standardised log hill is then a Student-t with this centre and scale, and one more degree of freedom."""
        t = self.ed50.standard(maths, ed50)
        return META_CORRELATION * t, ((META_DF + t * t) / (META_DF + 1) * (1 - META_CORRELATION**2)) ** 0.5

    def log_density(self, maths: Maths, parameter: Parameter) -> Array:
        (centre, scale), t = self._given(maths, parameter("ed50")), self.hill.standard(maths, parameter("hill"))
        conditional = StudentT(META_DF + 1, 0, 1).log_density(maths, (t - centre) / scale) - maths.log(scale)
        return conditional - StudentT(META_DF, 0, 1).log_density(maths, t)

    def draw_hill(self, ed50: np.ndarray, random: np.random.Generator) -> np.ndarray:
        centre, scale = self._given(NUMPY, ed50)
        return np.exp(META_HILL_SCALE * (centre + scale * random.standard_t(META_DF + 1, ed50.shape)))

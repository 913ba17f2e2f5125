"""What a family of outcomes does: it reads, reduces, scores and simulates them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ppl_models.core import NUMPY, Array, InputError, Maths, Parameter, Prior
from ppl_models.data.columns import Columns
from ppl_models.data.rows import COMMON, Arrays, moments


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


@dataclass(frozen=True)
class Outcome:
    """The columns that hold it."""

    response: str | None = None
    se: str | None = None
    sd: str | None = None
    n: str | None = None
    events: str | None = None
    trials: str | None = None
    weights: str | None = None  # frequencies of a binary outcome
    success: str | None = None  # not a column, but one of its labels
    exposure: str | None = None
    correlated: bool = False  # whether the responses come with a `covariance`

    @property
    def name(self) -> str:
        return str(self.events if self.response is None else self.response)

    @property
    def mean_name(self) -> str:
        """Of what the curve describes."""
        return f"{self.name} / {self.exposure}" if self.exposure else self.name

    @property
    def _named(self) -> dict[str, str]:
        return {key: column for key, column in vars(self).items() if isinstance(column, str) and key != "success"}

    @property
    def form(self) -> set[str]:
        """The keys that choose a family."""
        return self._named.keys() - {"weights"} | ({"covariance"} if self.correlated else set())

    @property
    def columns(self) -> list[str]:
        return list(self._named.values())

    @property
    def has_errors(self) -> bool:
        """Whether the rows are estimates whose errors are known."""
        return self.se is not None or self.correlated

    @property
    def size(self) -> str | None:
        """The column that says how many subjects a row stands for."""
        return self.trials or self.weights or self.n

    @property
    def yielded(self) -> list[str]:
        """Those that a trial yields, and so that its design lacks."""
        return [column for column in (self.response, self.sd, self.events) if column is not None]


@dataclass(frozen=True)
class Observations(ABC):
    """The distribution of each row at some parameter values. Arrays have shape (dataset, row, draw)."""

    linear: np.ndarray  # the mean, on the link's scale
    rows: Arrays

    @abstractmethod
    def totals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's outcome, mean and variance, weighted so that they add up over rows."""

    @abstractmethod
    def log_likelihood(self) -> np.ndarray: ...

    @abstractmethod
    def tails(self) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities of an outcome as low as the row's, and as high."""

    @abstractmethod
    def simulate(self, random: np.random.Generator) -> Arrays:
        """The rows' arrays that a new trial would change."""

    def for_checks(self) -> Observations:
        """Rows that are independent and have light tails, as the checks of fit take them to be."""
        return self

    def nearly_normal(self) -> np.ndarray:
        """Which rows of a single data set have residuals that a chi-square test can judge."""
        return np.zeros(self.linear.shape[1], bool)

    def new_totals(self, random: np.random.Generator, mean: Array, variance: Array, weight: Array) -> np.ndarray:
        """Of bins of rows, from their summed means, variances and weights."""
        return random.normal(mean, variance**0.5)


@dataclass(frozen=True)
class Family(ABC):
    """The defaults suit one response a row, which is not reduced. A reduction's rows are called arms."""

    forms: ClassVar[tuple[set[str], ...]] = ({"response"},)  # the sets of keys that it reads
    link: ClassVar[Link] = IDENTITY
    discrete: ClassVar[bool] = False
    is_gaussian: ClassVar[bool] = False  # whether the working response and its precision are exactly the likelihood
    outcome: Outcome

    @property
    def has_sigma(self) -> bool:
        """Whether the subjects are normal around their means, with a parameter for their one sd."""
        return False

    @property
    def one_scatter(self) -> bool:
        """Whether it takes the response to scatter alike at every dose."""
        return self.has_sigma

    def blocks(self) -> dict[str, list[str]]:
        """Its own parameters, as the vectors that its formulas take."""
        return {name: [name] for name in self.default_priors(1.0)}

    def default_priors(self, scale: float | np.ndarray) -> dict[str, Prior]:
        """Of its own parameters, which are positive. `scale` is that of `centre_and_scale`."""
        return {}

    def descriptions(self) -> dict[str, str]:
        """The same in words."""
        unit = " at a scale of 1" if self.link is IDENTITY else ""
        return {name: f"{prior}{unit}" for name, prior in self.default_priors(1.0).items()}

    def read(self, table: Columns) -> Arrays:
        """The arrays that `data.rows` describes, of one table and but for `x`."""
        values = table.counts(self.outcome.name, 0) if self.discrete else table[self.outcome.name]
        ones = np.ones(len(values))
        return {"outcome": values, "weight": ones, "subjects": ones, "informative": ones > 0}

    def check(self, rows: Arrays) -> None:
        """Refuse the rows of one table, with their doses, if it cannot be fitted to them."""
        return

    def centre_and_scale(self, rows: Arrays, stated: Mapping[str, Prior | float]) -> tuple[np.ndarray, np.ndarray]:
        """Of each data set's outcomes on the link's scale, which default priors follow."""
        centre, sd = moments(self.working_response(rows)[0], rows["weight"])
        if self.link is IDENTITY and not sd.all():
            raise InputError(f"Column {self.outcome.name!r} is constant.")
        return centre, sd if self.link is IDENTITY else np.ones_like(sd)

    def reduce(self, rows: Arrays) -> Arrays:
        """What the declarations read: each arm's `outcome` and `weight`, any `x`, and what its rows have in common.

        A parameter that the data fix is found here too.
        """
        return {name: rows[name] for name in (*COMMON, "x", "outcome", "weight") if np.size(rows.get(name, ()))}

    def whitened(self, linear: Array, arms: Mapping[str, Array]) -> Array:
        """The arms' means, changed as their outcomes were to make them independent."""
        return linear

    def remainder(self, maths: Maths, arms: Mapping[str, Array], parameter: Parameter) -> Array:
        """The log likelihood of the rows, less that of the arms."""
        return 0.0

    def working_response(self, arms: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """A rough outcome on the link's scale, and its precision. Only starts, scales and speed depend on them."""
        return self.link.forward(NUMPY, arms["outcome"] + 0.5 * self.discrete), arms["weight"]

    def working_variance(self, parameter: Parameter) -> Array:
        """Of a working response with a precision of 1."""
        return 1.0

    def weighted(self, values: Array, arms: Mapping[str, Array], parameter: Parameter) -> Array:
        """One for each arm, times the working response's `precision`."""
        return arms["precision"] * values

    def is_nearly_linear(self, arms: Arrays) -> bool:
        """Whether a straight line through the working response comes close to the fit."""
        return False

    def residuals(self, arms: Arrays, linear: np.ndarray, slopes: list[float]) -> np.ndarray:
        """Of one data set. A classical fit makes the sum of their squares least."""
        observed, precision = self.working_response({name: each[None] for name, each in arms.items()})
        return np.sqrt(precision[0]) * (observed[0] - linear)

    @abstractmethod
    def observations(self, linear: np.ndarray, rows: Arrays, parameter: Parameter) -> Observations: ...

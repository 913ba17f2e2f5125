"""A normal response: of subjects, or as the means of arms with their `se`, or with their `sd` and `n`.

A row's mean has variance sigma² / `weight`, and its subjects' squares around it add up to `within`. With standard
errors, sigma is 1.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy

from ppl_models.core import Array, HalfNormal, InputError, Maths, Parameter, Prior
from ppl_models.data.columns import Columns
from ppl_models.data.rows import Arms, Arrays, moments
from ppl_models.families.family import Family, Observations


class Response(Family):
    """A continuous one, in any of those forms."""

    def read(self, table: Columns) -> Arrays:
        rows = super().read(table) | {"within": np.zeros(len(table.index))}
        se, sd, n = self.outcome.se, self.outcome.sd, self.outcome.n
        if se:
            table.require(se, table[se] > 1e-100, "a positive standard error")
            rows |= {"weight": table[se] ** -2, "informative": _informative(rows["outcome"], table[se])}
        if sd and n:
            table.require(sd, table[sd] >= 0, "a standard deviation, which is never negative")
            sizes = table.counts(n, 1)
            rows |= {"weight": sizes, "subjects": sizes, "within": (sizes - 1) * table[sd] ** 2}
        return rows

    def centre_and_scale(self, rows: Arrays, stated: Mapping[str, Prior | float]) -> tuple[np.ndarray, np.ndarray]:
        """The subjects' mean and total sd."""
        counted = rows["subjects"] * rows["informative"]
        centre, between = moments(rows["outcome"], counted)
        subjects = counted.sum(1)
        variance = between**2 + rows["within"].sum(1) / (subjects - 1)
        if self.outcome.has_errors:
            variance += (counted / np.where(rows["weight"] > 0, rows["weight"], 1)).sum(1) / subjects
            if isinstance(placebo := stated.get("e0"), float):  # differences from it may all lie far off, and close
                variance += (centre - placebo) ** 2
        elif isinstance(sigma := stated.get("sigma"), float):
            variance = np.maximum(variance, sigma**2)  # a small trial may happen not to show the noise
        if not variance.all():
            name = self.outcome.name
            raise InputError(f"Column {name!r} is constant, so sigma cannot be estimated. If it is known, fix it.")
        return centre, np.sqrt(variance)

    def is_nearly_linear(self, arms: Arrays) -> bool:
        return True


class Normal(Response):
    forms: ClassVar[tuple[set[str], ...]] = ({"response"}, {"response", "se"}, {"response", "sd", "n"})
    is_gaussian = True

    @property
    def has_sigma(self) -> bool:
        return not self.outcome.has_errors

    def default_priors(self, scale: float | np.ndarray) -> dict[str, Prior]:
        return {"sigma": HalfNormal(scale)} if self.has_sigma else {}

    def descriptions(self) -> dict[str, str]:
        return {"sigma": "halfnormal(1 × sd of the response)"} if self.has_sigma else {}

    def reduce(self, rows: Arrays) -> Arrays:
        """Sufficient statistics. Within arms, the sum of squares is |scatter_y - scatter_x @ coefficients|²."""
        gathered, weight = Arms(rows), rows["weight"]
        arms = gathered.design() | {"outcome": gathered.mean(rows["outcome"])}
        columns = np.dstack([rows["x"], rows["outcome"]])
        means = np.dstack([arms[name] for name in ("x", "outcome") if name in arms])
        deviations = np.sqrt(weight)[..., None] * (columns - np.take_along_axis(means, rows["arm"][..., None], 1))
        reported = np.zeros_like(deviations[:, :1])
        reported[:, 0, -1] = np.sqrt(rows["within"].sum(1))
        scatter = np.asarray(np.linalg.qr(np.concatenate([deviations, reported], axis=1), mode="r"))
        if "x" in arms:
            arms["scatter_x"] = scatter[..., :-1]
        if not self.has_sigma:
            arms["sigma"] = np.ones(len(weight))

        count = (arms["weight"] > 0).sum(1)
        precision = np.divide(weight, rows["subjects"], out=np.ones_like(weight), where=weight > 0)
        of_rows = np.log(precision).sum(1) - rows["subjects"].sum(1) * np.log(2 * np.pi)
        of_arms = np.log(np.where(arms["weight"] > 0, arms["weight"], 1)).sum(1) - count * np.log(2 * np.pi)
        arms |= {"count": count.astype(float), "normaliser": of_arms / 2, "scatter_y": scatter[..., -1]}
        return arms | {"freedom": rows["subjects"].sum(1) - count, "constant": (of_rows - of_arms) / 2}

    def remainder(self, maths: Maths, arms: Mapping[str, Array], parameter: Parameter) -> Array:
        within = arms["scatter_y"] - arms["scatter_x"] @ parameter("covariates") if "x" in arms else arms["scatter_y"]
        squares, sigma = maths.total(within * within), parameter("sigma")
        return arms["constant"] - arms["freedom"] * maths.log(sigma) - squares / (2 * sigma * sigma)

    def working_variance(self, parameter: Parameter) -> Array:
        return parameter("sigma") ** 2

    def residuals(self, arms: Arrays, linear: np.ndarray, slopes: list[float]) -> np.ndarray:
        within = arms["scatter_x"] @ slopes - arms["scatter_y"] if slopes else arms["scatter_y"]
        return np.concatenate([super().residuals(arms, linear, slopes), within])

    def observations(self, linear: np.ndarray, rows: Arrays, parameter: Parameter) -> Observations:
        return NormalRows(linear, rows, parameter("sigma") if self.has_sigma else np.ones_like(linear[:, :1]))


def _informative(mean: np.ndarray, se: np.ndarray) -> np.ndarray:
    """False for an arm whose error dwarfs both the best arms' and the whole range of the response."""
    second_best = np.sort(se)[:2].max()
    precise = se <= 10 * second_best
    return precise | (se <= 2 * np.ptp(mean[precise]))


@dataclass(frozen=True)
class NormalRows(Observations):
    sigma: np.ndarray

    def totals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        weight = self.rows["weight"]
        return weight * self.rows["outcome"], weight * self.linear, weight * self.sigma**2

    def log_likelihood(self) -> np.ndarray:
        weight, subjects = self.rows["weight"], self.rows["subjects"]
        squares = self.rows["within"] + weight * (self.rows["outcome"] - self.linear) ** 2
        variance = self.sigma**2 * subjects / weight
        return -subjects / 2 * np.log(2 * np.pi * variance) - squares / (2 * self.sigma**2)

    def tails(self) -> tuple[np.ndarray, np.ndarray]:
        z = (self.rows["outcome"] - self.linear) * np.sqrt(self.rows["weight"]) / self.sigma
        return scipy.special.ndtr(z), scipy.special.ndtr(-z)

    def simulate(self, random: np.random.Generator) -> Arrays:
        outcome = random.normal(self.linear, self.sigma / np.sqrt(self.rows["weight"]))
        within = random.gamma((self.rows["subjects"] - 1) / 2, 2 * self.sigma**2, outcome.shape)
        return {"outcome": outcome, "within": within}

    def nearly_normal(self) -> np.ndarray:
        return np.ones(self.linear.shape[1], bool)

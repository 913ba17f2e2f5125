"""The distribution of each row given the parameters, for predictive checks and simulation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import expit, log_expit
from torch import Tensor

from ppl_models.models.arrays import Arrays, log_ways
from ppl_models.models.regression import Regression


@dataclass(frozen=True)
class Observations:
    """Arrays of shape (dataset, row, draw). `sigma` is None for events of trials."""

    location: np.ndarray
    sigma: np.ndarray | None
    rows: Arrays

    @classmethod
    def at(cls, problem: Regression, values: Tensor, chosen: Any = slice(None)) -> "Observations":
        location, sigma = problem.predict(problem.as_blocks(values), chosen)
        rows = {name: array[:, chosen, None] for name, array in problem.rows.items()}
        return cls(location.numpy(), None if sigma is None else sigma.numpy(), rows)

    def totals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's outcome, mean and variance, weighted so that they add up over rows."""
        outcome, weight = self.rows["outcome"], self.rows["weight"]
        if self.sigma is None:
            p = expit(self.location)
            return outcome, weight * p, weight * p * (1 - p)
        return weight * outcome, weight * self.location, weight * self.sigma**2

    def log_likelihood(self) -> np.ndarray:
        outcome, weight = self.rows["outcome"], self.rows["weight"]
        if self.sigma is None:
            failures = weight - outcome
            return log_ways(outcome, weight) + weight * log_expit(self.location) - failures * self.location
        subjects = self.rows["subjects"]
        squares = self.rows["within"] + weight * (outcome - self.location) ** 2
        variance = self.sigma**2 * subjects / weight
        return -subjects / 2 * np.log(2 * np.pi * variance) - squares / (2 * self.sigma**2)

    def simulate(self, random: np.random.Generator) -> Arrays:
        """New outcomes for the rows."""
        weight = self.rows["weight"]
        if self.sigma is None:
            return {"outcome": random.binomial(weight.astype(np.int64), expit(self.location)).astype(float)}
        outcome = random.normal(self.location, self.sigma / np.sqrt(weight))
        within = random.gamma((self.rows["subjects"] - 1) / 2, 2 * self.sigma**2, outcome.shape)
        return {"outcome": outcome, "within": within}


def simulate_trials(batch: Regression, truths: Tensor, random: np.random.Generator) -> Regression:
    """The batch with new outcomes, each data set's drawn at its own parameters (dataset, parameter, 1)."""
    simulated = Observations.at(batch, truths).simulate(random)
    return batch.changed(rows=batch.rows | {name: array[..., 0] for name, array in simulated.items()})


def spread_out(values: Tensor, count: int) -> Tensor:
    """Up to `count` evenly spaced draws along the last dimension."""
    total = values.shape[-1]
    return values[..., torch.linspace(0, total - 1, min(count, total)).long()]


def bins(values: np.ndarray, most: int = 10) -> np.ndarray:
    """A bin number for each row: by label, by value if there are few, or else by quantile."""
    if values.dtype.kind in "OU":
        return pd.factorize(values)[0]
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) <= 1.5 * most:
        return codes
    edges = np.quantile(values, np.linspace(0, 1, most + 1)[1:-1])
    return np.unique(edges.searchsorted(values), return_inverse=True)[1]

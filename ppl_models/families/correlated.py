"""Estimates that are jointly normal, with a known covariance.

Its `whitening` W turns them into independent ones with a variance of 1, and the declarations' normal likelihood then
compares W y with W mean. A row's `weight` is 1 over its own variance.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ppl_models.core import Array, Maths, Parameter
from ppl_models.data.columns import Columns
from ppl_models.data.rows import Arrays
from ppl_models.families.family import Family, Observations
from ppl_models.families.normal import Normal, NormalRows


@dataclass(frozen=True, eq=False)
class Correlated(Normal):
    forms = ({"response", "covariance"},)
    matrix: np.ndarray | None = None  # in the order of the rows, once they are known

    def read(self, table: Columns) -> Arrays:
        assert self.matrix is not None
        whitening = np.linalg.inv(np.linalg.cholesky(self.matrix))
        return super().read(table) | {"weight": 1 / self.matrix.diagonal(), "whitening": whitening}

    def reduce(self, rows: Arrays) -> Arrays:
        whitening, ones = rows["whitening"], np.ones_like(rows["weight"])
        arms = Family.reduce(self, rows) | {"estimate": rows["outcome"], "whitening": whitening, "weight": ones}
        arms |= {"outcome": np.matmul(whitening, rows["outcome"][..., None])[..., 0], "sigma": ones[:, 0]}
        arms["inverse"] = whitening.swapaxes(1, 2) @ whitening
        constant = np.log(whitening.diagonal(axis1=1, axis2=2)).sum(1)
        return arms | {"count": ones.sum(1), "normaliser": -ones.sum(1) * np.log(2 * np.pi) / 2, "constant": constant}

    def whitened(self, linear: Array, arms: Mapping[str, Array]) -> Array:
        return arms["whitening"] @ linear

    def remainder(self, maths: Maths, arms: Mapping[str, Array], parameter: Parameter) -> Array:
        return arms["constant"]

    def working_response(self, arms: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """Each estimate's precision, given the others."""
        return arms["estimate"], arms["inverse"].diagonal(axis1=-2, axis2=-1).copy()

    def weighted(self, values: Array, arms: Mapping[str, Array], parameter: Parameter) -> Array:
        return arms["inverse"] @ values

    def residuals(self, arms: Arrays, linear: np.ndarray, slopes: list[float]) -> np.ndarray:
        return arms["outcome"] - self.whitened(linear, arms)

    def observations(self, linear: np.ndarray, rows: Arrays, parameter: Parameter) -> Observations:
        return CorrelatedRows(linear, rows, np.ones_like(linear[:, :1]))


class CorrelatedRows(NormalRows):
    """A row's log likelihood is that given the other rows, as leaving it out needs. So they do not add up."""

    @property
    def whitening(self) -> np.ndarray:
        return self.rows["whitening"][:, :, 0]

    def _given(self, pull: np.ndarray, precision: np.ndarray) -> NormalRows:
        """The rows as independent ones, whose residuals times their precisions are `pull`."""
        return NormalRows(self.rows["outcome"] - pull / precision, self.rows | {"weight": precision}, self.sigma)

    def _standard(self) -> np.ndarray:
        return self.whitening @ (self.rows["outcome"] - self.linear)

    def log_likelihood(self) -> np.ndarray:
        pull = self.whitening.swapaxes(1, 2) @ self._standard()
        return self._given(pull, (self.whitening**2).sum(1)[..., None]).log_likelihood()

    def for_checks(self) -> Observations:
        """Each row given those before it, which makes their residuals independent."""
        root = self.whitening.diagonal(axis1=1, axis2=2)[..., None]
        return self._given(root * self._standard(), root**2)

    def simulate(self, random: np.random.Generator) -> Arrays:
        return {"outcome": self.linear + np.linalg.solve(self.whitening, random.standard_normal(self.linear.shape))}

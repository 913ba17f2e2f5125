"""A response with Student-t errors, which a few wild rows do not sway. They have the scale `sigma`."""

from dataclasses import dataclass

import numpy as np
import scipy

from ppl_models.core import Array, LogNormal, Parameter, Prior
from ppl_models.data.rows import Arrays, by_dose
from ppl_models.families.family import Observations
from ppl_models.families.named import Distribution, ScipyRows
from ppl_models.families.normal import NormalRows
from ppl_models.families.scatter import Scattered

NU = LogNormal(2, 1)  # from 1 to 50, with probability 0.95
ROUGH_NU, ROUNDS = 2, 15  # of the working response


class StudentT(Scattered):
    @property
    def one_scatter(self) -> bool:
        return not self.levels

    def blocks(self) -> dict[str, list[str]]:
        return super().blocks() | {"nu": ["nu"]}

    def default_priors(self, scale: float | np.ndarray) -> dict[str, Prior]:
        return super().default_priors(scale) | {"nu": NU}

    def descriptions(self) -> dict[str, str]:
        return super().descriptions() | {"nu": str(NU)}

    def distribution(self, mean: Array, parameter: Parameter) -> Distribution:
        nu, sigma = parameter("nu"), self.sigma(parameter)
        arguments = {"df": nu, "loc": mean, "scale": sigma}
        return Distribution(
            ("StudentT", arguments), ("StudentT", {"nu": nu, "mu": mean, "sigma": sigma}), ("t", arguments)
        )

    def reduce(self, rows: Arrays) -> Arrays:
        return super().reduce(rows) | self.one_hot(rows["level"])

    def working_response(self, arms: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """A row counts less the further it lies from the others at its dose, by iterative reweighting."""
        outcome, present = arms["outcome"], arms["weight"]
        weight = present
        for _ in range(ROUNDS):
            doses = by_dose(arms | {"weight": weight})
            squares = (outcome - doses.of_rows(doses.mean(outcome))) ** 2
            variance = (weight * squares).sum(1, keepdims=True) / present.sum(1, keepdims=True)
            weight = present * (ROUGH_NU + 1) / (ROUGH_NU + squares / variance.clip(1e-300))
        return outcome, weight

    def observations(self, linear: np.ndarray, rows: Arrays, parameter: Parameter) -> Observations:
        nu, sigma = parameter("nu"), self.sigma_of(rows, parameter)
        return StudentRows(linear, rows, scipy.stats.t(nu, linear, sigma), False, nu, sigma)


@dataclass(frozen=True)
class StudentRows(ScipyRows):
    nu: np.ndarray
    sigma: np.ndarray

    def totals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """It may have no variance, so this is that of the normal with the same 95% range."""
        sd = self.sigma * scipy.special.stdtrit(self.nu, 0.975) / scipy.special.ndtri(0.975)
        return self.rows["outcome"], self.linear, np.broadcast_to(sd**2, self.linear.shape)

    def for_checks(self) -> Observations:
        """Each row is moved to where it would lie, at the same rank, if the errors were normal."""
        residual = (self.rows["outcome"] - self.linear) / self.sigma
        scores = -np.sign(residual) * scipy.special.ndtri(scipy.special.stdtr(self.nu, -np.abs(residual)).clip(1e-300))
        sigma = self.sigma.mean(-1, keepdims=True)
        outcome = self.linear.mean(-1, keepdims=True) + sigma * scores.mean(-1, keepdims=True)
        return Scores(self.linear, self.rows | {"outcome": outcome}, self.sigma, self)


@dataclass(frozen=True)
class Scores(NormalRows):
    """How wild one row is, the Student-t itself says, with that row left in: it may be all that shows the tails."""

    source: StudentRows

    def log_likelihood(self) -> np.ndarray:
        return np.zeros_like(self.linear)

    def tails(self) -> tuple[np.ndarray, np.ndarray]:
        return self.source.tails()

"""Counts, whose mean is a rate times the `exposure`. That is a row's `weight`, and the curve is of the rate's log."""

from collections.abc import Mapping

import numpy as np
import scipy

from ppl_models.core import Array, HalfNormal, Maths, Parameter, Prior
from ppl_models.data.columns import Columns
from ppl_models.data.rows import Arms, Arrays, by_dose
from ppl_models.families.family import LOG, Observations
from ppl_models.families.named import Distribution, NamedFamily, ScipyRows

FEWEST_COUNTS = 5  # at the fullest dose, for the logs of the rates to be of use
DISPERSION = HalfNormal(1)


class Counts(NamedFamily):
    forms = ({"response"}, {"response", "exposure"})
    link, discrete = LOG, True

    def read(self, table: Columns) -> Arrays:
        rows = super().read(table)
        if exposure := self.outcome.exposure:
            table.require(exposure, table[exposure] > 1e-100, "a positive exposure")
            rows["weight"] = table[exposure]
        return rows

    def centre_and_scale(self, rows: Arrays, stated: Mapping[str, Prior | float]) -> tuple[np.ndarray, np.ndarray]:
        """The log of the overall rate, so that the unit of exposure does not matter."""
        centre = np.log((rows["outcome"].sum(1) + 0.5) / rows["weight"].sum(1))
        return centre, np.ones_like(centre)

    def working_response(self, arms: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """The log rate of all the rows at a dose, since one row's count may be too small to have a log."""
        doses = by_dose(arms)
        rate = doses.of_rows((doses.total(arms["outcome"]) + 0.5) / np.where(doses.weight > 0, doses.weight, 1))
        return np.log(rate), rate * arms["weight"]

    def is_nearly_linear(self, arms: Arrays) -> bool:
        return by_dose(arms).total(arms["outcome"]).max() >= FEWEST_COUNTS


class Poisson(Counts):
    def distribution(self, mean: Array, parameter: Parameter) -> Distribution:
        count = mean * parameter("weight")
        return Distribution(("Poisson", {"rate": count}), ("Poisson", {"mu": count}), ("poisson", {"mu": count}))

    def reduce(self, rows: Arrays) -> Arrays:
        """An arm's total count and total exposure say all that its rows do."""
        gathered = Arms(rows)
        counts = gathered.total(rows["outcome"])
        constant = _log_constant(rows["outcome"], rows["weight"]) - _log_constant(counts, gathered.weight)
        return gathered.design() | {"outcome": counts, "constant": constant}

    def remainder(self, maths: Maths, arms: Mapping[str, Array], parameter: Parameter) -> Array:
        return arms["constant"]

    def observations(self, linear: np.ndarray, rows: Arrays, parameter: Parameter) -> Observations:
        return PoissonRows(**vars(super().observations(linear, rows, parameter)))


def _log_constant(counts: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """The part of the log likelihood that has no rate in it."""
    return (scipy.special.xlogy(counts, exposure) - scipy.special.gammaln(counts + 1)).sum(1)


class PoissonRows(ScipyRows):
    def new_totals(self, random: np.random.Generator, mean: Array, variance: Array, weight: Array) -> np.ndarray:
        return np.asarray(random.poisson(mean))


class NegativeBinomial(Counts):
    """A count with mean m has the variance m + `dispersion` × m²."""

    def default_priors(self, scale: float | np.ndarray) -> dict[str, Prior]:
        return {"dispersion": DISPERSION}

    def distribution(self, mean: Array, parameter: Parameter) -> Distribution:
        count, size = mean * parameter("weight"), 1 / parameter("dispersion")
        return Distribution(
            torch=("NegativeBinomial", {"total_count": size, "probs": count / (count + size)}),
            pymc=("NegativeBinomial", {"mu": count, "alpha": size}),
            scipy=("nbinom", {"n": size, "p": size / (count + size)}),
        )

    def reduce(self, rows: Arrays) -> Arrays:
        return super().reduce(rows) | {"typical": rows["outcome"].sum(1) / (rows["weight"] > 0).sum(1)}

    def working_variance(self, parameter: Parameter) -> Array:
        return 1 + parameter("dispersion") * parameter("typical")

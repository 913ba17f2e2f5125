"""Events whose probability varies among rows that are otherwise alike, as it does among tanks, litters or sites."""

import numpy as np

from ppl_models.core import Array, HalfNormal, Parameter, Prior
from ppl_models.data.rows import Arrays
from ppl_models.families.binomial import Events
from ppl_models.families.family import Observations
from ppl_models.families.named import Distribution, NamedFamily

DISPERSION = HalfNormal(0.5)


class BetaBinomial(NamedFamily, Events):
    """Two subjects of one row have the correlation `dispersion` / (1 + `dispersion`)."""

    forms = ({"events", "trials"},)

    def default_priors(self, scale: float | np.ndarray) -> dict[str, Prior]:
        return {"dispersion": DISPERSION}

    def distribution(self, mean: Array, parameter: Parameter) -> Distribution:
        trials, a, b = parameter("weight"), mean / parameter("dispersion"), (1 - mean) / parameter("dispersion")
        return Distribution(
            torch=("BetaBinomial", {"concentration1": a, "concentration0": b, "total_count": trials}),
            pymc=("BetaBinomial", {"alpha": a, "beta": b, "n": trials}),
            scipy=("betabinom", {"a": a, "b": b, "n": trials}),
        )

    def observations(self, linear: np.ndarray, rows: Arrays, parameter: Parameter) -> Observations:
        """SciPy draws only from whole numbers of trials that are stored as such."""
        return super().observations(linear, rows | {"weight": rows["weight"].astype(np.int64)}, parameter)

    def reduce(self, rows: Arrays) -> Arrays:
        return super().reduce(rows) | {"typical": (rows["weight"] ** 2).sum(1) / rows["weight"].sum(1)}

    def working_variance(self, parameter: Parameter) -> Array:
        return (1 + parameter("typical") * parameter("dispersion")) / (1 + parameter("dispersion"))

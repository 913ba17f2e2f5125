"""Coordinates in which a dose-response posterior's curved ridge is straight.

When the doses stop short of the plateau, a higher ed50 trades against a higher emax. But given the curve's
shape, the model is a straight-line regression of the response on the fraction of emax reached. So a sampler
can move e0 and emax in standard errors from that regression's estimates. This is an exact change of
variables: a poor estimate costs efficiency, never correctness.
"""

from collections.abc import Mapping

import numpy as np

from ppl_models.core import Array, Prior
from ppl_models.data.rows import Arrays

PER_ARM = ("precision", "weighted_response")


def ridge_data(response: np.ndarray, precision: np.ndarray, e0: Prior, emax: Prior) -> Arrays:
    """What `Line` needs of each data set, from the arms' working responses. They are measured from e0's prior mean."""
    (e0_mean, e0_sd), (emax_mean, emax_sd) = e0.centre_and_spread, emax.centre_and_spread
    weighted = precision * (response - np.reshape(e0_mean, (-1, 1)))
    priors = {"e0_mean": e0_mean, "e0_precision": e0_sd**-2.0, "emax_mean": emax_mean, "emax_precision": emax_sd**-2.0}
    sums = {"weight_sum": precision.sum(1), "y_sum": weighted.sum(1)}
    by_dataset = {name: np.full(len(response), value, float) for name, value in priors.items()}
    return {"precision": precision, "weighted_response": weighted, **sums, **by_dataset}


class Line:
    """The weighted regression of y, the response, on x, the fraction of emax."""

    def __init__(self, x_sum: Array, xy_sum: Array, xx_sum: Array, variance: Array, data: Mapping[str, Array]) -> None:
        total = data["weight_sum"] + variance * data["e0_precision"]  # e0's prior is one more observation, at dose 0
        self.origin, self.x_mean, self.y_mean = data["e0_mean"], x_sum / total, data["y_sum"] / total
        shrinkage = variance * data["emax_precision"]
        xx = abs(xx_sum - x_sum * self.x_mean) + shrinkage
        self.emax = (xy_sum - x_sum * self.y_mean + shrinkage * data["emax_mean"]) / xx
        self.emax_se, self.e0_se = (variance / xx) ** 0.5, (variance / total) ** 0.5

    def e0(self, emax: Array) -> Array:
        return self.origin + self.y_mean - emax * self.x_mean

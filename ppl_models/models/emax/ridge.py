"""Coordinates in which the Emax posterior's curved ridge is straight.

When the doses stop short of the plateau, a higher ed50 trades against a higher emax. But given ed50 and
hill, the model is a straight-line regression of the response on the fraction of emax reached. So a sampler
can move e0 and emax in standard errors from that regression's estimates. This is an exact change of
variables: a poor estimate costs efficiency, never correctness.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl_models.core.priors import Prior
from ppl_models.models.arrays import Arrays


def working_response(data: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """Each arm's mean and weight; for events, its empirical logit and the inverse of that one's variance."""
    if "events" not in data:
        return data["mean"], data["weight"]
    events, failures = data["events"] + 0.5, data["trials"] - data["events"] + 0.5
    return np.log(events / failures), (data["trials"] > 0) / (1 / events + 1 / failures)


def ridge_data(data: Arrays, e0: Prior, emax: Prior) -> Arrays:
    """What `Line` needs of each data set: weights (dataset, arm, 2) and constants (dataset, 6)."""
    observed, weight = working_response(data)
    (e0_mean, e0_sd), (emax_mean, emax_sd) = e0.centre_and_spread, emax.centre_and_spread
    weights = np.stack([weight, weight * (observed - np.reshape(e0_mean, (-1, 1)))], axis=-1)
    constants = *weights.sum(1).T, e0_mean, e0_sd**-2.0, emax_mean, emax_sd**-2.0
    return {"ridge_weights": weights, "ridge_constants": np.stack(np.broadcast_arrays(*constants), 1)}


class Line:
    """The regression of y on x, the fraction of emax, by arithmetic that torch and PyTensor share.

    `sums` are those of x, xy and x² over the arms, with the first of `ridge_weights`; the second holds y too.
    """

    def __init__(self, sums: Sequence[Any], constants: Sequence[Any], variance: Any) -> None:
        x_sum, xy_sum, xx_sum = sums
        weight_sum, y_sum, self.origin, e0_precision, emax_mean, emax_precision = constants
        total = weight_sum + variance * e0_precision  # e0's prior is one more observation, at dose 0
        self.x_mean, self.y_mean = x_sum / total, y_sum / total
        shrinkage = variance * emax_precision
        xx = abs(xx_sum - x_sum * self.x_mean) + shrinkage
        self.emax = (xy_sum - x_sum * self.y_mean + shrinkage * emax_mean) / xx
        self.emax_se, self.e0_se = (variance / xx) ** 0.5, (variance / total) ** 0.5

    def e0(self, emax: Any) -> Any:
        return self.origin + self.y_mean - emax * self.x_mean

"""Coordinates in which a dose-response posterior's curved ridge is straight.

When the doses stop short of the plateau, a higher ed50 trades against a higher emax. But given the curve's
shape, the model is a straight-line regression of the response on the fraction of emax reached. So a sampler
can move e0 and emax in standard errors from that regression's estimates. This is an exact change of
variables: a poor estimate costs efficiency, never correctness.
"""

from collections.abc import Mapping

import numpy as np

from ppl_models.core import Array, Maths, Parameter, Prior
from ppl_models.data.rows import Arrays
from ppl_models.families.family import Family

PER_ARM = ("precision", "working")


def ridge_data(response: np.ndarray, precision: np.ndarray, e0: Prior, emax: Prior) -> Arrays:
    """What `Line` needs of each data set, from the arms' working responses. They are measured from e0's prior mean."""
    (e0_mean, e0_sd), (emax_mean, emax_sd) = e0.centre_and_spread, emax.centre_and_spread
    priors = {"e0_mean": e0_mean, "e0_precision": e0_sd**-2.0, "emax_mean": emax_mean, "emax_precision": emax_sd**-2.0}
    by_dataset = {name: np.full(len(response), value, float) for name, value in priors.items()}
    return {"precision": precision, "working": response - np.reshape(e0_mean, (-1, 1)), **by_dataset}


def net_response(arms: Mapping[str, Array], parameter: Parameter) -> Array:
    """The working response, less what any covariates and comparator add."""
    y = arms["working"] - arms["x"] @ parameter("covariates") if "x" in arms else arms["working"]
    return y - arms["control"] * parameter("comparator") if "control" in arms else y


class Line:
    """The weighted regression of y, the net response, on x, the fraction of emax."""

    def __init__(self, maths: Maths, x: Array, family: Family, arms: Mapping[str, Array], parameter: Parameter) -> None:
        y, variance = net_response(arms, parameter), family.working_variance(parameter)
        weight, weighted_x = (family.weighted(each, arms, parameter) for each in (0 * arms["working"] + 1, x))
        x_sum, xy_sum, xx_sum = maths.dot(weight, x), maths.dot(y, weighted_x), maths.dot(x, weighted_x)

        total = maths.total(weight) + variance * arms["e0_precision"]  # e0's prior is one more observation, at dose 0
        self.origin, self.x_mean, self.y_mean = arms["e0_mean"], x_sum / total, maths.dot(weight, y) / total
        shrinkage = variance * arms["emax_precision"]
        xx = abs(xx_sum - x_sum * self.x_mean) + shrinkage
        self.emax = (xy_sum - x_sum * self.y_mean + shrinkage * arms["emax_mean"]) / xx
        self.emax_se, self.e0_se = (variance / xx) ** 0.5, (variance / total) ** 0.5

    def e0(self, emax: Array) -> Array:
        return self.origin + self.y_mean - emax * self.x_mean

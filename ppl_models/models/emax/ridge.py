"""Coordinates in which the Emax posterior's curved ridge is straight.

When the doses stop short of the plateau, a higher ed50 trades against a higher emax. But given ed50 and
hill, the model is a straight-line regression of the response on the fraction of emax reached. So the
sampler can move e0 and emax in standard errors from that regression's estimate. This is an exact change of
variables: a poor estimate costs efficiency, never correctness.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ppl_models.backends.torch_priors import TorchPriors
from ppl_models.models.emax.torch_model import fraction_of_emax
from ppl_models.models.regression import Arrays


def straightener(arrays: Arrays, priors: TorchPriors) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
    """A map from straight coordinates to the priors' own, whose first two are e0 and emax, with its log Jacobian."""
    observed, weights = (priors.centre.new_tensor(array)[:, None] for array in working_response(arrays))
    fraction_at = fraction_of_emax(priors.centre.new_tensor(arrays["dose"])[..., None])
    (e0_centre, emax_centre), (e0_sd, emax_sd) = priors.centre[:, :2].split(1, 1), priors.spread[:, :2].split(1, 1)
    # In prior sds, the regression is: response = z0 + z1 × ratio × fraction, with z0 and z1 standard normal.
    weights, observed = weights * e0_sd**2, (observed - e0_centre) / e0_sd
    ratio, offset = emax_sd / e0_sd, emax_centre / emax_sd
    moments = torch.cat([weights, weights * observed], 1)
    weight_sum, observed_sum = moments.sum(-1, keepdim=True).split(1, 1)
    moments, squares = moments * ratio, weights * ratio**2

    def straighten(straight: Tensor) -> tuple[Tensor, Tensor]:
        blocks = priors.blocks(priors.constrain(straight))
        fraction = fraction_at(blocks["ed50"], blocks["hill"])
        variance = blocks["sigma"].square() if "sigma" in blocks else torch.ones_like(ratio)
        x_sum, xy_sum = (moments @ fraction).split(1, 1)
        total = weight_sum + variance  # e0's prior counts as one more observation at dose 0
        x_mean, y_mean = x_sum / total, observed_sum / total
        xx = (squares @ (fraction * fraction) - x_sum * x_mean).clamp(min=0) + variance
        slope_se, level_se = (variance / xx).sqrt(), (variance / total).sqrt()
        slope = (xy_sum - x_sum * y_mean + offset * variance) / xx + slope_se * straight[:, 1:2]
        level = y_mean - slope * x_mean + level_se * straight[:, :1]
        return torch.cat([level, slope - offset, straight[:, 2:]], 1), (slope_se * level_se).log()[:, 0]

    return straighten


def working_response(arrays: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """Each arm's mean and weight; for events, its empirical logit and the inverse of that one's variance."""
    if "events" not in arrays:
        return arrays["mean"], arrays["weight"]
    events, failures = arrays["events"] + 0.5, arrays["trials"] - arrays["events"] + 0.5
    return np.log(events / failures), (arrays["trials"] > 0) / (1 / events + 1 / failures)

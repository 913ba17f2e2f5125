"""The classical fit of a dose-response model: least squares, or maximum likelihood for events."""

import numpy as np
import pandas as pd
import scipy

from ppl_models.core.maths import NUMPY
from ppl_models.families.binomial import Binomial
from ppl_models.families.named import NamedFamily
from ppl_models.models.baseline import Baseline
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.observed import Observed
from ppl_models.models.parameters import Resolved


def least_squares(curve: Curve, observed: Observed, stated: Resolved) -> Baseline | None:
    """None with groups or a further family, which have no classical counterpart here. What does not exist is NaN."""
    if curve.groups.labels or isinstance(observed.family, NamedFamily):
        return None
    fit, of_events = curve.pooled(observed, stated), isinstance(observed.family, Binomial)
    if not fit.free:
        return None
    best = fit.solve()
    values, squares = fit.values(best), float(np.sum(fit.residuals(best) ** 2))
    if of_events:
        p = NUMPY.sigmoid(fit.mean(best))
        jacobian = fit.slopes(best) * np.sqrt(fit.arms["weight"] * p * (1 - p))[:, None]
    else:
        jacobian = scipy.optimize.approx_fprime(best, fit.residuals, 1e-6)
    freedom = fit.subjects - len(best)
    sigma = fit.sigma or (np.sqrt(squares / freedom) if freedom > 0 else np.nan)

    strengths = np.linalg.svd(jacobian, compute_uv=False)
    determined = len(strengths) == len(best) and strengths[-1] > 1e-5 * strengths[0]
    table = pd.DataFrame(np.nan, pd.Index(fit.free, name="quantity"), ["estimate", "se"])
    if determined and (np.abs(best) < 0.99 * fit.limit).all():
        table["estimate"] = [values[name] for name in fit.free]
        per_unit = [values[name] if name in fit.logged else 1 for name in fit.free] * fit.unit
        table["se"] = sigma * np.linalg.norm(np.linalg.pinv(jacobian), axis=1) * per_unit
    if fit.sigma is None:
        table.loc["sigma"] = [sigma, np.nan]
    return Baseline("maximum likelihood" if of_events else "least squares", table, squares)

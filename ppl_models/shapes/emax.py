"""The curve of the Emax model, for predictions and derived quantities. Each declaration states it again for itself.

Unlike the shapes that are averaged, it is a share of its asymptote.
"""

import numpy as np

from ppl_models.core import Array, LogNormal, Maths, Parameter, Prior
from ppl_models.shapes.shape import Doses, Shape

ED50_LOG_SD = 1.5
HILL = LogNormal(0, 0.7)
REACH = 8.0  # how far log ed50 may go beyond the doses; further out, a classical fit is taken not to exist


class SigmoidEmax(Shape):
    title, height, potency = "Emax", "emax", "ed50"
    formula = "{dose}^hill / (ed50^hill + {dose}^hill)"
    descriptions = {"ed50": f"lognormal(log of the middle active dose, {ED50_LOG_SD})", "hill": str(HILL)}

    def default_priors(self, lowest: np.ndarray | float, top: np.ndarray | float) -> dict[str, Prior]:
        return {"ed50": LogNormal((np.log(lowest) + np.log(top)) / 2, ED50_LOG_SD), "hill": HILL}

    def fraction(self, maths: Maths, dose: Doses, parameter: Parameter) -> Array:
        return dose.active * maths.sigmoid(parameter("hill") * (dose.log - maths.log(parameter("ed50"))))

    def dose_reaching(self, maths: Maths, fraction: Array, top: Doses, parameter: Parameter) -> Array:
        return parameter("ed50") * maths.exp(maths.logit(fraction) / parameter("hill"))

    def dose_for_share(self, maths: Maths, share: Array, of: Doses, parameter: Parameter) -> Array:
        """Solved in logs, which keeps it exact however far ed50 lies from the doses."""
        log_odds_there = parameter("hill") * (of.log - maths.log(parameter("ed50")))
        shortfall = maths.softplus(log_odds_there + maths.log(1 - share))
        return of.amount * maths.exp((maths.log(share) - shortfall) / parameter("hill"))

    def search(self, doses: np.ndarray) -> dict[str, tuple[np.ndarray, float]]:
        low, high = np.log(doses[[0, -1]])
        ed50 = np.exp(np.linspace(low - 1, high + 1, 13))
        return {"ed50": (ed50, high - low + REACH), "hill": (np.array([0.5, 1, 2, 4]), 4.0)}


EMAX = SigmoidEmax()

"""The classical fit: one curve for all groups by least squares, or by maximum likelihood for events."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
import scipy

from ppl_models.core import NUMPY, Baseline
from ppl_models.data.rows import single
from ppl_models.families.binomial import Binomial
from ppl_models.families.named import NamedFamily
from ppl_models.models.dose_response.form import Form
from ppl_models.models.observed import Observed
from ppl_models.models.parameters import Resolved
from ppl_models.shapes.shape import Doses

MOST_ARMS = 5_000  # on which to search for a start


class PooledFit:
    """Its variables are steps from a start, for each free parameter or, if that is positive, its log."""

    def __init__(self, form: Form, terms: Sequence[str], doses: np.ndarray, data: Observed, stated: Resolved) -> None:
        self.shape, self.family, self.groups, self.terms = form.shape, form.family, form.groups, terms
        self.arms, self.subjects = single(data.arms), data.rows["subjects"].sum()
        self.dose = Doses.of(NUMPY, self.arms["dose"], doses[-1])
        self.observed, self.weight = (each[0] for each in self.family.working_response(data.arms))
        numbers = {name: value for name, value in stated.items() if isinstance(value, float)}
        self.fixed = {name: value for name, value in numbers.items() if name not in self.groups.varied}
        known = self.family.discrete or self.family.outcome.has_errors
        self.sigma = 1.0 if known else self.fixed.get("sigma")  # None if it must be estimated

        search, self.logged = self.shape.search(doses[doses > 0]), self.shape.positive
        self.height, self.control = self.shape.height, ["comparator"] if "control" in self.arms else []
        self.free = [name for name in ("e0", self.height, *search, *self.control, *terms) if name not in self.fixed]
        self.limit = np.array([search[name][1] if name in search else np.inf for name in self.free])
        axes = {name: [self.fixed[name]] if name in self.fixed else search[name][0] for name in search}
        self.start = self._start(axes)
        size = np.ptp(self.observed) or 1.0
        units = dict.fromkeys(["e0", self.height, "comparator"], size)
        units |= {term: size / sd[0] for term, sd in data.spreads(terms, stated).items()}
        self.unit = np.array([units.get(name, 1.0) for name in self.free])

    def _start(self, axes: Mapping[str, Sequence[float] | np.ndarray]) -> dict[str, float]:
        """The best of a grid of the shape's parameters, given which the rest is a straight-line regression."""
        grid = {name: each.ravel() for name, each in zip(axes, np.meshgrid(*axes.values()), strict=True)}
        some = slice(None, None, max(1, len(self.weight) // MOST_ARMS))
        x = self.shape.fraction(NUMPY, Doses.of(NUMPY, self.dose.amount[some, None], self.dose.top), grid.__getitem__)
        weight, y = (self.weight * (1 - self.arms.get("control", 0)))[some], self.observed[some]
        weight = weight / weight.sum()
        covariance = (weight * (y - weight @ y)) @ x
        variance = weight @ (x - weight @ x) ** 2 + 1e-12
        best = np.argmax(covariance**2 / variance)
        emax = covariance[best] / variance[best]
        found = {name: np.log(each[best]) if name in self.logged else each[best] for name, each in grid.items()}
        zeros = dict.fromkeys([*self.control, *self.terms], 0.0)
        return {"e0": weight @ y - emax * (weight @ x[:, best]), self.height: emax, **found} | zeros

    def values(self, variables: np.ndarray) -> dict[str, float]:
        moved = {name: self.start[name] + step for name, step in zip(self.free, variables * self.unit, strict=True)}
        return {name: np.exp(value) if name in self.logged else value for name, value in moved.items()} | self.fixed

    def mean(self, variables: np.ndarray) -> np.ndarray:
        values = self.values(variables)
        curve = values["e0"] + values[self.height] * self.shape.fraction(NUMPY, self.dose, values.__getitem__)
        curve = curve + self.arms["control"] * values["comparator"] if self.control else curve
        return curve + self.arms["x"] @ [values[term] for term in self.terms] if self.terms else curve

    def residuals(self, variables: np.ndarray) -> np.ndarray:
        values = self.values(variables)
        return self.family.residuals(self.arms, self.mean(variables), [values[term] for term in self.terms])

    def solve(self) -> np.ndarray:
        origin, bounds = np.zeros(len(self.free)), (-self.limit, self.limit)
        size = np.linalg.norm(self.residuals(origin)) or 1.0
        precisely = partial(scipy.optimize.least_squares, ftol=1e-13, xtol=1e-13, gtol=1e-13)
        return precisely(lambda at: self.residuals(at) / size, origin, "3-point", bounds).x

    def slopes(self, variables: np.ndarray) -> np.ndarray:
        """The derivatives of the arms' means, as (arm, variable)."""
        return np.atleast_2d(scipy.optimize.approx_fprime(variables, self.mean, 1e-6))

    def separate_estimates(self) -> tuple[np.ndarray, np.ndarray]:
        """Each group's values of what varies, by one Gauss-Newton step, and their variances: (group, varied)."""
        best, varied = self.solve(), self.groups.varied
        root_weight, columns = np.sqrt(self.weight), [self.free.index(name) for name in varied]
        slopes = self.slopes(best)[:, columns] * root_weight[:, None]
        residuals = (self.observed - self.mean(best)) * root_weight
        steps, variances, left = [], [], 0.0
        for group in range(len(self.groups.labels)):
            x, y = slopes[self.arms["group"] == group], residuals[self.arms["group"] == group]
            covariance = np.linalg.inv(x.T @ x + 1e-9 * (slopes**2).sum() * np.eye(len(varied)))
            steps.append(covariance @ x.T @ y)
            variances.append(covariance.diagonal())
            left += np.sum((y - x @ steps[-1]) ** 2)
        if self.sigma is None:
            freedom = self.subjects - np.size(steps)
            within = self.arms["scatter_y"][-1] ** 2 if self.family.has_sigma else np.sum(self.arms.get("squares", 0))
            noise = (left + within) / freedom if freedom > 0 else np.inf
        else:
            noise = self.sigma**2
        start, unit = np.array([self.start[name] for name in varied]), self.unit[columns]
        return start + (best[columns] + steps) * unit, np.array(variances) * noise * unit**2


def least_squares(fit: PooledFit) -> Baseline | None:
    """None with groups or a further family, which have no classical counterpart here. What does not exist is NaN."""
    if fit.groups.labels or isinstance(fit.family, NamedFamily) or not fit.free:
        return None
    of_events = isinstance(fit.family, Binomial)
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

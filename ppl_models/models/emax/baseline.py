"""The classical fit of the Emax model: least squares, or maximum likelihood for events."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch
from scipy import optimize
from scipy.special import expit, xlogy

from ppl_models.models.emax.ridge import working_response
from ppl_models.models.emax.torch_model import fraction_of_emax, mean_response
from ppl_models.models.regression import Baseline

if TYPE_CHECKING:
    from ppl_models.models.emax.problem import EmaxProblem

CURVE = ("e0", "emax", "ed50", "hill")
LOGGED = ("ed50", "hill")
REACH = 8.0  # how far log ed50 may go beyond the doses; further out, the fit is taken not to exist


class PooledFit:
    """One curve for all groups. Its variables are the free parameters, with ed50 and hill in logs."""

    def __init__(self, problem: EmaxProblem) -> None:
        self.problem, self.data = problem, problem.single_data()
        self.names = [*CURVE, *problem.terms]
        self.fixed = {
            name: value
            for name, value in problem.stated.items()
            if isinstance(value, float) and name not in problem.model.varied
        }
        self.known_sigma = self.fixed.get("sigma", 1.0) if problem.model.has_sigma else 1.0
        self.free = [name for name in self.names if name not in self.fixed]
        self.observed, self.weight = working_response(self.data)
        tensors = problem.single_tensors()
        self.curve = mean_response(tensors["dose"][None, :, None], tensors["x"][None] if problem.terms else None)
        log_doses = np.log(problem.doses[problem.doses > 0])
        self.start, self.unit = self._start(log_doses), self._units()
        limits = {"ed50": np.ptp(log_doses) + REACH, "hill": 4.0}
        self.limit = np.array([limits.get(name, np.inf) for name in self.free])

    def _start(self, log_doses: np.ndarray) -> dict[str, float]:
        """The best of a grid of ed50 and hill, given which the rest is a straight-line regression."""
        ed50s = (
            [self.fixed["ed50"]]
            if "ed50" in self.fixed
            else np.exp(np.linspace(log_doses[0] - 1, log_doses[-1] + 1, 13))
        )
        hills = [self.fixed["hill"]] if "hill" in self.fixed else [0.5, 1, 2, 4]
        ed50, hill = (grid.ravel().astype(float) for grid in np.meshgrid(ed50s, hills))
        some = slice(None, None, max(1, len(self.weight) // 5_000))
        x = fraction_of_emax(torch.tensor(self.data["dose"][some, None]))(
            torch.tensor(ed50), torch.tensor(hill)
        ).numpy()
        weight, y = self.weight[some] / self.weight[some].sum(), self.observed[some]
        xy, xx = (weight * (y - weight @ y)) @ x, weight @ (x - weight @ x) ** 2 + 1e-12
        best = np.argmax(xy**2 / xx)
        emax = xy[best] / xx[best]
        curve = weight @ y - emax * (weight @ x[:, best]), emax, np.log(ed50[best]), np.log(hill[best])
        return dict(zip(CURVE, curve, strict=True)) | dict.fromkeys(self.problem.terms, 0.0)

    def _units(self) -> np.ndarray:
        size = np.ptp(self.observed) or 1.0
        spreads = self.problem.spread_of_terms(self.problem.rows["x"])[0]
        units = {"e0": size, "emax": size} | dict(zip(self.problem.terms, size / spreads, strict=True))
        return np.array([units.get(name, 1.0) for name in self.free])

    def values(self, variables: np.ndarray) -> dict[str, float]:
        moved = {name: self.start[name] + step for name, step in zip(self.free, variables * self.unit, strict=True)}
        return {name: np.exp(value) if name in LOGGED else value for name, value in moved.items()} | self.fixed

    def mean(self, variables: np.ndarray) -> np.ndarray:
        values = self.values(variables)
        row = torch.tensor([values[name] for name in self.names], dtype=torch.float64)[None, :, None]
        blocks = dict(zip([*CURVE, "covariates"], row.tensor_split([1, 2, 3, 4], dim=1), strict=True))
        return self.curve(blocks)[0, :, 0].numpy()

    def residuals(self, variables: np.ndarray) -> np.ndarray:
        """Their squares add up to the residual sum of squares, or to the deviance."""
        mean = self.mean(variables)
        if self.problem.discrete:
            events, trials, p = self.data["events"], self.data["trials"], expit(mean).clip(1e-12, 1 - 1e-12)
            failures = trials - events
            deviance = xlogy(events, events / (trials * p)) + xlogy(failures, failures / (trials * (1 - p)))
            return np.sign(events - trials * p) * np.sqrt(2 * deviance.clip(0))
        slopes = [self.values(variables)[term] for term in self.problem.terms]
        return np.concatenate([np.sqrt(self.weight) * (self.observed - mean), self.data["scatter"] @ [*slopes, -1]])

    def solve(self) -> np.ndarray:
        origin = np.zeros(len(self.free))
        size = np.linalg.norm(self.residuals(origin)) or 1.0
        relative: Callable[[np.ndarray], np.ndarray] = lambda variables: self.residuals(variables) / size  # noqa: E731
        bounds = -self.limit, self.limit
        return optimize.least_squares(relative, origin, "3-point", bounds, ftol=1e-13, xtol=1e-13, gtol=1e-13).x

    def slopes(self, variables: np.ndarray) -> np.ndarray:
        """The derivatives of the arms' means, as (arm, variable)."""
        return np.atleast_2d(optimize.approx_fprime(variables, self.mean, 1e-6))


def least_squares(problem: EmaxProblem) -> Baseline | None:
    """None for a grouped model, which has no classical counterpart. What does not exist is NaN."""
    if problem.groups or not (fit := PooledFit(problem)).free:
        return None
    best = fit.solve()
    values, squares = fit.values(best), float(np.sum(fit.residuals(best) ** 2))
    if problem.discrete:
        p = expit(fit.mean(best))
        jacobian = fit.slopes(best) * np.sqrt(fit.data["trials"] * p * (1 - p))[:, None]
    else:
        jacobian = optimize.approx_fprime(best, fit.residuals, 1e-6)
    sigma, freedom = fit.known_sigma, problem.rows["subjects"].sum() - len(best)
    estimated = problem.model.has_sigma and "sigma" not in fit.fixed
    if estimated:
        sigma = np.sqrt(squares / freedom) if freedom > 0 else np.nan

    strengths = np.linalg.svd(jacobian, compute_uv=False)
    exists = (
        len(strengths) == len(best) and strengths[-1] > 1e-5 * strengths[0] and (np.abs(best) < 0.99 * fit.limit).all()
    )
    table = pd.DataFrame(np.nan, pd.Index(fit.free, name="quantity"), ["estimate", "se"])
    if exists:
        table["estimate"] = [values[name] for name in fit.free]
        per_unit = [values[name] if name in LOGGED else 1 for name in fit.free] * fit.unit
        table["se"] = sigma * np.linalg.norm(np.linalg.pinv(jacobian), axis=1) * per_unit
    if estimated:
        table.loc["sigma"] = [sigma, np.nan]
    return Baseline("maximum likelihood" if problem.discrete else "least squares", table, squares)


def separate_estimates(problem: EmaxProblem) -> tuple[np.ndarray, np.ndarray]:
    """Each group's own values of what varies (ed50 in logs), one step from the pooled fit, and their variances."""
    fit, varied = PooledFit(problem), problem.model.varied
    best = fit.solve()
    root_weight, columns = np.sqrt(fit.weight), [fit.free.index(name) for name in varied]
    slopes = fit.slopes(best)[:, columns] * root_weight[:, None]
    residuals = (fit.observed - fit.mean(best)) * root_weight
    steps, variances, left = [], [], 0.0
    for group in range(len(problem.groups)):
        x, y = slopes[fit.data["group"] == group], residuals[fit.data["group"] == group]
        covariance = np.linalg.inv(x.T @ x + 1e-9 * (slopes**2).sum() * np.eye(len(varied)))
        steps.append(covariance @ x.T @ y)
        variances.append(covariance.diagonal())
        left += np.sum((y - x @ steps[-1]) ** 2)
    noise = fit.known_sigma**2
    if problem.model.has_sigma and "sigma" not in fit.fixed:
        freedom = problem.rows["subjects"].sum() - np.size(steps)
        noise = (left + fit.data["scatter"][-1, -1] ** 2) / freedom if freedom > 0 else np.inf
    start, unit = np.array([fit.start[name] for name in varied]), fit.unit[columns]
    return start + (best[columns] + steps) * unit, np.array(variances) * noise * unit**2

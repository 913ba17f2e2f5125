"""Whether the rows scatter around the fitted mean as the model says that they do."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, stats
from scipy.special import softmax

from ppl_models.core.priors import Prior
from ppl_models.core.text import number
from ppl_models.data.rows import bins, kinds, single
from ppl_models.families.family import Observations
from ppl_models.models.regression import Regression

EQUAL = "equal scatter at each dose"
UNEQUAL = 1.5  # the ratio of two sds that matters; a large trial can tell smaller ones apart


class Finding(NamedTuple):
    what: str
    p_value: float
    cause: str  # should it fail
    matters: bool = True


def sigma_is_free(problem: Regression) -> bool:
    return problem.family.has_sigma and isinstance(problem.priors["sigma"], Prior)


class Residuals:
    """Each row's total less its posterior mean, and its variance: in units of sigma² if that is estimated."""

    def __init__(self, problem: Regression, observations: Observations) -> None:
        self.problem, self.observations, self.sigma_is_free = problem, observations, sigma_is_free(problem)
        self.rows = single(problem.rows)
        observed, expected, variance = (array[0] for array in observations.totals())
        self.residual, self.expected = observed[:, 0] - expected.mean(1), expected.mean(1)
        self.variance = self.rows["weight"] if self.sigma_is_free else variance.mean(1)
        self.leverage = (expected.var(1) / variance.mean(1).clip(1e-300)).clip(max=0.9)

    def spread(self, kept: np.ndarray) -> list[Finding]:
        found = self._replicates(kept), self._unequal_scatter(kept)
        return [each for each in found if each]

    def _within(self, cells: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each cell, its rows' squared standardised residuals around their own mean, and how many rows it has."""
        residual, variance = self.residual * kept, self.variance * kept
        shift = np.bincount(cells, residual) / np.bincount(cells, variance).clip(1e-300)
        squares = (residual - shift[cells] * variance) ** 2 / self.variance.clip(1e-300)
        return np.bincount(cells, squares), np.bincount(cells, kept)

    def _replicates(self, kept: np.ndarray) -> Finding | None:
        """Rows that the model takes to be alike must agree within their own errors, whatever its mean."""
        problem, subjects = self.problem, self.rows["subjects"]
        kept = kept & self.observations.nearly_normal()
        within_freedom = (subjects - 1) @ kept
        if not kept.any() or (self.sigma_is_free and not within_freedom):
            return None
        cells = kinds(self.rows["x"], self.rows.get("arm", np.zeros(len(kept))))
        squares, counts = self._within(cells, kept)
        if not (freedom := (counts - 1).clip(0).sum()):
            return None
        if self.sigma_is_free:
            squares = squares / max(self.rows["within"] @ kept / within_freedom, 1e-300)
        total = squares.sum()
        null = stats.f(freedom, within_freedom, scale=freedom) if self.sigma_is_free else stats.chi2(freedom)
        worst = problem.table.where(np.flatnonzero(kept & (cells == squares.argmax())))
        cause = (
            f"Rows that should be alike contradict each other, most of all {worst}: chi-square is {total:,.0f} on "
            f"{freedom:,.0f} degrees of freedom. That is overdispersion, or a difference that the model lacks."
        )
        return Finding("the agreement of replicate rows", null.sf(total), cause)

    def _unequal_scatter(self, kept: np.ndarray) -> Finding | None:
        """Bartlett's test across the doses, and that for a trend along them, which is the commonest fault."""
        if not self.problem.family.has_sigma:
            return None
        cells, weight = bins(self.rows["dose"]), self.rows["weight"]
        unit = np.average(self.variance / weight)  # 1, unless sigma is fixed
        squares = unit * self._within(cells, kept)[0] + np.bincount(cells, self.rows["within"] * kept)
        freedom = np.bincount(cells, self.rows["subjects"] * kept) - 1
        if len(used := np.flatnonzero(freedom > 0)) < 2 or not squares.any():
            return None
        freedom = freedom[used]
        # Rounded responses may tie by chance, which is no sign of a tiny sd.
        steps = np.diff(np.unique(self.rows["outcome"]))
        rounding = steps.min() if steps.size and (weight == 1).all() else 0
        variances = np.maximum(squares[used] / freedom, max(rounding**2 / 4, 1e-6 * squares.sum() / freedom.sum()))
        p = min(1.0, 2 * min(_bartlett(variances, freedom), _trend(variances, freedom)))
        ends = [
            f"{number(variances[at] ** 0.5)} at dose {number(np.median(self.rows['dose'][cells == used[at]]))}"
            for at in (variances.argmin(), variances.argmax())
        ]
        cause = f"It takes the scatter to be equal, but there is unequal scatter: the sd is {ends[0]}, and {ends[1]}."
        matters = variances.max() > UNEQUAL**2 * variances.min()
        return Finding(EQUAL, p, cause, matters)

    def wildest(self) -> tuple[Finding, int]:
        """The row that the others predict worst, allowing for the number of rows."""
        tails = self._studentised_tails() if self.sigma_is_free else self._held_out_tails()
        row, rows = int(tails.argmin()), self.problem.frequencies.sum()
        outcome, fitted = self.rows["outcome"][row], self.expected[row]
        fitted = fitted if self.problem.family.discrete else fitted / self.rows["weight"][row]
        cause = (
            f"One row is wild: {self.problem.table.where([row])} has {outcome:g} where the fit expects "
            f"{number(fitted)}, and may sway the whole fit. Check it."
        )
        return Finding("the wildest row", min(1.0, rows * tails[row]), cause), row

    def _studentised_tails(self) -> np.ndarray:
        squares = self.residual**2 / self.variance
        freedom = self.rows["subjects"].sum() - self.leverage.sum() - 1
        alone = squares / (1 - self.leverage)
        others = (squares.sum() + self.rows["within"].sum() - alone).clip(1e-4 * squares.sum() + 1e-300)
        return stats.f.sf(alone / others * freedom, 1, freedom) if freedom >= 2 else np.ones(len(squares))

    def _held_out_tails(self) -> np.ndarray:
        """Two-sided, with the draws reweighted as if each row had been left out."""
        below, above = (side[0] for side in self.observations.tails())
        log_likelihood = self.observations.log_likelihood()[0] / self.problem.frequencies[:, None]
        held_out = softmax(-log_likelihood, axis=1)
        return 2 * np.minimum((held_out * below).sum(1), (held_out * above).sum(1))


def _bartlett(variances: np.ndarray, freedom: np.ndarray) -> float:
    statistic = freedom.sum() * np.log(np.average(variances, weights=freedom)) - freedom @ np.log(variances)
    correction = 1 + ((1 / freedom).sum() - 1 / freedom.sum()) / (3 * (len(freedom) - 1))
    return stats.chi2.sf(statistic / correction, len(freedom) - 1)


def _trend(variances: np.ndarray, freedom: np.ndarray) -> float:
    """By the likelihood ratio, that the log variance is linear in the dose's rank."""
    ranks = np.arange(len(freedom)) / len(freedom)
    ranks = ranks - np.average(ranks, weights=freedom)

    def deviance(slope: float) -> float:
        return freedom.sum() * np.log(np.average(variances * np.exp(-slope * ranks), weights=freedom))

    best = optimize.minimize_scalar(deviance, bounds=(-40, 40), method="bounded").fun
    return stats.chi2.sf((deviance(0) - best) / (1 + 1 / freedom.sum()), 1)

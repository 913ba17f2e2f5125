"""Do the data support the model? Checks of its mean, of the scatter around that, and of single rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse, stats
from scipy.special import softmax

from ppl_models.checks.diagnostics import spread_out
from ppl_models.core import Fault, Prior, Record, number
from ppl_models.data.columns import Columns
from ppl_models.data.rows import bins, kinds, single
from ppl_models.families.counts import PoissonRows
from ppl_models.families.family import Observations
from ppl_models.families.normal import NormalRows
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.logistic.linear import EACH_ROW
from ppl_models.models.regression import Regression

EQUAL = "equal scatter at each dose"
UNEQUAL = 1.5  # the ratio of two sds that matters; a large trial can tell smaller ones apart
ALARM = 0.05  # shared among the checks of the mean, whose posterior predictive p-values are conservative besides
SCATTER_ALARM = 0.005  # for each of the others, which are nearly exact


class Finding(NamedTuple):
    what: str
    p_value: float
    cause: str  # should it fail
    fault: Fault | None = None
    matters: bool = True


def sigma_is_free(problem: Regression) -> bool:
    return problem.family.has_sigma and isinstance(problem.priors["sigma"], Prior)


class Residuals:
    """Each row's total less its posterior mean, and its variance: in units of sigma² if that is estimated."""

    def __init__(self, problem: Regression, observations: Observations) -> None:
        self.problem, self.observations, self.sigma_is_free = problem, observations, sigma_is_free(problem)
        self.rows = single(problem.rows) | {name: observations.rows[name][0, :, 0] for name in ("outcome", "weight")}
        observed, expected, variance = (array[0] for array in observations.totals())
        self.residual, self.expected = observed[:, 0] - expected.mean(1), expected.mean(1)
        self.variance = self.rows["weight"] if self.sigma_is_free else variance.mean(1)
        self.leverage = (expected.var(1) / variance.mean(1).clip(1e-300)).clip(max=0.9)

    def spread(self, kept: np.ndarray) -> list[Finding]:
        found = self._replicates(kept), self._overdispersed_counts(kept), self._unequal_scatter(kept)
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
        return Finding("the agreement of replicate rows", null.sf(total), cause, "overdispersion")

    def _overdispersed_counts(self, kept: np.ndarray) -> Finding | None:
        """Pearson's chi-square around each dose's own rate, in a form that holds for small counts too."""
        if not isinstance(self.observations, PoissonRows):
            return None
        cells, counts, expected = bins(self.rows["dose"])[kept], self.rows["outcome"][kept], self.expected[kept]
        expected = expected * (np.bincount(cells, counts) / np.bincount(cells, expected).clip(1e-300))[cells]
        cells, counts, expected = (each[expected > 0] for each in (cells, counts, expected))
        if len(cells) == len(np.unique(cells)):
            return None
        # The count is its own variance (Dean and Lawless 1989), of which fitting the dose's rate takes a share.
        left = 1 - expected / np.bincount(cells, expected)[cells]
        excess = np.sum(((counts - expected) ** 2 - left * counts) / expected.clip(1))
        ratio = np.sum((counts - expected) ** 2) / (left @ expected)
        cause = f"The counts vary {number(ratio, digits=2)} times as much as Poisson counts do. That is overdispersion."
        return Finding("the scatter of the counts", _skewed_tail(excess, expected, left), cause, "overdispersion")

    def _unequal_scatter(self, kept: np.ndarray) -> Finding | None:
        """Bartlett's test across the doses, and that for a trend along them, which is the commonest fault."""
        if not self.problem.family.one_scatter:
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
        doses = [np.median(self.rows["dose"][cells == cell]) for cell in used]
        extremes = variances.argmin(), variances.argmax()
        ends = [f"{number(variances[at] ** 0.5)} at dose {number(doses[at])}" for at in extremes]
        cause = f"It takes the scatter to be equal, but there is unequal scatter: the sd is {ends[0]}, and {ends[1]}."
        matters = variances.max() > UNEQUAL**2 * variances.min()
        return Finding(EQUAL, p, cause, "unequal scatter", matters)

    def wildest(self) -> tuple[Finding, int]:
        """The row that the others predict worst, allowing for the number of rows."""
        tails = self._studentised_tails() if self.sigma_is_free else self._held_out_tails()
        row, rows = int(tails.argmin()), self.problem.frequencies.sum()
        outcome, fitted = self.problem.rows["outcome"][0, row], self.expected[row]
        fitted = fitted if self.problem.family.discrete else fitted / self.rows["weight"][row]
        cause = (
            f"One row is wild: {self.problem.table.where([row])} has {outcome:g} where the fit expects "
            f"{number(fitted)}, and may sway the whole fit. Check it."
        )
        return Finding("the wildest row", min(1.0, rows * tails[row]), cause, "wild row"), row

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


def _skewed_tail(excess: float, means: np.ndarray, shares: np.ndarray) -> float:
    """Of that sum, by the shifted chi-square that has its variance and its skew. Small counts move it in steps."""
    unit = means.clip(1)
    variance, third = shares @ (2 * (means / unit) ** 2), shares @ ((8 * means**3 + 4 * means**2) / unit**3)
    freedom, half_step = 8 * variance**3 / third**2, 1 / unit.mean()
    return stats.chi2.sf(freedom + (excess - half_step) * np.sqrt(2 * freedom / variance), freedom)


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


@dataclass(frozen=True)
class PredictiveCheck:
    what: str
    p_value: float
    failed: bool
    cause: str | None = None  # in words, with the rows, unless another check's failure explains it
    fault: Fault | None = None  # that it looks for


def predictive_checks(problem: Regression, record: Record) -> list[PredictiveCheck]:
    """They need variances, so there are none if most draws have tails too heavy for those."""
    in_torch, values = problem.in_torch(), spread_out(record.points, 500, problem.observed.length)
    usable = np.isfinite(in_torch.observations(values, slice(1)).totals()[2][0, 0])
    if usable.mean() < 0.5:
        return []
    observations = in_torch.observations(values[..., usable]).for_checks()
    of_mean = _of_mean(problem, observations)
    return _of_scatter(Residuals(problem, observations)) + [_check(each, ALARM / len(of_mean)) for each in of_mean]


def _check(finding: Finding, level: float) -> PredictiveCheck:
    failed = bool(finding.matters) and not finding.p_value >= level
    return PredictiveCheck(
        finding.what, float(finding.p_value), failed, finding.cause if failed else None, finding.fault
    )


def _of_scatter(residuals: Residuals) -> list[PredictiveCheck]:
    """A wild row is the cause only if the rest are in order without it."""
    everywhere = np.ones(len(residuals.residual), bool)
    (finding, row), spread = residuals.wildest(), residuals.spread(everywhere)
    wild = _check(finding, SCATTER_ALARM)
    if wild.failed:
        rest = residuals.spread(np.arange(len(everywhere)) != row)
        if any(_check(each, SCATTER_ALARM).failed for each in rest):
            wild = replace(wild, cause=None)
        else:
            spread = [each for each in spread if each.what != EQUAL] + [each for each in rest if each.what == EQUAL]
    return [*(_check(each, SCATTER_ALARM) for each in spread), wild]


def _of_mean(problem: Regression, observations: Observations) -> list[Finding]:
    """How often data from the fitted model would stray as far from it as the real data do.

    Rows are binned, and the discrepancy is the sum of the bins' squared standardised residuals.
    """
    observed, expected, variance = (array[0] for array in observations.totals())
    residual, subjects, findings = observed - expected, problem.rows["subjects"].sum(), []
    free, fitted = sigma_is_free(problem), observations.linear[0].mean(-1)
    if isinstance(observations, NormalRows):
        scatter = (residual**2 / variance).sum(0) + problem.rows["within"].sum() / observations.sigma[0, 0] ** 2
    for name, by in problem.mean.groupings(problem.table, problem.observed, fitted).items():
        codes = bins(by)
        if free and subjects < 2 * (codes.max() + 1):  # too few replicates: merge bins
            codes = bins(by, max(3, int(subjects) // 3))
        summing = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
        # A count's variance is padded, or one event in a bin that expected few would sound the alarm alone.
        squares = (summing @ residual) ** 2 / (summing @ variance + 0.25 * problem.family.discrete)
        between, rest = squares.sum(0), subjects - len(squares)
        if free and rest > 0:  # misfit inflates sigma, so the scatter in bins stands in
            within = ((scatter - between) / rest).clip(1e-300)
            p = stats.f.sf(between / len(squares) / within, len(squares), rest)
        else:
            p = stats.chi2.sf(between, len(squares))
        cause = _cause(problem.table, name, by, codes == squares.mean(1).argmax())
        of_dose = isinstance(problem.mean, Curve) and name == problem.mean.column
        findings.append(Finding(f"the outcome across {name}", p.mean(), cause, "shape" if of_dose else None))
    if problem.family.has_sigma and not free:
        above = stats.chi2.sf(scatter, subjects).mean()
        cause = f"The scatter is {'larger' if above < 0.5 else 'smaller'} than the fixed sigma allows."
        findings.append(Finding("the scatter, given the fixed sigma", 2 * min(above, 1 - above), cause))
    return findings


def _cause(table: Columns, name: str, by: np.ndarray, worst: np.ndarray) -> str:
    rows = table.where(np.flatnonzero(worst))
    if name == EACH_ROW:
        return f"The rows stray from it more than counts do, most of all {rows}: overdispersion, or a missing term."
    place = f"in {rows}"
    if by.dtype.kind == "f":
        low, high = number(by[worst].min()), number(by[worst].max())
        place = f"at {low}" if low == high else f"from {low} to {high}"
    return f"It misses the outcome across {name} by more than chance explains, most of all {place}."

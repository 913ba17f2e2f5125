"""Do the data support the model? Checks of its mean, of the scatter around that, and of single rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse, stats

from ppl_models.checks.diagnostics import spread_out
from ppl_models.checks.scatter import EQUAL, Finding, Residuals, sigma_is_free
from ppl_models.core.record import Record
from ppl_models.core.text import number
from ppl_models.data.columns import Columns
from ppl_models.data.rows import bins
from ppl_models.families.family import Observations
from ppl_models.families.normal import NormalRows
from ppl_models.models.mean import EACH_ROW
from ppl_models.models.regression import Regression

ALARM = 0.05  # shared among the checks of the mean, whose posterior predictive p-values are conservative besides
SCATTER_ALARM = 0.005  # for each of the others, which are nearly exact


@dataclass(frozen=True)
class PredictiveCheck:
    what: str
    p_value: float
    failed: bool
    cause: str | None = None  # in words, with the rows, unless another check's failure explains it


def predictive_checks(problem: Regression, record: Record) -> list[PredictiveCheck]:
    observations = problem.in_torch().observations(spread_out(record.points, 500, problem.observed.length))
    of_mean = _of_mean(problem, observations)
    return _of_scatter(Residuals(problem, observations)) + [_check(each, ALARM / len(of_mean)) for each in of_mean]


def _check(finding: Finding, level: float) -> PredictiveCheck:
    failed = bool(finding.matters) and not finding.p_value >= level
    return PredictiveCheck(finding.what, float(finding.p_value), failed, finding.cause if failed else None)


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
        findings.append(Finding(f"the outcome across {name}", p.mean(), cause))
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

"""What a calibration's ranks say of each engine: as a table, as JSON and as a page."""

import itertools
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from ppl_models.checks import uniformity
from ppl_models.core import listed, number
from ppl_models.data.rows import Arrays
from ppl_models.files.results import Json
from ppl_models.models.regression import Regression
from ppl_models.problem import Problem
from ppl_models.report import tables
from ppl_models.report.charts import FAR_APART, GREY, MOST_PANELS, Figure, legend, panels, short
from ppl_models.report.page import TONES, Answer, Answers, Chart, Page, Section, Table
from ppl_models.studies.study import Study

FALSE_ALARMS = 0.05  # for each engine, shared among its quantities
FEWEST_TRIALS, MOST_UNTRUSTED = 100, 0.2
LEVELS = (0.5, 0.8, 0.95)
LIKELIHOOD, DENSITY = "log-likelihood", "log-density"
COLUMNS = ["engine", "quantity", "p_value", "passed"]


@dataclass(repr=False)
class CalibrationStudy(Study[Problem]):
    """`verdicts` has each engine's verdict, `calibrated` whether it passed, and `table` the figures."""

    kind = "calibration"
    sums: Arrays

    @property
    def quantities(self) -> list[str]:
        return [*self.plan.quantities(self.plan.problem), DENSITY if self.plan.problem.is_code else LIKELIHOOD]

    @property
    def level(self) -> float:
        """Of each quantity's test."""
        return FALSE_ALARMS / len(self.quantities)

    @property
    def untrusted(self) -> dict[str, int]:
        """How many fits of each engine failed their diagnostics. They count in every figure."""
        return dict(zip(self.plan.names, self.sums["untrusted"].tolist(), strict=True))

    @cached_property
    def table(self) -> pd.DataFrame:
        rows, trials = [], self.settings.trials
        for engine, at in self.finished.items():
            histograms, covered = self.sums["ranks"][at], self.sums["covered"][at]
            shares = np.vstack([covered / trials, np.full(len(LEVELS), np.nan)])  # the likelihood has no interval
            for quantity, histogram, coverage in zip(self.quantities, histograms, shares, strict=True):
                p = uniformity.p_value(histogram)
                rows.append({"engine": engine, "quantity": quantity, "p_value": p, "passed": p >= self.level})
                for level, share in zip(LEVELS, coverage, strict=True):
                    error = (share * (1 - share) / trials) ** 0.5
                    rows[-1] |= {f"coverage_{level * 100:.0f}": share, f"error_{level * 100:.0f}": error}
        return pd.DataFrame(rows, columns=None if rows else COLUMNS)

    @property
    def verdicts(self) -> dict[str, str]:
        """calibrated, not calibrated, inconclusive or failed, for each engine."""

        def verdict_on(engine: str) -> str:
            if engine in self.failures:
                return "failed"
            if not self.table.loc[self.table["engine"] == engine, "passed"].all():
                return "not calibrated"
            return "inconclusive" if self.weakness(engine) else "calibrated"

        return {engine: verdict_on(engine) for engine in self.plan.names}

    def weakness(self, engine: str) -> str | None:
        """Why uniform ranks would not be enough. Errors of either sign can cancel in them."""
        if self.settings.trials < FEWEST_TRIALS:
            return f"fewer than {FEWEST_TRIALS} trials would let even a gross fault pass"
        if self.untrusted[engine] > MOST_UNTRUSTED * self.settings.trials:
            return f"over {MOST_UNTRUSTED:.0%} of its fits failed their own diagnostics"
        return None

    @property
    def calibrated(self) -> dict[str, bool]:
        return {engine: verdict == "calibrated" for engine, verdict in self.verdicts.items()}

    def page(self) -> Page:
        return _page(self)

    def as_json(self) -> Json:
        table = self.table.set_index(["engine", "quantity"])
        engines = {}
        for name, verdict in self.verdicts.items():
            found = {"calibrated": self.calibrated[name], "verdict": verdict, "untrusted": self.untrusted[name]}
            engines[name] = found | {"quantities": table.loc[name].to_dict("index") if name in self.finished else {}}
        return {"engines": engines}


def _page(study: CalibrationStudy) -> Page:
    problem, trials = study.plan.problem, study.settings.trials
    meaning = (
        "In each trial the truth was drawn from the prior and the data from the truth. If an engine is right, the "
        "truth's rank among its draws is uniform. A right engine fails in at most 5% of studies; a small fault "
        "can pass until there are more trials."
    )
    sections = [
        Section("", [*(_verdict(study, engine) for engine in study.plan.names), meaning]),
        Section("Ranks and coverage", [Chart(partial(_ranks, study)), _coverage(study)] if study.finished else []),
    ]
    subtitle = f"{trials:,} trials; seed {study.seed}"
    if isinstance(problem, Regression):
        sections.append(Section("Priors", [tables.priors(problem.priors)]))
        subtitle = f"{problem.model.equation}; {subtitle}"
    return Page(f"Calibration: {problem.outline.title}", subtitle, sections)


def _verdict(study: CalibrationStudy, engine: str) -> Answers:
    if engine in study.failures:
        return Answers([Answer(engine, "failed", "bad", study.failures[engine])])
    rows = study.table[study.table["engine"] == engine].sort_values("p_value")
    count = f"{study.untrusted[engine]:,} of {study.settings.trials:,}"
    untrusted = f"{count} fits failed their diagnostics; every fit is counted." if study.untrusted[engine] else ""
    verdict, found = study.verdicts[engine], "Every quantity's ranks stay within the band"
    if verdict == "not calibrated":
        found = f"The ranks leave the band for {listed(rows.loc[~rows['passed'], 'quantity'])}"
    elif verdict == "inconclusive":
        found += f", but {study.weakness(engine)}"
    return Answers([Answer(engine, verdict, TONES[verdict], f"{found}. {untrusted}".strip())])


def _coverage(study: CalibrationStudy) -> Table:
    levels = [column.removeprefix("coverage_") for column in study.table if column.startswith("coverage_")]
    rows = []
    for _, row in study.table.iterrows():
        coverage = [(row[f"coverage_{level}"], row[f"error_{level}"]) for level in levels]
        shares = ["–" if np.isnan(share) else f"{share:.1%} ± {error:.1%}" for share, error in coverage]
        result = "passed" if row["passed"] else "failed"
        rows.append([row["engine"], row["quantity"], result, number(row["p_value"], digits=2), *shares])
    level = f"Ranks fail at a p-value below {study.level:.2g}."
    caption = f"How often each interval holds the truth, with its Monte Carlo error. {level}"
    header = ["engine", "quantity", "ranks", "p-value", *(f"{level}% interval" for level in levels)]
    return Table(header, rows, caption, words=3, badges=[2])


def _ranks(study: CalibrationStudy, figure: Figure) -> str:
    trials, smallest = study.settings.trials, study.table.groupby("quantity", sort=False)["p_value"].min()
    worst = set(smallest.nsmallest(MOST_PANELS).index)
    shown = [at for at, name in enumerate(study.quantities) if name in worst]
    x = np.array([0, *uniformity.POINTS / uniformity.RANKS, 1])

    def excess(counts: np.ndarray) -> np.ndarray:
        return np.array([0, *counts / trials, 1]) - x

    grid, (low, high) = panels(figure, len(shown), height=2.1), uniformity.band(trials, study.level)
    for axes, at in zip(grid, shown, strict=True):
        axes.fill_between(x, excess(low), excess(high), color=GREY, alpha=0.25, linewidth=0)
        for (engine, place), colour in zip(study.finished.items(), itertools.cycle(FAR_APART)):
            axes.plot(
                x, excess(uniformity.ecdf(study.sums["ranks"][place, at])), color=colour, label=f" {short(engine)}"
            )
        axes.set(title=short(study.quantities[at]), xticks=[0, 0.5, 1])
    legend(figure, grid[0])
    return (
        "The ECDF of the truth's rank, less the uniform one, with a band that a right engine stays inside for all "
        "quantities at once in 95% of studies. Up and then down means intervals too narrow; a hump means bias."
    )

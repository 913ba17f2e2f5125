"""The report of a calibration study."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ppl_models.checks import uniformity
from ppl_models.core.errors import listed
from ppl_models.core.text import number
from ppl_models.report import tables
from ppl_models.report.charts import FAR_APART, GREY, MOST_PANELS, legend, panels, short
from ppl_models.report.page import TONES, Answer, Answers, Chart, Page, Section, Table
from ppl_models.studies.calibration_results import Ranks

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def page(study: Ranks) -> Page:
    problem, trials = study.plan.problem, study.settings.trials
    meaning = (
        "In each trial the truth was drawn from the prior and the data from the truth. If an engine is right, the "
        "truth's rank among its draws is uniform. A right engine fails in at most 5% of studies; a small fault "
        "can pass until there are more trials."
    )
    sections = [
        Section("", [*(_verdict(study, engine) for engine in study.plan.names), meaning]),
        Section("Ranks and coverage", [Chart(partial(_ranks, study)), _coverage(study)]),
        Section("Priors", [tables.priors(problem.priors)]),
    ]
    subtitle = f"{problem.model.formula}; {trials:,} trials; seed {study.seed}"
    return Page(f"Calibration: {problem.outline.title}", subtitle, sections)


def _verdict(study: Ranks, engine: str) -> Answers:
    rows = study.table[study.table["engine"] == engine].sort_values("p_value")
    untrusted = f"{study.untrusted[engine]:,} of {study.settings.trials:,} fits were not trusted; every fit is counted."
    verdict, found = study.verdicts[engine], "Every quantity's ranks stay within the band"
    if verdict == "not calibrated":
        found = f"The ranks leave the band for {listed(rows.loc[~rows['passed'], 'quantity'])}"
    elif verdict == "inconclusive":
        found += f", but {study.weakness(engine)}"
    return Answers([Answer(engine, verdict, TONES[verdict], f"{found}. {untrusted}")])


def _coverage(study: Ranks) -> Table:
    levels = [column.removeprefix("coverage_") for column in study.table if column.startswith("coverage_")]
    rows = []
    for _, row in study.table.iterrows():
        coverage = [(row[f"coverage_{level}"], row[f"error_{level}"]) for level in levels]
        shares = ["–" if np.isnan(share) else f"{share:.1%} ± {error:.1%}" for share, error in coverage]
        result = "passed" if row["passed"] else "failed"
        rows.append([row["engine"], row["quantity"], result, number(row["p_value"], digits=2), *shares])
    caption = (
        "How often each interval holds the truth, with its Monte Carlo error. Ranks fail at a p-value "
        f"below {study.level:.2g}."
    )
    header = ["engine", "quantity", "ranks", "p-value", *(f"{level}% interval" for level in levels)]
    return Table(header, rows, caption, words=3, badge=2)


def _ranks(study: Ranks, figure: Figure) -> str:
    trials, smallest = study.settings.trials, study.table.groupby("quantity", sort=False)["p_value"].min()
    worst = set(smallest.nsmallest(MOST_PANELS).index)
    shown = [at for at, name in enumerate(study.quantities) if name in worst]
    x = np.array([0, *uniformity.POINTS / uniformity.RANKS, 1])

    def excess(counts: np.ndarray) -> np.ndarray:
        return np.array([0, *counts / trials, 1]) - x

    grid, (low, high) = panels(figure, len(shown), height=2.1), uniformity.band(trials, study.level)
    for axes, at in zip(grid, shown, strict=True):
        axes.fill_between(x, excess(low), excess(high), color=GREY, alpha=0.25, linewidth=0)
        for engine, ranks, colour in zip(study.plan.names, study.sums["ranks"], FAR_APART, strict=False):
            axes.plot(x, excess(uniformity.ecdf(ranks[at])), color=colour, label=engine)
        axes.set(title=short(study.quantities[at]), xticks=[0, 0.5, 1])
    legend(figure, grid[0])
    return (
        "The ECDF of the truth's rank, less the uniform one, with a band that a right engine stays inside for all "
        "quantities at once in 95% of studies. Up and then down means intervals too narrow; a hump means bias."
    )

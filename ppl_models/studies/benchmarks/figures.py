"""A benchmark's figures. Each fills a matplotlib figure and returns its caption."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from ppl_models.checks.diagnostics import MAX_PARETO_K, MAX_R_HAT, MAX_WEIGHT_KL
from ppl_models.report.charts import COLOURS, GREEN, GREY, Axes, Figure, panels, short
from ppl_models.studies.benchmarks.findings import Findings

MARKERS = "osD^vPX*<>hpd"  # in number prime to the colours', so that pairs do not repeat
SMALLEST_GAP, LARGEST_GAP = 0.03, 300
MOST_PANELS = 24
COSTS: dict[str, str] = {"seconds": "seconds", "evaluations": "evaluations of the density"}
# Each diagnostic: its title, what is taken off it, the range that is shown, and the bar that it is held to.
DIAGNOSTICS = {
    "r_hat": ("R-hat − 1", 1, (1e-4, 10), MAX_R_HAT - 1),
    "pareto_k": ("Pareto k", 0, (-0.5, 3), MAX_PARETO_K),
    "weights_kl": ("KL by the importance weights", 0, (1e-4, 1e3), MAX_WEIGHT_KL),
}


def _styles(findings: Findings) -> dict[str, dict[str, Any]]:
    """By engine, whatever its budget. Samplers are filled and the others hollow."""
    engines = {entry.engine.name: entry.engine.sampler for entry in findings.entries}
    pairs = zip(engines.items(), itertools.cycle(COLOURS), itertools.cycle(MARKERS))
    return {
        name: {"color": colour, "marker": marker, "markersize": 5, "markerfacecolor": colour if sampler else "none"}
        for (name, sampler), colour, marker in pairs
    }


def _legend(figure: Figure, styles: dict[str, dict[str, Any]]) -> None:
    from matplotlib.lines import Line2D

    handles = [Line2D([], [], linestyle="", **style) for style in styles.values()]
    figure.legend(handles, [f" {short(name)}" for name in styles], loc="outside upper center", ncols=4)
    figure.set_figheight(figure.get_figheight() + 0.2 * (len(styles) // 4))


def _gap_axis(axes: Axes, gaps: pd.Series) -> None:
    axes.set(yscale="log", ylim=(min(gaps.min(), 0.3) / 1.5, max(gaps.max(), 3) * 1.5))
    axes.axhspan(SMALLEST_GAP / 2, 1, color=GREEN, alpha=0.13, linewidth=0)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()


def _plain_logs(axes: Axes, values: pd.Series) -> None:
    """Whole decades, so that every panel has two ticks."""
    logs = np.log10(values[values > 0])
    low, high = (np.floor(logs.min() - 0.05), np.ceil(logs.max() + 0.05)) if len(logs) else (0, 1)
    ticks = 10 ** np.arange(low, high + 1, 1 + (high - low) // 6)
    axes.set(xscale="log", xlim=(10**low, 10**high))
    axes.set_xticks(ticks, [f"{tick:g}" if tick < 1e4 else f"1e{np.log10(tick):.0f}" for tick in ticks])


def shown(findings: Findings, measure: str) -> pd.DataFrame:
    """The runs that have this measure and a gap, which is held within the axis."""
    runs = findings.table.dropna(subset=[measure, "gap"])
    names = {entry.label: entry.engine.name for entry in findings.entries}
    return runs.assign(gap=runs["gap"].clip(SMALLEST_GAP, LARGEST_GAP), name=runs["engine"].map(names))


def against_cost(findings: Findings, cost: str, figure: Figure) -> str:
    runs, styles = shown(findings, cost), _styles(findings)
    problems = list(runs.groupby("problem", sort=False))
    grid = panels(figure, min(len(problems), MOST_PANELS), columns=3, height=2.3, sharey=True)
    for axes, (problem, its_runs) in zip(grid, problems, strict=False):
        for name, budgets in its_runs.groupby("name", sort=False):
            by_budget = budgets.groupby("engine")[[cost, "gap"]]
            middle = by_budget.median().sort_values(cost)
            below, above = middle - by_budget.min().loc[middle.index], by_budget.max().loc[middle.index] - middle
            tall, wide = (np.array([below[side], above[side]]) for side in ("gap", cost))
            axes.errorbar(middle[cost], middle["gap"], tall, wide, linewidth=0.8, **styles[str(name)])
        _plain_logs(axes, its_runs[cost])
        _gap_axis(axes, runs["gap"])
        axes.set_title(short(problem))
    figure.supxlabel(COSTS[cost], fontsize="medium")
    figure.supylabel("largest gap, in tolerances", fontsize="medium")
    _legend(figure, {name: style for name, style in styles.items() if name in set(runs["name"])})
    rest = f" Only the first {MOST_PANELS} problems are shown." if len(problems) > MOST_PANELS else ""
    return (
        f"Accuracy against {COSTS[cost]}: medians, with bars for the range over the seeds. A line joins the budgets of "
        f"one engine, and built-in samplers are filled. Only a gap in the shaded band can agree. Gaps are cut off at "
        f"{LARGEST_GAP}.{rest}"
    )


def diagnostics(findings: Findings, figure: Figure) -> str:
    styles = _styles(findings)
    measured = {name: runs for name in DIAGNOSTICS if len(runs := shown(findings, name))}
    everything = pd.concat(measured.values())
    grid = panels(figure, len(measured), columns=3, height=3, sharey=True)
    for axes, (measure, runs) in zip(grid, measured.items(), strict=True):
        title, less, limits, bar = DIAGNOSTICS[measure]
        values = (runs[measure] - less).clip(*limits)
        for name, own in runs.groupby("name", sort=False):
            axes.plot(values[own.index], own["gap"], linestyle="", alpha=0.8, **styles[str(name)])
        axes.axvline(bar, color=GREY, linestyle="--")
        if limits[0] > 0:
            _plain_logs(axes, pd.Series([*values, bar]))
        _gap_axis(axes, everything["gap"])
        axes.set_xlabel(title)
    grid[0].set_ylabel("largest gap, in tolerances")
    _legend(figure, {name: style for name, style in styles.items() if name in set(everything["name"])})
    return (
        "Each run's true error against its own diagnostics. A point left of the dashed bar and above the shaded band "
        "is an error that the figure alone would have missed. Points beyond an axis are drawn at its end."
    )

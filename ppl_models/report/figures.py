"""Figures of draws, for any model. Each fills a matplotlib figure and returns its caption."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import stats

from ppl_models.checks.agreement import CENTRAL
from ppl_models.checks.diagnostics import on_scale
from ppl_models.core.charts import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PURPLE,
    RED,
    SKY,
    density,
    ellipse,
    label_logs,
    panels,
    short,
)
from ppl_models.core.priors import Z95
from ppl_models.core.text import number

if TYPE_CHECKING:
    from ppl_models.results.comparison import Comparison
    from ppl_models.results.fit import Fit

COLOURS = (INK, SKY, GREEN, BLUE, RED, ORANGE, PURPLE)
MOST_PANELS, MOST_PAIRED, MOST_RANKED = 12, 4, 40


def _styles(comparison: Comparison) -> dict[str, dict[str, Any]]:
    colours = itertools.cycle(COLOURS)
    return {
        name: {"color": next(colours), "linestyle": "-" if fit.sampler else "--", "label": f" {short(name)}"}
        for name, fit in comparison.fits.items()
    }


def legend(figure: Any, axes: Any) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=6, columnspacing=1)


def _plotted(fit: Fit, name: str) -> np.ndarray:
    return on_scale(fit.draws[name], "log") if fit.scales[name] == "log" else fit.draws[name]


def _drawable(fit: Fit, name: str) -> bool:
    return bool(np.isfinite(_plotted(fit, name)).all())


def _name_axis(axis: Any, fit: Fit, name: str) -> None:
    if fit.scales[name] == "log":
        label_logs(axis, *axis.get_view_interval())
    else:
        axis.get_major_locator().set_params(nbins=4)


def posteriors(comparison: Comparison, names: list[str], figure: Any) -> str:
    styles, leading = _styles(comparison), comparison.leading
    assert leading
    grid = panels(figure, len(names[:MOST_PANELS]))
    for axes, name in zip(grid, names, strict=False):
        fits = {
            engine: fit
            for engine, fit in comparison.fits.items()
            if fit.scales.get(name) == leading.scales[name] and _drawable(fit, name)
        }
        ends = np.array([np.quantile(_plotted(fit, name), [0.002, 0.998]) for fit in fits.values()])
        for engine, fit in fits.items():
            axes.plot(*density(_plotted(fit, name), ends.min(), ends.max()), **styles[engine])
        axes.set(title=short(name), yticks=[], ylim=0)
        axes.spines["left"].set_visible(False)
        _name_axis(axes.xaxis, leading, name)
    legend(figure, grid[0])
    return "Each engine's posterior. Approximations are dashed, and positive quantities are on a log axis."


def gaps(comparison: Comparison, names: list[str], figure: Any) -> str:
    table, styles, names = comparison.gaps(), _styles(comparison), names[:MOST_PANELS]
    table = table[table["quantity"].isin(names)]
    engines = list(dict.fromkeys(table["engine"]))
    grid = panels(figure, 4, height=0.9 + len(names) * (0.16 + 0.05 * len(engines)), sharey=True)
    titles = "mean (in sds)", "sd (log of the ratio)", "lower 95% limit (in sds)", "upper 95% limit (in sds)"
    for axes, statistic, title in zip(grid, CENTRAL, titles, strict=True):
        tolerance = comparison.tolerances.of_gaps()[statistic]
        axes.axvspan(-tolerance, tolerance, color=GREEN, alpha=0.13, linewidth=0)
        for at, engine in enumerate(engines):
            rows = table[(table["engine"] == engine) & (table["statistic"] == statistic)]
            y = [names.index(name) + 0.7 * ((at + 0.5) / len(engines) - 0.5) for name in rows["quantity"]]
            axes.errorbar(
                rows["gap"].clip(-1e3, 1e3),
                y,
                xerr=Z95 * rows["error"].fillna(0),
                marker="o",
                markersize=3,
                **styles[engine] | {"linestyle": ""},
            )
        axes.set_title(title)
        axes.locator_params(axis="x", nbins=4)
    grid[0].set_yticks(range(len(names)), map(short, names))
    grid[0].invert_yaxis()
    legend(figure, grid[0])
    return (
        f"Gaps from {comparison.reference}, with 95% Monte Carlo intervals. To agree, all of an engine's "
        "intervals must lie inside the green tolerance bands, and so must those of its tails and its dependence."
    )


def pairs(comparison: Comparison, names: list[str], figure: Any) -> str:
    leading, styles = comparison.leading, _styles(comparison)
    assert leading
    couples = list(itertools.combinations(names[:MOST_PAIRED], 2))
    grid = panels(figure, len(couples), columns=3, height=2.3)
    for axes, couple in zip(grid, couples, strict=True):
        for engine, fit in comparison.fits.items():
            if all(fit.scales.get(name) == leading.scales[name] and _drawable(fit, name) for name in couple):
                points = np.array([_plotted(fit, name).ravel() for name in couple])
                if fit is leading:
                    axes.plot(
                        *points[:, :: 1 + fit.size // 1500], ".", color=GREY, markersize=2, alpha=0.5, rasterized=True
                    )
                axes.plot(*ellipse(points), **styles[engine])
        axes.set(xlabel=short(couple[0]), ylabel=short(couple[1]))
        for axis, name in zip((axes.xaxis, axes.yaxis), couple, strict=True):
            _name_axis(axis, leading, name)
    legend(figure, grid[0])
    return (
        f"Draws of {leading.engine} in pairs, with each engine's 95% covariance ellipse. Mean-field "
        "ellipses cannot tilt."
    )


def chains(fits: list[Fit], figure: Any) -> str:
    grid = panels(figure, 2 * len(fits), columns=2, width_ratios=[2, 1])
    for fit, trace, ranks in zip(fits, grid[::2], grid[1::2], strict=True):
        name = max(fit.parameters, key=lambda each: np.nan_to_num(fit.mixing(each)["r_hat"], nan=np.inf))
        values = np.nan_to_num(_plotted(fit, name)[:4], posinf=0, neginf=0)
        every = 1 + values.shape[1] // 500
        for chain, rank, colour in zip(values, stats.rankdata(values).reshape(values.shape), COLOURS[1:], strict=False):
            trace.plot(np.arange(len(chain))[::every], chain[::every], color=colour, linewidth=0.5, alpha=0.8)
            counts, edges = np.histogram(rank / values.size, 10, (0, 1), density=True)
            ranks.stairs(counts, edges, color=colour, baseline=None)
        trace.set(title=short(f"{fit.engine}: {name}", 60))
        _name_axis(trace.yaxis, fit, name)
        ranks.axhline(1, color=GREY, linestyle="--", linewidth=0.8)
        ranks.set(title="ranks", ylim=(0, max(2, ranks.get_ylim()[1])), yticks=[])
    return "Up to four chains of each sampler's slowest parameter. Chains that mix overlap, and their ranks are level."


def elbo(comparison: Comparison, figure: Any) -> str:
    (axes,), styles, ends = panels(figure, 1, height=2.3), _styles(comparison), []
    for name, fit in comparison.fits.items():
        if fit.origin and (trace := fit.origin.raw.elbo_trace):
            axes.plot(
                np.arange(1, len(trace) + 1),
                trace,
                **styles[name] | {"linestyle": "-"},
                linewidth=0.9,
                marker="." * (len(trace) < 50),
            )
            ends += [trace[-1], fit.diagnostics["elbo"]]
    if comparison.evidence:
        axes.axhline(comparison.evidence.log_evidence, color=INK, linestyle=":", label=" log evidence")
        ends.append(comparison.evidence.log_evidence)
    if finite := [end for end in ends if np.isfinite(end)]:
        axes.set_ylim(min(finite) - 1, max(finite) + 0.5)
    axes.set(xlabel="step", ylabel="ELBO", xscale="log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    legend(figure, axes)
    return (
        "The ELBO as each optimiser ran; Pyro's is a noisy estimate. Its shortfall from the log evidence "
        "is the KL divergence."
    )


def candidates(fit: Fit, figure: Any) -> str:
    assert fit.origin
    names = sorted(fit.origin.problem.candidates, key=lambda name: -fit.figures[f"p[{name}]"]["mean"])
    conditions = [each for each in fit.origin.rule.conditions() if each.quantity == "p"] if fit.origin.rule else []
    thresholds = {(each.event or each.test).bound for each in conditions}
    if len(names) > 4:
        names = names[:MOST_RANKED]
        grid = panels(figure, 1, height=0.6 + 0.2 * len(names))
        mean, lower, upper = np.array(
            [[fit.figures[f"p[{name}]"][key] for name in names] for key in ("mean", "lower", "upper")]
        )
        grid[0].hlines(range(len(names)), lower, upper, color=BLUE)
        grid[0].plot(mean, range(len(names)), "o", color=BLUE)
        grid[0].set_yticks(range(len(names)), map(short, names))
        grid[0].invert_yaxis()
    else:
        grid = panels(figure, len(names), columns=2, height=2.2)
        for axes, name in zip(grid, names, strict=True):
            figures, (x, height) = fit.figures[f"p[{name}]"], density(fit.draws[f"p[{name}]"], 0, 1)
            axes.plot(x, height, color=BLUE)
            axes.fill_between(
                x, height, where=(x >= figures["lower"]) & (x <= figures["upper"]), color=BLUE, alpha=0.2, linewidth=0
            )
            axes.axvline(figures["mean"], color=BLUE)
            axes.set(title=f"{short(name)}: mean {number(figures['mean'])}", yticks=[], ylim=0)
    for axes in grid:
        axes.set(xlim=(0, 1), xlabel="probability of success")
        for threshold in thresholds:
            axes.axvline(threshold, color=RED, linestyle="--")
    return "The probability of success, with its mean and 95% interval. The rule's threshold is dashed."

"""Figures of draws, for any model. Each fills a matplotlib figure and returns its caption."""

import itertools
from typing import Any

import numpy as np
from scipy import stats

from ppl_models.checks.agreement import CENTRAL
from ppl_models.checks.diagnostics import on_scale
from ppl_models.core import Z95, number
from ppl_models.language.events import one_bound
from ppl_models.report import charts
from ppl_models.report.charts import BLUE, GREEN, GREY, INK, RED, Axis, Figure, density, legend, panels, short
from ppl_models.results.sample import Sample
from ppl_models.results.verdicts import Verdicts

MOST_PAIRED, MOST_RANKED = 4, 40


def _styles(comparison: Verdicts) -> dict[str, dict[str, Any]]:
    colours = zip(comparison.fits, itertools.cycle(charts.COLOURS))
    return {name: {"color": colour, "label": f" {short(name)}"} for name, colour in colours}


def _line(fit: Sample) -> str:
    return "-" if fit.sampler else "--"


def _plotted(fit: Sample, name: str) -> np.ndarray:
    return on_scale(fit.draws[name], "log") if fit.draws.scales[name] == "log" else fit.draws[name]


def _drawable(fit: Sample, leading: Sample, name: str) -> bool:
    return fit.draws.scales.get(name) == leading.draws.scales[name] and bool(np.isfinite(_plotted(fit, name)).all())


def _name_axis(axis: Axis, fit: Sample, name: str) -> None:
    if fit.draws.scales[name] == "log":
        charts.label_logs(axis, *axis.get_view_interval())
    else:
        axis.get_major_locator().set_params(nbins=4)  # type: ignore[call-arg]


def posteriors(comparison: Verdicts, names: list[str], figure: Figure) -> str:
    styles, leading = _styles(comparison), comparison.leading
    assert leading
    grid = panels(figure, len(names[: charts.MOST_PANELS]))
    for axes, name in zip(grid, names, strict=False):
        fits = {engine: fit for engine, fit in comparison.fits.items() if _drawable(fit, leading, name)}
        ends = np.array([np.quantile(_plotted(fit, name), [0.002, 0.998]) for fit in fits.values()])
        for engine, fit in fits.items():
            axes.plot(*density(_plotted(fit, name), ends.min(), ends.max()), _line(fit), **styles[engine])
        axes.set(title=short(name), yticks=[], ylim=0)
        axes.spines["left"].set_visible(False)
        _name_axis(axes.xaxis, leading, name)
    legend(figure, grid[0])
    return "Each engine's posterior. Approximations are dashed, and positive quantities are on a log axis."


def gaps(comparison: Verdicts, names: list[str], figure: Figure) -> str:
    table, styles, names = comparison.gaps(), _styles(comparison), names[: charts.MOST_PANELS]
    table = table[table["quantity"].isin(names)]
    engines = list(dict.fromkeys(table["engine"]))
    grid = panels(figure, 4, height=0.9 + len(names) * (0.16 + 0.05 * len(engines)), sharey=True)
    titles = "mean (in sds)", "sd (log of the ratio)", "lower 95% limit (in sds)", "upper 95% limit (in sds)"
    for axes, statistic, title in zip(grid, CENTRAL, titles, strict=True):
        tolerance = comparison.judge.tolerances.of_gaps()[statistic]
        axes.axvspan(-tolerance, tolerance, color=GREEN, alpha=0.13, linewidth=0)
        for at, engine in enumerate(engines):
            rows = table[(table["engine"] == engine) & (table["statistic"] == statistic)]
            offset = 0.7 * ((at + 0.5) / len(engines) - 0.5)
            x, y = rows["gap"].clip(-1e3, 1e3), [names.index(name) + offset for name in rows["quantity"]]
            axes.errorbar(x, y, None, Z95 * rows["error"].fillna(0), "o", ms=3, **styles[engine])
        axes.set_title(title)
        axes.locator_params(axis="x", nbins=4)
    grid[0].set_yticks(range(len(names)), map(short, names))
    grid[0].invert_yaxis()
    legend(figure, grid[0])
    return (
        f"Gaps from {comparison.reference}, with 95% Monte Carlo intervals. To agree, all of an engine's "
        "intervals must lie inside the green tolerance bands, and so must those of its tails and its dependence."
    )


def pairs(comparison: Verdicts, names: list[str], figure: Figure) -> str:
    leading, styles = comparison.leading, _styles(comparison)
    assert leading
    couples = list(itertools.combinations(names[:MOST_PAIRED], 2))
    grid = panels(figure, len(couples), columns=3, height=2.3)
    for axes, couple in zip(grid, couples, strict=True):
        for engine, fit in comparison.fits.items():
            if all(_drawable(fit, leading, name) for name in couple):
                points = np.array([_plotted(fit, name).ravel() for name in couple])
                if fit is leading:
                    some = points[:, :: 1 + fit.size // 1500]
                    axes.plot(*some, ".", color=GREY, markersize=2, alpha=0.5, rasterized=True)
                axes.plot(*charts.ellipse(points), _line(fit), **styles[engine])
        axes.set(xlabel=short(couple[0]), ylabel=short(couple[1]))
        for axis, name in zip((axes.xaxis, axes.yaxis), couple, strict=True):
            _name_axis(axis, leading, name)
    legend(figure, grid[0])
    tilt = "Mean-field ellipses cannot tilt."
    return f"Draws of {leading.engine} in pairs, with each engine's 95% covariance ellipse. {tilt}"


def chains(fits: list[Sample], figure: Figure) -> str:
    figure.set_figheight(1.9 * len(fits) + 0.4)
    grid = figure.subplots(len(fits), 2, squeeze=False, width_ratios=[2, 1])
    for fit, (trace, ranks) in zip(fits, grid, strict=True):
        name = max(fit.draws.parameters, key=lambda each: np.nan_to_num(fit.draws.mixing(each)["r_hat"], nan=np.inf))
        values = np.nan_to_num(_plotted(fit, name)[:4], posinf=0, neginf=0)
        every, ranked = 1 + values.shape[1] // 500, stats.rankdata(values).reshape(values.shape)
        for chain, rank, colour in zip(values, ranked, charts.COLOURS[1:], strict=False):
            trace.plot(np.arange(len(chain))[::every], chain[::every], color=colour, linewidth=0.5, alpha=0.8)
            counts, edges = np.histogram(rank / values.size, 10, (0, 1), density=True)
            ranks.stairs(counts, edges, color=colour, baseline=None)
        trace.set(title=short(f"{fit.engine}: {name}", 60))
        _name_axis(trace.yaxis, fit, name)
        ranks.axhline(1, color=GREY, linestyle="--", linewidth=0.8)
        ranks.set(title="ranks", ylim=(0, max(2, ranks.get_ylim()[1])), yticks=[])
    return "Up to four chains of each sampler's slowest parameter. Chains that mix overlap, and their ranks are level."


def elbo(comparison: Verdicts, figure: Figure) -> str:
    (axes,), styles, ends = panels(figure, 1, height=2.3), _styles(comparison), []
    for name, fit in comparison.fits.items():
        if fit.origin and (trace := fit.origin.record.elbo_trace):
            axes.plot(range(1, len(trace) + 1), trace, ".-" if len(trace) < 50 else "-", linewidth=0.9, **styles[name])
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
    shortfall = "Its shortfall from the log evidence is the KL divergence."
    return f"The ELBO as each optimiser ran; Pyro's is a noisy estimate. {shortfall}"


def candidates(fit: Sample, figure: Figure) -> str:
    assert fit.origin
    names = sorted(fit.origin.outline.candidates, key=lambda name: -fit.figures[f"p[{name}]"]["mean"])
    conditions = fit.origin.rule.conditions() if fit.origin.rule else []
    bounds = [one_bound(each.inside) or (each.inside, "", each.bound) for each in conditions]
    thresholds = {bound for name, _, bound in bounds if name == "p"}
    if len(names) > 4:
        names = names[:MOST_RANKED]
        grid = panels(figure, 1, height=0.6 + 0.2 * len(names))
        mean, lower, upper = ([fit.figures[f"p[{name}]"][key] for name in names] for key in ("mean", "lower", "upper"))
        grid[0].hlines(range(len(names)), lower, upper, color=BLUE)
        grid[0].plot(mean, range(len(names)), "o", color=BLUE)
        grid[0].set_yticks(range(len(names)), map(short, names))
        grid[0].invert_yaxis()
    else:
        grid = panels(figure, len(names), columns=2, height=2.2)
        for axes, name in zip(grid, names, strict=True):
            figures, (x, height) = fit.figures[f"p[{name}]"], density(fit.draws[f"p[{name}]"], 0, 1)
            axes.plot(x, height, color=BLUE)
            inside = (x >= figures["lower"]) & (x <= figures["upper"])
            axes.fill_between(x, height, where=inside.tolist(), color=BLUE, alpha=0.2, linewidth=0)
            axes.axvline(figures["mean"], color=BLUE)
            axes.set(title=f"{short(name)}: mean {number(figures['mean'])}", yticks=[], ylim=0)
    for axes in grid:
        axes.set(xlim=(0, 1), xlabel="probability of success")
        for threshold in thresholds:
            axes.axvline(threshold, color=RED, linestyle="--")
    return "The probability of success, with its mean and 95% interval. The rule's threshold is dashed."

"""The report's tables."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from ppl_models.checks.agreement import CENTRAL
from ppl_models.checks.diagnostics import EVEN_WEIGHTS, Figures
from ppl_models.checks.performance import MEASURES
from ppl_models.checks.words import describe_gap
from ppl_models.core import STATISTICS, Baseline, listed, number, summarise
from ppl_models.core.elements import stem
from ppl_models.models.parameters import Priors
from ppl_models.report.page import Table
from ppl_models.report.words import explain
from ppl_models.results.sample import Sample
from ppl_models.results.verdicts import Verdicts

MOST_GAPS = 20


def of_frame(frame: pd.DataFrame, caption: str = "", words: int = 1) -> Table:
    cells = frame.astype(object).to_numpy()
    rows = [[number(cell) if isinstance(cell, float) else str(cell) for cell in row] for row in cells]
    return Table([str(name) for name in frame.columns], rows, caption, words)


def interval(figures: Mapping[str, float]) -> str:
    """The median and its 95% interval."""
    median, lower, upper = (number(figures[name], _width(figures)) for name in STATISTICS[2:])
    return f"{median} ({lower}\u00a0to\u00a0{upper})"


def interval_of(draws: np.ndarray) -> str:
    return interval(summarise(draws))


def _width(figures: Mapping[str, float]) -> float:
    return (figures["upper"] - figures["lower"]) / 4


def summary(fit: Sample, baseline: Baseline | None, most: int | None) -> Table:
    header, rows = ["quantity", "median", "2.5%", "97.5%", "mean", "sd"], []
    labels, omitted = (fit.origin.outline.labels, fit.origin.outline.omitted) if fit.origin else ({}, ())
    estimates = {name: figures for name, figures in fit.figures.items() if fit.draws.scales[name] != "weight"}
    for name, figures in list(estimates.items())[:most]:
        if fit.draws.scales[name] == "log" and figures["mean"] > figures["upper"]:  # a heavy tail makes noise of these
            figures = figures | {"mean": math.nan, "sd": math.nan}
        shown = f"{name} ({labels[name][len(stem(name)) + 1 : -1]})" if name in labels else name
        located = [number(figures[key], _width(figures)) for key in ("median", "lower", "upper", "mean")]
        rows.append(
            [
                shown,
                *located,
                number(figures["sd"]),
                *([_classical(baseline, name)] if baseline else []),
            ]
        )
    caption = f"From {fit.size:,} draws of {fit.engine}."
    if len(rows) < len(estimates):
        caption += f" {len(estimates) - len(rows):,} more quantities are not shown."
    if omitted:
        caption += f" Left out for its size: {listed(omitted)}. `keep` in `Custom` asks for it."
    if baseline and baseline.table["estimate"].isna().any():
        caption += f" 'none': the data alone give no finite {baseline.method} estimate."
    return Table(header + ([f"{baseline.method} (se)"] if baseline else []), rows, caption)


def _classical(baseline: Baseline, name: str) -> str:
    if name not in baseline.table.index:
        return ""
    estimate, se = baseline.table.loc[name]
    return "none" if pd.isna(estimate) else number(estimate, se) + ("" if pd.isna(se) else f" ({number(se)})")


def verdicts(comparison: Verdicts) -> Table:
    rows = [[name, verdict, explain(comparison, name)] for name, verdict in comparison.verdicts.items()]
    return Table(["engine", "verdict", "why"], rows, words=3, badges=[1])


def side_by_side(comparison: Verdicts, names: list[str]) -> Table:
    fits = comparison.fits
    found = [fit.figures for fit in fits.values()]
    rows = [[name, *(interval(each[name]) if name in each else "–" for each in found)] for name in names]
    return Table(["quantity", *fits], rows, "Each engine's median and 95% interval.")


def mended(fit: Sample, other: Sample, keys: str) -> Table:
    names = [name for name, scale in fit.draws.scales.items() if name in other.draws and scale != "weight"]
    rows = [[name, interval(fit.figures[name]), interval(other.figures[name])] for name in names]
    return Table(
        ["quantity", "as analysed", "mended"], rows, f"Medians and 95% intervals. The mended model has {keys}."
    )


def worst_gaps(comparison: Verdicts) -> Table | None:
    gaps = comparison.gaps()
    gaps = gaps[gaps["statistic"].isin(CENTRAL)]
    if gaps.empty:
        return None
    worst = gaps.loc[(gaps["gap"].abs() / gaps["tolerance"]).sort_values(ascending=False).index]
    worst = worst.drop_duplicates(["engine", "quantity"])[:MOST_GAPS]
    caption = "The largest gaps, the worst first: in the yardstick's sds or, for an sd, as the log of the ratio."
    columns = ["engine", "quantity", "statistic", "scale", "gap", "error", "tolerance"]
    return of_frame(worst[columns].rename(columns={"error": "Monte Carlo error"}), caption, words=4)


def tails_and_dependence(comparison: Verdicts) -> Table | None:
    rows = []
    for name, agreement in comparison.agreements.items():
        tails, joint = [gap for gap in agreement.gaps if gap.of_tails], [gap for gap in agreement.gaps if gap.joint]
        for gap in tails[:1] + joint[:1]:
            rows.append([name, describe_gap(gap), f"{gap.size:.2f} ± {gap.error / gap.tolerance:.2f}"])
    caption = (
        "Each engine's largest gap in a tail, and in a combination of parameters, with its Monte Carlo error. "
        "A gap below 1 tolerance does not matter."
    )
    return Table(["engine", "largest gap", "in tolerances"], rows, caption, words=2) if rows else None


def diagnostics(comparison: Verdicts) -> Table:
    formats = {
        "r_hat": ("R-hat", ".3f"), "ess_bulk": ("bulk ESS", ",.0f"), "ess_tail": ("tail ESS", ",.0f"),
        "acceptance": ("accepted", ".2f"), "divergences": ("diverged", ",d"), "elbo": ("ELBO", ",.2f"),
        "kl": ("KL", ".3f"), "weight_ess": ("weight ESS", ".0%"), "pareto_k": ("Pareto k", ".2f"),
        "draws": ("draws", ",d"), "seconds": ("seconds", ".2f"),
    }  # fmt: skip
    found: dict[str, Figures] = {}
    for name, fit in comparison.fits.items():
        found[name] = comparison.diagnostics(name) | {"draws": fit.size, "seconds": fit.seconds}
        if (found[name]["weight_ess"] or 0) >= EVEN_WEIGHTS:
            found[name]["pareto_k"] = None  # of nearly constant weights it says nothing, and would alarm
    used = [key for key in formats if any(each[key] is not None for each in found.values())]
    rows = []
    for name, each in found.items():
        cells = ["–" if each[key] is None else format(each[key], formats[key][1]) for key in used]
        rows.append([name, "yes" if comparison.fits[name].trusted else "no", *cells])
    return Table(["engine", "trusted", *(formats[key][0] for key in used)], rows, words=2)


def reweighting(comparison: Verdicts) -> Table | None:
    """For each approximation that does not agree, its worst quantities before and after reweighting."""
    rows, yardstick = [], comparison.leading
    for name, fit in comparison.fits.items():
        if (
            yardstick
            and fit.origin
            and fit.diagnostics["weight_ess"]
            and (culprits := comparison.agreements[name].culprits)
        ):
            repaired = fit.reweighted()
            for quantity in list(dict.fromkeys(gap.quantity for gap in culprits if not gap.joint))[:3]:
                sides = fit.figures[quantity], repaired.loc[quantity], yardstick.figures[quantity]
                rows.append([name, quantity, *map(interval, sides)])
    caption = "What Pareto-smoothed reweighting would repair. It is reliable only where Pareto k is below 0.7."
    header = ["engine", "quantity", "as fitted", "reweighted", "yardstick"]
    return Table(header, rows, caption, words=2) if rows else None


def priors(priors: Priors) -> Table:
    rows = []
    for name, prior in priors.explicit.items():
        if isinstance(prior, float | int):
            rows.append([name, "fixed", f"{prior:g}", ""])
            continue
        figures = dict(zip(STATISTICS[2:], prior.distribution().ppf(np.array([0.5, 0.025, 0.975])), strict=True))
        rows.append([name, "stated" if name in priors.stated else "default", f"{prior:.6g}", interval(figures)])
    return Table(["parameter", "source", "prior", "median (95% range)"], rows, words=3)


def performance(scores: Mapping[str, Mapping[str, float]]) -> Table:
    def cell(found: Mapping[str, float], name: str) -> str:
        return f"{number(found[name])} ({number(found[f'{name}_se'], digits=2)})"

    rows = [[how, f"{each['subjects']:,.0f}", *(cell(each, name) for name in MEASURES)] for how, each in scores.items()]
    caption = (
        "With standard errors. An AUC of 0.5 is chance, a lower Brier score is better, and a calibration slope below 1 "
        "means that the probabilities are too extreme."
    )
    return Table(["subjects scored", "number", "AUC", "Brier score", "calibration slope"], rows, caption)

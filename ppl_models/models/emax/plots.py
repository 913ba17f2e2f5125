"""The dose-response curve with the data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from ppl_models.core.charts import BLUE, GREY, INK, ORANGE, band, label_logs, panels, short
from ppl_models.models.emax.torch_model import by_group, mean_response, shared_mean
from ppl_models.models.observations import Observations, bins, spread_out

if TYPE_CHECKING:
    from ppl_models.backends.torch_priors import Blocks
    from ppl_models.models.emax.problem import EmaxProblem

CURVES, MOST_POINTS, MOST_GROUPS = 1_000, 500, 23


class DoseAxis:
    """Logarithmic where the doses span a wide range, but with room for placebo."""

    def __init__(self, doses: np.ndarray) -> None:
        lowest, top = doses[doses > 0][0], doses[-1]
        self.knee = max(lowest / 2, top * 1e-6) if top / lowest > 10 else 10 * top
        self.ticks = doses if len(doses) <= 9 else np.array([float(f"{d:.1g}") for d in self.spaced(top, 6)])
        self.grid = self.spaced(top, 80)

    def spaced(self, top: float, count: int) -> np.ndarray:
        return self.knee * np.sinh(np.linspace(0, self.place(top), count))

    def place(self, dose: Any) -> Any:
        return np.arcsinh(dose / self.knee)

    def label(self, axes: Any, every: int = 1) -> None:
        ticks = self.ticks[::-every]
        axes.set_xticks(self.place(ticks), [f"{tick:.3g}" for tick in ticks])


def curves(problem: EmaxProblem, blocks: Blocks, grid: np.ndarray, group: int | None = None) -> np.ndarray:
    index = None if group is None else torch.full((1, len(grid), 1), group)
    mean = mean_response(torch.tensor(grid)[None, :, None], group=index)(blocks)
    if problem.subjects:
        return problem.subjects.risk(blocks, mean - blocks["e0"])[0].numpy()
    if problem.predictors:
        mean = (
            mean
            + mean.new_tensor(np.average(problem.rows["x"][0], 0, problem.rows["subjects"][0])) @ blocks["covariates"]
        )
    return expit(mean[0].numpy()) if problem.discrete else mean[0].numpy()


def draw_curve(problem: Any, axes: Any, values: Tensor, observed: bool = True) -> None:
    axis = DoseAxis(problem.doses)
    drawn = curves(problem, problem.as_blocks(spread_out(values, CURVES)), axis.grid)
    band(axes, axis.place(axis.grid), drawn, label="median curve, with its 95% band")
    if observed:
        _arms(problem, axes, axis, values)
    else:
        axes.plot(axis.place(axis.grid), drawn[:, :25], color=BLUE, alpha=0.35, linewidth=0.6)
    axis.label(axes)
    axes.set(xlabel=short(problem.model.dose), ylabel=short(problem.outcome))


def curve(problem: EmaxProblem, figure: Any, values: Tensor, observed: bool) -> str:
    (axes,) = panels(figure, 1, height=3.2)
    draw_curve(problem, axes, values, observed)
    axes.legend()
    caption = "The mean response against dose"
    if observed:
        caption += ". If the model fits, nearly every arm's mean lies within its predicted range"
    return caption + (". The curve is averaged over the subjects." if problem.predictors else ".")


def _arms(problem: EmaxProblem, axes: Any, axis: DoseAxis, values: Tensor) -> None:
    dose, outcome, weight = (problem.rows[name][0] for name in ("dose", "outcome", "weight"))
    codes, shown = bins(dose), problem.rows.get("informative", [weight > 0])[0]
    if not problem.discrete and codes.max() + 1 < len(dose) <= MOST_POINTS:
        axes.plot(axis.place(dose[shown]), outcome[shown], ".", color=GREY, alpha=0.4, markersize=4)
    fitted = Observations.at(problem, spread_out(values, int(np.clip(4_000_000 // len(dose), 8, CURVES))))
    actual, mean, variance = (
        np.array([part[0][codes == arm].sum(0) for arm in range(codes.max() + 1)]) for part in fitted.totals()
    )
    size, random = np.bincount(codes, weight)[:, None], np.random.default_rng(0)
    repeats = CURVES // mean.shape[1]
    mean, variance = np.tile(mean, repeats), np.tile(variance, repeats)
    replicates = (
        random.binomial(size.astype(int), (mean / size).clip(0, 1))
        if problem.discrete
        else random.normal(mean, variance**0.5)
    )
    at = np.where(np.bincount(codes, shown), axis.place(np.bincount(codes, weight * dose) / size[:, 0]), np.nan)
    actual, replicates = (np.where(np.isnan(at)[:, None], np.nan, each) for each in (actual, replicates))
    ranges = np.quantile(replicates / size, [0.025, 0.975], axis=1)
    axes.vlines(at, *ranges, color=ORANGE, linewidth=3, alpha=0.7, label="95% range predicted for the arm's mean")
    axes.plot(at, actual / size, "o", color=INK, markersize=4.5, label="observed mean")


def group_curves(problem: EmaxProblem, figure: Any, values: Tensor, observed: bool) -> str:
    from ppl_models.models.emax.groups import new_group

    blocks, axis = problem.as_blocks(spread_out(values, CURVES)), DoseAxis(problem.doses)
    shown, x = problem.groups[:MOST_GROUPS] if observed else [], axis.place(axis.grid)
    *each, last = grid = panels(figure, len(shown) + 1, height=1.8 if observed else 3.2, sharey=True)
    typical = np.median(curves(problem, blocks, axis.grid), axis=1)
    dose, outcome, weight, group = (problem.rows[name][0] for name in ("dose", "outcome", "weight", "group"))
    for index, (axes, name) in enumerate(zip(each, shown, strict=True)):
        band(axes, x, curves(problem, blocks, axis.grid, index))
        rows = np.flatnonzero(group == index)[:MOST_POINTS]
        axes.plot(
            axis.place(dose[rows]),
            (outcome / weight if problem.discrete else outcome)[rows],
            ".",
            color=INK,
            markersize=3,
        )
        axes.set_title(short(f"{problem.model.group} {name}"))
    band(last, x, curves(problem, blocks | new_group(problem, blocks), axis.grid), ORANGE)
    last.set_title(short(f"a new {problem.model.group}"))
    for axes in grid:
        axes.plot(x, typical, "--", color=GREY, linewidth=0.8)
        axis.label(axes, every=3)
    figure.supxlabel(short(problem.model.dose), fontsize="medium")
    figure.supylabel(short(problem.outcome), fontsize="medium")
    return "Each group's median curve with its 95% band, and that of a new group. The typical curve is dashed."


def shrinkage(problem: EmaxProblem, figure: Any, values: Tensor) -> str:
    from ppl_models.models.emax.baseline import separate_estimates

    blocks, varied = problem.as_blocks(spread_out(values, 2 * CURVES)), problem.model.varied
    shown = problem.groups[: 2 * MOST_GROUPS]
    rows, (alone, _) = np.arange(len(shown)), separate_estimates(problem)
    grid = panels(figure, len(varied), height=1 + 0.2 * len(shown), sharey=True)
    for axes, name, own in zip(grid, varied, alone.T, strict=True):
        lower, median, upper = np.quantile(by_group(blocks, name)[0, rows].numpy(), [0.025, 0.5, 0.975], axis=1)
        axes.axvline(float(shared_mean(blocks, name).median()), color=GREY, linestyle="--", linewidth=0.8)
        axes.errorbar(median, rows, xerr=[median - lower, upper - median], fmt="o", color=BLUE, markersize=4)
        reach = 2 * (upper.max() - lower.min())
        near = np.abs(own[rows] - median) < reach
        axes.plot(own[rows][near], rows[near], "x", color=ORANGE)
        axes.set_title(name)
        if name == "ed50":
            label_logs(axes.xaxis, *axes.get_xlim())
    grid[0].set_yticks(rows, map(short, shown))
    grid[0].invert_yaxis()
    return (
        "Shrinkage. Crosses are rough estimates from each group's data alone (one Gauss-Newton step from the "
        "pooled fit); dots, with 95% intervals, are the posterior's, drawn towards the dashed shared mean."
    )

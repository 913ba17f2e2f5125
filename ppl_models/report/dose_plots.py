"""The dose-response curve with the data."""

import numpy as np

from ppl_models.backends.torch_parts import TORCH, Blocks
from ppl_models.checks.diagnostics import spread_out
from ppl_models.core import Record
from ppl_models.data.rows import bins, single
from ppl_models.models.averaged import parts_of
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.dose_response.form import LINEAR
from ppl_models.models.dose_response.in_torch import CurveInTorch
from ppl_models.models.regression import Regression
from ppl_models.report.charts import BLUE, GREEN, GREY, INK, ORANGE, Axes, Figure, band, label_logs, panels, short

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

    def place(self, dose: np.ndarray | float) -> np.ndarray:
        return np.arcsinh(dose / self.knee)

    def label(self, axes: Axes, every: int = 1) -> None:
        ticks = self.ticks[::-every]
        axes.set_xticks(self.place(ticks), [f"{tick:.3g}" for tick in ticks])


class Curves:
    """What some draws (1, parameter, draw) predict. A figure's method returns its caption."""

    def __init__(self, problem: Regression, curve: Curve, values: np.ndarray) -> None:
        self.problem, self.curve, self.values, self.rows = problem, curve, values, single(problem.rows)
        self.in_torch = CurveInTorch(curve, problem.observed, problem.priors)
        self.axis = DoseAxis(curve.quantities.tested)
        self.blocks, self.x = self.in_torch.priors.blocks(spread_out(values, CURVES)), self.axis.place(self.axis.grid)
        self.labels = short(curve.column), short(problem.family.outcome.mean_name)

    def plot(self, figure: Figure, observed: bool = True) -> str:
        if self.curve.groups.labels:
            return self._by_group(figure, observed)
        (axes,) = panels(figure, 1, height=3.2)
        self.draw(axes, observed)
        axes.legend()
        caption = "The mean response against dose"
        if observed:
            caption += ". If the model fits, nearly every arm's mean lies within its predicted range"
        return caption + (". The curve is averaged over the subjects." if self.curve.encoder.terms else ".")

    def draw(self, axes: Axes, observed: bool = True) -> None:
        drawn = self.in_torch.response(self.blocks, self.axis.grid)
        band(axes, self.x, drawn, label="median curve, with its 95% band")
        if observed and (comparator := self.curve.quantities.comparator):
            level = np.repeat(self.in_torch.comparators_response(self.blocks), 2, axis=0)
            band(axes, self.x[[0, -1]], level, GREEN, f" {short(comparator)}")
        if observed:
            self._arms(axes)
        else:
            axes.plot(self.x, drawn[:, :25], color=BLUE, alpha=0.35, linewidth=0.6)
        self.axis.label(axes)
        axes.set(xlabel=self.labels[0], ylabel=self.labels[1])

    def _arms(self, axes: Axes) -> None:
        dose, outcome, weight, shown = (self.rows[name] for name in ("dose", "outcome", "weight", "informative"))
        on_curve = self.rows.get("control", 0 * dose) == 0
        codes, shown = bins(dose), shown & on_curve
        if not self.problem.family.discrete and codes.max() + 1 < len(dose) <= MOST_POINTS:
            axes.plot(self.axis.place(dose[shown]), outcome[shown], ".", color=GREY, alpha=0.4, markersize=4)
        fitted = self.in_torch.observations(spread_out(self.values, CURVES, rows=len(dose)))
        arms = [(codes == arm) & on_curve for arm in np.unique(codes[shown])]
        actual, mean, variance = (np.array([part[0][arm].sum(0) for arm in arms]) for part in fitted.totals())
        size, repeats = np.array([[weight[arm].sum()] for arm in arms]), CURVES // mean.shape[1]
        mean, variance = np.tile(mean, repeats), np.tile(variance, repeats)
        replicates = fitted.new_totals(np.random.default_rng(0), mean, variance, size)
        at = self.axis.place(np.array([np.average(dose[arm], weights=weight[arm]) for arm in arms]))
        ranges = np.quantile(replicates / size, [0.025, 0.975], axis=1)
        axes.vlines(at, *ranges, color=ORANGE, linewidth=3, alpha=0.7, label="95% range predicted for the arm's mean")
        axes.plot(at, actual / size, "o", color=INK, markersize=4.5, label="observed mean")

    def by_shape(self, record: Record, figure: Figure) -> str:
        parts, average = parts_of(self.problem), np.median(self.in_torch.response(self.blocks, self.axis.grid), axis=1)
        grid = panels(figure, len(parts), columns=3, height=2.1, sharey=True)
        for axes, (name, each) in zip(grid, record.shapes.items(), strict=True):
            curve = parts[name].mean
            assert isinstance(curve, Curve)
            own = Curves(parts[name], curve, each.record.points)
            band(axes, self.x, own.in_torch.response(own.blocks, self.axis.grid))
            own._arms(axes)
            axes.plot(self.x, average, "--", color=INK, linewidth=0.8)
            axes.set_title(f"{short(name)}: weight {each.weight:.2f}")
            self.axis.label(axes, every=1 + len(self.axis.ticks) // 6)
        figure.supxlabel(self.labels[0], fontsize="medium")
        figure.supylabel(self.labels[1], fontsize="medium")
        return "Each shape's own median curve and 95% band, with the arms as above. The averaged curve is dashed."

    def _by_group(self, figure: Figure, observed: bool) -> str:
        groups, rows, doses = self.curve.groups, self.rows, self.axis.grid
        shown = groups.labels[:MOST_GROUPS] if observed else ()
        *each, last = grid = panels(figure, len(shown) + 1, height=1.8 if observed else 3.2, sharey=True)
        outcome = rows["outcome"] / rows["weight"] if self.problem.family.discrete else rows["outcome"]
        for index, (axes, name) in enumerate(zip(each, shown, strict=True)):
            band(axes, self.x, self.in_torch.response(self.blocks, doses, index))
            own = np.flatnonzero((rows["group"] == index) & (rows.get("control", 0) == 0))[:MOST_POINTS]
            axes.plot(self.axis.place(rows["dose"][own]), outcome[own], ".", color=INK, markersize=3)
            axes.set_title(short(f"{groups.column} {name}"))
        band(last, self.x, self.in_torch.response(self._new_group(), doses), ORANGE)
        last.set_title(short(f"a new {groups.column}"))
        typical = np.median(self.in_torch.response(self.blocks, doses), axis=1)
        for axes in grid:
            axes.plot(self.x, typical, "--", color=GREY, linewidth=0.8)
            self.axis.label(axes, every=3)
        figure.supxlabel(self.labels[0], fontsize="medium")
        figure.supylabel(self.labels[1], fontsize="medium")
        return "Each group's median curve with its 95% band, and that of a new group. The typical curve is dashed."

    def _new_group(self) -> Blocks:
        """The parameters of a group that has not been seen."""
        groups, blocks, random = self.curve.groups, dict(self.blocks), np.random.default_rng(0)
        for name in groups.varied:
            shared, sd = groups.shared(TORCH, blocks.__getitem__, name), blocks[f"{name}_sd"]
            blocks[name] = groups.natural(TORCH, name, shared + sd * sd.new_tensor(random.standard_normal(sd.shape)))
        return blocks

    def shrinkage(self, figure: Figure) -> str:
        groups, value = self.curve.groups, self.in_torch.priors.blocks(spread_out(self.values, 2 * CURVES)).__getitem__
        shown = groups.labels[: 2 * MOST_GROUPS]
        rows = np.arange(len(shown))
        alone, _ = self.curve.pooled(self.problem.observed, self.problem.stated).separate_estimates()
        grid = panels(figure, len(groups.varied), height=1 + 0.2 * len(shown), sharey=True)
        for axes, name, own in zip(grid, groups.varied, alone[rows].T, strict=True):
            drawn = groups.values(TORCH, value, name)[0, rows].numpy()
            lower, median, upper = np.quantile(drawn, [0.025, 0.5, 0.975], axis=1)
            axes.axvline(float(groups.shared(TORCH, value, name).median()), color=GREY, linestyle="--", linewidth=0.8)
            axes.errorbar(median, rows, xerr=[median - lower, upper - median], fmt="o", color=BLUE, markersize=4)
            near = np.abs(own - median) < 2 * (upper.max() - lower.min())
            axes.plot(own[near], rows[near], "x", color=ORANGE)
            axes.set_title(name)
            if name not in LINEAR:
                label_logs(axes.xaxis, *axes.get_xlim())
        grid[0].set_yticks(rows, map(short, shown))
        grid[0].invert_yaxis()
        return (
            "Shrinkage. Crosses are rough estimates from each group's data alone (one Gauss-Newton step from the "
            "pooled fit); dots, with 95% intervals, are the posterior's, drawn towards the dashed shared mean."
        )

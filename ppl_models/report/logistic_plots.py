"""The logistic model's predictions beside the data."""

import numpy as np

from ppl_models.checks.diagnostics import spread_out
from ppl_models.core import NUMPY
from ppl_models.data.rows import bins
from ppl_models.models.regression import Regression
from ppl_models.report.charts import BLUE, GREY, INK, ORANGE, RED, Figure, band, panels, short

DRAWS, MOST_FEATURES, MOST_NAMED = 1_000, 12, 4


def _probabilities(problem: Regression, values: np.ndarray) -> np.ndarray:
    """As (row, draw)."""
    some = spread_out(values, DRAWS, rows=problem.observed.length)
    return NUMPY.sigmoid(problem.in_torch().observations(some).linear[0])


def ranked(problem: Regression, values: np.ndarray, figure: Figure) -> str:
    (axes,), rank = panels(figure, 1, height=3.0), np.linspace(0, 1, 50)
    curves = np.quantile(_probabilities(problem, values), rank, axis=0)
    band(axes, 100 * rank, curves, label="median, with its 95% band")
    axes.plot(100 * rank, curves[:, :25], color=BLUE, alpha=0.35, linewidth=0.6)
    axes.set(xlabel="rows, from least to most likely (%)", ylabel=short(f"P({problem.family.outcome.name})"))
    axes.legend()
    return "The probabilities given to the rows of the data."


def calibration(problem: Regression, values: np.ndarray, figure: Figure) -> str:
    (axes,), trials, p = panels(figure, 1, height=3.0), problem.rows["weight"][0], _probabilities(problem, values)
    codes = bins(p.mean(1), int(np.clip(trials.sum() // 15, 3, 10)))
    size = np.bincount(codes, trials)
    expected = np.array([np.bincount(codes, trials * draw) / size for draw in p.T]).clip(0, 1)
    repeated = np.tile(expected, (DRAWS // len(expected), 1))
    replicates = np.random.default_rng(0).binomial(size.astype(int), repeated) / size
    at, ranges = expected.mean(0), np.quantile(replicates, [0.025, 0.975], axis=0)
    axes.plot([ranges.min(), ranges.max()], [ranges.min(), ranges.max()], "--", color=GREY, linewidth=0.8)
    axes.vlines(at, *ranges, color=ORANGE, linewidth=3, alpha=0.7, label="95% range predicted")
    axes.plot(at, np.bincount(codes, problem.rows["outcome"][0]) / size, "o", color=INK, label="observed share")
    axes.set(xlabel="predicted probability", ylabel=short(f"share with {problem.family.outcome.name}"))
    axes.legend()
    return "Calibration, with the rows binned by their prediction. If the model fits, the dots lie near the line."


def features(problem: Regression, figure: Figure) -> str:
    shown, candidates = problem.mean.encoder.predictors[:MOST_FEATURES], problem.outline.candidates
    named = len(candidates) <= MOST_NAMED
    for axes, predictor in zip(panels(figure, len(shown)), shown, strict=True):
        column, levels = problem.table[predictor.column], predictor.levels
        given = [each[predictor.column] for each in candidates.values()]
        marks = [levels.index(each) if isinstance(each, str) else each for each in given]
        if levels:
            axes.bar(range(len(levels)), [np.sum(column == level) for level in levels], color=BLUE, alpha=0.6)
            axes.set_xticks(range(len(levels)), [short(level, 10) for level in levels])
        else:
            axes.hist(column, 20, color=BLUE, alpha=0.3, histtype="stepfilled")
        upright = axes.get_xaxis_transform()
        axes.vlines(marks, 0, 1 if named else 0.15, color=RED, transform=upright)
        for name, mark in zip(candidates, marks, strict=True) if named else ():
            label = axes.annotate(short(name, 16), (mark, 0.98), (-2, 0), upright, "offset points")
            label.set(color=RED, rotation=90, ha="right", va="top", fontsize="small")
        axes.set(title=short(predictor.column), yticks=[])
    limit = "The model can speak only for candidates like these rows."
    return f"Each predictor in the data, with the candidates marked. {limit}"

"""The logistic model's predictions beside the data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit
from torch import Tensor

from ppl_models.core.charts import BLUE, GREY, INK, ORANGE, RED, band, panels, short
from ppl_models.models.observations import Observations, bins, spread_out

if TYPE_CHECKING:
    from ppl_models.models.logistic.problem import LogisticProblem

DRAWS, MOST_FEATURES, MOST_NAMED = 1_000, 12, 4


def predictions(problem: LogisticProblem, figure: Any, values: Tensor, observed: bool) -> str:
    (axes,), trials = panels(figure, 1, height=3.0), problem.rows["weight"][0]
    count = int(np.clip(4_000_000 // len(trials), 8, DRAWS))
    p = expit(Observations.at(problem, spread_out(values, count)).location[0])
    if not observed:
        rank = np.linspace(0, 1, 50)
        curves = np.quantile(p, rank, axis=0)
        band(axes, 100 * rank, curves, label="median, with its 95% band")
        axes.plot(100 * rank, curves[:, :25], color=BLUE, alpha=0.35, linewidth=0.6)
        axes.set(xlabel="rows, from least to most likely (%)", ylabel=short(f"P({problem.outcome})"))
        axes.legend()
        return "The probabilities given to the rows of the data."
    codes = bins(p.mean(1), int(np.clip(trials.sum() // 15, 3, 10)))
    size = np.bincount(codes, trials)
    expected = np.array([np.bincount(codes, trials * draw) / size for draw in p.T]).clip(0, 1)
    replicates = np.random.default_rng(0).binomial(size.astype(int), np.tile(expected, (DRAWS // count, 1))) / size
    at, ranges = expected.mean(0), np.quantile(replicates, [0.025, 0.975], axis=0)
    axes.plot([ranges.min(), ranges.max()], [ranges.min(), ranges.max()], "--", color=GREY, linewidth=0.8)
    axes.vlines(at, *ranges, color=ORANGE, linewidth=3, alpha=0.7, label="95% range predicted")
    axes.plot(at, np.bincount(codes, problem.rows["outcome"][0]) / size, "o", color=INK, label="observed share")
    axes.set(xlabel="predicted probability", ylabel=short(f"share with {problem.outcome}"))
    axes.legend()
    return "Calibration, with the rows binned by their prediction. If the model fits, the dots lie near the line."


def features(problem: LogisticProblem, figure: Any) -> str:
    shown = problem.predictors[:MOST_FEATURES]
    for axes, predictor in zip(panels(figure, len(shown)), shown, strict=True):
        column = problem.table[predictor.column]
        marks = [values[predictor.column] for values in problem.candidates.values()]
        if predictor.levels:
            axes.bar(
                range(len(predictor.levels)),
                [np.sum(column == level) for level in predictor.levels],
                color=BLUE,
                alpha=0.6,
            )
            axes.set_xticks(range(len(predictor.levels)), [short(level, 10) for level in predictor.levels])
            marks = [predictor.levels.index(mark) for mark in marks]
        else:
            axes.hist(column, 20, color=BLUE, alpha=0.3, histtype="stepfilled")
        axes.vlines(marks, 0, 1 if len(marks) <= MOST_NAMED else 0.15, color=RED, transform=axes.get_xaxis_transform())
        for name, mark in zip(problem.candidates, marks, strict=True) if len(marks) <= MOST_NAMED else ():
            axes.annotate(
                short(name, 16),
                (mark, 0.98),
                (-2, 0),
                axes.get_xaxis_transform(),
                "offset points",
                color=RED,
                rotation=90,
                ha="right",
                va="top",
                fontsize="small",
            )
        axes.set(title=short(predictor.column), yticks=[])
    return (
        "Each predictor in the data, with the candidates marked. The model can speak only for candidates "
        "like these rows."
    )

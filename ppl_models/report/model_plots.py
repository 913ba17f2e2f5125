"""Which figures a built-in model gets."""

from functools import partial

import numpy as np

from ppl_models.core import Record
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.regression import Regression
from ppl_models.models.variants import sample_prior
from ppl_models.report import dose_plots, logistic_plots
from ppl_models.report.charts import Figure
from ppl_models.report.page import Chart


def prior(problem: Regression, figure: Figure) -> str:
    values = sample_prior(problem, 1_000, np.random.default_rng(0)).numpy()
    if isinstance(problem.mean, Curve):
        caption = dose_plots.Curves(problem, problem.mean, values).plot(figure, observed=False)
    else:
        caption = logistic_plots.ranked(problem, values, figure)
    return f"What the priors alone predict. {caption}"


def findings(problem: Regression, record: Record) -> list[Chart]:
    if isinstance(problem.mean, Curve):
        curves = dose_plots.Curves(problem, problem.mean, record.points)
        by_shape = [Chart(partial(curves.by_shape, record))] if len(record.shapes) > 1 else []
        return [Chart(curves.plot), *by_shape, *([Chart(curves.shrinkage)] if problem.mean.groups.labels else [])]
    marked = problem.outline.candidates and problem.mean.encoder.predictors
    return [Chart(partial(logistic_plots.features, problem))] if marked else []


def checks(problem: Regression, values: np.ndarray) -> list[Chart]:
    """Those that only check the fit."""
    return [] if isinstance(problem.mean, Curve) else [Chart(partial(logistic_plots.calibration, problem, values))]

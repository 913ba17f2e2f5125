"""What can be learned before any Bayesian fit: the priors' predictions, the candidates and the classical fit."""

from typing import Any

from ppl_models.core.errors import InputError
from ppl_models.models.logistic.spec import Logistic
from ppl_models.models.regression import Baseline
from ppl_models.models.settings import RegressionModel


def baseline(model: RegressionModel, data: Any, candidates: Any = None) -> Baseline:
    """Maximum likelihood by IRLS with an exact test of separation, or least squares for Emax."""
    found = model.bind(data, candidates).baseline()
    if found is None:
        raise InputError("A model with groups, or with its whole curve fixed, has no classical fit.")
    return found


def plot_prior(model: RegressionModel, data: Any) -> Any:
    """A matplotlib figure of what the priors alone predict for the doses or rows of this table."""
    from ppl_models.report.html import new_figure

    problem = model.bind(data).validate()
    with new_figure() as figure:
        problem.plot_prior(figure)
    return figure


def plot_candidates(model: Logistic, data: Any, candidates: Any) -> Any:
    """A matplotlib figure of each predictor's distribution, with the candidates marked."""
    from ppl_models.models.logistic.plots import features
    from ppl_models.report.html import new_figure

    problem = model.bind(data, candidates)
    with new_figure() as figure:
        features(problem, figure)
    return figure

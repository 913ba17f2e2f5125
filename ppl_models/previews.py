"""What can be learned before any Bayesian fit: the priors' predictions, the candidates and the classical fit."""

from ppl_models.core import Baseline, InputError
from ppl_models.models.regression import classical_fit
from ppl_models.report import logistic_plots, model_plots
from ppl_models.report.charts import Figure
from ppl_models.report.html import new_figure
from ppl_models.specs import BuiltIn
from ppl_models.specs.logistic import Logistic


def baseline(model: BuiltIn, data: object, candidates: object = None) -> Baseline:
    """Maximum likelihood by IRLS with an exact test of separation, or least squares for Emax."""
    found = classical_fit(model.bind(data, candidates))
    if found is None:
        raise InputError(
            "A classical fit needs a normal or binomial outcome, one shape, no groups, and a free parameter."
        )
    return found


def plot_prior(model: BuiltIn, data: object) -> Figure:
    """A matplotlib figure of what the priors alone predict for the doses or rows of this table."""
    problem = model.bind(data).validate()
    with new_figure() as figure:
        model_plots.prior(problem, figure)
    return figure


def plot_candidates(model: Logistic, data: object, candidates: object) -> Figure:
    """A matplotlib figure of each predictor's distribution, with the candidates marked."""
    problem = model.bind(data, candidates)
    with new_figure() as figure:
        logistic_plots.features(problem, figure)
    return figure

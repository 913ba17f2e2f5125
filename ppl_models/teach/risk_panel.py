"""The playground's go/no-go panel."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import ppl_models as ppl
from ppl_models.core import in_words, number, percent
from ppl_models.examples.simulate import FEATURES
from ppl_models.report.charts import BLUE, ORANGE, RED, density
from ppl_models.report.tables import interval
from ppl_models.teach.views import View, quick_fit

LARGEST, P = 500, "p[candidate]"
TRUTH = (1.5, 0.2, -2.8)


@dataclass(frozen=True)
class Call:
    n: int
    efficacy: float
    mechanism: bool
    toxicity: float
    efficacy_mean: float
    toxicity_mean: float
    prior_sd: float
    threshold: float
    seed: int


def view(call: Call) -> View:
    # The first rows of one long archive, so that a smaller archive is part of a larger one.
    shown, archive = View(), ppl.simulate_logistic(LARGEST, coefficients=TRUTH, seed=call.seed)[: call.n]
    priors = {"intercept": ppl.Normal(0, 2.5), "mechanism": ppl.Normal(0, 2)}
    priors["efficacy"] = ppl.Normal(call.efficacy_mean, call.prior_sd)
    priors["toxicity"] = ppl.Normal(call.toxicity_mean, call.prior_sd)
    model = ppl.Logistic(outcome="success", predictors=FEATURES, priors=priors)
    candidates = {"candidate": {name: float(getattr(call, name)) for name in FEATURES}}
    rule = f"mean(p) >= {call.threshold}"
    fit = shown.timed(lambda: quick_fit(model, archive, candidates=candidates, decision=rule, seed=call.seed))
    baseline = ppl.baseline(model, archive, candidates)
    estimate, se = baseline.table.to_numpy().T
    separated = "; ".join(in_words(names or ["one outcome only"]) for names in baseline.separated)
    shown.readout = {
        "decision": fit.decisions["candidate"].decision,
        "mean P(success)": number(fit.figures[P]["mean"]),
        "median (95%)": interval(fit.figures[P]),
        f"P(p ≥ {call.threshold:g})": percent(fit.probability(f"{P} >= {call.threshold}")),
        "maximum likelihood": "does not exist" if np.isnan(estimate[-1]) else number(estimate[-1]),
        "separation": separated or "none",
    }
    with shown.axes(1, 1) as (chance, weights):
        chance.fill_between(*density(fit.draws[P], 0, 1), color=BLUE, alpha=0.5, linewidth=0)
        chance.axvline(call.threshold, color=RED, linestyle="--")
        chance.axvline(estimate[-1], color=ORANGE)
        chance.set_title("posterior (blue), maximum likelihood (orange), threshold")
        chance.set(xlabel="P(success)", yticks=[], ylim=0, xlim=(0, 1))
        rows = np.arange(len(FEATURES))
        median, lower, upper = pd.DataFrame(fit.figures).loc[["median", "lower", "upper"], list(FEATURES)].to_numpy()
        weights.errorbar(median, rows - 0.12, xerr=[median - lower, upper - median], fmt="o", color=BLUE)
        weights.errorbar(estimate[1:-1], rows + 0.12, xerr=1.96 * se[1:-1], fmt="o", color=ORANGE)
        weights.vlines(TRUTH, rows - 0.3, rows + 0.3, color=RED)
        weights.set(title="weights with 95% intervals, and the truth (red)", xlim=(-8, 6), ylim=(2.5, -0.5))
        weights.set_yticks(rows, FEATURES)
    return shown

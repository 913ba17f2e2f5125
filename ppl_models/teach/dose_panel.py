"""The playground's dose-response panel."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import ppl_models as ppl
from ppl_models.core import percent
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.regression import Regression
from ppl_models.report.charts import BLUE, GREY, INK, RED, density, label_logs
from ppl_models.report.dose_plots import Curves
from ppl_models.report.tables import interval
from ppl_models.teach.views import View, quick_fit

REPEATS = 200


@dataclass(frozen=True)
class Trial:
    ed50: float = 5.0
    hill: float = 1.5
    n: int = 24
    noise: float = 0.08
    emax_sd: float = 0.5
    ed50_sd: float = 0.8
    below: float = 10.0
    seed: int = 1

    @property
    def model(self) -> ppl.Emax:
        emax, ed50 = ppl.Normal(1, self.emax_sd), ppl.LogNormal(np.log(5), self.ed50_sd)
        priors = {"e0": "normal(0, 0.3)", "emax": emax, "ed50": ed50}
        return ppl.Emax(dose="dose", response="response", priors=priors | {"sigma": self.noise})

    def data(self, repeat: int = 0) -> pd.DataFrame:
        seed = self.seed + 1_000 * repeat
        return ppl.simulate_emax(self.n, ed50=self.ed50, hill=self.hill, sigma=self.noise, seed=seed)


PRESETS = {
    "defaults": Trial(),
    "a small trial: n = 8": Trial(n=8),
    "a vague prior on ed50": Trial(ed50_sd=1.5),
    "a tight prior on ed50": Trial(ed50_sd=0.3),
    "a tight prior against the data": Trial(ed50_sd=0.3, ed50=14),
    "noise 0.3": Trial(noise=0.3),
    "a shallow curve: hill 0.5": Trial(hill=0.5),
}


def view(trial: Trial) -> View:
    shown = View()
    fit = shown.timed(lambda: quick_fit(trial.model, trial.data(), seed=trial.seed))
    ed50, logged = fit.figures["ed50"], np.log(fit.draws["ed50"])
    shown.readout = {
        "ed50, median (95%)": interval(ed50),
        "covers the truth": "yes" if ed50["lower"] <= trial.ed50 <= ed50["upper"] else "no",
        f"P(ed50 < {trial.below:g})": percent(fit.probability(f"ed50 < {trial.below}")),
        "hill": interval(fit.figures["hill"]),
        "acceptance": f"{fit.diagnostics['acceptance']:.2f}",
        "trusted": "yes" if fit.trusted else "no",
    }
    with shown.axes(3, 2, 2) as (curve, belief, trace):
        assert isinstance(fit.problem, Regression) and isinstance(fit.problem.mean, Curve)
        Curves(fit.problem, fit.problem.mean, fit.review.record.points).draw(curve)
        curve.set_title("data, curve and 95% band")
        ends = np.log([0.4, 80])
        x, height = density(logged, *ends)
        belief.plot(x, fit.problem.priors.free["ed50"].distribution().pdf(np.exp(x)) * np.exp(x), color=GREY)
        belief.fill_between(x, height, color=BLUE, alpha=0.5, linewidth=0)
        belief.axvline(np.log(trial.ed50), color=RED)
        belief.set(title="prior (grey), posterior, truth", xlabel="ed50", yticks=[], ylim=0)
        label_logs(belief.xaxis, *ends)
        trace.plot(fit.draws["ed50"][0], color=INK, linewidth=0.6)
        trace.set(title="one chain's trace of ed50", xlabel="step")
    return shown


def coverage(trial: Trial) -> View:
    shown, frames = View(), [trial.data(repeat) for repeat in range(REPEATS)]
    fits = shown.timed(lambda: ppl.fit_many(trial.model, frames, seed=trial.seed, quantities=["ed50"]))
    fits = fits.sort_values("median")
    covered = (fits["lower"] <= trial.ed50) & (trial.ed50 <= fits["upper"])
    shown.readout = {
        "coverage of the 95% interval": f"{covered.mean():.1%} ± {covered.std() / REPEATS**0.5:.1%}",
        "median within 0.5 of the truth": percent(((fits["median"] - trial.ed50).abs() <= 0.5).mean()),
    }
    with shown.axes(1) as (axes,):
        axes.vlines(range(REPEATS), fits["lower"], fits["upper"], [BLUE if each else RED for each in covered])
        axes.axhline(trial.ed50, color=INK, linestyle="--")
        axes.set(title=f"the intervals of {REPEATS} trials; red ones miss the truth", ylabel="ed50", xticks=[])
    return shown

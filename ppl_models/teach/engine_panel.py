"""The playground's look inside the engines, on a posterior of two parameters that can be drawn whole."""

from functools import cache, partial
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes

import ppl_models as ppl
from ppl_models.report.charts import BLUE, GREY, INK, RED, ellipse, label_logs
from ppl_models.teach.views import View

WALK_DRAWS, PATH_STEPS = 1_600, 150
PRIORS = {"e0": 0, "hill": 1, "sigma": 0.15, "emax": "normal(1, 0.5)", "ed50": "lognormal(log(5), 0.8)"}
MODEL = ppl.Emax(dose="dose", response="response", priors=PRIORS)
LIMITS = (0.6, 2.0), (0.6, 3.4)  # of emax and log ed50


def _fit(engine: str, **options: Any) -> ppl.Fit:
    return ppl.fit(MODEL, ppl.simulate_emax(hill=1, sigma=0.15, seed=3), engine=engine, seed=1, check=False, **options)


def _points(fit: ppl.Fit) -> np.ndarray:
    return np.array([fit.draws["emax"], np.log(fit.draws["ed50"])])


@cache
def _posterior() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The posterior's mass on a grid over emax and log ed50."""
    problem = _fit("torch-vi", draws=16).problem
    assert problem
    target, (x, y) = problem.target(), np.meshgrid(*(np.linspace(*ends, 90) for ends in LIMITS))
    values = torch.tensor(np.array([x.ravel(), np.exp(y.ravel())]))[None]
    return x, y, target.log_density(target.unconstrain(values)).softmax(-1).numpy().reshape(x.shape)


def _draw_posterior(axes: Axes) -> None:
    x, y, mass = _posterior()
    ordered = np.sort(mass.ravel())
    axes.contourf(x, y, mass, [*ordered[ordered.cumsum().searchsorted([0.05, 0.5])], 1], colors=["#dde1e6", "#b8bfc8"])
    axes.set(xlim=LIMITS[0], ylim=LIMITS[1], xlabel="emax", ylabel="ed50")
    label_logs(axes.yaxis, *LIMITS[1])


def walk(step: float) -> View:
    shown = View()
    fit = shown.timed(lambda: _fit("torch-metropolis:random-walk", step_size=step, draws=WALK_DRAWS))
    ess = fit.diagnostics["ess_bulk"]
    shown.readout = {
        "acceptance": f"{fit.diagnostics['acceptance']:.2f}",
        f"ESS of {fit.size:,} draws": "a chain is stuck" if np.isnan(ess) else f"{ess:.0f}",
    }
    with shown.axes(1, 1) as (plane, trace):
        _draw_posterior(plane)
        plane.plot(*_points(fit)[:, 0, :PATH_STEPS], ".-", color=BLUE, linewidth=0.7, markersize=3)
        plane.set_title(f"{PATH_STEPS} steps, over the posterior's 50% and 95% regions")
        for chain, colour in zip(fit.draws["emax"], (BLUE, GREY, INK, RED), strict=True):
            trace.plot(chain, color=colour, linewidth=0.7)
        trace.set(title="four chains' traces of emax", xlabel="step")
    return shown


def approximations() -> View:
    shown, (x, _, mass) = View(), _posterior()
    shown.readout = {"sd of emax: true": f"{np.sqrt((mass * (x - (mass * x).sum()) ** 2).sum()):.3f}"}
    with shown.axes(1) as (plane,):
        _draw_posterior(plane)
        for family, engine, colour in (("full-rank", "torch-vi", BLUE), ("mean-field", "torch-vi:mean-field", RED)):
            fit = shown.timed(partial(_fit, engine))
            plane.plot(*ellipse(_points(fit).reshape(2, -1)), color=colour, label=family)
            shown.readout[family] = f"{fit.figures['emax']['sd']:.3f}"
        plane.set_title("95% ellipses of the best Gaussians, over the posterior's 50% and 95% regions")
        plane.legend()
    return shown

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ppl_models as ppl

ENGINES = ["torch-vi", "torch-vi:mean-field", "pyro-svi", "pyro-svi:mean-field"]
pytestmark = pytest.mark.usefixtures("untrusted_is_fine")


@pytest.mark.parametrize("engine", ENGINES)
def test_a_gaussian_posterior_has_its_analytic_optimum(engine):
    """With ed50 and hill fixed, the model is a linear regression, here with a correlation of -0.97."""
    frame = pd.DataFrame({"dose": [2.0, 4, 8, 16], "y": [1001.0, 1003, 1002, 1005]})
    priors = {"e0": "normal(1000, 30)", "emax": "normal(0, 20)", "ed50": 2, "hill": 1, "sigma": 0.5}
    x = np.column_stack([np.ones(4), frame.dose / (2 + frame.dose)])
    precision = x.T @ x / 0.25 + np.diag([30.0**-2, 20.0**-2])
    mean = np.array([1000, 0]) + np.linalg.solve(precision, x.T @ (frame.y - 1000) / 0.25)
    elbo = stats.multivariate_normal.logpdf(frame.y, np.full(4, 1000), x @ np.diag([900, 400]) @ x.T + 0.25 * np.eye(4))
    sd = np.sqrt(np.linalg.inv(precision).diagonal())
    if "mean-field" in engine:
        sd = precision.diagonal() ** -0.5
        elbo -= (np.log(precision.diagonal()).sum() - np.linalg.slogdet(precision)[1]) / 2

    fit = ppl.fit(ppl.Emax(dose="dose", response="y", priors=priors), frame, engine=engine, seed=1)
    summary = fit.summary().loc[["e0", "emax"]]
    assert (abs(summary["mean"] - mean) < 0.05 * sd).all()
    np.testing.assert_allclose(summary["sd"], sd, rtol=0.05)
    assert fit.diagnostics["elbo"] == pytest.approx(elbo, abs=0.005)
    assert fit.diagnostics["converged"]
    assert fit.trusted == ("mean-field" not in engine)
    assert fit.diagnostics["r_hat"] is fit.diagnostics["ess_bulk"] is None


@pytest.mark.parametrize(
    "engine", [*ENGINES[:2], *(pytest.param(name, marks=pytest.mark.slow) for name in ENGINES[2:])]
)
@pytest.mark.parametrize("name", ["go_no_go", "rare_disease", "wells", "endometrial"])
def test_the_cases_reach_their_optimum_and_their_kl(case, expected, name, engine):
    optimum = expected[name]["mean-field" if "mean-field" in engine else "full-rank"]
    comparison = ppl.compare(**case(name), engines=[engine])
    for quantity, sd in optimum["sd"].items():
        figures = comparison.fits[engine].figures[quantity]
        assert figures["mean"] == pytest.approx(optimum["mean"][quantity], abs=0.05 * sd)
        assert figures["sd"] == pytest.approx(sd, rel=0.05)
    assert comparison.diagnostics(engine)["kl"] == pytest.approx(optimum["kl"], abs=0.02)
    if name == "endometrial":
        assert comparison.verdicts[engine] == "differs"
    if (name, engine) == ("wells", "torch-vi"):  # nearly constant weights, whose Pareto k means nothing
        assert comparison.fits[engine].trusted


@pytest.mark.parametrize(("engine", "options"), [("torch-vi", {"iterations": 1}), ("pyro-svi", {"steps": 20})])
def test_an_optimiser_that_was_cut_short_is_not_trusted(example, engine, options):
    with pytest.warns(ppl.UntrustedFitWarning, match="did not converge"):
        fit = ppl.fit(**example("dose_response"), engine=engine, **options)
    assert fit.decisions["compound"].decision == "undecided"


def test_reweighting_repairs_mean_fields_interval(go_no_go):
    fit, true_width = go_no_go.fits["torch-vi:mean-field"], 0.6202 - 0.228
    before, after = (table.loc["p[Compound 42]"] for table in (fit.summary(), fit.reweighted()))
    assert before["upper"] - before["lower"] > 1.2 * true_width
    assert after["upper"] - after["lower"] == pytest.approx(true_width, rel=0.1)

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import ppl_models as ppl


def populations(groups, n, e0_sd, sigma):
    random = np.random.default_rng(1)
    tables = [
        ppl.simulate_emax(n, doses=[0, 2, 8, 32], e0=random.normal(0, e0_sd), sigma=sigma, seed=at)
        for at in range(groups)
    ]
    return pd.concat(tables, keys=range(groups), names=["study", "row"]).reset_index("study").reset_index(drop=True)


MODEL = ppl.Emax(dose="dose", response="response", group="study", varying=["e0"], priors={"hill": 1})


def test_rich_groups_are_centred_and_sparse_ones_are_not():
    assert MODEL.bind(populations(6, 40, 0.5, 0.05)).mean.groups.centred == ("e0",)
    assert MODEL.bind(populations(6, 4, 0.02, 0.3)).mean.groups.centred == ()


@pytest.mark.parametrize("form", ["centred", "non-centred"])
@pytest.mark.parametrize(("n", "sd"), [(4, 0.05), (24, 0.5)])
def test_sparse_and_rich_groups_match_integration_in_either_form(form, n, sd):
    """With the curve's shape and sigma known, the responses are jointly normal given the two sds."""
    frame, known = populations(4, n, sd, 0.2), {"ed50": 5, "hill": 1, "sigma": 0.2}
    priors = {"e0": "normal(0, 1)", "emax": "normal(0, 2)", "e0_sd": "halfnormal(0.5)", "emax_sd": "halfnormal(0.5)"}
    fit = ppl.fit(MODEL.replace(varying=["e0", "emax"], parameterisation=form, priors=known | priors), frame, seed=1)
    x, y = (frame["dose"] / (frame["dose"] + 5)).to_numpy(), frame["response"].to_numpy()
    same, grid = np.equal.outer(*[frame["study"].to_numpy()] * 2), np.arange(0.02, 2, 0.04)
    log_mass, own = np.empty((2, len(grid), len(grid)))
    for (i, j), _ in np.ndenumerate(own):
        covariance = 1 + grid[i] ** 2 * same + np.outer(x, x) * (4 + grid[j] ** 2 * same) + 0.04 * np.eye(len(y))
        pull = np.linalg.solve(covariance, y)
        log_mass[i, j] = (
            stats.norm.logpdf(grid[[i, j]], 0, 0.5).sum() - (y @ pull + np.linalg.slogdet(covariance)[1]) / 2
        )
        own[i, j] = (x * (4 + grid[j] ** 2 * (frame["study"] == 2))) @ pull
    weights = special.softmax(log_mass)
    assert fit.engine == "torch-metropolis"
    for name, mean in {
        "e0_sd": weights.sum(1) @ grid,
        "emax_sd": weights.sum(0) @ grid,
        "emax[2]": (weights * own).sum(),
    }.items():
        assert fit.figures[name]["mean"] == pytest.approx(mean, abs=0.04 * fit.figures[name]["sd"])


@pytest.mark.slow
def test_both_parameterisations_give_one_posterior():
    frame = populations(6, 8, 0.25, 0.2)
    forms = ("centred", "non-centred")
    comparison = ppl.agree(
        {
            form: ppl.fit(
                MODEL.replace(parameterisation=form),
                frame,
                engine="pymc-nuts",
                seed=1,
                draws=60_000,
                target_accept=0.95,
            )
            for form in forms
        }
    )
    assert comparison.verdicts["non-centred"] == "agrees"
    assert {"e0_sd", "e0[3]"} <= set(comparison.gaps()["quantity"])


@pytest.mark.slow
def test_nuts_is_calibrated_on_a_small_design():
    priors = {
        "e0": "normal(0, 0.3)",
        "emax": "normal(1, 0.3)",
        "hill": 1,
        "e0_sd": "halfnormal(0.2)",
        "sigma": "lognormal(-1.5, 0.2)",
    }
    model = MODEL.replace(priors=priors, parameterisation="non-centred")
    study = ppl.calibrate(model, populations(4, 4, 0.1, 0.2), engines=["pymc-nuts"], trials=100, ess=400, seed=1)
    assert study.calibrated == {"pymc-nuts": True}


@pytest.mark.slow
def test_dnase_gets_a_yardstick_and_a_report(public, tmp_path):
    model = ppl.Emax(dose="conc", response="density", group="Run")
    comparison = ppl.compare(model, public("dnase"), engines=["torch-metropolis", "torch-vi:mean-field"], seed=1)
    assert comparison.reference == "torch-metropolis"
    assert comparison.verdicts["torch-vi:mean-field"] == "differs"
    run = comparison.leading.summary().loc["ed50[1]"]
    assert run["lower"] < 4.51499 < run["upper"]  # R's nls on that run alone
    assert all(words in comparison.save(tmp_path).read_text() for words in ("Shrinkage", "a new group"))

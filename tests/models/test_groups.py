import numpy as np
import pandas as pd
import pytest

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
def test_dnase_gets_a_gradient_sampler_as_its_yardstick(public, tmp_path):
    model = ppl.Emax(dose="conc", response="density", group="Run")
    comparison = ppl.compare(model, public("dnase"), engines=["torch-metropolis", "torch-vi:mean-field"], seed=1)
    assert comparison.reference in ("torch-hmc", "pymc-nuts")
    assert not comparison.fits["torch-metropolis"].trusted
    assert comparison.verdicts["torch-vi:mean-field"] == "differs"
    run = comparison.leading.summary().loc["ed50[1]"]
    assert run["lower"] < 4.51499 < run["upper"]  # R's nls on that run alone
    assert all(words in comparison.save(tmp_path).read_text() for words in ("Shrinkage", "a new group"))

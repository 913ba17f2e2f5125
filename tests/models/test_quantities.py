import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import ppl_models as ppl


@pytest.mark.parametrize(("name", "target"), [("dose_response", 0.9), ("migraine", 0.15), ("falling", -0.5)])
def test_derived_doses_solve_their_definitions(name, target):
    arguments = ppl.example(name.replace("falling", "dose_response")).arguments()
    model, frame = (arguments["model"].replace(target_effect=target, effects_at=[3], ed=[50, 80]), arguments["data"])
    if name == "falling":
        model, frame = model.replace(priors={}), ppl.simulate_emax(emax=-0.5, seed=1)
    d = ppl.fit(model, frame, seed=1, draws=2_000, check=False).draws
    top, link = frame["dose"].astype(float).max(), expit if model.events else np.asarray

    def share(dose):
        return dose ** d["hill"] / (d["ed50"] ** d["hill"] + dose ** d["hill"])

    def effect(dose):
        return link(d["e0"] + d["emax"] * share(dose)) - link(d["e0"])

    np.testing.assert_allclose(d["effect[3]"], effect(3.0))
    np.testing.assert_allclose(share(d["ed80"]), 0.8)
    np.testing.assert_allclose(share(d["ed50_top"]), 0.5 * share(top))
    reached = effect(top) / target >= 1
    assert 0.02 < reached.mean() < 0.98
    np.testing.assert_array_equal(d["target_missed"], ~reached)
    np.testing.assert_allclose(effect(np.where(reached, d["target_dose"], 1))[reached], target)
    assert np.isinf(d["target_dose"][~reached]).all()


def test_a_rule_brings_the_quantities_that_it_names(example):
    rule = ppl.Decision(go="P(effect[3.0] > 0.1) >= 0.9 and median(ed75) < 100", better="higher")
    fit = ppl.fit(**example("dose_response") | {"decision": rule})
    assert fit.decisions["compound"].decision == "go"
    assert {"effect[3.0]", "ed75"} <= set(fit.draws)


def test_a_fixed_parameter_has_no_row(example):
    assert "sigma" not in ppl.fit(**example("dose_response")).summary().index


def test_candidates_and_odds_ratios_follow_from_the_coefficients():
    frame = ppl.simulate_logistic(seed=1).assign(site=["a", "b"] * 125)
    candidates = pd.DataFrame({"Name": ["X", "Y"], "site": ["B", "a"], "efficacy": [1, -1]})
    model = ppl.Logistic(outcome="success", predictors=["efficacy", "site"])
    d = ppl.fit(model, frame, candidates=candidates, seed=1, draws=400, check=False).draws
    np.testing.assert_allclose(d["p[X]"], expit(d["intercept"] + d["efficacy"] + d["site[b]"]))
    np.testing.assert_allclose(d["p[Y]"], expit(d["intercept"] - d["efficacy"]))
    np.testing.assert_allclose(d["odds_ratio[site[b]]"], np.exp(d["site[b]"]))
    np.testing.assert_allclose(
        d["centred_intercept"], d["intercept"] + d["efficacy"] * frame.efficacy.mean() + d["site[b]"] / 2
    )


def test_printing_a_model_shows_every_prior():
    text = str(ppl.Emax(dose="d", response="<b>r", priors={"hill": 1}))
    assert all(part in text for part in ("e0", "ed50", "sigma", "(default)", "fixed at 1"))
    assert "<b>" not in ppl.Emax(dose="d", response="<b>r")._repr_html_()

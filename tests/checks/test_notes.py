"""Every engine can agree on an answer that should not be believed."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import ppl_models as ppl

EMAX, LOGISTIC = ppl.Emax(dose="dose", response="response"), ppl.Logistic(outcome="success")


def notes(model, data, **options):
    return {note.kind: note.message for note in ppl.fit(model, data, **{"seed": 1} | options).notes}


def arms(means, each, sd):
    dose = np.repeat([0, 1, 2, 4, 8.0], each)
    return pd.DataFrame({"dose": dose, "response": np.random.default_rng(0).normal(np.repeat(means, each), sd)})


def test_the_small_archive_separates_and_its_decision_rests_on_the_priors(example):
    found = notes(**example("rare_disease"))
    assert "efficacy and toxicity together" in found["separation"]
    assert "from no-go to go" in found["prior-sensitive"]


@pytest.mark.parametrize(
    ("name", "dose", "response", "moved"), [("biom", "dose", "resp", "ed50"), ("ryegrass", "conc", "rootl", "emax")]
)
def test_the_tutorials_priors_on_real_data_are_flagged(public, name, dose, response, moved):
    priors = {key: prior for key, prior in ppl.example("dose_response").model.priors.items() if key != "sigma"}
    assert (
        f"{moved} moves"
        in notes(ppl.Emax(dose=dose, response=response, priors=priors), public(name))["prior-sensitive"]
    )


def test_a_prior_in_the_wrong_units_is_flagged():
    assert (
        "ed50 moves"
        in notes(EMAX.replace(priors={"ed50": "range(500, 2000)"}), ppl.simulate_emax(seed=1))["prior-sensitive"]
    )


def test_a_straight_line_is_unidentified_but_its_effects_are_reported():
    fit = ppl.fit(EMAX, arms([0, 1, 2, 4, 8], 4, 0.3), seed=1)
    assert "unidentified" not in {note.kind for note in fit.notes}
    assert "do not pin down ed50" in " ".join(repr(fit).split())
    assert fit.figures["effect[4]"]["median"] == pytest.approx(4, abs=0.4)
    for quantity, noted in {"ed50": True, "emax": True, "ed90": True, "ed90_top": False, "effect[4]": False}.items():
        rule = {"go": f"P({quantity} > 0.1) >= 0.9", "better": "higher"}
        assert ("unidentified" in notes(EMAX, arms([0, 1, 2, 4, 8], 4, 0.3), decision=rule)) == noted


def test_public_data_raise_their_notes(public):
    assert "unidentified" in notes(
        ppl.Emax(dose="dose", response="resp", covariates="gender", categorical="gender"),
        public("ibscovars"),
        decision="P(emax > 0) >= 0.9",
    )
    assert "by NV" in notes(ppl.Logistic(outcome="HG"), public("endometrial"))["separation"]
    assert "by bwt" in notes(ppl.Logistic(outcome="low"), public("birthwt"))["separation"]


@pytest.mark.parametrize("each", [2, 3, 10])
def test_a_rise_and_fall_is_a_misfit(each):
    assert "misfit" in notes(EMAX, arms([0, 0.6, 1, 0.7, 0.1], each, 0.1))


def test_other_misfits():
    assert "fixed sigma" in notes(EMAX.replace(priors={"sigma": 0.03}), ppl.simulate_emax(seed=1))["misfit"]
    umbrella = pd.DataFrame({"dose": [0, 1, 2, 4, 8], "k": [10, 35, 50, 30, 8], "n": 80})
    assert "misfit" in notes(ppl.Emax(dose="dose", events="k", trials="n"), umbrella)
    curved = ppl.simulate_logistic(seed=1).assign(success=lambda f: f.efficacy.abs() > 0.7)
    assert "efficacy" in notes(LOGISTIC, curved)["misfit"]


def test_extrapolation_in_one_predictor_in_a_combination_and_in_dose():
    frame = ppl.simulate_logistic(seed=1).assign(toxicity=lambda f: f.efficacy + 0.2 * f.toxicity)

    def of(efficacy, toxicity):
        return notes(LOGISTIC, frame, candidates={"X": {"efficacy": efficacy, "mechanism": 1, "toxicity": toxicity}})

    assert "extrapolation" not in of(1.5, 1.5)
    assert "its efficacy is 9" in of(9, 9)["extrapolation"]
    assert "combination" in of(1.5, -1.5)["extrapolation"]
    assert "Dose 100" in notes(EMAX.replace(effects_at=[3, 100]), ppl.simulate_emax(seed=1))["extrapolation"]


def test_a_duplicated_predictor_and_a_single_class_fit_with_a_note():
    frame = ppl.simulate_logistic(seed=1)
    assert "efficacy, twin" in notes(LOGISTIC, frame.assign(twin=2 * frame.efficacy))["collinear"]
    assert "same outcome" in notes(LOGISTIC, frame.assign(success=1))["separation"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["go_no_go", "dose_response"])
def test_notes_are_rare_where_nothing_is_wrong(example, name):
    arguments, counts, runs = example(name), Counter(), 100
    for seed in range(runs):
        if name == "go_no_go":
            frame = ppl.simulate_logistic(500, coefficients=(1, 0.2, -2), seed=seed)
            candidates = {"X": {"efficacy": 1.5, "mechanism": 1, "toxicity": -0.5}}
        else:
            frame, candidates = ppl.simulate_emax(48, seed=seed), None
        model = arguments["model"] if seed % 2 else arguments["model"].replace(priors={})
        counts.update(
            notes(**arguments | {"model": model, "data": frame, "candidates": candidates, "seed": seed}).keys()
        )
    assert max(counts.values(), default=0) <= 0.05 * runs, counts


def test_a_rise_and_fall_without_replicates_is_a_misfit():
    assert "misfit" in notes(EMAX, pd.DataFrame({"dose": range(15), "response": np.sin(np.arange(15) * np.pi / 14)}))


def test_forgotten_arm_sizes_and_skipped_checks_are_noted(untrusted_is_fine):
    found = notes(EMAX, arms([0, 1, 2, 2.5, 3], 1, 0.3), engine="torch-vi:mean-field")
    assert {"unreplicated", "not-checked"} <= set(found)

"""A failed check is followed up, so that a wrong model makes no confident wrong call."""

import json

import numpy as np
import pandas as pd
import pytest

import ppl_models as ppl
from ppl_models.checks.predictive import Residuals
from tests.models.test_averaging import UMBRELLA

EMAX = ppl.Emax(dose="dose", response="y")
DEAD = [1, 14, 2, 7, 2, 22, 5, 11, 4, 33, 9, 22, 10, 44, 17, 37, 19, 49, 25, 43]
TANKS = pd.DataFrame({"dose": np.repeat([0, 1, 3, 10, 30], 4), "n": 50, "dead": DEAD})
random = np.random.default_rng(2)
DOSES = np.repeat([0, 0.3, 1, 3, 10, 30, 100], 8)
CURVE = 2 + 100 * DOSES / (10 + DOSES)
WELLS = pd.DataFrame({"dose": DOSES, "y": random.normal(102 - CURVE, 1)})[::2].reset_index(drop=True)
WELLS.loc[5, "y"] = 0
CASES = {
    'family = "beta-binomial"': (ppl.Emax(dose="dose", events="dead", trials="n"), TANKS, "P(effect[3] > 0.12) >= 0.9"),
    'family = "student-t"': (EMAX, WELLS, {"go": "P(ed50 < 12) >= 0.9", "better": "lower"}),
    'scatter = "by-dose"': (
        EMAX,
        pd.DataFrame({"dose": DOSES, "y": random.normal(CURVE, CURVE / 6)}),
        "P(effect[1] < 11) >= 0.9",
    ),
    'family = "negative-binomial"': (
        EMAX.replace(family="poisson"),
        pd.DataFrame({"dose": TANKS.dose, "y": DEAD}),
        "P(effect[3] > 7) >= 0.9",
    ),
    'kind = "dose-response"': (EMAX.replace(se="se"), UMBRELLA, "P(effect[150] > 0.5) >= 0.9"),
}


@pytest.mark.parametrize("key", CASES)
def test_a_call_that_a_mended_model_would_not_make_is_undecided(key):
    model, table, rule = CASES[key]
    fit = ppl.fit(model, table, decision=rule, seed=1)
    naive, call, followed = fit.calls["compound"], fit.decisions["compound"], fit.review.followed
    assert {naive.decision, followed.calls["compound"].decision} == {"go", "no-go"}
    assert (call.decision, followed.keys, followed.mended) == ("undecided", key, True)
    assert all(words in call.reason for words in (key, " go (", " no-go ("))

    name, value = key.replace('"', "").split(" = ")
    better = ppl.DoseResponse(dose="dose", response="y", se="se") if name == "kind" else model.replace(**{name: value})
    assert ppl.fit(better, table, decision=rule, seed=1).decisions == followed.calls


def test_a_call_that_both_make_stands():
    fit = ppl.fit(CASES['family = "beta-binomial"'][0], TANKS, decision="P(effect[30] > 0.1) >= 0.9", seed=1)
    assert fit.decisions["compound"].decision == "go"
    assert 'family = "beta-binomial", the model passes every check, and the call is go' in " ".join(str(fit).split())


def test_a_rule_that_the_mended_model_cannot_read_is_undecided():
    fit = ppl.fit(EMAX.replace(se="se"), UMBRELLA, decision={"go": "P(ed50 < 50) >= 0.8", "better": "higher"}, seed=1)
    assert (fit.calls["compound"].decision, fit.decisions["compound"].decision) == ("go", "undecided")


def test_too_few_shapes_are_widened():
    model = ppl.DoseResponse(dose="dose", response="y", se="se", shapes=["emax"])
    call = ppl.fit(model, UMBRELLA, decision="P(effect[150] > 0.5) >= 0.9", seed=1).decisions["compound"]
    assert (call.decision, 'shapes = ["linear", "emax"' in call.reason) == ("undecided", True)


def test_an_umbrella_of_events_is_not_taken_for_overdispersion():
    table = pd.DataFrame({"dose": [0, 5, 10, 20, 40, 60, 80, 100], "y": [20, 72, 92, 108, 112, 104, 90, 62], "n": 200})
    fit = ppl.fit(ppl.Emax(dose="dose", events="y", trials="n"), table, decision="median(effect[100]) >= 0.25", seed=1)
    assert (fit.decisions["compound"].decision, fit.review.followed.keys) == ("undecided", 'kind = "dose-response"')


@pytest.mark.parametrize("kind", [ppl.Emax, ppl.DoseResponse])
def test_a_curve_that_no_shape_follows_makes_no_call(kind):
    zigzag = UMBRELLA.assign(y=[0, 0.9, 0.2, 1, 0.9, 1])
    fit = ppl.fit(kind(dose="dose", response="y", se="se"), zigzag, decision="P(effect[25] > 0.4) >= 0.9", seed=1)
    assert (fit.calls["compound"].decision, fit.decisions["compound"].decision) == ("go", "undecided")


def test_without_a_rule_the_note_names_the_key_and_nothing_is_refitted():
    fit = ppl.fit(EMAX, WELLS, seed=1)
    assert 'Try family = "student-t"' in next(note.message for note in fit.notes if note.kind == "misfit")
    assert fit.review.followed is None


def test_without_checks_the_call_waits_and_nothing_is_refitted_until_asked():
    model, table, _ = CASES['family = "beta-binomial"']
    fit = ppl.fit(model, table, decision="P(effect[30] > 0.1) >= 0.9", seed=1, check=False)
    assert "undecided" in str(fit)
    assert fit.review.followed is None
    assert "misfit" in [note.kind for note in fit.notes]
    assert fit.decisions["compound"].decision == "go"


def test_the_command_gives_both_calls_and_the_key(command, tmp_path):
    TANKS.to_csv(tmp_path / "tanks.csv", index=False)
    flags = [
        "--model",
        "emax",
        "--dose",
        "dose",
        "--events",
        "dead",
        "--trials",
        "n",
        "--seed",
        1,
        "--out",
        tmp_path / "out",
    ]
    status, output, _ = command(
        "compare", tmp_path / "tanks.csv", *flags, "--go", "P(effect[3] > 0.12) >= 0.9", "--engines", "torch-vi"
    )
    stored = json.loads((tmp_path / "out" / "results.json").read_text())
    assert (status, stored["decisions"]["compound"]["decision"]) == (0, "undecided")
    assert stored["follow_up"]["keys"] == {"family": "beta-binomial"}
    assert stored["follow_up"]["decisions"]["compound"]["decision"] == "no-go"
    assert "The decision changes" not in output


def test_the_dead_well_gives_the_robust_ed50(faults):
    fit = ppl.fit(
        EMAX, pd.read_csv(faults / "dead_well.csv"), decision={"go": "P(ed50 < 5) >= 0.8", "better": "lower"}, seed=1
    )
    assert fit.decisions["compound"].decision == "undecided"
    assert fit.review.followed.fit.figures["ed50"]["median"] == pytest.approx(2.9, abs=0.15)
    assert fit.review.followed.mended


@pytest.mark.parametrize("mean", [0.1, 0.7, 30])
def test_the_check_of_counts_keeps_its_level_and_finds_overdispersion(mean):
    model, random = EMAX.replace(family="poisson"), np.random.default_rng(1)

    def p_value(burst):
        table = pd.DataFrame({"dose": np.repeat([0, 1, 4], 100), "y": random.poisson(mean * burst)})
        problem = model.bind(table)
        values = problem.target().constrain(problem.target().units * 0)
        residuals = Residuals(problem, problem.in_torch().observations(values))
        return residuals._overdispersed_counts(np.ones(300, bool)).p_value

    assert np.mean([p_value(np.ones(300)) < 0.05 for _ in range(300)]) < 0.08
    assert np.median([p_value(random.gamma(mean / 2, 2 / mean, 300)) for _ in range(20)]) < 0.001

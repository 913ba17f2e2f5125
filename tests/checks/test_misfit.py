"""Each misfit is caught and named, and a sound trial is left alone."""

import numpy as np
import pandas as pd
import pytest

import ppl_models as ppl
from comparisons import notes as trials

EMAX = ppl.Emax(dose="dose", response="y")


def misfit(model, data):
    fit = ppl.fit(model, data, seed=1)
    return " ".join(note.message for note in fit.notes if note.kind == "misfit")


@pytest.mark.parametrize(
    "model", [ppl.Emax(dose="dose", events="dead", trials="n"), ppl.Logistic(outcome="dead", trials="n")]
)
def test_tanks_are_overdispersed(faults, model):
    found = misfit(model, ppl.read_table(faults / "tanks.csv"))
    assert "on 15 degrees of freedom. That is overdispersion" in found
    assert "wild" not in found


def test_a_dead_well_is_named(faults):
    found = misfit(EMAX, ppl.read_table(faults / "dead_well.csv"))
    assert "line 6 has 0 where" in found
    assert "unequal" not in found


def test_growing_scatter_in_subjects_and_in_means(faults):
    subjects = pd.read_csv(faults / "growing_scatter.csv")
    arms = subjects.groupby("dose", as_index=False)["y"].agg(y="mean", sd="std", n="size")
    for model, data in ((EMAX, subjects), (EMAX.replace(sd="sd", n="n"), arms)):
        assert "unequal scatter: the sd is 0.300 at dose 0, and 15.0 at dose 300" in misfit(model, data)


@pytest.mark.parametrize("form", [{"se": "se"}, {"sd": "sd", "n": "n"}])
def test_two_placebo_arms_that_contradict_each_other(form):
    arms = pd.DataFrame({"dose": [0, 0, 5, 20, 80], "y": [-3, 3, 4, 7, 8], "se": 0.5, "sd": 3, "n": 36})
    assert "contradict each other, most of all rows 0, 1" in misfit(EMAX.replace(**form), arms)


def test_one_impossible_success_is_named():
    frame = ppl.simulate_logistic(400, coefficients=(1, 0.2, -2), seed=1)
    frame.loc[17, ["toxicity", "success"]] = [8, 1]
    assert "row 17 has 1 where" in misfit(ppl.Logistic(outcome="success"), frame)


@pytest.mark.slow
def test_at_most_one_sound_trial_in_ten_gets_a_note():
    found = [kinds for form in trials.FORMS for kinds in trials.notes_of(form, None, 60)]
    assert np.mean([bool(kinds) for kinds in found]) <= 0.1


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "form"), [(fault, form) for fault, forms in trials.FAULTS.items() for form in forms])
def test_each_planted_misfit_is_caught_in_nine_trials_of_ten(fault, form):
    assert np.mean(["misfit" in kinds for kinds in trials.notes_of(form, fault, 25)]) > 0.9


def test_loo_uses_every_row_in_any_order(public, monkeypatch):
    wells, model = public("wells"), ppl.Logistic(outcome="switched", predictors=["dist", "arsenic"])
    first = ppl.fit(model, wells, seed=1).review.loo
    monkeypatch.setattr("ppl_models.checks.loo.BLOCK", 2**18)
    again = ppl.fit(model, wells.sort_values("switched"), seed=2).review.loo
    assert first.rows == 3_020
    assert (again.elpd, again.se) == pytest.approx((first.elpd, first.se), abs=0.3)
    assert first.elpd == pytest.approx(-ppl.baseline(model, wells).deviance / 2 - 3, abs=0.6)  # as by Akaike


def test_default_priors_are_questioned_by_weights_as_by_a_refit():
    fit = ppl.fit(ppl.Logistic(outcome="success"), ppl.simulate_logistic(60, seed=1), seed=1)
    assert list(fit.review.sensitivities) == ["narrower defaults", "wider defaults"]
    for words, factor in zip(fit.review.sensitivities, (0.5, 2), strict=True):
        priors = {name: ppl.Normal(0, factor * prior.sd) for name, prior in fit.problem.priors.items()}
        refit = ppl.fit(ppl.Logistic(outcome="success", priors=priors), ppl.simulate_logistic(60, seed=1), seed=2)
        for name, median in fit.review.sensitivities[words].moves["default"].items():
            assert median == pytest.approx(refit.figures[name]["median"], abs=0.05 * refit.figures[name]["sd"])


@pytest.mark.parametrize(("rule", "answer"), [("P(x > 0) >= 0.9", "No"), ("P(x > 5) >= 0.8", "Yes"), (None, "In part")])
def test_the_third_question_is_answered_with_default_priors(rule, answer):
    separated = pd.DataFrame({"x": [0, 1] * 10, "y": [0, 1] * 10})
    comparison = ppl.compare(ppl.Logistic(outcome="y"), separated, engines=["torch-vi"], decision=rule, seed=1)
    assert f"rest on the prior? {answer}" in repr(comparison)

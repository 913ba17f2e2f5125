"""Each subject counts once, and a conclusion belongs to the subjects and not to the form of their table."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import integrate, special, stats

import ppl_models as ppl

STUDIES = pd.DataFrame(
    {
        "study": ["first"] * 4 + ["second"] * 4,
        "dose": [0, 5, 15, 40, 0, 15, 40, 60],
        "events": [3, 7, 16, 24, 2, 14, 45, 60],
        "n": [30] * 4 + [120] * 4,
    }
)
BY_STUDY = ppl.Emax(dose="dose", events="events", trials="n", covariates="study")


def mean_risk(fit, x, weights, dose):
    """From the draws, subject by subject."""
    e0, emax, ed50, hill = (fit.draws[name].ravel()[:200] for name in ("e0", "emax", "ed50", "hill"))
    slopes = np.array([fit.draws[name].ravel()[:200] for name in fit.problem.mean.encoder.terms])
    return np.average(special.expit(e0 + x @ slopes + emax * dose**hill / (ed50**hill + dose**hill)), 0, weights)


def test_an_effect_on_a_probability_does_not_depend_on_the_reference_level():
    for level in ("first", "second"):
        fit = ppl.fit(
            BY_STUDY.replace(reference={"study": level}), STUDIES, seed=1, decision="P(effect[40] > 0.5) >= 0.9"
        )
        assert fit.figures["effect[40]"]["median"] == pytest.approx(0.42, abs=0.02)
        assert fit.decisions["compound"].decision == "no-go"


@pytest.mark.parametrize("kinds", [20, 400])
def test_effects_the_target_dose_and_the_curve_are_the_subjects_means(kinds, untrusted_is_fine):

    random = np.random.default_rng(0)
    frame = pd.DataFrame({"dose": np.tile([0, 5, 15, 40], 100), "z": random.choice(random.normal(size=kinds), 400)})
    frame["y"] = random.random(400) < special.expit(-1.5 + 2 * frame.z + 3 * frame.dose / (10 + frame.dose))
    fit = ppl.fit(ppl.Emax(dose="dose", events="y", covariates="z", target_effect=0.2), frame, seed=1, draws=2_000)
    x = (frame.z - frame.z.mean()).to_numpy()[:, None]
    placebo, at_15, target = (
        mean_risk(fit, x, None, 0),
        mean_risk(fit, x, None, 15),
        fit.draws["target_dose"].ravel()[:200],
    )
    np.testing.assert_allclose(fit.draws["effect[15]"].ravel()[:200], at_15 - placebo, atol=5e-4)
    reached = np.isfinite(target)
    np.testing.assert_allclose(
        (mean_risk(fit, x, None, np.where(reached, target, 1)) - placebo)[reached], 0.2, atol=5e-4
    )
    assert (reached == (fit.draws["effect[40]"].ravel()[:200] >= 0.2)).all()
    in_torch = fit.problem.in_torch()
    blocks = in_torch.priors.blocks(torch.as_tensor(fit.origin.record.points[..., :200]))
    np.testing.assert_allclose(in_torch.response(blocks, np.array([15.0]))[0], at_15, atol=5e-4)


RARE = pd.DataFrame({"exposed": [1, 1, 0, 0], "ill": [1, 0, 1, 0], "count": [0, 20, 400, 99_600]})


def test_a_rare_exposure_with_no_event_is_no_evidence():
    fit = ppl.fit(ppl.Logistic(outcome="ill", weights="count"), RARE, seed=1)

    def mass(high):
        return integrate.quad(
            lambda b: stats.norm.pdf(b, 0, 5) * special.expit(-b - special.logit(0.004)) ** 20, -40, high
        )[0]

    assert fit.probability("odds_ratio[exposed] < 0.5") == pytest.approx(mass(np.log(0.5)) / mass(20), abs=0.02)
    assert 0.5 < fit.probability("odds_ratio[exposed] < 0.5") < 0.7


@pytest.mark.parametrize(("values", "sd"), [([0, 1], 5), ([10, 4], 5 / 6), ([0, 2, 2, 2], 2.5), ([0, -1, 1], 5)])
def test_a_default_prior_does_not_widen_as_a_value_gets_rare(values, sd):
    for common in (100, 10_000):
        frame = pd.DataFrame({"x": values[:1] * common + values[1:]}).assign(y=lambda f: f.index % 2)
        assert ppl.Logistic(outcome="y").bind(frame).priors["x"].sd == pytest.approx(sd)


def test_one_large_value_does_not_narrow_a_default_prior_beyond_its_sd():
    frame = pd.DataFrame({"x": np.repeat([0, 1, 2, 100], [120, 40, 39, 1]), "y": [0, 1] * 100})
    assert ppl.Logistic(outcome="y").bind(frame).priors["x"].sd == pytest.approx(2.5 / frame["x"].std())


@pytest.mark.parametrize(("dose", "mean"), [(10, 0.5), (500, -300), (0.01, 2)])
def test_an_arm_that_carries_no_information_changes_nothing(dose, mean, tmp_path):
    arms = pd.DataFrame({"dose": [0, 5, 20, 80], "y": [-1.1, -3.0, -5.9, -7.2], "se": 0.6})
    model, more = (
        ppl.Emax(dose="dose", response="y", se="se"),
        pd.concat([arms, pd.DataFrame([[dose, mean, 1_000]], columns=arms.columns)]),
    )
    fit, other = (ppl.fit(model, each, seed=1) for each in (arms, more))
    assert other.problem.priors == fit.problem.priors
    assert list(other.figures) == list(fit.figures)
    for name, figures in fit.figures.items():
        assert other.figures[name]["median"] == pytest.approx(figures["median"], abs=0.05 * figures["sd"])
    assert "too large to tell anything" in other.save(tmp_path).read_text()


FREQUENCIES = pd.DataFrame({"treated": [1, 1, 0, 0], "cured": [1, 0, 1, 0], "n": [60, 40, 20, 80]})


def test_frequencies_are_weights_and_never_trials():
    with pytest.raises(ppl.InputError, match="--weights"):
        ppl.fit(ppl.Logistic(outcome="cured", trials="n"), FREQUENCIES)
    with pytest.raises(ppl.InputError, match=r"'Freq' seems.*--weights"):
        ppl.fit(ppl.Logistic(outcome="cured", predictors="treated"), FREQUENCIES.rename(columns={"n": "Freq"}))
    subjects = FREQUENCIES.loc[FREQUENCIES.index.repeat(FREQUENCIES.n)].drop(columns="n")
    weighted, spelled_out = (
        ppl.fit(ppl.Logistic(outcome="cured", weights="n"), FREQUENCIES, seed=1),
        ppl.fit(ppl.Logistic(outcome="cured"), subjects, seed=1),
    )
    assert weighted.figures["odds_ratio[treated]"]["median"] == pytest.approx(6, rel=0.03)
    assert weighted.notes == []
    assert (weighted.review.loo.elpd, weighted.review.loo.se) == pytest.approx(
        (spelled_out.review.loo.elpd, spelled_out.review.loo.se), abs=0.2
    )


def test_counts_that_happen_to_be_0_or_1_are_still_counts():
    cohorts = pd.DataFrame({"dose": [1, 1, 2, 2, 4, 4], "toxic": [0, 1, 0, 1, 1, 0], "n": [3, 3, 3, 6, 4, 3]})
    assert ppl.Emax(dose="dose", events="toxic", trials="n").bind(cohorts).rows["weight"].sum() == 22


def test_visits_are_not_subjects(command, faults, tmp_path):
    flags = "--model", "emax", "--dose", "TRT01PN", "--response", "CHG", "--out", tmp_path, "--seed", 1
    status, _, errors = command("fit", faults / "three_visits.csv", *flags)
    assert status == 2
    assert "48 subjects in 144 rows" in errors
    assert "told apart by 'AVISIT'" in errors
    assert "48 rows" in command("fit", faults / "three_visits.csv", *flags, "--where", "avisit=week 12")[1]
    assert command("fit", tmp_path / "analysis.toml", "--out", tmp_path / "again")[0] == 0
    first, again = (json.loads((folder / "results.json").read_text()) for folder in (tmp_path, tmp_path / "again"))
    assert first["data_sha256"] == again["data_sha256"]


def test_where_picks_rows_and_a_subject_number_may_repeat_across_sites(tmp_path):
    frame = ppl.simulate_logistic(60, seed=1).assign(SUBJID=np.arange(60) % 20, SITEID=np.arange(60) // 20)
    model = ppl.Logistic(outcome="success", predictors="efficacy")
    assert len(model.bind(frame).table.frame()) == 60
    with pytest.raises(ppl.InputError, match="20 subjects in 60 rows"):
        model.bind(frame.drop(columns="SITEID"))
    with pytest.raises(ppl.InputError, match="value of 'SITEID' in `where`: '7'"):
        model.replace(where={"SITEID": 7}).bind(frame)
    ppl.fit(model.replace(where={"SITEID": [0, "2.0"]}), frame, seed=1).save(tmp_path)
    assert len(ppl.fit(**ppl.load(tmp_path / "analysis.toml").arguments()).problem.table.frame()) == 40


def test_means_of_arms_are_not_taken_for_subjects():
    arms = pd.DataFrame({"dose": [0, 5, 20, 80], "y": [-1.1, -3.0, -5.9, -7.2], "SE": 0.6})
    with pytest.raises(ppl.InputError, match="'SE', so its rows seem to be the means of arms"):
        ppl.Emax(dose="dose", response="y").bind(arms)


def test_a_total_is_no_arm_but_a_level_may_be_called_total():
    arms = pd.DataFrame({"arm": ["Placebo", "Low", "High", "Total"], "ev": [5, 12, 25, 42], "n": [50, 50, 50, 150]})
    model = ppl.Logistic(outcome="ev", trials="n")
    with pytest.raises(ppl.InputError, match="'Total', in row 3, adds up"):
        model.bind(arms)
    assert len(model.bind(arms.assign(ev=[5, 12, 25, 90])).mean.encoder.terms) == 3
    with pytest.raises(ppl.InputError, match="'All active', in row 3"):
        model.bind(arms.assign(arm=["Placebo", "Low", "High", "All active"], ev=[5, 12, 25, 37], n=[50, 50, 50, 100]))


def test_the_command_sees_a_total_in_a_column_that_the_model_does_not_use(command, tmp_path):
    arms = pd.DataFrame(
        {"sex": ["F", "M", "Total"] * 2, "dose": [0] * 3 + [9] * 3, "r": [2, 3, 5, 7, 6, 13], "n": [20, 30, 50] * 2}
    )
    arms.assign(cost="1,500").to_csv(tmp_path / "arms.csv", index=False)
    flags = "--model", "emax", "--dose", "dose", "--events", "r", "--trials", "n", "--out", tmp_path / "out"
    assert "'Total', in lines 4, 7, adds up" in command("priors", tmp_path / "arms.csv", *flags)[2]
    assert command("priors", tmp_path / "arms.csv", *flags, "--where", "sex=F", "--where", "sex=M")[0] == 0


@pytest.mark.parametrize("name", ["sigma", "ed50_sd", "x", "table", "coefficients", "covariates", "constants"])
def test_a_predictor_may_have_any_name(name, tmp_path, untrusted_is_fine):
    frame = ppl.simulate_logistic(120, seed=1).rename(columns={"efficacy": name}).assign(dose=[0, 1, 4] * 40)
    priors = {name: "normal(0, 2)"}
    for model in (
        ppl.Logistic(outcome="success", priors=priors),
        ppl.Emax(dose="dose", events="success", covariates=name, priors=priors),
    ):
        fit = ppl.fit(model, frame, seed=1, engine="torch-metropolis", chains=16.0)
        assert fit.figures[name]["lower"] > 0
        assert fit.review.predictive
        assert fit.problem.pymc_model().free_RVs

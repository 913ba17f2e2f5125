import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ppl_models as ppl
from ppl_models.models.variants import simulate
from ppl_models.studies.scenarios import redesigned

# With all else fixed and a flat prior, emax is estimated by a normal mean, and every figure is analytic.
PRIORS = {"e0": 0, "emax": "normal(0, 1000)", "ed50": 1, "hill": 1, "sigma": 1}
MODEL, RULE = ppl.Emax(dose="dose", response="response", priors=PRIORS), "P(emax > 0) >= 0.9"
FRAME = ppl.simulate_emax(8, doses=[0, 1], seed=1)


def measures(study, engine="torch-metropolis"):
    return study.table[study.table["engine"] == engine].set_index(["scenario", "measure"])


@pytest.mark.parametrize("arms", [False, True])
def test_operating_characteristics_match_the_normal_theory(arms):
    model, frame = (MODEL.replace(sd="sd", n="n"), FRAME[::4].assign(sd=1, n=4)) if arms else (MODEL, FRAME)
    study = ppl.design(
        model,
        frame,
        decision=RULE,
        truth={"emax": [0, 1]},
        n=32,
        doses=[[0, 1], [0, 3]],
        trials=400,
        engines=["torch-vi"],
        seed=1,
    )
    found = measures(study)
    for scenario, (top, emax) in enumerate([(1, 0), (1, 1), (3, 0), (3, 1)], 1):
        se, rows = (1 + top) / top / 4, found.loc[scenario]
        true = {"go": stats.norm.cdf(emax / se - stats.norm.ppf(0.9)), "bias": 0, "coverage": 0.95}
        assert all(abs(rows.loc[name, "value"] - value) < 4 * rows.loc[name, "error"] for name, value in true.items())
        assert rows.loc["width", "value"] == pytest.approx(2 * 1.96 * se, rel=0.01)
    assert measures(study, "torch-vi").xs("clearly differs", level="measure")["value"].max() == 0


def test_assurance_averages_over_the_prior():
    study = ppl.design(
        MODEL, FRAME, decision=RULE, truth={"emax": "normal(1, 1)"}, engines=["torch-metropolis"], trials=600, seed=1
    )
    go = measures(study).loc[1, "go"]
    assert study.assurance == ["emax"]
    assert go["value"] == pytest.approx(stats.norm.cdf((1 - stats.norm.ppf(0.9)) / np.sqrt(2)), abs=4 * go["error"])


def test_mean_field_flips_decisions_near_the_threshold(example):
    study = ppl.design(**example("dose_response"), truth={"e0": 0, "emax": 1, "ed50": 8, "hill": 1.5}, trials=400)
    assert measures(study, "torch-vi:mean-field").loc[(1, "clearly differs"), "value"] > 0.15


def test_the_command_reads_the_grid_from_the_file_and_its_output_repeats(command, tmp_path):
    command("example", "go_no_go", "--out", tmp_path)
    analysis = tmp_path / "go_no_go.toml"
    analysis.write_text(analysis.read_text().replace('intercept = "normal(0, 2.5)"', ""))  # the truth's is uncentred
    assert command("design", analysis, "--out", tmp_path / "a", "--trials", 20, "--engines", "torch-metropolis")[0] == 0
    assert command("design", tmp_path / "a" / "analysis.toml", "--out", tmp_path / "b")[0] == 0
    first, second = (json.loads((tmp_path / name / "results.json").read_text()) for name in "ab")
    assert first == second
    widths = (
        pd.read_csv(tmp_path / "a" / "design.csv")
        .query("measure == 'width' and of == 'mechanism'")
        .groupby("n")["value"]
        .mean()
    )
    assert widths[30] > 2 * widths[250]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"truth": {"ed5": 1}}, "Did you mean 'ed50'"),
        ({"truth": {"ed50": -1}}, "positive"),
        ({"n": 0}, "'n"),
        ({"n": 2, "doses": [0, 1, 2]}, "too few"),
    ],
)
def test_a_bad_grid_is_refused(settings, cause):
    with pytest.raises(ppl.InputError, match=cause):
        ppl.design(MODEL, FRAME, **settings)


def test_a_fixed_truth_stays_fixed_when_the_rows_are_resampled(example):
    arguments = example("go_no_go") | {"model": ppl.Logistic(outcome="success")}
    truth = {"centred_intercept": 0, "efficacy": 2, "mechanism": 0, "toxicity": -2}
    world = ppl.design(**arguments, n=15, truth=truth, engines=["torch-metropolis"], trials=20).scenarios[0].truth.world
    truths, trials = simulate(world, 20, np.random.default_rng(0))
    true_p = trials.quantities(truths)["p[Compound 42]"]
    assert true_p.std() < 1e-12


DEFAULTS = ppl.Emax(dose="dose", response="response")
NULL = {"e0": 100, "emax": 0, "ed50": 10, "hill": 1, "sigma": 14}
PLAN = {"decision": "P(effect[40] > 0) >= 0.975", "truth": NULL, "engines": ["torch-metropolis"], "seed": 1}


def test_a_design_needs_no_outcomes_and_no_table():
    doses = pd.DataFrame({"dose": np.tile([0, 5, 15, 40], 20)})
    tables = doses, doses.assign(response=0), doses.assign(response=np.linspace(0, 1, 80)), doses.assign(response=None)
    first, *others = (ppl.design(DEFAULTS, table, **PLAN, trials=20).table for table in tables)
    assert all(first.equals(other) for other in others)
    bare = ppl.design(DEFAULTS, doses=[0, 5, 15, 40], n=80, **PLAN, trials=400)
    go = measures(bare).loc[(1, "go")]
    assert go["value"] == pytest.approx(0.025, abs=3 * (0.025 * 0.975 / 400) ** 0.5)
    assert bare.table.query("of == 'sigma' and measure == 'coverage'")["value"].item() > 0.9


def test_each_trial_gets_the_default_priors_of_its_real_analysis(monkeypatch):
    seen = []
    monkeypatch.setattr("ppl_models.studies.study.fit_batch", lambda trials, *_: seen.append(trials) or 1 / 0)
    with pytest.raises(RuntimeError, match=r"The reference, torch-metropolis, failed. ZeroDivisionError"):
        ppl.design(DEFAULTS, doses=[0, 5, 15, 40], n=80, **PLAN, trials=20)
    for at in (0, 19):
        real = DEFAULTS.bind(pd.DataFrame({"dose": seen[0].rows["dose"][at], "response": seen[0].rows["outcome"][at]}))
        assert seen[0].priors["emax"].sd[at] == pytest.approx(real.priors["emax"].sd)


def test_a_truth_that_is_left_out_needs_a_stated_prior():
    plan = PLAN | {"truth": {"e0": 0, "emax": 1, "ed50": 10}, "doses": [0, 10, 40], "n": 30, "trials": 20}
    with pytest.raises(ppl.InputError, match="leaves out hill, sigma"):
        ppl.design(DEFAULTS, **plan)
    assert ppl.design(DEFAULTS.replace(priors={"hill": 1, "sigma": "range(1, 2)"}), **plan).assurance == ["sigma"]


def test_the_true_curve_is_shown_as_probabilities_and_a_plan_repeats_without_data(command, tmp_path):
    (tmp_path / "plan.toml").write_text(
        'engines = ["torch-metropolis"]\nmodel = {kind = "emax", dose = "dose", events = "k", trials = "n"}\n'
        "design = {trials = 20, n = 90, doses = [0, 10, 40], truth = {e0 = 0.1, emax = 2, ed50 = 10, hill = 1}}"
    )
    output = " ".join(command("design", tmp_path / "plan.toml", "--out", tmp_path / "a")[1].split())
    assert "dose 0: 52%" in output
    command("design", tmp_path / "a" / "analysis.toml", "--out", tmp_path / "b")
    first, second = (json.loads((tmp_path / name / "results.json").read_text()) for name in "ab")
    assert first == second
    assert first["scenarios"][0]["true_means"]["dose 10"] == pytest.approx(1 / (1 + np.exp(-1.1)))
    assert "needs a table" in command("fit", tmp_path / "plan.toml", "--out", tmp_path / "c")[2]


def test_the_defaults_that_a_fit_wrote_out_are_no_truth_and_are_not_frozen(command, tmp_path):
    ppl.fit(DEFAULTS.replace(priors={"hill": "range(1, 2)"}), ppl.simulate_emax(seed=1), seed=1).save(tmp_path)
    with (tmp_path / "analysis.toml").open("a") as file:
        file.write("[design.truth]\ne0 = 0\nemax = 0\ned50 = 5\n")
    assert list(ppl.load(tmp_path / "analysis.toml").arguments()["model"].priors) == ["hill"]
    assert "leaves out sigma." in command("design", tmp_path / "analysis.toml", "--out", tmp_path / "design")[2]


def test_new_doses_are_balanced_over_the_covariates():
    frame = pd.DataFrame({"dose": np.repeat([0, 10], 20), "sex": ["F", "M"] * 20, "response": range(40)})
    design = redesigned(DEFAULTS.replace(covariates="sex").bind(frame), 0, [0, 20]).table.frame()
    assert design.groupby(["dose", "sex"]).size().tolist() == [10] * 4

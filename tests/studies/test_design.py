import json

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import ppl_models as ppl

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
    world = ppl.design(**arguments, n=15, truth=truth, engines=["torch-metropolis"], trials=20).scenarios[0].world
    true_p = world.repeated(20, np.random.default_rng(0)).quantities(torch.zeros(20, 0, 1).double())["p[Compound 42]"]
    assert true_p.std() < 1e-12

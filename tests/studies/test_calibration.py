import json
from dataclasses import replace

import numpy as np
import pytest

import ppl_models as ppl
from ppl_models.backends.torch_parts import TorchPriors
from ppl_models.checks import uniformity
from ppl_models.models.regression import Regression

ENGINES = ["torch-metropolis", "torch-vi:mean-field"]


@pytest.mark.parametrize("name", ["go_no_go", "dose_response"])
def test_metropolis_passes_and_mean_field_fails(command, tmp_path, name):
    analysis = ppl.example(name).data.with_name(f"{name}.toml")
    flags = ["--trials", 300, "--seed", 1, "--engines", ",".join(ENGINES), "--strict"]
    assert command("calibrate", analysis, "--out", tmp_path, *flags)[0] == 1
    right, wrong = json.loads((tmp_path / "results.json").read_text())["engines"].values()
    assert (right["calibrated"], wrong["calibrated"]) == (True, False)
    assert right["untrusted"] < 10 < wrong["untrusted"]
    for row in list(right["quantities"].values())[:-1]:
        assert all(abs(row[f"coverage_{level}"] - level / 100) < 4 * row[f"error_{level}"] for level in (50, 80, 95))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["go_no_go", "dose_response"])
def test_nuts_passes(example, name, tmp_path):
    """A right engine fails one study in twenty, but a fault only shows more clearly as the same study goes on."""
    settings = {"engines": ["pymc-nuts"], "ess": 400, "out": tmp_path}
    assert any(
        ppl.calibrate(**example(name), **settings, trials=trials).calibrated["pymc-nuts"] for trials in (200, 500)
    )


@pytest.mark.parametrize(
    "form",
    [
        {"sd": "sd", "n": "n"},
        {"se": "sd"},
        {"events": "k", "trials": "n", "response": None},
        # With default priors, most of Metropolis's fits to so few rows are untrusted.
        {"covariates": "k", "priors": {"k": "normal(0, 0.1)", "emax": "normal(0, 1)", "sigma": "lognormal(-1, 0.3)"}},
    ],
)
def test_every_form_of_data_is_simulated_as_it_is_fitted(form):
    frame = ppl.simulate_emax(8, seed=1).assign(sd=0.2, n=10, k=[1, 2, 1, 3, 5, 4, 7, 8])
    model = ppl.Emax(**{"dose": "dose", "response": "response"} | form)
    assert ppl.calibrate(model, frame, engines=ENGINES[:1], trials=100, seed=1).calibrated[ENGINES[0]]


def test_a_dropped_jacobian_fails(example, monkeypatch):
    right = TorchPriors.log_density
    monkeypatch.setattr(
        TorchPriors, "log_density", lambda self, z: right(self, z) - (z * self.spread)[:, self.positive].sum(1)
    )
    assert not ppl.calibrate(**example("dose_response"), engines=ENGINES[:1], trials=300).calibrated[ENGINES[0]]


def test_an_engine_that_returns_the_prior_fails_on_the_likelihood(example, monkeypatch):
    right = Regression.target
    monkeypatch.setattr(
        Regression,
        "target",
        lambda self, device="cpu": replace(right(self), density=self.in_torch().priors.log_density, rounder=None),
    )
    table = ppl.calibrate(**example("go_no_go"), engines=ENGINES[:1], trials=100).table
    assert not table.set_index("quantity").loc["log-likelihood", "passed"]
    assert table["passed"].sum() >= len(table) - 2  # the others' ranks are uniform, and fail only by chance


@pytest.mark.parametrize("trials", [50, 1_000])
def test_uniform_ranks_fail_at_the_stated_rate_and_the_band_is_the_test(trials):
    histograms = np.random.default_rng(1).multinomial(trials, np.full(100, 0.01), 2_000)
    failed = np.array([uniformity.p_value(histogram) < 0.05 for histogram in histograms])
    assert 0.03 < failed.mean() < 0.065
    (lower, upper), counts = uniformity.band(trials, 0.05), uniformity.ecdf(histograms)
    assert (((counts < lower) | (counts > upper)).any(1) == failed).mean() > 0.99


@pytest.mark.slow
def test_a_right_engine_fails_in_about_one_seed_in_twenty(example):
    studies = [
        ppl.calibrate(**example("rare_disease", seed), engines=ENGINES[:1], trials=100, ess=400) for seed in range(100)
    ]
    assert sum(not study.calibrated[ENGINES[0]] for study in studies) <= 10  # 11 or more has a chance of 1%


def test_uniform_ranks_are_not_enough_from_untrusted_fits_or_from_few_trials(example, monkeypatch):
    few = ppl.calibrate(**example("go_no_go"), engines=ENGINES[:1], trials=20)
    monkeypatch.setattr("ppl_models.checks.diagnostics.MAX_WEIGHT_KL", 0)
    untrusted = ppl.calibrate(**example("go_no_go"), engines=["torch-vi"], trials=100)
    for study, cause in ((few, "fewer than 100 trials"), (untrusted, "failed their own diagnostics")):
        assert study.table["passed"].all()
        assert (*study.verdicts.values(), *study.calibrated.values()) == ("inconclusive", False)
        assert cause in " ".join(repr(study).split())

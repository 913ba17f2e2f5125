import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import ppl_models as ppl
from ppl_models.backends.torch_parts import TorchPriors
from tests.exact import emax_posterior, published_truth, scipy_priors, worst_gap

EMAX = ppl.Emax(dose="dose", response="response")
CASES = [
    "go_no_go",
    "rare_disease",
    "dose_response",
    "wells",
    "endometrial",
    "biom",
    "ryegrass",
    "glycobrom",
    "migraine",
]


def unseen_trial(seed):
    """Rising or falling, flat or steep, with or without a plateau."""
    random = np.random.default_rng(seed)
    doses = [0, *np.geomspace(1, random.choice([4, 30, 300]), random.integers(2, 7))]
    truth = {"emax": random.choice([-2, 0, 0.5, 3]), "ed50": random.lognormal(2, 1.5), "hill": random.lognormal(0, 0.6)}
    return ppl.simulate_emax(
        len(doses) * random.choice([3, 8]), doses=doses, e0=random.normal(0, 50), sigma=0.4, seed=seed, **truth
    )


def gap_from_integration(fit, frame):
    return worst_gap(fit.draws, emax_posterior(frame.dose, frame.response, scipy_priors(fit))[0])


@pytest.mark.parametrize(
    "engine", ["torch-metropolis", *(pytest.param(name, marks=pytest.mark.slow) for name in ("pymc-nuts", "torch-hmc"))]
)
@pytest.mark.parametrize("seed", range(6))
def test_emax_matches_numerical_integration(engine, seed):
    frame = unseen_trial(seed)
    fit = ppl.fit(EMAX, frame, engine=engine, seed=seed)
    assert fit.trusted
    assert gap_from_integration(fit, frame) < 1


def test_both_modes_of_a_rise_and_fall_are_found():
    dose = np.repeat([0, 1, 2, 4, 8.0], 6)
    response = np.repeat([0, 0.9, 1, 0.9, 0], 6) + np.random.default_rng(0).normal(0, 0.2, 30)
    frame = pd.DataFrame({"dose": dose, "response": response})
    fit = ppl.fit(EMAX, frame, engine="torch-metropolis", seed=1)
    assert 0.1 < fit.probability("emax > 0") < 0.9
    assert fit.trusted
    assert gap_from_integration(fit, frame) < 1


def test_a_dropped_jacobian_would_be_caught(monkeypatch):
    right = TorchPriors.log_density
    monkeypatch.setattr(
        TorchPriors, "log_density", lambda self, z: right(self, z) - (z * self.spread)[:, self.positive].sum(1)
    )
    frame = unseen_trial(0)
    assert gap_from_integration(ppl.fit(EMAX, frame, seed=1, draws=32_000, check=False), frame) > 1


@pytest.mark.parametrize("engine", ["torch-metropolis", "torch-metropolis:random-walk"])
def test_with_no_information_the_posterior_is_the_prior(engine):
    priors = {
        "e0": "student_t(5, 3, 2)",
        "emax": "halfnormal(2)",
        "ed50": "lognormal(1, 1.5)",
        "hill": "lognormal(0, 0.7)",
    }
    frame = pd.DataFrame({"dose": [0, 1], "y": 0, "se": 1e9})
    fit = ppl.fit(
        ppl.Emax(dose="dose", response="y", se="se", priors=priors), frame, engine=engine, seed=1, draws=64_000
    )
    for name, prior in scipy_priors(fit).items():
        assert stats.kstest(fit.draws[name].ravel(), prior.cdf).statistic < 2 / fit.ess**0.5


@pytest.mark.parametrize("name", CASES)
def test_metropolis_matches_the_cases(case, expected, name):
    for seed in range(1, 3 if name == "wells" else 6):
        fit = ppl.fit(**case(name, seed), engine="torch-metropolis")
        assert fit.trusted
        assert 0.2 < fit.diagnostics["acceptance"] < 0.45
        assert worst_gap(fit.draws, published_truth(expected[name])) < 1


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_nuts_matches_the_cases(case, expected, name):
    for seed in range(1, 6):
        fit = ppl.fit(**case(name, seed), engine="pymc-nuts")
        assert fit.trusted
        assert worst_gap(fit.draws, published_truth(expected[name])) < 1


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_nuts_agrees_on_every_case_and_full_rank_vi_on_the_nearly_gaussian_ones(case, name):
    verdicts = ppl.compare(**case(name), engines=["torch-metropolis", "pymc-nuts", "torch-vi"]).verdicts
    of_vi = "agrees" if name in ("go_no_go", "rare_disease", "wells") else "differs"
    assert list(verdicts.values()) == ["reference", "agrees", of_vi]


def test_nuts_raises_its_target_when_it_diverges(example):
    fit = ppl.fit(**example("go_no_go"), engine="pymc-nuts", target_accept=0.02, draws=4_000)
    assert fit.origin.record.settings["target_accept"] >= 0.8
    assert fit.diagnostics["divergences"] == 0


def test_a_students_step_size_sets_the_acceptance():
    """On a normal with sd s, steps of sd h are accepted at the rate (2/π) arctan(2s/h)."""
    model = ppl.Emax(
        dose="dose", response="y", se="se", priors={"e0": "normal(0, 50)", "emax": 0, "ed50": 1, "hill": 1}
    )
    frame = pd.DataFrame({"dose": [0, 1], "y": 0, "se": 8 * 2**0.5})
    for step in (4, 40):
        fit = ppl.fit(
            model, frame, engine="torch-metropolis:random-walk", step_size=step, draws=8_000, check=False, seed=1
        )
        assert fit.diagnostics["acceptance"] == pytest.approx(
            2 / np.pi * np.arctan(2 * (8**-2 + 50**-2) ** -0.5 / step), abs=0.02
        )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("engine", ["torch-metropolis", "torch-hmc", "torch-vi", "laplace"])
def test_a_gpu_gives_the_cpus_answers(engine, untrusted_is_fine):
    frames = [ppl.simulate_emax(seed=seed) for seed in range(20)]
    cpu, gpu = (ppl.fit_many(EMAX, frames, engine, seed=1, device=device, ess=4_000) for device in ("cpu", "cuda"))
    assert ((cpu["median"] - gpu["median"]).abs() < 0.2 * cpu["sd"]).all()


def test_metropolis_takes_pains_over_a_posterior_with_two_modes():
    """On an umbrella, an Emax curve may rise before the first dose or fall after the third."""
    dose = np.repeat([0, 1, 2, 4, 8.0], 10)
    y = np.random.default_rng(0).normal(np.repeat([0, 0.6, 1, 0.7, 0.1], 10), 0.1)
    fit = ppl.fit(EMAX, {"dose": dose, "response": y}, seed=1)
    mean, sd, *ends = emax_posterior(dose, y, scipy_priors(fit.problem))[0]["ed50"]
    assert (fit.engine, fit.trusted) == ("torch-metropolis", True)
    found = np.log(fit.draws["ed50"])
    assert [found.mean(), found.std()] == pytest.approx([mean, sd], abs=0.08 * sd)
    # the upper end lies in the gap between the modes, where a quantile is ill-determined and a mass is not
    assert [(found < end).mean() for end in ends] == pytest.approx([0.025, 0.975], abs=0.004)

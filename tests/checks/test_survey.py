"""Posteriors with several modes, whose masses are known."""

import math
from dataclasses import replace

import numpy as np
import pymc as pm
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import integrate, stats

import ppl_models as ppl
from ppl_models.checks.survey import Survey
from ppl_models.engines import torch_metropolis
from ppl_models.numerics import modes


def square(centre=0.0):
    """Modes at a = ±3."""
    a = pyro.sample("a", dist.Normal(centre, 5))
    pyro.sample("y", dist.Normal(a**2, 0.5), obs=torch.tensor(9.0))


def two_squares():
    """Four modes of unequal mass."""
    square(2.0)
    b = pyro.sample("b", dist.Normal(-1, 3))
    pyro.sample("z", dist.Normal(b**2, 0.3), obs=torch.tensor(16.0))


def square_in_pymc():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a", 0, 5) ** 2, 0.5, observed=9.0)
    return model


def share_above_zero(centre, prior_sd, observed, sd):
    def mass(mode):
        return integrate.quad(
            lambda x: stats.norm.pdf(x, centre, prior_sd) * stats.norm.pdf(observed, x**2, sd), mode - 1, mode + 1
        )[0]

    return mass(observed**0.5) / (mass(observed**0.5) + mass(-(observed**0.5)))


def check_masses(seed):
    two = ppl.fit(ppl.Custom(pyro=square), seed=seed)
    assert two.trusted
    assert (two.figures["a"]["mean"], two.figures["a"]["sd"]) == pytest.approx((0, 3.0), abs=0.1)
    four = ppl.fit(ppl.Custom(pyro=two_squares), seed=seed)
    a, b = share_above_zero(2, 5, 9, 0.5), share_above_zero(-1, 3, 16, 0.3)
    shares = np.bincount((2 * (four.draws["a"] > 0) + (four.draws["b"] > 0)).ravel(), minlength=4) / four.size
    assert four.trusted
    np.testing.assert_allclose(shares, np.outer([1 - a, a], [1 - b, b]).ravel(), atol=0.02)


@pytest.mark.parametrize("seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 40))])
def test_two_and_four_modes_get_their_true_masses(seed):
    check_masses(seed)


def one_mode(target, *_):
    return modes.climb(target, torch.full((1, 1, target.dimension, 1), 0.5, dtype=torch.float64))


def test_metropolis_starts_again_when_the_survey_finds_a_mode_that_it_missed(monkeypatch):
    monkeypatch.setattr(torch_metropolis, "starting_modes", one_mode)
    unchecked = ppl.fit(ppl.Custom(pyro=square), seed=1, check=False)
    assert unchecked.probability("a > 0") == 1
    assert unchecked.doubted("lack")[0].share == pytest.approx(0.5, abs=0.06)
    assert not unchecked.trusted
    for draws in (None, 8_000):
        assert ppl.fit(ppl.Custom(pyro=square), seed=1, draws=draws).probability("a > 0") == pytest.approx(
            0.5, abs=0.04
        )


def test_another_engines_draws_challenge_a_yardstick_when_every_search_fails(monkeypatch):
    monkeypatch.setattr(torch_metropolis, "starting_modes", one_mode)
    monkeypatch.setattr("ppl_models.checks.survey.search", one_mode)
    monkeypatch.setattr(modes, "search", lambda target, _: replace(found := one_mode(target), mode=-found.mode))
    comparison = ppl.compare(ppl.Custom(pyro=square), engines=["torch-metropolis", "torch-vi"], seed=1)
    assert comparison.fits["torch-vi"].probability("a < 0") == 1
    assert comparison.leading.probability("a > 0") == pytest.approx(0.5, abs=0.02)


def test_a_reference_with_one_mode_of_two_is_no_yardstick():
    half = ppl.fit(ppl.Custom(pyro=square), seed=1).draws["a"]
    with pytest.warns(ppl.UntrustedFitWarning, match=r"misses about (4[5-9]|5[0-5])% of the posterior, near a = -[23]"):
        comparison = ppl.compare(ppl.Custom(pyro=square), engines=["torch-vi"], reference={"a": abs(half)}, seed=1)
    assert set(comparison.verdicts.values()) == {"inconclusive"}
    assert "Yes" not in repr(comparison)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))])
def test_vi_on_an_unordered_mixture_differs_by_log_two(seed):
    def mixture(y):
        with pyro.plate("component", 2):
            mu = pyro.sample("mu", dist.Normal(0, 5))
        with pyro.plate("row", len(y)):
            pyro.sample("y", dist.MixtureSameFamily(dist.Categorical(torch.ones(2)), dist.Normal(mu, 1)), obs=y)

    y = torch.tensor(np.random.default_rng(0).normal(np.tile([-3, 3], 30)))
    comparison = ppl.compare(ppl.Custom(pyro=mixture), y, engines=["torch-vi"], seed=seed)
    assert comparison.verdicts["torch-vi"] == "differs"
    assert comparison.diagnostics("torch-vi")["kl"] == pytest.approx(math.log(2), abs=0.03)
    assert not comparison.fits["torch-vi"].trusted


@pytest.mark.parametrize("spike", [1e-4, 1e-2])
def test_a_slab_under_a_spike_is_never_lost_in_silence(spike, untrusted_is_fine):
    def model():
        pyro.sample(
            "x", dist.MixtureSameFamily(dist.Categorical(torch.ones(2)), dist.Normal(0, torch.tensor([1, spike])))
        )
        pyro.sample("y", dist.Normal(pyro.sample("other", dist.Normal(0, 1)), 0.01), obs=0.0)

    for seed in range(4):
        fit = ppl.fit(ppl.Custom(pyro=model), seed=seed, draws=32_000)
        assert not fit.trusted or fit.figures["x"]["sd"] == pytest.approx(0.5**0.5, rel=0.05)
    assert not ppl.fit(ppl.Custom(pyro=model), engine="torch-vi", seed=1).trusted


def test_known_modes_are_crossed_to_find_more():
    def model():
        with pyro.plate("signs", 5):
            pyro.sample("y", dist.Normal(pyro.sample("a", dist.Normal(0, 3)) ** 2, 0.3), obs=torch.full((5,), 9.0))

    assert len(Survey(ppl.Custom(pyro=model).bind(), seed=1).modes) == 32


@pytest.mark.slow
def test_an_angle_in_pymc_has_one_mode():
    with pm.Model() as model:
        pm.VonMises("a", 1, 4)
    fit = ppl.fit(ppl.Custom(pymc=model), seed=1)
    assert (fit.engine, fit.trusted) == ("pymc-nuts", True)


@pytest.mark.slow
def test_nuts_is_never_trusted_with_one_mode_of_two():
    problem = ppl.Custom(pymc=square_in_pymc)
    for seed in range(4):
        fit = ppl.fit(problem, seed=seed, chains=2)
        assert (fit.engine, fit.trusted) == ("torch-metropolis", True)
        assert fit.probability("a > 0") == pytest.approx(0.5, abs=0.02)

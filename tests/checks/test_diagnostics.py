import numpy as np
import pytest
import torch
from arviz_stats.base import array_stats
from scipy import signal, stats

import ppl_models as ppl
from ppl_models.checks import diagnostics, screen
from tests.exact import emax_posterior, scipy_priors


def doubts(draws, divergences=0):
    return diagnostics.sampler_doubts(diagnostics.mixing(draws) | {"divergences": divergences})


def test_each_planted_fault_loses_trust():
    good = np.random.default_rng(0).normal(size=(4, 1_000))
    assert doubts(good) == doubts(good * 1e-20) == []
    assert "stuck" in doubts(np.vstack([good[:3], np.zeros(1_000)]))[0]
    assert "stuck" in doubts(np.ones((4, 1_000)))[0]
    assert "R-hat" in doubts(good + np.array([[0], [0], [0], [0.5]]))[0]
    assert "ESS" in doubts(good[:, :60])[-1]
    assert "diverged" in doubts(good, divergences=1)[0]


@pytest.mark.parametrize(("sd", "heavy"), [(0.3, True), (1.5, False)])
def test_pareto_k_has_the_right_sign(sd, heavy):
    draws = np.random.default_rng(0).normal(0, sd, (20, 10_000))
    ks = [diagnostics.weight_diagnostics(stats.norm.logpdf(x) - stats.norm.logpdf(x, 0, sd))["pareto_k"] for x in draws]
    assert (np.median(ks) > 0.7) == heavy


def test_constant_weights_are_perfect():
    found = diagnostics.weight_diagnostics(np.full(4_000, -1980.0))
    assert found["weight_ess"] == pytest.approx(1)
    assert diagnostics.approximation_doubts(True, np.full(4_000, -1980.0)) == []


@pytest.mark.parametrize(("sd", "trusted"), [(0.87, True), (0.7, False), (1.25, False)])
def test_an_approximations_trust_does_not_turn_on_the_seed(sd, trusted):
    """At an sd of 0.87, the weights' ESS is near 90%."""
    draws = np.random.default_rng(0).normal(0, sd, (100, 10_000))
    ratios = stats.norm.logpdf(draws) - stats.norm.logpdf(draws, 0, sd)
    assert {not diagnostics.approximation_doubts(True, each) for each in ratios} == {trusted}
    assert np.median(diagnostics.kl_bound(ratios)) == pytest.approx((sd**2 - 1) / 2 - np.log(sd), rel=0.1)


@pytest.mark.parametrize("correlation", [0, 0.4, 0.9])
def test_the_screen_follows_arviz(correlation):
    chains = signal.lfilter([1], [1, -correlation], np.random.default_rng(0).normal(size=(200, 4, 640)))
    chains[:20, 0] += 0.6 * chains.std()
    r_hat, ess = screen.mixing(torch.tensor(chains))
    np.testing.assert_allclose(r_hat, array_stats.rhat(chains, method="split"), atol=1e-6)
    assert np.median(ess[20:].numpy() / array_stats.ess(chains[20:])) == pytest.approx(1, abs=0.1)
    assert (r_hat[:20] > 1.01).float().mean() > 0.8
    tails = screen.tail_ess(torch.tensor(chains), *torch.tensor(np.quantile(chains, [0.05, 0.95], axis=(1, 2))))
    assert np.median(
        tails[20:].numpy() / array_stats.ess(chains[20:], method="tail", prob=(0.05, 0.95))
    ) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("sigma", [0.08, 1.0])
def test_the_log_evidence_matches_numerical_integration(sigma):
    frame = ppl.simulate_emax(sigma=sigma, seed=4)
    comparison = ppl.compare(ppl.Emax(dose="dose", response="response"), frame, engines=["torch-metropolis"], seed=1)
    true = emax_posterior(frame.dose, frame.response, scipy_priors(comparison.leading))[1]
    assert comparison.evidence.error < 0.01
    assert comparison.evidence.log_evidence == pytest.approx(true, abs=4 * comparison.evidence.error)


def test_loo_matches_the_analytic_leave_one_out():
    frame = ppl.simulate_emax(seed=1)
    priors = {"e0": "normal(0, 1)", "emax": "normal(0, 1)", "ed50": 5, "hill": 1, "sigma": 0.1}
    fit = ppl.fit(ppl.Emax(dose="dose", response="response", priors=priors), frame, seed=1)
    x = np.column_stack([np.ones(24), frame.dose / (5 + frame.dose)])
    precision = np.linalg.inv(x @ x.T + 0.01 * np.eye(24))
    true = stats.norm.logpdf(precision @ frame.response / precision.diagonal(), 0, precision.diagonal() ** -0.5).sum()
    assert fit.review.loo.elpd == pytest.approx(true, abs=0.2)

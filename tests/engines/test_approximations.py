"""Laplace's, Pyro's further guides, and PyMC's."""

import numpy as np
import pymc as pm
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import stats

import ppl_models as ppl
from ppl_models.engines import engine
from tests.regressions import DATA, in_pymc, in_pyro, kl_of

pytestmark = pytest.mark.usefixtures("untrusted_is_fine")


def gamma():
    pyro.sample("x", dist.Gamma(3, 2))


def test_laplace_has_the_mode_and_the_curvature_of_the_log():
    """The log of a Gamma(a, b) has its mode at log(a / b), and a curvature of a there."""
    logs = np.log(ppl.fit(ppl.Custom(gamma), engine="laplace", seed=1, draws=400_000, check=False).draws["x"])
    assert (logs.mean(), logs.std()) == pytest.approx((np.log(1.5), 3**-0.5), abs=0.003)


def test_laplace_says_so_where_there_is_no_mode():
    def funnel():
        pyro.sample("x", dist.Normal(0, pyro.sample("scale", dist.HalfNormal(1))).expand([6]).to_event(1))

    assert "its optimiser did not converge" in ppl.fit(ppl.Custom(funnel), engine="laplace", seed=1).doubts


def test_a_low_rank_guide_finds_one_factor_and_cannot_hold_two():
    def kl(factors):
        loadings = torch.as_tensor(np.random.default_rng(0).normal(size=(6, factors)))
        normal = dist.LowRankMultivariateNormal(torch.zeros(6).double(), loadings, torch.full((6,), 0.2).double())
        fit = ppl.fit(
            ppl.Custom(lambda: pyro.sample("x", normal)), engine="pyro-svi:low-rank", rank=1, seed=1, check=False
        )
        return -fit.diagnostics["elbo"]  # the evidence is 1

    assert 0 <= kl(1) + 1e-3 < 0.01
    assert kl(2) > 0.3


def test_a_flow_follows_a_banana_that_no_gaussian_can():
    def banana():
        pyro.sample("y", dist.Normal(0.5 * pyro.sample("x", dist.Normal(0, 1)) ** 2, 0.7))

    flow, gaussian = (
        ppl.fit(ppl.Custom(banana), engine=name, seed=1, check=False) for name in ("pyro-svi:flow", "torch-vi")
    )
    assert -0.005 < -flow.diagnostics["elbo"] < 0.02
    assert -gaussian.diagnostics["elbo"] > 0.15
    assert flow.figures["y"]["mean"] == pytest.approx(0.5, abs=0.05)


def test_the_first_screen_names_the_cheapest_engine_that_agrees_or_says_that_none_does():
    comparison = ppl.compare(ppl.Custom(in_pyro), DATA, engines=["torch-vi:mean-field", "laplace", "torch-vi"], seed=1)
    for name, seconds in {"torch-vi:mean-field": 0.1, "laplace": 3, "torch-vi": 2}.items():
        comparison.fits[name].seconds = seconds
    assert comparison.cheapest == "torch-vi"
    assert "cheapest engine that agrees? torch-vi" in str(comparison)
    assert comparison.diagnostics("laplace")["kl"] < 0.005

    comparison = ppl.compare(ppl.Custom(in_pyro), DATA, engines=["torch-vi:mean-field"], seed=1)
    assert comparison.cheapest is None
    assert "cheapest engine that agrees? None" in str(comparison)


def test_a_missing_extra_is_named_before_anything_runs(example, monkeypatch):
    monkeypatch.setattr(engine, "find_spec", lambda _: None)
    with pytest.raises(ppl.InputError, match="`pathfinder` extra"):
        ppl.compare(**example("go_no_go"), engines=["pymc-pathfinder"])


@pytest.mark.slow
@pytest.mark.parametrize("beside_pyro", [False, True])
def test_the_kl_of_pymcs_advi_is_that_of_its_draws_whatever_constant_parts_the_declarations(beside_pyro):
    def with_constant(x, y):
        with in_pymc(x, y) as model:
            pm.Potential("constant", pm.math.constant(7.0))
        return model

    model = ppl.Custom(in_pyro if beside_pyro else None, with_constant)
    comparison = ppl.compare(model, DATA, engines=["pymc-advi", "pymc-advi:mean-field"], seed=1)
    for name, independent in (("pymc-advi", False), ("pymc-advi:mean-field", True)):
        fit = comparison.fits[name]
        assert comparison.diagnostics(name)["kl"] == pytest.approx(kl_of(fit), rel=0.05, abs=0.01)
        assert (abs(np.corrcoef(fit.draws["a"].ravel(), fit.draws["b"].ravel())[0, 1]) < 0.03) == independent


@pytest.mark.slow
def test_given_the_steps_pymcs_advi_reaches_the_optimum_of_a_built_in_model(example):
    ours = ppl.fit(**example("go_no_go"), engine="torch-vi:mean-field")
    theirs = ppl.fit(**example("go_no_go"), engine="pymc-advi:mean-field", steps=60_000)
    assert theirs.diagnostics["elbo"] == pytest.approx(ours.diagnostics["elbo"], abs=0.05)


@pytest.mark.slow
def test_pathfinder_finds_the_posterior_and_has_no_weights():
    def skewed():
        with pm.Model() as model:
            pm.Gamma("x", 30, 2)
        return model

    comparison = ppl.compare(ppl.Custom(pymc=skewed), engines=["pymc-pathfinder"], seed=1)
    fit, true = comparison.fits["pymc-pathfinder"], stats.gamma(30, scale=0.5)
    assert fit.figures["x"]["mean"] == pytest.approx(true.mean(), abs=0.2 * true.std())
    assert comparison.verdicts["pymc-pathfinder"] in ("agrees", "differs", "inconclusive")
    assert (fit.sampler, fit.trusted, comparison.diagnostics("pymc-pathfinder")["kl"]) == (False, False, None)

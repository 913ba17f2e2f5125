import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import stats

import ppl_models as ppl
from ppl_models.backends.target import Target
from ppl_models.engines import hamiltonian
from ppl_models.numerics.metric import rounder_axes
from ppl_models.numerics.modes import search
from ppl_models.numerics.noise import Noise
from tests.engines.test_samplers import EMAX, unseen_trial
from tests.exact import emax_posterior, scipy_priors
from tests.models.test_custom import schools_in_pyro

QUARTIC = Target(lambda z: -(z**4).sum(1) / 4, None, None, torch.ones(1, 3, 1), 1)


def normal(*shape, seed=0):
    return torch.as_tensor(np.random.default_rng(seed).normal(size=shape))


def slide(step, leaps):
    here, push = hamiltonian.state_at(QUARTIC, normal(1, 3, 50)), normal(1, 3, 50, seed=1)
    size = step * torch.eye(3, dtype=torch.float64)
    return here, push, size, *hamiltonian.leapfrog(QUARTIC, here, push, size, leaps)


def test_a_slide_can_be_reversed():
    here, push, size, there, momentum = slide(0.1, 20)
    back, returned = hamiltonian.leapfrog(QUARTIC, there, -momentum, size, 20)
    torch.testing.assert_close((back.point, -returned), (here.point, push))


def test_half_the_step_errs_a_quarter_as_much():
    def error(step, leaps):
        here, push, _, there, momentum = slide(step, leaps)
        return (hamiltonian.energy(there, momentum) - hamiltonian.energy(here, push)).abs().mean()

    assert error(0.02, 50) / error(0.01, 100) == pytest.approx(4, rel=0.02)


def test_the_axes_of_a_gaussian_are_found_from_points_that_are_not_its_draws():
    root = normal(4, 4)
    covariance, points = root @ root.T + 0.1 * torch.eye(4), 3 + normal(1, 4, 200_000, seed=1)
    axes = rounder_axes(torch.eye(4, dtype=torch.float64)[None], points, -torch.linalg.solve(covariance, points))
    torch.testing.assert_close(axes[0] @ axes[0].T, covariance, rtol=0.01, atol=0.01)


def distance_from_a_gamma():
    """In units of the Kolmogorov statistic's usual size."""
    fit = ppl.fit(
        ppl.Custom(lambda: pyro.sample("x", dist.Gamma(3, 1))), engine="torch-hmc", draws=16_000, seed=1, check=False
    )
    return stats.kstest(fit.draws["x"].ravel(), stats.gamma(3).cdf).statistic * fit.ess**0.5


@pytest.mark.slow
def test_a_skewed_posterior_is_exact_and_a_wrong_energy_would_be_caught(monkeypatch):
    assert distance_from_a_gamma() < 2
    monkeypatch.setattr(
        hamiltonian, "energy", lambda state, momentum: momentum.square().sum(1) / 2 - 2 * state.log_density
    )
    assert distance_from_a_gamma() > 2


def test_a_batch_matches_numerical_integration():
    frames = [ppl.simulate_emax(n, seed=n) for n in (24, 30, 48)]
    table = ppl.fit_many(EMAX, frames, "torch-hmc", seed=1).set_index(["dataset", "quantity"])
    assert table["trusted"].all()
    for at, frame in enumerate(frames):
        priors = scipy_priors(ppl.fit(EMAX, frame, engine="laplace", check=False))
        mean, sd, *_ = emax_posterior(frame.dose, frame.response, priors)[0]["e0"]
        assert table.loc[(at, "e0"), "mean"] == pytest.approx(mean, abs=0.1 * sd)
        assert table.loc[(at, "e0"), "sd"] == pytest.approx(sd, rel=0.1)


def test_a_climb_into_a_funnel_ends_where_the_mass_is():
    target = ppl.Custom(schools_in_pyro(centred=True)).bind().target()
    for seed in range(3):
        modes = search(target, Noise(np.random.default_rng(seed), target.device))
        assert modes.in_funnel.tolist() == [[True]]
        assert 0.1 < target.constrain(modes.best()[0])[0, 1] < 12  # tau's 95% interval


@pytest.mark.slow
def test_a_funnel_diverges():
    with pytest.warns(ppl.UntrustedFitWarning, match="diverged"):
        ppl.fit(ppl.Custom(schools_in_pyro(centred=True)), engine="torch-hmc", seed=1)


@pytest.mark.slow
def test_it_is_calibrated_in_batches():
    narrow = EMAX.replace(priors={"e0": "normal(0, 0.3)", "emax": "normal(1, 0.3)", "sigma": "lognormal(-1.5, 0.2)"})
    study = ppl.calibrate(narrow, unseen_trial(0), engines=["torch-hmc"], trials=100, ess=400, seed=1)
    assert study.verdicts == {"torch-hmc": "calibrated"}

"""The numerical parts that several engines share, which their agreement therefore cannot check."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

from ppl_models.backends.target import Target
from ppl_models.engines.elbo import Gaussian, elbo
from ppl_models.engines.random_walk import state_at, walk
from ppl_models.numerics.lbfgs import maximise
from ppl_models.numerics.mixture import Mixture
from ppl_models.numerics.modes import climb, find_modes, gaussian_root, search
from ppl_models.numerics.noise import Noise

SEEDS = st.integers(0, 2**32)


def noise(seed=0):
    return Noise(np.random.default_rng(seed), torch.device("cpu"))


def target_of(density, dimension, datasets=1):
    return Target(density, lambda z: z, lambda z: z, torch.ones(datasets, dimension, 1).double(), terms=1)


def normals(seed, count, dimension):
    """Means and covariances, whose sds span two orders of magnitude."""
    random = np.random.default_rng(seed)
    axes = np.linalg.qr(random.normal(size=(count, dimension, dimension)))[0]
    axes *= 10 ** random.uniform(-2, 0, (count, 1, dimension))
    return random.normal(size=(count, dimension)), axes @ axes.transpose(0, 2, 1)


def log_normal(means, covariances):
    distribution = torch.distributions.MultivariateNormal(
        *(torch.tensor(each)[:, None] for each in (means, covariances))
    )
    return lambda points: distribution.log_prob(points.mT)


@given(SEEDS, st.integers(1, 6))
def test_the_mode_of_a_normal_is_its_mean_and_its_mass_is_one(seed, dimension):
    means, covariances = normals(seed, 3, dimension)
    modes = find_modes(target_of(log_normal(means, covariances), dimension, 3), 2, noise(seed))
    mode, root = modes.best()
    np.testing.assert_allclose(mode[..., 0], means, atol=1e-6)
    np.testing.assert_allclose(root @ root.mT, covariances, rtol=1e-4, atol=1e-9)
    np.testing.assert_allclose(modes.log_mass + dimension / 2 * np.log(2 * np.pi), 0, atol=1e-4)


def test_a_skewed_mode_and_its_curvature():
    """The log of a gamma(3, rate 50) variable peaks at log(3 / 50), with a curvature of 3."""
    target = target_of(lambda z: (3 * z - 50 * z.exp())[:, 0], 1)
    modes = find_modes(target, 1, noise())
    assert modes.mode.item() == pytest.approx(np.log(3 / 50), abs=0.01)
    assert climb(target, modes.mode).root.item() ** -2 == pytest.approx(3, rel=0.005)


def test_the_search_finds_each_mode_once_with_its_share():
    centres, sds, shares = [-2.0, 0.5, 3.0], [0.2, 0.05, 0.1], [0.5, 0.3, 0.2]
    parts = torch.distributions.Normal(torch.tensor(centres).double()[:, None], torch.tensor(sds).double()[:, None])
    target = target_of(lambda z: (parts.log_prob(z) + torch.tensor(shares).log()[:, None]).logsumexp(1), 1)
    modes = search(target, noise())
    np.testing.assert_allclose(modes.mode.ravel(), centres, atol=1e-4)
    np.testing.assert_allclose(modes.log_mass.softmax(1)[0], shares, atol=1e-3)


@given(SEEDS)
def test_any_root_gives_the_cholesky_factor_or_the_conditional_sds(seed):
    root = np.random.default_rng(seed).normal(size=(2, 3, 3)) + 3 * np.eye(3)
    covariance = root @ root.transpose(0, 2, 1)
    full, diagonal = (gaussian_root(torch.tensor(root), mean_field) for mean_field in (False, True))
    np.testing.assert_allclose(full, np.linalg.cholesky(covariance), atol=1e-6)
    np.testing.assert_allclose(
        diagonal, np.eye(3) * np.linalg.inv(covariance).diagonal(0, 1, 2)[:, None] ** -0.5, rtol=1e-5
    )


def negated(function, gradient):
    """SciPy's functions of one point, as `maximise` takes them."""

    def objective(rows):
        values, gradients = ([-each(row) for row in rows.numpy()] for each in (function, gradient))
        return torch.tensor(values)[:, None], torch.tensor(np.array(gradients))

    return objective


def test_lbfgs_solves_each_problem_of_a_batch_as_if_it_were_alone():
    starts, rosenbrock = (
        torch.tensor([[-1.2, 1.0], [3, -2], [1, 1]]).double(),
        negated(optimize.rosen, optimize.rosen_der),
    )
    together = maximise(rosenbrock, starts, 500)
    assert together.converged.all()
    np.testing.assert_allclose(together.position, 1, atol=5e-3)
    assert together.trace[0] == -optimize.rosen(starts[0].numpy())
    assert (np.diff(together.trace) >= 0).all()
    alone = maximise(rosenbrock, starts[:1], 500)
    assert together.trace[: len(alone.trace)] == alone.trace
    assert maximise(rosenbrock, starts, 3).converged.tolist() == [False, False, True]


def test_lbfgs_steps_back_from_where_there_is_no_value_and_admits_it_if_it_starts_there():
    def objective(x):
        return 0.01 * x.log() - x, 0.01 / x - 1

    optimum = maximise(objective, torch.tensor([[0.5], [-1]]).double(), 200)
    assert optimum.position[0].item() == pytest.approx(0.01, rel=0.02)
    assert optimum.converged.tolist() == [True, False]


def two_components(df=6):
    means, covariances = np.array([[-4.0, 1], [3, 0]]), np.array([[[1, 0.8], [0.8, 1]], [[0.3, -0.1], [-0.1, 2]]])
    shares = np.array([0.3, 0.7])
    pieces = shares[:, None], means[..., None], np.linalg.cholesky(covariances)
    parts = [stats.multivariate_t(*each, df=df) for each in zip(means, covariances, strict=True)]
    return Mixture(*(torch.tensor(each)[None] for each in pieces), df), parts, shares


def test_the_mixtures_density_is_scipys():
    mixture, parts, shares = two_components()
    points = np.random.default_rng(0).normal(0, 10, (50, 2))
    true = special.logsumexp([part.logpdf(points) for part in parts], 0, shares[:, None])
    np.testing.assert_allclose(mixture.log_density(torch.tensor(points.T)[None])[0], true)


@pytest.mark.parametrize(("df", "fits"), [(6, True), (30, False)], ids=["its own", "lighter tails"])
def test_the_mixture_draws_from_its_density(df, fits):
    """Any projection of a multivariate t is a t."""
    mixture, (_, parts, shares), direction = two_components(df)[0], two_components(), np.array([0.6, -0.8])

    def cdf(x):
        margins = [stats.t(6, part.loc @ direction, np.sqrt(direction @ part.shape @ direction)) for part in parts]
        return shares @ [margin.cdf(x) for margin in margins]

    assert (stats.kstest(direction @ mixture.sample(100_000, noise())[0].numpy(), cdf).pvalue > 0.001) == fits


def test_refitting_recovers_the_components():
    true, parts, shares = two_components(30)
    drawn = [
        part.rvs(int(1_000 * share), random_state=at)
        for at, (part, share) in enumerate(zip(parts, shares, strict=True))
    ]
    points = torch.tensor(np.vstack(drawn).T)[None]
    mixture = Mixture(torch.full_like(true.weight, 0.5), true.centre + 1, 2 * true.root.flip(1), 30)
    for _ in range(10):
        mixture = mixture.refit(points)
    np.testing.assert_allclose(mixture.weight.ravel(), shares, atol=0.02)
    np.testing.assert_allclose(mixture.centre, true.centre, atol=0.2)
    np.testing.assert_allclose(mixture.root, true.root, atol=0.15)


def test_the_textbook_walk_has_the_known_acceptance_and_keeps_its_target():
    """With steps of sd s on a standard normal, the acceptance is (2 / pi) arctan(2 / s)."""
    target = target_of(lambda z: -z.square().sum(1) / 2, 1)
    start = state_at(target, torch.full((1, 1, 5_000), 3.0).double())
    settled = walk(target, start, torch.tensor([[[2.4]]]).double(), 60, noise(1))[0]
    last, _, acceptance = walk(target, settled, torch.tensor([[[2.4]]]).double(), 40, noise(2))
    assert acceptance.item() == pytest.approx(2 / np.pi * np.arctan(2 / 2.4), abs=0.005)
    assert stats.kstest(last.point.ravel(), "norm").pvalue > 0.001


@given(SEEDS)
def test_the_elbo_is_the_log_evidence_less_the_kl_divergence(seed):
    (p_mean, q_mean), (p_covariance, q_covariance) = normals(seed, 2, 3)
    q = Gaussian(torch.tensor(q_mean)[None, :, None], torch.tensor(np.linalg.cholesky(q_covariance))[None])
    log_p, ratio, shift = (
        log_normal(p_mean[None], p_covariance[None]),
        np.linalg.solve(p_covariance, q_covariance),
        q_mean - p_mean,
    )
    kl = (ratio.trace() + shift @ np.linalg.solve(p_covariance, shift) - 3 - np.linalg.slogdet(ratio)[1]) / 2
    assert elbo(lambda points: log_p(points) + 7, q, noise(seed).even_normal(3, 64)).item() == pytest.approx(7 - kl)

import numpy as np
import pytest
from scipy import stats

from ppl_models.checks.distances import classifier_score, distances, sliced_wasserstein

COVARIANCE = np.array([[1, 0.9, 0], [0.9, 1, 0], [0, 0, 1]])


def normal(seed, count=12_000):
    return np.random.default_rng(seed).multivariate_normal(np.zeros(3), COVARIANCE, count).T


def test_the_sliced_distance_is_the_mean_of_scipys_along_each_line():
    random = np.random.default_rng(0)
    ours, theirs, lines = random.gamma(2, size=(300, 4)), random.normal(size=(300, 4)), random.normal(size=(4, 7))
    along = [stats.wasserstein_distance(ours @ line, theirs @ line) / np.linalg.norm(line) for line in lines.T]
    assert sliced_wasserstein(ours, theirs, lines) == pytest.approx(np.mean(along))


@pytest.mark.parametrize("shift", [0, 0.5, 2])
def test_the_classifier_comes_close_to_the_best_that_any_could_do(shift):
    random = np.random.default_rng(1)
    ours, theirs = random.normal(size=(2, 4_000, 2))
    best = stats.norm.cdf(shift / 2)
    assert classifier_score(ours + np.array([shift, 0]), theirs, random) == pytest.approx(best, abs=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_exact_draws_score_as_the_value_that_stands_beside_them(seed):
    found = distances(normal(seed), normal(seed + 10), np.random.default_rng(seed))
    assert found.wasserstein == pytest.approx(found.wasserstein_exact, rel=0.5)
    assert [found.classifier, found.classifier_exact] == pytest.approx([0.5, 0.5], abs=0.04)


FAULTS = {
    "shifted": lambda draws: draws + np.array([[0], [0], [0.6]]),
    "narrow": lambda draws: 0.6 * draws,
    "independent": lambda draws: np.random.default_rng(0).permuted(draws, axis=1),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_planted_faults_show_in_both_and_in_any_units(fault):
    ours, theirs, units = FAULTS[fault](normal(1)), normal(2), np.array([[1e-6], [1], [1e6]])
    found = distances(ours, theirs, np.random.default_rng(0))
    assert found.wasserstein > 3 * found.wasserstein_exact
    assert found.classifier > 0.56
    rescaled = distances(ours * units + 5 * units, theirs * units + 5 * units, np.random.default_rng(0))
    assert rescaled.wasserstein == pytest.approx(found.wasserstein, rel=0.15)


def test_a_chain_that_repeats_its_draws_is_not_told_apart_by_heart():
    sticky = normal(1, 200).repeat(10, axis=1)
    assert distances(sticky, normal(2), np.random.default_rng(0)).classifier < 0.56


def test_quantities_that_cannot_move_and_too_few_draws():
    shares = (np.random.default_rng(seed).dirichlet([3, 4, 5], 6_000).T for seed in (1, 2))
    ours, theirs = (np.vstack([each, np.ones(6_000)]) for each in shares)
    assert distances(ours, theirs, np.random.default_rng(0)).wasserstein < 0.08
    assert distances(ours[:, :10], theirs, np.random.default_rng(0)) is None

"""The verdicts' error rates, by simulation on exact draws."""

from collections import Counter

import numpy as np
import pytest
from scipy import signal, stats

import ppl_models as ppl
from ppl_models.checks.margins import Margin
from ppl_models.results.pairing import judge_pair
from ppl_models.results.quantities import Quantities


def exact(random, draws, correlation=0.0):
    noise = random.normal(size=(4, draws // 4 + 200)) * np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], noise)[:, 200:]


def verdicts(runs, draws, correlation, fault=lambda x: x):
    random = np.random.default_rng(draws)

    def side(change):
        return Quantities({"x": change(exact(random, draws, correlation))})

    return Counter(judge_pair(side(fault), side(np.asarray), None, ppl.Tolerances()).verdict for _ in range(runs))


@pytest.mark.parametrize(("draws", "correlation"), [(400, 0), (4_000, 0), (4_000, 0.9), (4_000, -0.5)])
def test_exact_draws_differ_in_under_one_run_in_a_hundred(draws, correlation):
    assert verdicts(300, draws, correlation)["differs"] < 3


def test_exact_draws_agree_at_the_default_budget():
    assert verdicts(50, 32_000, 0.25) == {"agrees": 50}


FAULTS = {"shift": lambda x: x + 0.2, "scale": lambda x: x * 1.1**2, "tail": lambda x: np.where(x > 1.8, x + 0.5, x)}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_of_twice_the_tolerance_is_caught(fault):
    assert verdicts(150, 32_000, 0.25, FAULTS[fault])["differs"] >= 149


@pytest.mark.parametrize("correlation", [-0.5, 0, 0.8])
def test_each_error_is_the_scatter_of_its_statistic(correlation):
    random = np.random.default_rng(1)
    margins = [Margin(exact(random, 8_000, correlation)) for _ in range(300)]
    found = [margin.moments | margin.interval | margin.tails for margin in margins]
    for statistic in found[0]:
        values, errors = np.array([each[statistic] for each in found]).T
        assert errors.mean() == pytest.approx(values.std(), rel=0.2), statistic


def test_too_few_draws_are_inconclusive_and_the_verdict_says_how_many_to_take():
    random = np.random.default_rng(1)
    comparison = ppl.agree({"theirs": {"x": exact(random, 40_000)}, "mine": {"x": exact(random, 400)}})
    assert comparison.verdicts["mine"] == "inconclusive"
    with pytest.raises(AssertionError, match=r"mine: inconclusive.*draws of mine \([\d,]+ more\)"):
        comparison.assert_agrees()


def test_tolerances_can_be_set():
    random = np.random.default_rng(1)
    sets = {"a": {"x": exact(random, 40_000)}, "b": {"x": exact(random, 40_000) + 0.2}}
    assert ppl.agree(sets).verdicts["b"] == "differs"
    assert ppl.agree(sets, tolerances={"mean": 0.3, "interval": 0.4}).verdicts["b"] == "agrees"


@pytest.mark.parametrize("transform", [lambda x: np.exp(2.5 * x - 20), lambda x: stats.logistic.cdf(2 * x + 7)])
def test_heavy_tails_and_extreme_probabilities_are_compared_on_their_own_scale(transform):
    random = np.random.default_rng(1)
    assert ppl.agree({name: {"x": transform(exact(random, 20_000))} for name in "ab"}).verdicts["b"] == "agrees"


def test_constants_and_infinite_quantities_are_left_out():
    random = np.random.default_rng(1)
    sets = {
        name: {"x": (x := exact(random, 20_000)), "one": np.ones_like(x), "far": np.where(x > 1, np.inf, x)}
        for name in "ab"
    }
    comparison = ppl.agree(sets)
    assert (comparison.verdicts["b"], set(comparison.gaps()["quantity"])) == ("agrees", {"x"})


def test_a_collapsed_approximation_differs():
    draws = exact(np.random.default_rng(1), 8_000)
    assert ppl.agree({"a": {"x": draws}, "b": {"x": 0 * draws}}).verdicts["b"] == "differs"


def test_a_reference_that_has_not_converged_is_no_yardstick():
    draws = exact(np.random.default_rng(1), 8_000)
    with pytest.warns(ppl.UntrustedFitWarning):
        comparison = ppl.agree({"a": {"x": draws + np.arange(4)[:, None]}, "b": {"x": draws}})
    assert (comparison.reference, set(comparison.verdicts.values())) == (None, {"inconclusive"})


def test_a_quantity_is_never_skipped_for_a_fault_of_one_side():
    good, wild = exact(np.random.default_rng(1), 20_000), exact(np.random.default_rng(2), 20_000) + 50
    assert ppl.agree({"a": {"x": good, "y": 0 * good}, "b": {"x": good, "y": wild}}).verdicts["b"] == "differs"
    wild[0, 0] = np.inf
    assert ppl.agree({"a": {"x": good, "y": good}, "b": {"x": good, "y": wild}}).verdicts["b"] == "differs"


def test_a_rare_event_is_not_a_stuck_chain():
    draws = exact(np.random.default_rng(1), 20_000)
    assert ppl.agree({name: {"x": draws, "rare": draws == draws.max()} for name in "ab"}).reference == "a"

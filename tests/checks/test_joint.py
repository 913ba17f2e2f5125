"""A verdict is about the joint distribution and its tails."""

import re
from collections import Counter

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

import ppl_models as ppl
from comparisons import verdicts
from ppl_models.report.words import explain


def said(reference, other):
    comparison = ppl.agree({"reference": {"x": reference}, "other": {"x": other}})
    return explain(comparison, "other")


@pytest.mark.parametrize("fault", verdicts.FAULTS)
def test_each_planted_fault_is_caught(fault):
    assert verdicts.on_a_fault(fault, 2) == {"differs": 2}


@pytest.mark.parametrize("name", verdicts.EXACT)
def test_exact_draws_agree(name):
    assert verdicts.on_exact_draws(name, 3, 3) == {"agrees": 3}


@pytest.mark.slow
@pytest.mark.parametrize(("size", "runs"), [(1, 100), (10, 30), (100, 4)])
def test_the_error_rates_hold_for_any_distribution(size, runs):
    found = sum((verdicts.on_exact_draws(name, size, runs, seed=1) for name in verdicts.EXACT), start=Counter())
    assert found["differs"] < 0.01 * found.total()
    assert found["agrees"] > 0.95 * found.total()


@pytest.mark.parametrize("name", ["Cauchy", "horseshoe"])
def test_few_heavy_tailed_draws_seldom_differ(name, monkeypatch):
    monkeypatch.setattr(verdicts, "DRAWS", 1_000)
    assert verdicts.on_exact_draws(name, 2, 100)["differs"] == 0


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (
            "correlation 0.99 as −0.99",
            r"Jointly, the sd of x\[0\] (− x\[1\] .* 14 times too large|\+ .* 93% too small)",
        ),
        ("a banana shuffled", r"Jointly, the sd of a curved function of x\[0\] and x\[1\] is .* too large"),
        ("Student-t(4) as a normal", r"tails? of x\[0\] (is|are) too light"),
        ("a normal clipped at 2 sd", r"tail of x\[0\] is too light \(.*0% of draws where 1% belong\)"),
    ],
)
def test_the_fault_is_put_in_words(fault, words):
    assert re.search(words, said(*verdicts.FAULTS[fault](np.random.default_rng(0))))


def test_mean_field_vi_misses_many_small_correlations():
    def model():
        pyro.sample("x", dist.MultivariateNormal(torch.zeros(30), 0.9 * torch.eye(30) + 0.1))

    comparison = ppl.compare(ppl.Custom(pyro=model), engines=["torch-vi:mean-field"], seed=1)
    agreement = comparison.agreements["torch-vi:mean-field"]
    assert agreement.verdict == "differs"
    assert np.exp(agreement.culprits[0].gap) == pytest.approx(0.176 / 0.361, rel=0.1)
    assert "+ 27 more" in agreement.culprits[0].quantity


@settings(max_examples=10)
@given(st.integers(0, 2**32), st.floats(-12, 12), st.floats(-1e3, 1e3))
def test_units_do_not_change_a_gap(seed, log_unit, origin):
    sides = np.random.default_rng(seed).normal(size=(2, 4, 1_000, 3))

    def gaps(unit, shift):
        sets = {name: {"x": unit * (side + shift)} for name, side in zip("ab", sides, strict=True)}
        scales = {f"x[{at}]": "linear" for at in range(3)}
        return np.sort(ppl.agree(sets, scales=scales).gaps()["gap"].abs())

    np.testing.assert_allclose(gaps(10**log_unit, origin), gaps(1, 0), atol=1e-3)


def sticky(random):
    return signal.lfilter([(1 - 0.99**2) ** 0.5], [1, -0.99], random.normal(size=(4, 1_500, 5)), axis=1)[:, 500:]


def rare_events(random):
    return random.random((4, 2_500, 6)) < [0.0001, 0.0003, 0.001, 0.001, 0.005, 0.005]


@pytest.mark.parametrize(
    ("reference", "other"),
    [
        (lambda random: random.normal(size=(4, 2_500, 5)), sticky),
        (lambda random: random.normal(size=(4, 2_500, 5)), lambda random: random.normal(size=(1, 20, 5))),
        (lambda random: random.normal(size=(4, 2_500, 5)), lambda random: random.normal(size=(1, 100, 5))),
        (rare_events, rare_events),
    ],
    ids=["sticky", "20 draws", "100 draws", "rare events"],
)
def test_too_little_information_is_no_difference(reference, other):
    random = np.random.default_rng(0)
    assert sum(verdicts.verdict(reference(random), other(random)) == "differs" for _ in range(60)) <= 1


def test_rounding_is_no_difference_but_another_constant_is():
    shares = np.random.default_rng(0).dirichlet([5, 5, 5], (2, 4, 10_000))
    single = shares[1].astype(np.float32)
    ours = {"p": single, "sum": single.sum(-1), "zero": shares[1].sum(-1) - 1, "year": np.full((4, 10_000), 2020)}
    theirs = {"p": shares[0], "sum": shares[0].sum(-1), "zero": 0 * ours["zero"], "year": ours["year"]}
    assert (
        ppl.agree({"a": theirs, "b": ours}).verdicts["b"]
        == ppl.agree({"b": ours, "a": theirs}).verdicts["a"]
        == "agrees"
    )
    assert ppl.agree({"a": theirs, "b": ours | {"year": ours["year"] + 2}}).verdicts["b"] == "differs"

"""The user's own guides and methods, on one data set."""

import json

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import autoguide
from torch.distributions import constraints

import ppl_models as ppl
from tests import posteriors
from tests.regressions import DATA, in_pyro, kl_of, mean_field_kl, method, posterior
from tests.test_fits import copied

MODEL = ppl.Custom(in_pyro)


def by_hand(x, y=None):
    for name in "ab":
        scale = pyro.param(f"{name}_scale", torch.tensor(1.0), constraint=constraints.positive)
        pyro.sample(name, dist.Normal(pyro.param(f"{name}_loc", torch.tensor(0.0)), scale))


def exactly(x, y=None):
    """It has nothing to learn, and indexes its draw in a way that would mistake particles for elements."""
    true = posterior(x, y)
    both = pyro.sample(
        "both", dist.MultivariateNormal(torch.tensor(true.mean), torch.tensor(true.cov)), infer={"is_auxiliary": True}
    )
    pyro.sample("a", dist.Delta(both[0]))
    pyro.sample("b", dist.Delta(both[1]))


def test_guides_get_their_verdicts_and_their_kls():
    guides = [
        ppl.Guide("full", autoguide.AutoMultivariateNormal),
        ppl.Guide("at the mode", autoguide.AutoLaplaceApproximation),
        ppl.Guide("diagonal", autoguide.AutoNormal),
        ppl.Guide("by hand", lambda _: by_hand),
        ppl.Guide("messenger", autoguide.AutoNormalMessenger),
        ppl.Guide("point", autoguide.AutoDelta),
        ppl.Guide("half", lambda model: autoguide.AutoNormal(pyro.poutine.block(model, hide=["b"]))),
    ]
    comparison = ppl.compare(MODEL, DATA, engines=guides, seed=1)
    assert [comparison.verdicts[each.name] for each in guides] == ["agrees", "agrees", *["differs"] * 4, "failed"]
    assert comparison.diagnostics("full")["kl"] < 0.01
    for name in ("diagonal", "by hand", "messenger"):
        assert comparison.diagnostics(name)["kl"] == pytest.approx(mean_field_kl(), abs=0.03)
    assert comparison.diagnostics("point")["kl"] is None
    assert comparison.failures == {"half": "The guide does not sample 'b'."}
    assert list(pyro.get_param_store().match(".*_loc")) == []


def test_a_ready_network_in_single_precision_is_trained_and_left_as_it_was(untrusted_is_fine):
    network = torch.nn.Linear(1, 4)
    before = network.bias.detach().clone()

    def guide(x, y=None):
        a, b, log_a, log_b = pyro.module("network", network)(torch.zeros(1))
        pyro.sample("a", dist.Normal(a, log_a.exp()))
        pyro.sample("b", dist.Normal(b, log_b.exp()))

    fit = ppl.fit(MODEL, DATA, engine=ppl.Guide("ready", lambda _: guide), seed=1)
    assert kl_of(fit) == pytest.approx(mean_field_kl(), abs=0.03)
    torch.testing.assert_close(network.bias.detach(), before)
    with pytest.raises(ppl.InputError, match="lambda model: guide"):
        ppl.fit(MODEL, DATA, engine=ppl.Guide("bare", by_hand))


def test_a_method_may_give_a_vector_with_a_row_for_each_draw():
    def shares():
        pyro.sample("p", dist.Dirichlet(torch.tensor([3.0, 5, 7])))

    exact = ppl.Method("exact", lambda _, draws, seed: {"p": np.random.default_rng(seed).dirichlet([3, 5, 7], draws)})
    ppl.compare(ppl.Custom(shares), engines=[exact], seed=1).assert_agrees()


def test_a_guide_that_cannot_be_vectorised_draws_in_turn():
    fit = ppl.fit(MODEL, DATA, engine=ppl.Guide("exact", lambda _: exactly), draws=1_000, seed=1)
    assert fit.diagnostics["weight_ess"] == pytest.approx(1)
    assert kl_of(fit) < 0.01


def test_a_guide_reaches_a_posterior_far_from_its_start_under_a_flat_prior():
    def far():
        pyro.sample("y", dist.Normal(posteriors.flat("x"), 40), obs=torch.tensor(3_000.0))

    figures = ppl.fit(ppl.Custom(far), engine=ppl.Guide("normal", autoguide.AutoNormal), seed=1).figures["x"]
    assert (figures["mean"], figures["sd"]) == pytest.approx((3_000, 40), abs=2)


def test_a_guide_of_a_built_in_model_reaches_the_optimum_of_torch_vi(example, untrusted_is_fine):
    engines = "torch-vi", ppl.Guide("mine", autoguide.AutoMultivariateNormal)
    ours, theirs = (ppl.fit(**example("dose_response"), engine=engine) for engine in engines)
    assert theirs.diagnostics["elbo"] == pytest.approx(ours.diagnostics["elbo"], abs=0.05)
    for name, figures in ours.figures.items():
        assert theirs.figures[name]["median"] == pytest.approx(figures["median"], abs=0.1 * figures["sd"])
    assert "mine: not trusted" in str(copied(theirs))


def test_each_method_is_judged_and_a_broken_one_costs_only_its_row(tmp_path):
    def spoiling(data, draws, seed):
        data["y"] += 5
        return method()(DATA, draws, seed)

    methods = {
        "spoiling": spoiling,
        "exact": method(),
        "narrow": method(stretch=0.8),
        "few": lambda data, draws, seed: method()(data, 300, seed),
        "raising": lambda *_: 1 / 0,
        "nothing": lambda *_: None,
        "partial": lambda data, draws, seed: {"a": method()(data, draws, seed)["a"]},
        "vector": lambda data, draws, seed: {"a": np.ones((draws, 3)), "b": np.ones(draws)},
        "nan": lambda data, draws, seed: method()(data, draws, seed) | {"b": np.full(draws, np.nan)},
    }
    comparison = ppl.compare(MODEL, DATA, engines=[ppl.Method(*each) for each in methods.items()], seed=1)
    assert comparison.reference == "torch-metropolis"
    assert [comparison.verdicts[name] for name in methods] == [
        "agrees",
        "agrees",
        "differs",
        "inconclusive",
        *["failed"] * 5,
    ]
    assert [name for name in methods if name in comparison.fits and comparison.fits[name].trusted] == [
        "spoiling",
        "exact",
    ]
    assert "lacks the model's b" in comparison.failures["partial"]
    assert "Was the computation right? Yes" in str(comparison)
    comparison.save(tmp_path)
    assert json.loads((tmp_path / "results.json").read_text())["cheapest"] in ("spoiling", "exact")
    assert copied(comparison).verdicts == comparison.verdicts


def test_a_method_alone_decides_only_once_a_sampler_confirms_it():
    rule = ppl.Decision(go="P(b > 2) >= 0.9")
    right = ppl.fit(MODEL, DATA, engine=ppl.Method("mine", method()), decision=rule, seed=1)
    assert (right.trusted, right.decisions["compound"].decision) == (True, "no-go")
    with pytest.warns(ppl.UntrustedFitWarning, match="misses nearly all"):
        wrong = ppl.fit(MODEL, DATA, engine=ppl.Method("mine", method(shift=3)), decision=rule, seed=1)
    assert (wrong.calls["compound"].decision, wrong.decisions["compound"].decision) == ("go", "undecided")
    with pytest.warns(ppl.UntrustedFitWarning, match="not been shown to agree"):
        ppl.fit(MODEL, DATA, engine=ppl.Method("mine", method(stretch=1.2)), seed=1)
    assert not ppl.fit(MODEL, DATA, engine=ppl.Method("mine", method()), check=False).trusted


def test_a_method_of_a_built_in_model_may_give_a_fit_or_the_usual_intercept(example, tmp_path):
    arguments = example("go_no_go")

    def whole(data, draws, seed):
        return ppl.fit(arguments["model"], data, draws=draws, seed=seed, check=False)

    def usual(*given):
        return {name: values for name, values in whole(*given).draws.items() if name != "centred_intercept"}

    comparison = ppl.compare(**arguments, engines=[ppl.Method("a/fit", whole), ppl.Method("usual", usual)])
    comparison.assert_agrees()
    assert comparison.fits["usual"].calls["Compound 42"].decision == "no-go"
    comparison.save(tmp_path)
    assert not (tmp_path / "analysis.toml").exists()


def test_draws_outside_the_support_differ():
    def positive():
        pyro.sample("x", dist.HalfNormal(1))

    signed = ppl.Method("signed", lambda _, draws, seed: {"x": np.random.default_rng(seed).normal(size=draws)})
    comparison = ppl.compare(ppl.Custom(positive), engines=[signed], seed=1)
    assert comparison.verdicts["signed"] == "differs"
    assert comparison.fits["signed"].doubts == ["some of its draws lie where the model has no density"]


@pytest.mark.parametrize(
    ("engines", "message"),
    [
        (lambda: [method()], "Give it a name"),
        (lambda: [ppl.Method(method(), "mine")], "takes a name and a function"),
        (lambda: [ppl.Method("torch-vi", method())], "is taken"),
        (lambda: [ppl.Method("mine", method()), ppl.Method("mine", method(2))], "Two of the engines"),
    ],
)
def test_slips_in_naming_are_refused(engines, message):
    with pytest.raises(ppl.InputError, match=message):
        ppl.compare(MODEL, DATA, engines=engines())

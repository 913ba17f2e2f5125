"""What is compared, and what may be said of it."""

import json

import numpy as np
import pandas as pd
import pytest

import ppl_models as ppl


def normal(seed, *size):
    return np.random.default_rng(seed).normal(size=(4, 5_000, *size))


def text(result):
    return " ".join(repr(result).split())


@pytest.fixture
def misnamed():
    return {"a": {"mu": normal(1), "theta": normal(2, 3)}, "b": {"mu": normal(3), "th": normal(4, 3) + 100}}


def test_an_uncompared_vector_blocks_agreement_and_a_rename_is_suggested(misnamed):
    comparison = ppl.agree(misnamed)
    assert comparison.verdicts["b"] == "inconclusive"
    with pytest.raises(AssertionError, match=r"theta\[0\].*\{'th': 'theta'\}"):
        comparison.assert_agrees()
    assert ppl.agree(misnamed, rename={"th": "theta"}).verdicts["b"] == "differs"


def test_the_user_may_choose_the_quantities(misnamed):
    comparison = ppl.agree(misnamed, quantities=["mu"])
    comparison.assert_agrees()
    assert "Only these were compared, as asked: mu." in text(comparison)
    assert ppl.agree(misnamed, quantities=["mu", "theta"]).verdicts["b"] == "inconclusive"
    with pytest.raises(ppl.InputError, match="Did you mean 'theta'"):
        ppl.agree(misnamed, quantities=["thet"])


def test_the_command_takes_quantities(command, tmp_path):
    for seed, name in enumerate(("torch-vi", "pyro-svi")):
        table = pd.DataFrame({"mu": normal(seed).ravel(), "tau": normal(seed + 5).ravel() + seed})
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    arguments = "agree", tmp_path / "torch-vi.csv", tmp_path / "pyro-svi.csv", "--out", tmp_path / "out", "--strict"
    assert command(*arguments)[0] == 1
    assert command(*arguments, "--quantities", "mu")[0] == 0


def test_derived_quantities_are_judged():
    shared = normal(5)[..., None]
    sets = {"a": {"x": normal(1, 3) + shared}, "b": {"x": normal(2, 3) * 2**0.5}}
    derived = {"total": lambda d: d["x"].sum(-1), "half": lambda d: d["x"][..., :2] / 2}
    comparison = ppl.agree(sets, quantities=["x[0]"], derived=derived)
    gaps = comparison.gaps().set_index(["quantity", "statistic"])["gap"].sort_index()
    assert np.exp(gaps["total", "sd"].item()) == pytest.approx((6 / 12) ** 0.5, rel=0.03)
    np.testing.assert_array_equal(comparison.fits["b"].draws["half[1]"], sets["b"]["x"][..., 1] / 2)


@pytest.mark.parametrize(
    ("derived", "cause"),
    [
        ({"t": lambda d: d["eficacy"]}, "Did you mean 'efficacy'"),
        ({"t": lambda d: d["efficacy"].mean()}, "a value for each draw"),
        ({"efficacy": lambda d: d["toxicity"]}, "name of one that exists"),
        ({"t": "efficacy + toxicity"}, "to a function"),
    ],
)
def test_a_slip_in_a_derived_quantity_is_refused_before_any_engine_runs(example, derived, cause):
    with pytest.raises(ppl.InputError, match=cause):
        ppl.compare(**example("go_no_go"), derived=derived, progress=pytest.fail)


def test_compare_takes_derived_and_chosen_quantities(example, tmp_path):
    derived = {"total": lambda d: d["efficacy"] + d["toxicity"]}
    comparison = ppl.compare(**example("go_no_go"), engines=["torch-vi"], derived=derived, quantities=["intercept"])
    assert {"total", "intercept"} == set(comparison.gaps().query("statistic == 'mean'")["quantity"])
    comparison.assert_agrees()
    comparison.save(tmp_path)
    assert "total" in json.loads((tmp_path / "results.json").read_text())["engines"]["torch-vi"]["quantities"]
    assert not (tmp_path / "analysis.toml").exists()  # it could not repeat the run


@pytest.mark.parametrize("side", ["a", "b"])
def test_a_quantity_with_a_nan_is_left_out_and_named(side, tmp_path):
    sets = {"a": {"mu": normal(1), "g": normal(2)}, "b": {"mu": normal(3), "g": normal(4)}}
    sets[side]["g"][2, 7] = np.nan
    comparison = ppl.agree(sets)
    comparison.assert_agrees()
    assert set(comparison.gaps()["quantity"]) == {"mu"}
    assert "not finite numbers: g." in text(comparison)
    assert "not finite numbers: g." in comparison.save(tmp_path).read_text()


@pytest.mark.parametrize("fault", [lambda g: g + 3, lambda g: np.where(g > 0, np.nan, g), lambda g: g * np.nan])
def test_a_nan_does_not_hide_a_glaring_difference(fault):
    sets = {"a": {"mu": normal(1), "g": normal(2)}, "b": {"mu": normal(3), "g": fault(normal(4))}}
    sets["b"]["g"][2, 7] = np.nan
    assert ppl.agree(sets).verdicts["b"] == "differs"


def test_a_nan_hides_neither_dependence_nor_a_misnamed_vector_nor_chains_apart():
    x, noise = normal(1), 0.1 * normal(2)
    noise[0, 0] = np.nan
    assert ppl.agree({"a": {"x": x, "y": x + noise}, "b": {"x": x, "y": noise - x}}).verdicts["b"] == "differs"
    for odd in (noise, 0 * x, x > 2):
        assert ppl.agree({"a": {"x": x, "y": odd}, "b": {"x": x, "why": x}}).verdicts["b"] == "inconclusive"
    with pytest.warns(ppl.UntrustedFitWarning, match="R-hat"):
        ppl.agree({name: {"x": x, "y": noise + np.arange(4)[:, None]} for name in "ab"})


def test_draws_do_not_confirm_themselves():
    assert "confirms it." in text(ppl.agree({"a": {"x": normal(1)}, "b": {"x": normal(2)}})).partition("Yes")[2]
    assert "Yes" not in text(ppl.agree({"a": {"x": normal(1)}, "b": {"x": normal(1)}}))


def test_a_reference_that_never_moves_is_called_stuck_or_fixed(tmp_path):
    comparison = ppl.agree({"a": {"mu": normal(1), "tau": 0 * normal(2)}, "b": {"mu": normal(3), "tau": normal(4)}})
    assert "tau never moves in the reference, where it is stuck or fixed" in text(comparison)
    assert "Yes" not in text(comparison)
    assert " inf " not in text(comparison)
    assert "stuck or fixed" in comparison.save(tmp_path).read_text()


def test_chains_that_disagree_on_an_indicator_are_not_trusted():
    stuck = np.repeat([[0], [0], [1], [1]], 5_000, 1)
    with pytest.warns(ppl.UntrustedFitWarning, match="stuck"):
        assert ppl.agree({name: {"mu": normal(1), "z": stuck} for name in "ab"}).reference is None


def test_agreeing_twice_says_the_same_whatever_the_sets_are_called(example):
    fits = {name: ppl.fit(**example("go_no_go"), engine=name, check=False) for name in ("torch-metropolis", "torch-vi")}
    first, again = ppl.agree(fits), ppl.agree(fits)
    assert repr(first) == repr(again)
    assert first.fits["torch-vi"].trusted
    assert first.decisions["Compound 42"].decision == "no-go"
    assert ppl.agree(fits, rename={"efficacy": "e"}).fits["torch-vi"].trusted


def parameters(fit):
    return {name: fit.draws[name] for name in fit.parameters}


def test_a_reference_made_elsewhere_is_the_yardstick(example, go_no_go, tmp_path):
    draws = parameters(go_no_go.fits["pymc-nuts"])
    draws["e"] = draws.pop("efficacy")
    engines = ["torch-vi", "torch-vi:mean-field"]
    comparison = ppl.compare(**example("go_no_go"), engines=engines, reference=draws, rename={"e": "efficacy"})
    assert comparison.verdicts == {"reference": "reference", "torch-vi": "agrees", "torch-vi:mean-field": "differs"}
    assert comparison.decisions["Compound 42"].decision == "no-go"
    assert comparison.diagnostics("torch-vi:mean-field")["kl"] == pytest.approx(0.4712, abs=0.02)
    assert "no second sampler confirms it" in comparison.save(tmp_path).read_text()


def test_a_reference_may_hold_some_quantities_only(example, go_no_go, tmp_path):
    some = {"efficacy": go_no_go.leading.draws["efficacy"]}
    comparison = ppl.compare(**example("go_no_go"), engines=["torch-vi"], reference=some)
    comparison.assert_agrees()
    assert "toxicity" in comparison.agreements["torch-vi"].left_out
    assert "toxicity" in comparison.save(tmp_path).read_text()


@pytest.mark.parametrize("engine", ["torch-metropolis", "torch-vi"])
def test_a_wrong_reference_gives_no_decision_and_does_not_blame_the_priors(example, go_no_go, engine):
    wrong = parameters(go_no_go.leading) | {"intercept": go_no_go.leading.draws["intercept"] + 0.5}
    comparison = ppl.compare(**example("go_no_go"), engines=[engine], reference=wrong)
    assert comparison.verdicts[engine] == "differs"
    assert comparison.decisions["Compound 42"].decision == "undecided"
    assert "not this model's posterior" in text(comparison)
    assert (comparison.evidence, [note.kind for note in comparison.notes]) == (None, ["not-checked"])


def test_a_yardstick_alone_is_no_comparison(example, command, tmp_path):
    comparison = ppl.compare(**example("go_no_go"), engines=["torch-metropolis"])
    assert "Was the computation right? Cannot tell" in text(comparison)
    assert "Nothing was compared" in text(comparison)
    with pytest.raises(AssertionError, match="Nothing was compared"):
        comparison.assert_agrees()
    analysis = ppl.example("go_no_go").data.with_name("go_no_go.toml")
    assert command("compare", analysis, "--out", tmp_path, "--engines", "torch-metropolis", "--strict")[0] == 1


def test_an_approximation_alone_is_never_called_right(command, tmp_path):
    """It gives 0.973 where the truth is 0.929."""
    analysis = ppl.example("dose_response").data.with_name("dose_response.toml")
    command("fit", analysis, "--out", tmp_path, "--engine", "torch-vi", "--go", "P(ed50 < 9) >= 0.95", "--seed", 1)
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["engines"]["torch-vi"]["decisions"]["compound"]["decision"] == "go"
    assert results["decisions"]["compound"]["decision"] == "undecided"
    assert "prior-sensitive" not in [note["kind"] for note in results["notes"]]


def test_a_trusted_approximation_decides_only_beyond_its_own_error(example, tmp_path):
    def fit(threshold):
        return ppl.fit(**example("go_no_go") | {"decision": f"mean(p) >= {threshold}"}, engine="torch-vi")

    near, far = fit(0.42), fit(0.5)
    assert (near.trusted, near.calls["Compound 42"].decision) == (True, "no-go")
    assert [each.decisions["Compound 42"].decision for each in (near, far)] == ["undecided", "no-go"]
    assert "only a comparison with a sampler" in far.save(tmp_path).read_text()
    said = []
    fit(0.5).review.refit(said.append)
    assert {each.partition(": ")[0] for each in said} == {"torch-vi"}

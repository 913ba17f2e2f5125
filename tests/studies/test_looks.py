"""Interim looks, designs from a fit and sample sizes, against z-tests that are worked out or simulated directly."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ppl_models as ppl
from ppl_models.studies.operating import Planned
from ppl_models.studies.scenarios import scenario_of
from tests.linear_trial import LINEAR, SIGNIFICANT, two_arms

Z = stats.norm.isf(0.025)
PLAN = {"doses": [0, 10], "decision": SIGNIFICANT, "seed": 1, "engines": ["torch-metropolis"]}


def predictive(z, share):
    """Of a significant result, from the z-score at this share of the trial."""
    return stats.norm.cdf((z - Z * np.sqrt(share)) / np.sqrt(1 - share))


def measured(study, measure, **where):
    rows = study.table[study.table["measure"] == measure]
    for column, value in where.items():
        rows = rows[rows[column] == value]
    return rows["value"].item(), rows["error"].item()


def is_near(estimate, truth):
    return abs(estimate[0] - truth) < 3.5 * estimate[1] + 0.002


@pytest.mark.parametrize(("arms", "difference", "n"), [(False, 0.3, 240), (True, 0.3, 240), (False, 0.0, 1_000)])
def test_an_interim_probability_has_its_closed_form(arms, difference, n):
    model, so_far = LINEAR, two_arms(50, difference)
    if arms:
        model, so_far = LINEAR.replace(sd="sd", n="n"), pd.DataFrame({"dose": [0, 10], "y": [0, 0.3], "sd": 1, "n": 50})
    study = ppl.interim(model, so_far, n=n, decision=SIGNIFICANT, seed=1, trials=2_000)
    row = study.table.iloc[0]
    assert is_near((study.probabilities["go"], row["error"]), predictive(difference / 0.2, 100 / n))
    assert study.probabilities["go"] + study.probabilities["no-go"] == pytest.approx(1)


def test_an_interim_of_events_is_the_beta_binomials():
    """One rate with a nearly flat prior: the final call is a cut-off on the count."""
    model = ppl.Logistic(formula="y ~ 1", trials="n", priors={"intercept": "normal(0, 30)"})
    rule = {"decision": "mean(intercept) > 0.02", "seed": 1}
    study = ppl.interim(model, pd.DataFrame({"y": [21], "n": [40]}), n=60, **rule)
    assert is_near(study.table.iloc[0][["probability", "error"]].tolist(), stats.betabinom.sf(9, 20, 21, 19))


def test_only_the_doses_that_go_on_get_subjects():
    """With placebo's mean known to 0.14 for good, no number of treated subjects makes 0.2 significant."""
    so_far = pd.DataFrame({"dose": [0, 10], "y": [0, 0.2], "sd": 1, "n": [50, 5_000]})
    look = {"n": 6_000, "decision": SIGNIFICANT, "seed": 1, "trials": 100}
    model = LINEAR.replace(sd="sd", n="n")
    assert ppl.interim(model, so_far, doses=[10], **look).probabilities["go"] == 0
    assert ppl.interim(model, so_far, doses=[0], **look).probabilities["go"] > 0.6


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"n": 100}, "100 are in already"), ({"decision": None}, "final `decision`"), ({"doses": [3]}, "Unknown dose")],
)
def test_a_bad_interim_is_refused(changes, cause):
    with pytest.raises(ppl.InputError, match=cause):
        ppl.interim(LINEAR, two_arms(50, 0.3), **{"n": 200, "decision": SIGNIFICANT} | changes)


def test_a_model_that_fails_a_check_promises_no_go_that_its_mended_one_would_not():
    so_far = two_arms(30, 0)
    so_far.loc[59, "y"] = 60  # one wild row is all the effect there is
    model = ppl.Emax(dose="dose", response="y", priors={"ed50": 10, "hill": 1})
    study = ppl.interim(model, so_far, n=66, decision="mean(effect[10]) > 1", seed=1, trials=40)
    assert study.fit.calls["compound"].decision == "go"
    assert study.probabilities["undecided"] > 0.9


def z_scores(effect, sizes, count=200_000):
    """At each of these total sizes, of trials that are simulated directly."""
    steps = np.diff([0, *sizes]) / 4
    return np.random.default_rng(1).normal(effect * steps, np.sqrt(steps), (count, len(sizes))).cumsum(1) / np.sqrt(
        steps.cumsum()
    )


@pytest.mark.parametrize("effect", [0, 0.4])
def test_two_looks_match_a_direct_simulation(effect):
    rules = {"go": "P(effect[10] > 0) > 0.99", "stop": "P(effect[10] > 0) < 0.5"}
    looks, plan = [ppl.Look(n=60, **rules), {"n": 2 / 3, **rules}], PLAN | {"engines": ["torch-metropolis", "laplace"]}
    study = ppl.design(LINEAR, truth={"e0": 0, "emax": 2 * effect}, n=180, looks=looks, trials=2_000, **plan)
    z = z_scores(effect, [60, 120, 180])
    go, stop = z > [stats.norm.ppf(0.99)] * 2 + [Z], z < [0, 0, np.inf]
    ended = (go | stop).argmax(1)
    went = go[np.arange(len(z)), ended]
    for engine in plan["engines"]:
        assert is_near(measured(study, "power" if effect else "false go rate", engine=engine), went.mean())
        assert is_near(measured(study, "expected size", engine=engine), 60 + 60 * ended.mean())
        assert is_near(measured(study, "stops with no-go", engine=engine, of="look 2"), np.mean((ended == 1) & ~went))
    assert ("false go rate" if effect else "power") not in set(study.table["measure"])
    assert not effect or not is_near(measured(study, "expected size", engine="laplace"), 180)


def test_a_look_may_stop_on_the_predictive_probability():
    plan = {"truth": {"e0": 0, "emax": 0.5}, "n": 200, "trials": 150, "ess": 400} | PLAN
    study = ppl.design(LINEAR.replace(sd="sd", n="n"), looks=[{"n": 0.5, "futility": 0.3, "completions": 40}], **plan)
    futile = predictive(z_scores(0.25, [100])[:, 0], 0.5) < 0.3
    assert is_near(measured(study, "stops with no-go"), futile.mean())


@pytest.mark.parametrize(
    ("look", "cause"),
    [
        ({"n": 50}, "needs a reason"),
        ({"n": 100, "futility": 0.1}, "before the end"),
        ({"n": 1, "futility": 0.1}, "before every dose"),
        ({"n": 50, "stop": "mean(emxa) < 0"}, "Did you mean"),
    ],
)
def test_bad_looks_are_refused(look, cause):
    with pytest.raises(ppl.InputError, match=cause):
        ppl.design(LINEAR, truth={"e0": 0, "emax": 0}, n=100, looks=[look], **PLAN)


def test_a_design_from_a_fit_has_the_closed_form_assurance(tmp_path, command):
    fit = ppl.fit(LINEAR, two_arms(50, 0.4), seed=1)
    study = ppl.design(LINEAR, truth=fit, n=300, trials=2_000, **PLAN)
    assert is_near(measured(study, "go"), stats.norm.cdf((0.4 - Z * (4 / 300) ** 0.5) / (4 / 300 + 0.04) ** 0.5))
    assert is_near(measured(study, "coverage", of="effect[10]"), 0.95)
    study.save(tmp_path / "first")  # it keeps the fit, so that its analysis file repeats it
    assert command("design", tmp_path / "first" / "analysis.toml", "--out", tmp_path / "again")[0] == 0
    first, again = (json.loads((tmp_path / name / "results.json").read_text()) for name in ("first", "again"))
    assert first["engines"] == again["engines"]


def test_a_fits_truths_keep_their_dependence_and_its_centring():
    """The doses stop short of the plateau, so emax and ed50 are each vague, while the effect is not."""
    trial = ppl.simulate_emax(ed50=60, emax=4, seed=1).assign(age=np.arange(24.0) % 5)
    trial["response"] += trial["age"] / 2
    model = ppl.Emax(dose="dose", response="response", covariates=["age"])
    fit, plan = ppl.fit(model, trial, seed=1), pd.DataFrame({"dose": [0, 16] * 100, "age": [10, 10, 12, 12] * 50})
    bound = np.quantile(fit.draws["effect[16]"], 0.01)
    study = ppl.design(
        model, plan, truth=fit, decision=f"mean(effect[16]) > {bound}", trials=100, engines="laplace", seed=1
    )
    assert measured(study, "go", engine="torch-metropolis")[0] > 0.93
    expected = fit.predict({"dose": 0, "age": 11})["mean"].item()
    assert study.scenarios[0].means["dose 0"] == pytest.approx(expected, abs=0.03)


def test_a_fits_groups_and_clusters_reach_the_design():
    trial = pd.concat(two_arms(20, 0.4).assign(y=lambda table, at=at: table["y"] + 2 * at, study=at) for at in range(5))
    model = LINEAR.replace(group="study", varying=["e0"])
    plan = pd.DataFrame({"dose": [0, 10] * 200, "site": np.repeat([*"abcdefgh"], 50)})
    planned = Planned.of(model.replace(group="site"), plan, truth=ppl.fit(model, trial, seed=1))
    rows = scenario_of(planned.plan, *planned.grid[0]).truth.simulate(50, np.random.default_rng(1))[0]
    assert np.median(rows["outcome"].reshape(50, 8, 50).mean(2).std(1)) > 2  # and 0.14 if the sites were alike

    tanks = pd.DataFrame({"dose": [0, 10] * 4, "dead": [2, 30, 9, 45, 1, 22, 14, 38], "n": 50})
    binomial = ppl.Emax(dose="dose", events="dead", trials="n", priors={"ed50": 1, "hill": 1})
    with pytest.raises(ppl.InputError, match="clusters of about 50 subjects"):
        ppl.design(binomial, truth=ppl.fit(binomial.replace(family="beta-binomial"), tanks, seed=1), n=3_000, **PLAN)


def test_the_search_finds_the_z_tests_sample_size():
    plan = {"truth": {"e0": 0, "emax": 1.0}, "doses": [0, 10], "decision": SIGNIFICANT, "seed": 1, "ess": 400}
    found = ppl.sample_size(LINEAR.replace(sd="sd", n="n"), power=0.8, **plan)
    assert abs(found.n - 4 * (Z + stats.norm.ppf(0.8)) ** 2 / 0.25) < 3.5 * found.error
    assert found.n % 2 == 0
    assert found.error == pytest.approx(4.05, rel=0.4)  # that of the power, 0.0126, over the power's slope there
    with pytest.raises(ppl.InputError, match="No size up to 40"):
        ppl.sample_size(LINEAR, power=0.8, most=40, trials=50, **plan)

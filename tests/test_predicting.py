"""Predictions, scores and assurance against closed forms, SciPy and brute force."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import ppl_models as ppl
from ppl_models.checks.performance import scores
from tests.linear_trial import LINEAR, two_arms

EMAX = ppl.Emax(dose="dose", response="response")
RISK = ppl.Logistic(formula="success ~ efficacy * mechanism + toxicity")


@pytest.fixture(scope="module")
def linear():
    """The effect is normal(0.4, 0.2), and each arm's mean has the variance 1 / 50."""
    return ppl.fit(LINEAR, two_arms(50, 0.4), seed=1)


@pytest.fixture(scope="module")
def risk():
    return ppl.fit(RISK, ppl.simulate_logistic(250, seed=1), seed=1)


@pytest.mark.parametrize(("kind", "sd"), [("mean", 0.02**0.5), ("observation", 1.02**0.5)])
def test_a_normal_prediction_has_its_closed_form(linear, kind, sd):
    found = linear.predict(pd.DataFrame({"dose": [0, 10, 11]}, index=["x", "y", "z"]), kind)
    truth = [[mean, sd, mean, mean - 1.96 * sd, mean + 1.96 * sd] for mean in (0, 0.4)]
    np.testing.assert_allclose(found.iloc[:2, :5].to_numpy(float), truth, atol=0.06 * sd)
    assert found["extrapolation"].to_dict() == {"x": False, "y": False, "z": True}


def test_a_risk_is_the_mean_over_the_draws(risk):
    rows = pd.DataFrame({"efficacy": [1.0, 40], "mechanism": [1, 0], "toxicity": [0.5, 0]})
    draws = risk.draws
    p = special.expit(
        sum(draws[name] for name in ("intercept", "efficacy", "mechanism", "efficacy:mechanism"))
        + draws["toxicity"] / 2
    )
    found = risk.predict(rows)
    figures = [p.mean(), p.std(ddof=1), *np.quantile(p, [0.5, 0.025, 0.975])]
    np.testing.assert_allclose(found.iloc[0, :5].to_numpy(float), figures, atol=1e-4)
    assert found["extrapolation"].tolist() == [False, True]
    assert risk.predict(rows, "observation").loc[0, "mean"] == pytest.approx(p.mean(), abs=0.01)


def test_many_candidates_need_no_memory_for_their_draws(risk):
    rows = ppl.simulate_logistic(30_000, seed=2)
    tracemalloc.start()
    found = risk.predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6  # all their draws would take 2e9
    few = risk.predict(rows.iloc[-5:])
    assert (abs(found["mean"].iloc[-5:] - few["mean"]) < 0.06 * few["sd"]).all()


def test_a_new_group_varies_as_the_known_ones_do():
    trial = pd.concat(ppl.simulate_emax(e0=at / 2, seed=at).assign(study=at, sex=["f", "m"] * 12) for at in range(5))
    fit = ppl.fit(EMAX.replace(group="study", varying=["e0"], covariates=["sex"]), trial, seed=1)
    known, new = (fit.predict({"dose": 0, "sex": "F", "study": study}, new_groups=True).iloc[0] for study in (4.0, "x"))
    assert known["mean"] == pytest.approx(fit.draws["e0[4]"].mean())
    assert new["sd"] ** 2 == pytest.approx(fit.draws["e0"].var() + (fit.draws["e0_sd"] ** 2).mean(), rel=0.05)
    assert fit.predict({"dose": 0, "sex": "f"}).iloc[0].equals(new)
    refused = {"study": "level of 'study' in row 0: 'x'.*new_groups", "sex": "level of 'sex' in row 0: 'x'"}
    for column, cause in (refused | {"dose": "'x' is not a number"}).items():
        with pytest.raises(ppl.InputError, match=cause):
            fit.predict({"dose": 0, "sex": "f", "study": 1, column: "x"})


def test_counts_follow_the_exposure_and_their_trial_has_the_wald_tests_power():
    table = pd.DataFrame({"dose": [0, 10], "count": [300_000, 200_000], "years": 100_000})
    fixed = {"ed50": 1, "hill": 1}
    fit = ppl.fit(
        ppl.Emax(dose="dose", response="count", exposure="years", family="poisson", priors=fixed), table, seed=1
    )
    assert fit.predict([0, 10])["mean"].tolist() == pytest.approx([3, 2], rel=0.01)
    with pytest.raises(ppl.InputError, match="'years' has no value in row 0"):
        fit.predict([{"dose": 0}, {"dose": 0, "years": 5}])
    seen = fit.predict({"dose": 10, "years": 5}, "observation").iloc[0]
    assert [seen["lower"], seen["upper"]] == pytest.approx(stats.poisson.ppf([0.025, 0.975], 10), abs=1)
    control, treated = np.random.default_rng(1).poisson([[3 * 30], [2 * 30]], (2, 100_000))
    simulated = np.mean(np.log(control / treated) / np.sqrt(1 / control + 1 / treated) > 1.96)
    assert fit.assurance(10, 60, better="lower", exposure=0.5) == pytest.approx(simulated, abs=0.015)


def normal_assurance(n, alpha=0.025, gain=0.4):
    return stats.norm.cdf((gain - stats.norm.isf(alpha) * np.sqrt(2 / n)) / np.sqrt(2 / n + 0.04))


def test_assurance_has_its_closed_form(linear):
    table = linear.assurance(10, [20, 150, 5_000], better="higher", alpha=0.01)
    assert (abs(table["assurance"] - normal_assurance(table["n"], 0.01)) < 4 * table["error"]).all()
    assert table["error"].max() < 0.004
    assert linear.assurance(dose=10, n=150, better="lower") == pytest.approx(
        normal_assurance(150, gain=-0.4), abs=0.001
    )
    assert linear.assurance(0, 150, better="higher") == pytest.approx(0.025)
    with pytest.raises(ppl.InputError, match="`better`"):
        linear.assurance(10, 150)


def test_the_smallest_arm_is_found(linear):
    found, sizes = linear.sample_size(10, 0.8, better="higher"), np.arange(2, 2_000)
    assert abs(found.n - sizes[normal_assurance(sizes) >= 0.8][0]) < 4 * found.error < 30
    assert linear.assurance(10, found.n - 1, better="higher") < 0.8 <= found.value
    with pytest.raises(ppl.InputError, match="The most that was found is 97"):  # P(effect > 0) is its ceiling
        linear.sample_size(10, 0.99, better="higher")


def test_an_estimated_sd_gives_the_t_tests_assurance():
    fit = ppl.fit(EMAX, ppl.simulate_emax(seed=1), seed=1)
    effect, sigma = (fit.draws[name].reshape(-1, 1) for name in ("effect[2]", "sigma"))
    noise = sigma * np.random.default_rng(1).normal(size=(2, len(sigma), 5))
    passed = stats.ttest_ind(effect + noise[0], noise[1], axis=1, alternative="greater").pvalue < 0.025
    assert fit.assurance(2, 5, better="higher") == pytest.approx(passed.mean(), abs=0.01)


@pytest.mark.parametrize(("better", "events"), [("higher", [100_000, 300_000]), ("lower", [300_000, 100_000])])
def test_events_get_the_exact_power_of_the_chi_square_test(better, events):
    model = ppl.Emax(dose="dose", events="events", trials="n", priors={"ed50": 1, "hill": 1})
    fit = ppl.fit(model, pd.DataFrame({"dose": [0, 10], "events": events, "n": 1_000_000}), seed=1)
    low, high = np.ogrid[:41, :41]
    with np.errstate(all="ignore"):
        passes = (high - low) / np.sqrt((low + high) * (80 - low - high) / 80) > stats.norm.isf(0.025)
    exact = (stats.binom.pmf(low, 40, 0.1) * stats.binom.pmf(high, 40, 0.3) * passes).sum()
    assert fit.assurance(10, 40, better=better) == pytest.approx(exact, abs=0.007)


def test_scores_are_scipys_and_their_errors_the_bootstraps():
    random = np.random.default_rng(1)
    logit = random.normal(size=4_000).round(1)
    y, p, ones = 1.0 * (random.random(4_000) < special.expit(logit / 2)), special.expit(logit), np.ones(4_000)
    found = scores(p, y, ones)
    assert found["auc"] == pytest.approx(stats.mannwhitneyu(p[y == 1], p[y == 0]).statistic / y.sum() / (1 - y).sum())
    assert found["brier"] == pytest.approx(np.mean((p - y) ** 2))
    assert found["calibration_slope"] == pytest.approx(0.5, abs=3 * found["calibration_slope_se"])  # twice too extreme
    again = pd.DataFrame(scores(p[at], y[at], ones) for at in random.integers(4_000, size=(300, 4_000)))
    for name in ("auc", "brier", "calibration_slope"):
        assert found[f"{name}_se"] == pytest.approx(again[name].std(), rel=0.15)


def test_leaving_one_out_matches_refits_and_a_held_out_table_is_scored_as_predicted():
    table, others = ppl.simulate_logistic(60, seed=3), ppl.simulate_logistic(500, seed=4)
    fit = ppl.fit(RISK, table, seed=1)
    same = RISK.replace(priors=fit.problem.priors.explicit)
    rows = table.drop(columns="success").rename_axis("name").reset_index()
    refits = ppl.fit_many(same, [table.drop(index=at) for at in table.index], seed=1, candidates=rows, ess=2_000)
    p = refits[refits["quantity"] == "p[" + refits["dataset"].astype(str) + "]"]["mean"].to_numpy()
    found, brute = fit.performance(others), scores(p, table["success"].to_numpy(float), np.ones(60))
    for name in ("auc", "brier", "calibration_slope"):
        assert found.loc["leave-one-out", name] == pytest.approx(brute[name], abs=0.25 * brute[f"{name}_se"])
    in_sample = fit.performance(table).loc["held out", "brier"]
    assert in_sample < brute["brier"] - 0.5 * brute["brier_se"]  # which is the optimism that it guards against
    assert found.loc["held out", "brier"] == pytest.approx(
        ((fit.predict(others)["mean"] - others["success"]) ** 2).mean()
    )


def test_twins_are_ties_however_the_table_counts_them():
    counts = pd.DataFrame({"x": [0, 1], "y": [30, 60], "n": 100})
    subjects = pd.DataFrame({"x": np.repeat([0, 1], 100), "y": np.repeat([1, 0, 1, 0], [30, 70, 60, 40])})
    for model, table in ({"trials": "n"}, counts), ({}, subjects):
        found = ppl.fit(ppl.Logistic(formula="y ~ x", **model), table, seed=1).performance().iloc[0]
        assert (found["subjects"], found["auc"]) == (200, pytest.approx((60 / 90 + 70 / 110) / 2))
    assert scores(np.array([0.3, 0.1 + 0.2]), np.array([0.0, 1]), np.ones(2))["auc"] == 0.5


def test_models_are_ranked_as_arviz_ranks_them(risk):
    import arviz

    table = ppl.simulate_logistic(250, seed=1)
    fits = {"less": ppl.fit(ppl.Logistic(formula="success ~ efficacy"), table, seed=1), "more": risk}
    ours = ppl.compare_models(fits)
    thinned = {name: fit.to_arviz().isel(draw=slice(None, None, 8)) for name, fit in fits.items()}
    theirs = arviz.compare(thinned).loc["less"]
    assert list(ours.index) == ["more", "less"]
    assert abs(ours.loc["less", "difference"]) == pytest.approx(abs(theirs["elpd_diff"]), abs=0.6)
    assert ours.loc["less", "difference_se"] == pytest.approx(theirs["dse"], rel=0.03)
    with pytest.raises(ppl.InputError, match="same outcomes"):
        ppl.compare_models([risk, ppl.fit(RISK, table[::-1], seed=1)])
    with pytest.raises(ppl.InputError, match="same rows and order"):
        ppl.compare_models(
            [ppl.fit(RISK, table.sort_values(["success", by]), seed=1) for by in ("efficacy", "toxicity")]
        )


def test_an_answer_from_a_doubtful_fit_says_so():
    fit = ppl.fit(EMAX, ppl.simulate_emax(seed=1), seed=1, draws=64, check=False)
    with pytest.warns(ppl.UntrustedFitWarning):
        fit.predict([1])
    fit = ppl.fit(
        LINEAR, two_arms(50, 0).replace({"dose": {10: 1}}).assign(y=lambda table: 5 * table["y"] ** 3), seed=1
    )
    with pytest.warns(ppl.MisfitWarning):
        fit.assurance(1, 100, better="higher")

"""The further families, correlated estimates, a comparator and the dose for a rate."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import optimize, special, stats

import ppl_models as ppl
from ppl_models.data.rows import stack
from ppl_models.families.counts import Poisson
from ppl_models.report.dose_plots import Curves
from ppl_models.report.html import new_figure
from tests.exact import scipy_priors
from tests.models.test_declarations import DECLARATIONS, log_jacobian

random = np.random.default_rng(6)
N = 30
TABLE = pd.DataFrame(
    {
        "dose": np.tile([0, 0.5, 2, 8, 8], N // 5),
        "y": random.normal(1, 1, N),
        "sd": random.uniform(0.2, 1, N),
        "n": random.integers(3, 9, N),
        "count": random.poisson(2, N),
        "hits": random.integers(0, 4, N),
        "years": random.uniform(0.3, 2, N),
        "age": random.normal(50, 8, N),
        "site": np.repeat(["a", "b", "c"], N // 3),
    }
)
TABLE["arm"] = TABLE["dose"].astype(object).where(np.arange(N) % 5 < 4, "Active")
ROOT = random.normal(size=(N, 2 * N)) / 8
COVARIANCE = ROOT @ ROOT.T
KEYS = {
    "student-t": {"response": "y", "family": "student-t", "covariates": ["age"]},
    "student-t by dose": {"response": "y", "family": "student-t", "scatter": "by-dose"},
    "by dose": {"response": "y", "scatter": "by-dose"},
    "by dose, covariates": {"response": "y", "scatter": "by-dose", "covariates": ["age"], "priors": {"sigma[2]": 0.8}},
    "by dose, arms": {"response": "y", "sd": "sd", "n": "n", "scatter": "by-dose"},
    "poisson": {"response": "count", "family": "poisson", "exposure": "years"},
    "negative-binomial": {
        "response": "count",
        "family": "negative-binomial",
        "exposure": "years",
        "covariates": ["age"],
    },
    "beta-binomial": {"events": "hits", "trials": "n", "family": "beta-binomial"},
    "covariance": {"response": "y", "covariance": COVARIANCE, "covariates": ["age"]},
    "comparator": {"dose": "arm", "comparator": "active", "response": "y", "scatter": "by-dose"},
    "comparator, events": {"dose": "arm", "comparator": "active", "events": "hits", "trials": "n"},
}
MODELS = {name: ppl.Emax(**{"dose": "dose"} | keys) for name, keys in KEYS.items()}


def scipy_log_likelihood(model, v):
    t = TABLE
    control = (t.arm == "Active") & bool(model.comparator)
    curve = v["emax"] * t.dose ** v["hill"] / (v["ed50"] ** v["hill"] + t.dose ** v["hill"])
    mean = v["e0"] + curve.where(~control, v.get("comparator")) + v.get("age", 0) * (t.age - t.age.mean())
    levels = t.dose.map("{:g}".format).where(~control, "comparator")
    sigma = levels.map(lambda level: v.get(f"sigma[{level}]", v.get("sigma")))
    rate, p = np.exp(mean) * t.years, special.expit(mean)
    if model.family == "student-t":
        return stats.t.logpdf(t.y, v["nu"], mean, sigma)
    if model.family == "poisson":
        return stats.poisson.logpmf(t["count"], rate)
    if model.family == "negative-binomial":
        return stats.nbinom.logpmf(t["count"], 1 / v["dispersion"], 1 / (1 + v["dispersion"] * rate))
    if model.family == "beta-binomial":
        return stats.betabinom.logpmf(t.hits, t.n, p / v["dispersion"], (1 - p) / v["dispersion"])
    if model.events:
        return stats.binom.logpmf(t.hits, t.n, p)
    if model.covariance:
        return stats.multivariate_normal.logpdf(t.y, mean, COVARIANCE)
    if model.sd:  # any subjects with these means and sds will do
        subjects = [y + sd * stats.zscore(np.arange(n), ddof=1) for y, sd, n in zip(t.y, t.sd, t.n, strict=True)]
        return np.array([stats.norm.logpdf(*each).sum() for each in zip(subjects, mean, sigma, strict=True)])
    return stats.norm.logpdf(t.y, mean, sigma)


def named(problem, values):
    fixed = {name: prior for name, prior in problem.priors.items() if isinstance(prior, float)}
    return fixed | dict(zip(problem.outline.parameters, values, strict=True))


@pytest.mark.parametrize("backend", DECLARATIONS)
@pytest.mark.parametrize("name", MODELS)
def test_the_log_density_is_scipys(name, backend):
    problem = MODELS[name].bind(TABLE)
    (density, constrain), priors = DECLARATIONS[backend](problem), scipy_priors(problem)
    for point in np.random.default_rng(1).normal(0, 0.4, (2, len(problem.outline.parameters))):
        v = named(problem, constrain(point))
        true = scipy_log_likelihood(problem.model, v).sum() + log_jacobian(constrain, point)
        true += sum(priors[each].logpdf(v[each]) for each in problem.outline.parameters)
        assert density(point) == pytest.approx(true, abs=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_each_rows_log_likelihood_is_scipys(name):
    problem = MODELS[name].bind(TABLE)
    values = problem.target().constrain(torch.full((1, len(problem.outline.parameters), 1), 0.2).double())
    v = named(problem, values.ravel().tolist())
    true = scipy_log_likelihood(problem.model, v)
    if name == "covariance":  # each given the others
        mean = problem.in_torch().observations(values).linear.ravel()
        others = [np.arange(N) != row for row in range(N)]
        true = [true - stats.multivariate_normal.logpdf(TABLE.y[at], mean[at], COVARIANCE[at][:, at]) for at in others]
    np.testing.assert_allclose(problem.row_log_likelihood(values).ravel(), true, rtol=1e-8)


@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"covariance"}))
def test_padding_in_a_batch_changes_neither_the_density_nor_its_gradient(name):
    problems = [MODELS[name].bind(TABLE.iloc[first:]) for first in (0, 5, 9)]
    batch = problems[0].with_rows(stack([each.rows for each in problems])).target()
    points = torch.randn(3, batch.dimension, 4, generator=torch.Generator().manual_seed(0)).double()
    alone = zip(
        *(each.target().with_gradient(at[None]) for each, at in zip(problems, points, strict=True)), strict=True
    )
    torch.testing.assert_close(batch.with_gradient(points), tuple(map(torch.cat, alone)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["student-t", "by dose, arms", "poisson", "negative-binomial", "beta-binomial", "covariance", "comparator"]
)
def test_each_is_calibrated(name):
    """The seven studies share a level of 5% between them."""
    model = MODELS[name].replace(priors={"e0": "normal(0.5, 0.7)", "emax": "normal(0, 1)"})
    model = model.replace(covariates=[]) if name == "negative-binomial" else model  # see the manual's limits
    study = ppl.calibrate(model, TABLE, engines=["torch-metropolis"], trials=200, ess=400, seed=1)
    assert study.untrusted["torch-metropolis"] <= 10
    for ranks in study.sums["ranks"][0]:
        assert stats.chisquare(ranks.reshape(10, -1).sum(1)).pvalue > 0.05 / (7 * len(study.sums["ranks"][0]))


@pytest.mark.slow
def test_calibration_catches_counts_that_are_fitted_without_their_exposure(monkeypatch):
    reduce = Poisson.reduce
    monkeypatch.setattr(Poisson, "reduce", lambda self, rows: reduce(self, rows | {"weight": 1 + 0 * rows["weight"]}))
    study = ppl.calibrate(MODELS["poisson"], TABLE, engines=["torch-metropolis"], trials=100, ess=400, seed=1)
    assert study.verdicts == {"torch-metropolis": "not calibrated"}


ARMS = pd.DataFrame({"dose": [0, 10, 30, 100, 300.0], "mean": [0.11, 0.52, 0.83, 1.29, 1.4]})
SHARED = 0.002 * (0.3 * np.eye(5) + 0.7 ** np.abs(np.subtract.outer(range(5), range(5))))


def test_with_wide_priors_a_covariance_gives_generalised_least_squares():
    x = np.column_stack([np.ones(5), ARMS.dose / (25 + ARMS.dose)])
    covariance = np.linalg.inv(x.T @ np.linalg.solve(SHARED, x))
    estimate, se = covariance @ x.T @ np.linalg.solve(SHARED, ARMS["mean"]), covariance.diagonal() ** 0.5
    priors = {"e0": "normal(0, 100)", "emax": "normal(0, 100)", "ed50": 25, "hill": 1}
    model = ppl.Emax(dose="dose", response="mean", covariance=SHARED, priors=priors)
    summary = ppl.fit(model, ARMS, seed=1).summary().loc[["e0", "emax"]]
    np.testing.assert_allclose((summary["mean"] - estimate) / se, 0, atol=0.03)
    np.testing.assert_allclose(summary["sd"], se, rtol=0.02)

    def curve(dose, e0, emax, ed50):
        return e0 + emax * dose / (ed50 + dose)

    best, covariance = optimize.curve_fit(curve, ARMS.dose, ARMS["mean"], [0, 1, 20], SHARED, absolute_sigma=True)
    found = ppl.baseline(model.replace(priors={"hill": 1}), ARMS).table
    np.testing.assert_allclose(found.T, [best, covariance.diagonal() ** 0.5], rtol=1e-3)


def matrix_of(covariance, table=ARMS):
    return ppl.Emax(dose="dose", response="mean", covariance=covariance).bind(table).family.matrix


UNEVEN = SHARED * np.outer(np.arange(1, 6), np.arange(1, 6))
LABELS = ["Placebo", "factor(dose)10", "30 mg", "100", "300.0"]
FRAME = pd.DataFrame(UNEVEN, LABELS, LABELS)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: FRAME.to_csv(path),
        lambda path: FRAME.iloc[::-1, ::-1].to_csv(path, index_label="dose", sep=";", decimal=","),
        lambda path: FRAME.to_csv(path, index=False, sep="\t", encoding="utf-16"),
        lambda path: FRAME.to_csv(path, header=False),
        lambda path: FRAME.to_csv(path, header=False, index=False),
        lambda path: pd.DataFrame(UNEVEN).to_csv(path),
        lambda path: pd.DataFrame(UNEVEN, range(1, 6), [f"V{at}" for at in range(1, 6)]).to_csv(path),
        lambda path: np.savetxt(path, UNEVEN),
        lambda path: FRAME.to_csv(path, index_label=False, sep=" "),
    ],
)
def test_a_covariance_is_read_as_people_save_it(write, tmp_path):
    write(tmp_path / "matrix.csv")
    np.testing.assert_allclose(matrix_of(tmp_path / "matrix.csv"), UNEVEN)


def test_its_labels_follow_the_rows_and_a_saved_analysis_keeps_them(tmp_path):
    np.testing.assert_allclose(matrix_of(FRAME, ARMS[::-1]), UNEVEN[::-1, ::-1])
    FRAME.iloc[::-1, ::-1].to_excel(tmp_path / "matrix.xlsx")
    fit = ppl.fit(ppl.Emax(dose="dose", response="mean", covariance=tmp_path / "matrix.xlsx"), ARMS, seed=1)
    fit.save(tmp_path / "out")
    assert ppl.fit(**ppl.load(tmp_path / "out" / "analysis.toml").arguments()).figures == fit.figures


@pytest.mark.parametrize(
    ("covariance", "words"),
    [
        (SHARED[:4, :4], "4 rows"),
        (SHARED[:4], "square"),
        (np.tril(SHARED), "not symmetric"),
        (np.ones((5, 5)), "positive definite"),
        (np.diag([0, 1, 1, 1, 1]), "fix `e0` at 0"),
        (
            pd.DataFrame(SHARED, columns=["(Intercept)", "dose10", "dose30", "dose100", "dose300"]),
            "not the table's doses",
        ),
        (FRAME.iloc[::-1], "same order"),
        ("no such file.csv", "no such file"),
    ],
)
def test_a_bad_covariance_is_refused(covariance, words):
    with pytest.raises(ppl.InputError, match=words):
        matrix_of(covariance)


def test_labels_that_may_be_doses_or_positions_and_a_spare_placebo_are_refused():
    with pytest.raises(ppl.InputError, match="only count the rows"):
        matrix_of(pd.DataFrame(UNEVEN, columns=[*"01234"]), ARMS.assign(dose=[1, 2, 3, 4, 0]))
    with pytest.raises(ppl.InputError, match="has placebo"):
        matrix_of(FRAME, ARMS[1:])


def test_differences_from_placebo_get_a_prior_that_reaches_them():
    table = pd.DataFrame({"dose": [10, 25, 50, 100], "mean": [-0.98, -1, -1.02, -1], "se": 0.08})
    model = ppl.DoseResponse(dose="dose", response="mean", se="se", priors={"e0": 0})
    fit = ppl.fit(model, table, seed=1)
    assert fit.problem.priors["size"].sd > 2
    assert fit.bayes_factor > 1e100
    assert ppl.fit(model.replace(se=None, covariance=0.08**2 * np.eye(4)), table, seed=1).weights == pytest.approx(
        fit.weights, abs=0.02
    )


@pytest.mark.parametrize("name", ["student-t by dose", "poisson", "negative-binomial", "beta-binomial", "comparator"])
def test_each_prints_has_its_figures_and_takes_groups(name):
    fit = ppl.fit(MODELS[name], TABLE, seed=1, draws=4_096, check=False, engine="laplace")
    assert "effect[8]" in str(fit)
    curves = Curves(fit.problem, fit.problem.mean, fit.origin.record.points)
    with new_figure() as figure:
        assert "arm's mean" in curves.plot(figure)
    with pytest.raises(ppl.InputError, match="classical fit needs"):
        ppl.baseline(MODELS[name], TABLE)
    grouped = MODELS[name].replace(group="site", varying=["e0"]).bind(TABLE).target()
    assert grouped.log_density(0 * grouped.units).isfinite()


def test_a_rate_that_placebo_is_past_makes_no_call():
    table = pd.DataFrame({"dose": [0, 1, 2, 4], "y": [12, 20, 26, 29], "n": 30})
    model = ppl.Emax(dose="dose", events="y", trials="n")
    fit = ppl.fit(model, table, decision="P(dose_at_rate[0.2] > 4) >= 0.9", seed=1)
    assert (fit.calls["compound"].decision, fit.decisions["compound"].decision) == ("go", "undecided")
    assert "past-the-rate" in [note.kind for note in fit.review.notes_so_far()]
    assert (
        ppl.fit(model, table, decision="P(dose_at_rate[0.8] < 4) >= 0.9", seed=1).decisions["compound"].decision == "go"
    )


def test_a_comparator_stays_off_the_curve_and_goes_into_rules(tmp_path):
    priors = {"e0": 0.1, "emax": "normal(0, 2)", "comparator": "normal(0, 100)"}
    model, arms = ppl.Emax(dose="dose", response="mean", se="se", priors=priors), ARMS.assign(se=0.05)
    table = pd.concat([arms, pd.DataFrame({"dose": ["Drug X"], "mean": 1.0, "se": 0.04})], ignore_index=True)
    rule = "P(effect[50] - effect[drug x] > -0.2) >= 0.9 and P(effect[comparator] > 0) >= 0.99"
    fit = ppl.fit(model.replace(comparator="drug x"), table, seed=1, decision=rule)
    alone = ppl.fit(model.replace(priors={"e0": 0.1, "emax": "normal(0, 2)"}), arms, seed=1).figures["effect[100]"]
    assert fit.figures["effect[100]"] == pytest.approx(alone, abs=0.1 * alone["sd"])
    assert (fit.draws["effect[drug x]"].mean(), fit.draws["effect[comparator]"].std()) == pytest.approx(
        (0.9, 0.04), abs=1e-3
    )
    assert fit.probability("effect[300] - effect[comparator] > 0") == np.mean(
        fit.draws["effect[300]"] > fit.draws["comparator"]
    )
    assert fit.decisions["compound"].decision == "go"
    fit.save(tmp_path)
    assert ppl.fit(**ppl.load(tmp_path / "analysis.toml").arguments()).figures == fit.figures
    with pytest.raises(ppl.InputError, match="Drug X"):
        ppl.fit(model.replace(comparator="Drug Y"), table)


@pytest.mark.parametrize("covariates", [[], ["age"]])
def test_the_dose_at_a_rate_gives_that_rate_and_is_not_ed50(covariates):
    assay = pd.DataFrame({"dose": [0, 1, 3, 10, 30, 100] * 2, "dead": [1, 2, 6, 18, 29, 33, 2, 4, 9, 22, 33, 36]})
    assay = assay.assign(n=50, age=np.repeat([-1, 1], 6))
    model = ppl.Emax(dose="dose", events="dead", trials="n", covariates=covariates, target_rate=[0.5, 0.9999])
    d = ppl.fit(model, assay, seed=1).draws
    rise = d["emax"] * special.expit(d["hill"] * np.log(d["dose_at_rate[0.5]"] / d["ed50"]))
    rates = [special.expit(d["e0"] + rise + age * d.get("age", 0)) for age in (-1, 1)]
    np.testing.assert_allclose(np.mean(rates, axis=0), 0.5, atol=1e-5)
    assert np.isinf(d["dose_at_rate[0.9999]"]).all()
    assert abs(np.median(d["dose_at_rate[0.5]"] / d["ed50"]) - 1) > 0.1


def test_a_student_t_has_no_density_at_a_wild_point_and_does_not_raise():
    target = MODELS["student-t"].bind(TABLE).target()
    assert target.log_density(0 * target.units - 1e3).isneginf().all()


def test_counts_follow_the_unit_of_exposure():
    years = ppl.fit(MODELS["negative-binomial"], TABLE, seed=1).figures
    days = ppl.fit(MODELS["negative-binomial"], TABLE.assign(years=365 * TABLE.years), seed=1).figures
    assert 365 * days["effect[8]"]["median"] == pytest.approx(years["effect[8]"]["median"], abs=0.03)
    assert 365 * days["placebo_rate"]["median"] == pytest.approx(years["placebo_rate"]["median"], rel=0.02)


@pytest.mark.parametrize(
    ("keys", "truth", "sizes"),
    [
        (KEYS["beta-binomial"], {"placebo_rate": 0.2, "dispersion": 0.1}, {"n": 200}),
        (KEYS["poisson"], {"placebo_rate": 0.2}, {"n": 200, "doses": [0, 1, 4]}),
        (KEYS["comparator"], {"e0": 0.2, "comparator": 1, "sigma": 1}, {"n": 60, "doses": [0, 1, 4]}),
        (KEYS["covariance"] | {"covariates": []}, {"e0": 0.2}, {}),
    ],
)
def test_each_can_be_planned(keys, truth, sizes):
    truth = truth | {"emax": 1, "ed50": 1, "hill": 1}
    model, settings = ppl.Emax(**{"dose": "dose"} | keys), {"engines": ["torch-metropolis"], "trials": 20, "ess": 400}
    study = ppl.design(model, TABLE, truth=truth, **sizes, **settings, seed=1)
    assert study.scenarios[0].means["dose 0"] == pytest.approx(0.2)
    assert study.scenarios[0].analysis.rows["subjects"].sum() == sizes.get("n", N)
    assert study.table.query("measure == 'coverage' and of == 'e0'")["value"].item() >= 0.75


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"response": "y", "family": "poisson"}, "whole number"),
        ({"response": "count", "family": "poisson", "exposure": "dose"}, "twice"),
        ({"response": "count", "family": "poisson", "exposure": "y"}, "positive exposure"),
        ({"events": "hits", "family": "beta-binomial"}, "`events` and `trials`"),
        ({"response": "count", "family": "poisson", "scatter": "by-dose"}, "normal and student-t"),
        ({"response": "y", "se": "sd", "scatter": "by-dose"}, "with scatter by dose names"),
        ({"response": "y", "se": "sd", "covariance": COVARIANCE}, "covariance, response, se"),
        ({"response": "y", "target_rate": 0.5}, "events or counts"),
        ({"events": "hits", "trials": "n", "target_rate": 50}, "between 0 and 1"),
    ],
)
def test_keys_that_do_not_go_together_are_refused(keys, words):
    with pytest.raises(ppl.InputError, match=words):
        ppl.fit(ppl.Emax(dose="dose", **keys), TABLE)

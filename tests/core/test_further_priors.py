"""Bounded priors, mixtures, priors on a rate, and those from history."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import ppl_models as ppl
from ppl_models.core.prior_text import parse_prior
from ppl_models.models.variants import sample_prior
from tests.models.test_declarations import DECLARATIONS, log_jacobian

ARMS = pd.DataFrame({"dose": [0, 1, 4, 16.0], "events": [9, 14, 22, 27], "n": 50})
MODEL = ppl.Emax(dose="dose", events="events", trials="n")
JOINT = stats.multivariate_t([np.log(3), 0], np.outer([1.73, 0.425], [1.73, 0.425]) * [[1, -0.45], [-0.45, 1]], df=5)


def on_logit(density):
    return lambda x: np.log(density(special.expit(x)) * special.expit(x) * special.expit(-x))


STATED = {
    "bounded": (
        {"e0": "uniform(-3, 1)", "emax": "gamma(2, 0.5)", "ed50": "beta(0.45, 1.7, 0, 24)", "hill": "beta(2, 3)"},
        lambda v: (
            stats.uniform.logpdf(v["e0"], -3, 4)
            + stats.gamma.logpdf(v["emax"], 2, scale=2)
            + stats.beta.logpdf(v["ed50"], 0.45, 1.7, scale=24)
            + stats.beta.logpdf(v["hill"], 2, 3)
        ),
    ),
    "mixtures": (
        {
            "placebo_rate": "mixture(0.8 * beta(8, 30), 0.2 * beta(1, 1))",
            "emax": "0.3 normal(0, 0.1) + 0.7 student_t(3, 1, 2)",
            "ed50": "mixture(0.5 * lognormal(log(3), 1), 0.5 * halfnormal(9))",
            "hill": 1,
        },
        lambda v: (
            on_logit(lambda p: 0.8 * stats.beta.pdf(p, 8, 30) + 0.2)(v["e0"])
            + np.log(0.3 * stats.norm.pdf(v["emax"], 0, 0.1) + 0.7 * stats.t.pdf(v["emax"], 3, 1, 2))
            + np.log(stats.lognorm.pdf(v["ed50"], 1, scale=3) / 2 + stats.halfnorm.pdf(v["ed50"], scale=9) / 2)
        ),
    ),
    "meta-analytic": (
        {"placebo_rate": "uniform(0, 0.4)", "emax": 2, "ed50": "meta_analytic(3)"},
        lambda v: (
            on_logit(lambda p: 2.5)(v["e0"])
            + JOINT.logpdf(np.log([v["ed50"], v["hill"]]))
            - np.log(v["ed50"] * v["hill"])
        ),
    ),
    "meta-analytic, on the ridge": (
        {"e0": "normal(0, 1)", "emax": "normal(0, 1)", "ed50": ppl.MetaAnalytic(3)},
        lambda v: (
            stats.norm.logpdf([v["e0"], v["emax"]]).sum()
            + JOINT.logpdf(np.log([v["ed50"], v["hill"]]))
            - np.log(v["ed50"] * v["hill"])
        ),
    ),
}


@pytest.mark.parametrize("backend", DECLARATIONS)
@pytest.mark.parametrize("name", STATED)
def test_the_log_density_is_scipys(name, backend):
    priors, log_prior = STATED[name]
    problem = MODEL.replace(priors=priors).bind(ARMS)
    density, constrain = DECLARATIONS[backend](problem)
    for point in np.random.default_rng(1).normal(0, 0.6, (3, len(problem.outline.parameters))):
        v = priors | dict(zip(problem.outline.parameters, constrain(point), strict=True))
        logit = v["e0"] + v["emax"] * ARMS.dose ** v["hill"] / (v["ed50"] ** v["hill"] + ARMS.dose ** v["hill"])
        true = stats.binom.logpmf(ARMS.events, 50, special.expit(logit)).sum() + log_prior(v)
        assert density(point) == pytest.approx(true + log_jacobian(constrain, point), abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bounded", "mixtures", "meta-analytic"])
def test_a_saved_analysis_states_the_same_priors(name, tmp_path):
    fit = ppl.fit(MODEL.replace(priors=STATED[name][0]), ARMS, seed=1)
    fit.save(tmp_path)
    np.testing.assert_equal(ppl.fit(**ppl.load(tmp_path / "analysis.toml").arguments()).figures, fit.figures)


def test_the_meta_analytic_prior_is_drawn_jointly():
    problem = MODEL.replace(priors=STATED["meta-analytic"][0]).bind(ARMS)
    logs = np.log(sample_prior(problem, 20_000, np.random.default_rng(1))[0, 1:].numpy().T) - JOINT.loc
    distances = (logs * np.linalg.solve(JOINT.shape, logs.T).T).sum(1) / 2
    assert stats.kstest(distances, stats.f(2, 5).cdf).pvalue > 0.001


def test_a_mixtures_quantiles_are_those_of_its_density():
    prior = parse_prior("logit(mixture(0.7 * beta(8, 30), 0.3 * beta(2, 1)))").distribution()
    for share in (0.025, 0.6, 0.975):
        end = prior.ppf(np.array(share))
        assert integrate.quad(lambda x: np.exp(prior.logpdf(x)), -30, end)[0] == pytest.approx(share, abs=1e-6)


def test_the_published_bayesian_fit_of_biom(public):
    """DoseFinding's `bFitMod`, by numerical integration of its priors."""
    arms = public("biom").groupby("dose")["resp"]
    table = arms.mean().reset_index().assign(se=np.sqrt(arms.var().mean() / 20))
    priors = {"e0": "normal(0, 10)", "emax": "normal(0, 100)", "ed50": "beta(0.45, 1.7, 0, 1.5)", "hill": 1}
    figures = ppl.fit(ppl.Emax(dose="dose", response="resp", se="se", priors=priors), table, seed=1).figures
    assert [figures[name]["mean"] for name in ("e0", "emax", "ed50")] == pytest.approx([0.361, 0.863, 0.381], abs=0.01)


@pytest.mark.parametrize(
    ("priors", "words"),
    [
        ({"e0": "beta(2, 8)"}, "placebo_rate"),
        ({"e0": 0, "placebo_rate": 0.2}, "only one"),
        ({"placebo_rate": "normal(0.2, 0.1)"}, "between 0 and 1"),
        ({"placebo_rate": 20}, "between 0 and 1"),
        ({"emax": "logit(beta(2, 8))"}, "rate's logit"),
        ({"ed50": "uniform(-1, 5)"}, "positive"),
        ({"ed50": "uniform(5, 1)"}, "lower bound"),
        ({"emax": "meta_analytic(3)"}, "ed50 and hill"),
        ({"emax": "mixture(0.5 * normal(0, 1), 0.2 * normal(0, 3))"}, "add up to 1"),
        ({"emax": "mixture(0.5 * normal(0, 1), 0.5 * gamma(1, 3))"}, "same bounds"),
        ({"emax": "mixture(normal(0, 1), normal(0, 3))"}, "Write a mixture like"),
    ],
)
def test_bad_priors_are_refused(priors, words):
    with pytest.raises(ppl.InputError, match=words):
        ppl.fit(MODEL.replace(priors=priors), ARMS)


EARLIER = pd.DataFrame({"r": [20, 9, 31, 0, 14, 22], "n": [90, 50, 100, 12, 70, 65]})
MEANS = pd.DataFrame({"mean": [-48.0, -55, -41, -60, -50], "sd": [85, 90, 80, 95, 88], "n": [70, 160, 300, 25, 60]})


def predicted(log_likelihood, mean, scale):
    """New trials' values with their weights, by importance sampling of the hierarchy's two top parameters."""
    random, (points, weights) = np.random.default_rng(0), special.roots_hermitenorm(40)
    mu, tau = mean.rvs(40_000, random), np.abs(random.normal(0, scale, 40_000))
    each = np.exp(log_likelihood((mu[:, None] + tau[:, None] * points)[..., None]))
    return random.normal(mu, tau, (20, len(mu))), np.tile(np.prod(weights @ each, axis=1), (20, 1))


def assert_like(prior, values, weights):
    shares = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
    below = [np.average(values <= end, weights=weights) for end in prior.distribution().ppf(shares)]
    assert below == pytest.approx(shares, abs=0.012)


def test_a_prior_from_events_is_what_the_hierarchy_predicts():
    prior = ppl.historical_prior(EARLIER, events="r", trials="n", robust=0)
    values, weights = predicted(
        lambda x: stats.binom.logpmf(EARLIER.r, EARLIER.n, special.expit(x)), stats.norm(0, 2), 1
    )
    assert_like(prior, special.expit(values), weights)


def test_a_prior_from_means_is_what_the_hierarchy_predicts_in_any_units():
    prior = ppl.historical_prior(MEANS, response="mean", sd="sd", n="n", robust=0, heterogeneity=10)
    errors = MEANS.sd / MEANS.n**0.5
    assert_like(prior, *predicted(lambda x: stats.norm.logpdf(MEANS["mean"], x, errors), stats.uniform(-110, 120), 10))
    small = MEANS.assign(mean=1e3 + 1e-4 * MEANS["mean"], se=1e-4 * errors)
    other = ppl.historical_prior(small, response="mean", se="se", n="n", robust=0, heterogeneity=1e-3)
    assert other.ess == pytest.approx(prior.ess, rel=0.02)


def test_trials_that_cannot_differ_are_worth_all_their_subjects():
    alike = {"robust": 0, "heterogeneity": 1e-4}
    assert ppl.historical_prior(EARLIER, events="r", trials="n", **alike).ess == pytest.approx(387, rel=0.02)
    assert ppl.historical_prior(MEANS.assign(sd=90), response="mean", sd="sd", n="n", **alike).ess == pytest.approx(
        615, rel=0.02
    )
    usual = [ppl.historical_prior(EARLIER, events="r", trials="n", robust=robust).ess for robust in (0, 0.2, 0.5)]
    assert 387 / 4 > usual[0] > usual[1] > usual[2] > 2


def test_a_robust_prior_helps_where_it_fits_and_gives_way_where_it_does_not():
    prior = ppl.historical_prior(EARLIER, events="r", trials="n")

    def placebo(table, **priors):
        return ppl.fit(MODEL.replace(priors=priors), table, seed=1).figures["placebo_rate"]

    assert placebo(ARMS, e0=prior) == placebo(ARMS, placebo_rate=prior)
    assert placebo(ARMS, e0=prior)["sd"] < 0.9 * placebo(ARMS)["sd"]
    conflicting = ARMS.assign(events=[36, 38, 42, 45])
    assert placebo(conflicting, e0=prior)["median"] == pytest.approx(placebo(conflicting)["median"], abs=0.03)


def test_the_command_prints_lines_for_an_analysis_file(command, tmp_path):
    EARLIER.to_csv(tmp_path / "earlier.csv", index=False)
    status, output, _ = command("historical-prior", tmp_path / "earlier.csv", "--events", "r", "--trials", "n")
    prior = ppl.historical_prior(EARLIER, events="r", trials="n")
    assert (status, f"worth {prior.ess:.0f} subjects" in output) == (0, True)
    assert MODEL.replace(**tomllib.loads(output)["model"]).bind(ARMS).priors["e0"] == prior.prior
    assert command("historical-prior", tmp_path / "earlier.csv", "--events", "r")[0] == 2

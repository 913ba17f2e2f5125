"""A user's model is checked before it is believed, and has no density where it is undefined."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import integrate, stats

import ppl_models as ppl

X = torch.linspace(-1, 1, 40)
Y = 1.87 * X + torch.tensor(np.random.default_rng(0).normal(0, 0.5, 40), dtype=torch.float32)
PRECISION = float(X @ X) / 0.25 + 1 / 25
SLOPE = (float(X @ Y) / 0.25 / PRECISION, PRECISION**-0.5)  # the posterior's mean and sd


def line(x, y=None):
    slope = pyro.sample("slope", dist.Normal(0, 5))
    with pyro.plate("rows", len(x)):
        pyro.sample("y", dist.Normal(slope * x, 0.5), obs=y)


def observing(likelihood, values, prior=None):
    def model():
        theta = pyro.sample("theta", prior or dist.Normal(0, 1))
        with pyro.plate("rows", len(values)):
            pyro.sample("y", likelihood(theta), obs=torch.tensor(values))

    return ppl.Custom(pyro=model)


def moments(fit, name):
    return fit.figures[name]["mean"], fit.figures[name]["sd"]


def by_integration(density, low, high):
    mass, first, second = (integrate.quad(lambda x, k=k: x**k * density(x), low, high)[0] for k in range(3))
    return first / mass, math.sqrt(second / mass - (first / mass) ** 2)


@pytest.mark.parametrize(
    ("likelihood", "values", "cause"),
    [
        (lambda t: dist.Bernoulli(logits=t), [1.0, 2, 1], "'y' is observed as 2 at index 1"),
        (lambda t: dist.Exponential(t.exp()), [1.0, 2, -0.5], "'y' is observed as -0.5 at index 2"),
        (lambda t: dist.LogNormal(t, 1), [1.0, -3], "'y' is observed as -3 at index 1"),
        (lambda t: dist.Normal(t, 1), [1.0, math.nan], "'y' is observed as nan at index 1"),
        (lambda t: dist.Normal(t, 1), [math.inf, 1], "'y' is observed as inf at index 0"),
        (lambda t: dist.Poisson(t.exp()), [1.5, 1], "'y' is observed as 1.5 at index 0"),
        (lambda t: dist.Binomial(5, logits=t), [7.0, 1], "'y' is observed as 7 at index 0"),
        (lambda t: dist.Normal(t * torch.tensor([1, math.nan]), 1), [1.0, 2], "'y'.*`loc` is nan at index 1"),
        (lambda t: dist.Normal(t, torch.tensor([1, -2.0])), [1.0, 2], "'y'.*`scale` is -2 at index 1"),
        (lambda t: dist.Normal(t + torch.randn(()), 1), [1.0, 2], "random numbers"),
    ],
)
def test_impossible_data_are_refused_by_variable_and_value(likelihood, values, cause):
    with pytest.raises(ppl.InputError, match=cause):
        ppl.fit(observing(likelihood, values))


@pytest.mark.parametrize(("x", "y"), [(X, Y[:, None]), (X[:, None], Y)])
def test_a_column_that_would_be_broadcast_against_a_row_is_refused(x, y):
    with pytest.raises(ppl.InputError, match=r"'y' is observed with shape \(40,"):
        ppl.fit(ppl.Custom(pyro=line), (x, y))


def test_masked_observations_may_be_missing():
    def model(y):
        mu = pyro.sample("mu", dist.Normal(0, 1))
        with pyro.plate("data", 3), pyro.poutine.mask(mask=~y.isnan()):
            pyro.sample("y", dist.Normal(mu, 1), obs=y)

    fit = ppl.fit(ppl.Custom(pyro=model), torch.tensor([1.0, math.nan, 2.0]), seed=1, engine="torch-vi")
    assert moments(fit, "mu") == pytest.approx((1, 3**-0.5), abs=0.02)


def by_hand(likelihood, values, prior):
    def model():
        pyro.factor("y", likelihood(pyro.sample("theta", prior)).log_prob(torch.tensor(values)).sum())

    return ppl.Custom(pyro=model)


def shifted_exponential(t):
    return dist.TransformedDistribution(dist.Exponential(1.0), dist.transforms.AffineTransform(t, 1.0))


@pytest.mark.parametrize(
    ("model", "density", "low", "high"),
    [
        (
            observing(lambda t: dist.Pareto(t, 3), [2.0, 3], dist.LogNormal(0, 1)),
            lambda t: stats.lognorm.pdf(t, 1) * t**6,
            0,
            2,
        ),
        (observing(lambda p: dist.Bernoulli(probs=p), [1.0] * 6), lambda p: stats.norm.pdf(p) * p**6, 0, 1),
        (
            observing(lambda p: dist.Bernoulli(p, validate_args=True), [1.0, 0], dist.Normal(0.5, 0.1)),
            lambda p: stats.norm.pdf(p, 0.5, 0.1) * p * (1 - p),
            0,
            1,
        ),
        (observing(shifted_exponential, [0.5, 3]), lambda t: stats.norm.pdf(t) * math.exp(2 * t), -9, 0.5),
        (observing(lambda r: dist.Poisson(r), [0.0, 0]), lambda r: stats.norm.pdf(r) * math.exp(-2 * r), 0, 9),
        (
            by_hand(lambda t: dist.Pareto(t, 3), [2.0, 3], dist.LogNormal(0, 1)),
            lambda t: stats.lognorm.pdf(t, 1) * t**6,
            0,
            2,
        ),
        (by_hand(lambda p: dist.Bernoulli(p), [1.0] * 6, dist.Normal(0, 1)), lambda p: stats.norm.pdf(p) * p**6, 0, 1),
        (
            observing(lambda t: dist.Pareto(t, 3).mask(torch.tensor([True, False])), [2.0, 0.5], dist.LogNormal(0, 1)),
            lambda t: stats.lognorm.pdf(t, 1) * t**3,
            0,
            2,
        ),
        (
            observing(lambda p: dist.Bernoulli(p * torch.tensor([1, 9])).mask(torch.tensor([True, False])), [1.0, 1]),
            lambda p: stats.norm.pdf(p) * p,
            0,
            1,
        ),
        (
            observing(lambda t: dist.Uniform(t - 0.52, t + 0.52), [2.5, 3.4], dist.Normal(0, 5)),
            lambda t: stats.norm.pdf(t, 0, 5),
            2.88,
            3.02,
        ),
        (
            observing(lambda t: dist.VonMises(t, 2.0), [1.0], dist.VonMises(0.0, 3.0)),
            lambda t: math.exp(3 * math.cos(t) + 2 * math.cos(t - 1)),
            -math.pi,
            math.pi,
        ),
    ],
    ids=[
        "pareto",
        "probability",
        "validated",
        "shifted",
        "rate",
        "factor",
        "factor's argument",
        "masked value",
        "masked argument",
        "narrow",
        "angle",
    ],
)
def test_the_density_is_zero_where_the_model_is_undefined(model, density, low, high):
    fit = ppl.fit(model, seed=1)
    mean, sd = by_integration(density, low, high)
    assert fit.trusted
    assert low <= fit.draws["theta"].min() < fit.draws["theta"].max() <= high
    assert moments(fit, "theta") == pytest.approx((mean, sd), abs=0.05 * sd)


def test_vi_that_reaches_beyond_the_support_is_not_trusted():
    model = observing(lambda p: dist.Bernoulli(probs=p), [1.0] * 6)
    comparison = ppl.compare(model, engines=["torch-vi", "pyro-svi"], seed=1)
    for engine in ("torch-vi", "pyro-svi"):
        assert comparison.verdicts[engine] == "differs"
        assert not comparison.fits[engine].diagnostics["converged"]
        assert comparison.fits[engine].figures["theta"]["sd"] < 2  # an ELBO of minus infinity is no leave to run wild


BUFFER = torch.zeros(40)


@pytest.mark.parametrize(
    "make", [lambda: torch.zeros(40, dtype=torch.float32), lambda: BUFFER, X.clone, lambda: torch.empty(40).float()]
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_write_to_a_single_precision_tensor_is_kept(make):
    def model():
        mean = make()
        mean[:20] = (slope := pyro.sample("slope", dist.Normal(0, 5))) * X[:20]
        mean[20:][:] = slope * X[20:]
        pyro.sample("y", dist.Normal(mean, 0.5).to_event(1), obs=Y)

    assert moments(ppl.fit(ppl.Custom(pyro=model), seed=1), "slope") == pytest.approx(SLOPE, abs=0.005)
    assert not BUFFER.any()


def test_a_failed_factorisation_costs_only_its_own_point():
    def model():
        rho = pyro.sample("rho", dist.Normal(0, 1))
        covariance = torch.eye(2) + rho * (1 - torch.eye(2))
        pyro.sample("y", dist.MultivariateNormal(torch.zeros(2), covariance), obs=torch.tensor([1.0, -0.5]))

    def density(rho):
        return stats.norm.pdf(rho) * stats.multivariate_normal.pdf([1, -0.5], cov=[[1, rho], [rho, 1]])

    assert moments(ppl.fit(ppl.Custom(pyro=model), seed=1), "rho") == pytest.approx(
        by_integration(density, -1, 1), abs=0.02
    )


@pytest.mark.parametrize("data", [(X, Y), {"y": Y, "x": X}, {"x": X, "y": Y, "N": 40}])
def test_a_tuple_or_a_mapping_gives_the_arguments(data):
    assert moments(ppl.fit(ppl.Custom(pyro=line), data, seed=1), "slope") == pytest.approx(SLOPE, abs=0.005)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (lambda data: line(*data), (X, Y)),
        (lambda pair, sd=1.0: line(*pair), (X, Y)),
        (lambda d: line(**d), {"x": X, "y": Y}),
    ],
)
def test_a_model_of_one_argument_gets_its_data_whole(model, data):
    assert ppl.Custom(pyro=model).bind(data).outline.parameters == ["slope"]


@pytest.mark.parametrize(
    ("data", "cause"), [(X, "no observed variable.* for y"), ((X,), "no observed"), (None, r"takes \(x, y\)")]
)
def test_outcomes_that_were_not_given_do_not_become_parameters(data, cause):
    with pytest.raises(ppl.InputError, match=cause):
        ppl.fit(ppl.Custom(pyro=line), data)


def test_a_model_with_no_observed_variable_says_so():
    fit = ppl.fit(ppl.Custom(pyro=lambda: pyro.sample("x", dist.Normal(0, 1))), seed=1)
    assert [note.kind for note in fit.notes] == ["no-data"]
    assert "no observed variable" in repr(fit)


def test_an_observation_may_be_a_plain_number():
    model = ppl.Custom(pyro=lambda: pyro.sample("y", dist.Normal(pyro.sample("x", dist.Normal(0, 1)), 1), obs=5.0))
    assert moments(ppl.fit(model, seed=1), "x") == pytest.approx((2.5, 0.5**0.5), abs=0.02)


def test_a_multinomial_is_vectorised():
    def model(counts):
        pyro.sample("y", dist.Multinomial(12, pyro.sample("p", dist.Dirichlet(torch.ones(3)))), obs=counts)

    fit = ppl.fit(ppl.Custom(pyro=model), torch.tensor([8.0, 4, 0]), seed=1)
    assert fit.problem.pyro_density().vectorised
    np.testing.assert_allclose(fit.summary()["mean"], [9 / 15, 5 / 15, 1 / 15], rtol=0.03)


def test_a_vague_gamma_prior_on_a_precision():
    fit = ppl.fit(observing(lambda t: dist.Normal(0, t**-0.5), [30.0, -10, 20, -40], dist.Gamma(0.001, 0.001)), seed=1)
    assert fit.figures["theta"]["median"] == pytest.approx(stats.gamma.median(2.001, scale=1 / 1500.001), rel=0.03)


def test_svi_with_a_plate_reaches_the_posterior_in_two_threads():
    def fit(seed):
        return ppl.fit(ppl.Custom(pyro=line), (X, Y), engine="pyro-svi", seed=seed)

    with ThreadPoolExecutor(2) as pool:
        for each in pool.map(fit, [1, 2]):
            assert moments(each, "slope") == pytest.approx(SLOPE, abs=0.005)
    assert torch.get_default_dtype() == torch.float32


def in_pymc(declare):
    with pm.Model() as model:
        declare(pm.Normal("theta"))
    return ppl.Custom(pymc=model)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("declare", "cause"),
    [
        (lambda t: pm.Bernoulli("y", logit_p=t, observed=[1, 2, 1]), "'y' is observed as 2 at index 1"),
        (lambda t: pm.Exponential("y", pm.math.exp(t), observed=[1, -0.5]), "'y' is observed as -0.5 at index 1"),
        (lambda t: pm.Normal("y", t, observed=np.array([1, np.nan])), "'y' is observed as nan"),
        (lambda t: pm.Normal("y", t * np.array([1, np.nan]), observed=[1, 2]), "'y' is observed as 2 at index 1"),
        (lambda t: pm.Normal("y", t * X.numpy(), observed=Y.numpy()[:, None]), r"shape|broadcast"),
        (
            lambda t: pm.Normal("y", t, observed=pm.Minibatch(Y.double().numpy(), batch_size=8), total_size=40),
            "Minibatch",
        ),
    ],
)
def test_pymc_models_are_checked_too(declare, cause):
    with pytest.raises(ppl.InputError, match=cause):
        ppl.fit(in_pymc(declare))


def test_a_ready_pymc_model_does_not_ignore_data():
    with pytest.raises(ppl.InputError, match="holds its own data"):
        ppl.fit(in_pymc(lambda t: pm.Normal("y", t, observed=pm.Data("d", [1.0]))), {"d": [9.0]})


def test_a_pymc_model_may_have_initial_values():
    def ordered():
        with pm.Model() as model:
            mu = pm.Normal("mu", shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
            pm.Deterministic("gap", mu[1] - mu[0])
        return model

    comparison = ppl.compare(ppl.Custom(pymc=ordered), engines=["pymc-nuts", "torch-metropolis"], seed=1)
    assert comparison.verdicts == {"pymc-nuts": "reference", "torch-metropolis": "agrees"}
    assert comparison.leading.figures["gap"]["mean"] == pytest.approx(2 / math.sqrt(math.pi), abs=0.03)
    assert comparison.evidence.log_evidence == pytest.approx(math.log(0.5), abs=0.02)

import numpy as np
import pymc as pm
import pyro
import pyro.distributions as dist
import pytest
import torch

import ppl_models as ppl

EFFECT, ERROR = [28.0, 8, -3, 7, -1, 1, 18, 12], [15.0, 10, 16, 11, 9, 11, 10, 18]  # Rubin (1981)


def schools_in_pyro(centred=False, mu_sd=5.0, error=ERROR, tau_family=dist.HalfCauchy):
    def model():
        mu, tau = pyro.sample("mu", dist.Normal(0, mu_sd)), pyro.sample("tau", tau_family(5.0))
        with pyro.plate("school", 8):
            if centred:
                theta = pyro.sample("theta", dist.Normal(mu, tau))
            else:
                theta = pyro.deterministic("theta", mu + tau * pyro.sample("z", dist.Normal(0, 1)), event_dim=0)
            pyro.sample("y", dist.Normal(theta, torch.tensor(error)), obs=torch.tensor(EFFECT))

    return model


def schools_in_pymc(centred=False, observed="y"):
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        theta = (
            pm.Normal("theta", mu, tau, shape=8)
            if centred
            else pm.Deterministic("theta", mu + tau * pm.Normal("z", shape=8))
        )
        pm.Normal(observed, theta, np.array(ERROR), observed=EFFECT)
    return model


def exact_mu():
    """Given tau, the schools are independent normals around mu."""
    tau = np.linspace(0.01, 300, 30_000)[:, None]
    precision = 1 / (np.square(ERROR) + tau**2)
    total, weighted = precision.sum(1) + 1 / 25, precision @ EFFECT
    log_mass = (np.log(precision).sum(1) - np.log(total) + weighted**2 / total - precision @ np.square(EFFECT)) / 2
    return np.average(weighted / total, weights=np.exp(log_mass) / (25 + tau[:, 0] ** 2))


@pytest.mark.parametrize(
    ("slip", "observed", "where"),
    [
        ({"mu_sd": 25.0}, "y", "'mu'"),
        ({"error": np.square(ERROR).tolist()}, "y", "'y'"),
        ({"error": np.square(ERROR).tolist()}, "obs", "the observed variables"),
        ({"tau_family": lambda scale: dist.Cauchy(0, scale)}, "y", "'tau': one allows"),
        ({"centred": True}, "y", "'theta'"),
    ],
)
def test_the_variable_where_two_declarations_part_is_named(slip, observed, where):
    with pytest.raises(ppl.InputError, match=f"part at {where}"):
        ppl.compare(ppl.Custom(pyro=schools_in_pyro(**slip), pymc=schools_in_pymc(observed=observed)))


def test_declarations_that_part_only_where_the_posterior_lies_are_refused():
    def in_pyro():
        pyro.sample("y", dist.Normal(pyro.sample("x", dist.Normal(0, 1)), 0.1), obs=torch.tensor(9.0))

    with pm.Model() as in_pymc:
        pm.Normal("y", pm.math.minimum(pm.Normal("x"), 8), 0.1, observed=9.0)
    with pytest.raises(ppl.InputError, match="part at 'y'"):
        ppl.compare(ppl.Custom(pyro=in_pyro, pymc=in_pymc), engines=["torch-vi"], seed=1)


def test_one_declaration_runs_the_engines_that_it_can():
    x = torch.tensor([[1.0, 0.5], [1, -1], [1, 2]])  # in single precision, as users' tensors are

    def regression(y):
        pyro.sample(
            "y", dist.Normal(x @ pyro.sample("b", dist.Normal(torch.zeros(2), 2).to_event(1)), 1).to_event(1), obs=y
        )

    y = torch.tensor([1.0, 0, 3])
    comparison = ppl.compare(ppl.Custom(pyro=regression), y, seed=1, decision="P(b[1] > 0) >= 0.9")
    covariance = np.linalg.inv((x.T @ x).numpy() + np.eye(2) / 4)
    summary = comparison.leading.summary()
    np.testing.assert_allclose(summary["mean"], covariance @ (x.T @ y).numpy(), atol=0.02)
    np.testing.assert_allclose(summary["sd"], np.sqrt(covariance.diagonal()), rtol=0.03)
    assert "pymc-nuts" not in comparison.verdicts
    assert comparison.verdicts["pyro-svi"] == comparison.verdicts["torch-vi"] == "agrees"
    assert comparison.decisions["compound"].decision == "go"


def test_constrained_variables_have_their_analytic_posteriors():
    def counts():
        outcomes = torch.tensor([0] * 6 + [1] * 4 + [2] * 2)
        pyro.sample(
            "y",
            dist.Categorical(pyro.sample("p", dist.Dirichlet(torch.ones(3)))).expand([12]).to_event(1),
            obs=outcomes,
        )
        pyro.sample("below", dist.Uniform(0, pyro.sample("top", dist.Uniform(1, 3))))

    mean = ppl.fit(ppl.Custom(pyro=counts), seed=1).summary()["mean"]
    np.testing.assert_allclose(mean, [7 / 15, 5 / 15, 3 / 15, 2, 1], rtol=0.03)


def test_a_model_that_branches_on_a_value_is_run_point_by_point():
    def branching():
        x = pyro.sample("x", dist.Normal(0, 1))
        pyro.sample("y", dist.Normal(x if x > -50 else -x, 1), obs=torch.tensor(2.0))

    with pytest.warns(RuntimeWarning, match="point by point"):
        figures = ppl.fit(ppl.Custom(pyro=branching), seed=1, draws=2_000).figures["x"]
    assert (figures["mean"], figures["sd"]) == pytest.approx((1, 0.5**0.5), abs=0.07)


def test_a_discrete_variable_is_refused():
    with pytest.raises(ppl.InputError, match="'coin' is discrete"):
        ppl.fit(ppl.Custom(pyro=lambda: pyro.sample("coin", dist.Bernoulli(0.5))))


@pytest.mark.slow
def test_non_centred_schools_are_trusted(tmp_path):
    comparison = ppl.compare(ppl.Custom(pyro=schools_in_pyro(), pymc=schools_in_pymc(observed="obs")), seed=1)
    assert comparison.reference
    assert comparison.fits["pymc-nuts"].trusted
    assert comparison.leading.figures["mu"]["mean"] == pytest.approx(exact_mu(), abs=0.15)
    assert "theta[7]" in comparison.save(tmp_path).read_text()


@pytest.mark.slow
def test_centred_schools_show_their_trouble():
    model = ppl.Custom(pyro=schools_in_pyro(centred=True), pymc=schools_in_pymc(centred=True))
    with pytest.warns(ppl.UntrustedFitWarning):
        comparison = ppl.compare(model, engines=["pymc-nuts", "torch-metropolis", "torch-vi"], seed=1)
    assert comparison.reference is None
    assert "diverged" in repr(comparison)


@pytest.mark.slow
def test_pymc_alone_gives_its_deterministic_quantities():
    fit = ppl.fit(ppl.Custom(pymc=schools_in_pymc), seed=1)
    assert (fit.engine, fit.trusted) == ("pymc-nuts", True)
    np.testing.assert_allclose(fit.draws["theta[2]"], fit.draws["mu"] + fit.draws["tau"] * fit.draws["z[2]"])

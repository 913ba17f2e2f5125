"""A regression with a known sigma, whose posterior is exactly normal, in both libraries and by hand."""

import numpy as np
import pymc as pm
import pyro
import pyro.distributions as dist
import torch
from scipy import stats

random = np.random.default_rng(4)
X = random.normal(1, 1, 20)
DATA = {"x": X, "y": random.normal(0.5 + X)}


def in_pyro(x, y=None):
    a, b = pyro.sample("a", dist.Normal(0, 1)), pyro.sample("b", dist.Normal(0, 1))
    with pyro.plate("row", len(x)):
        pyro.sample("obs", dist.Normal(a + b * torch.as_tensor(x), 1), obs=torch.as_tensor(y))


def in_pymc(x, y):
    with pm.Model() as model:
        pm.Normal("outcome", pm.Normal("a") + pm.Normal("b") * x, 1, observed=y)
    return model


def posterior(x, y):
    design = np.column_stack([np.ones(len(x)), x])
    covariance = np.linalg.inv(design.T @ design + np.eye(2))
    return stats.multivariate_normal(covariance @ design.T @ np.asarray(y), covariance)


def mean_field_kl():
    covariance = posterior(**DATA).cov
    return -np.log(1 - covariance[0, 1] ** 2 / covariance.diagonal().prod()) / 2


def kl_of(fit):
    """Of the normal with a fit's mean and covariance, from the posterior."""
    true, draws = posterior(**DATA), np.array([fit.draws[name].ravel() for name in "ab"])
    normals = (
        torch.distributions.MultivariateNormal(torch.tensor(mean), torch.tensor(covariance))
        for mean, covariance in ((draws.mean(1), np.cov(draws)), (true.mean, true.cov))
    )
    return float(torch.distributions.kl_divergence(*normals))


def method(stretch=1.0, shift=0.0):
    """Exact, unless a fault is planted."""

    def function(data, draws, seed):
        exact = posterior(**data)
        a, b = (exact.mean + shift + stretch * (exact.rvs(draws, seed) - exact.mean)).T
        return {"a": a, "b": b}

    return function

"""Six posteriors of posteriordb, as Pyro's users write them."""

import pyro
import pyro.distributions as dist
import torch
from torch.distributions import constraints


def flat(name, support=constraints.real, size=()):
    return pyro.sample(name, dist.ImproperUniform(support, (), size))


def eight_schools_noncentered(J, y, sigma):
    mu, tau = pyro.sample("mu", dist.Normal(0, 5)), pyro.sample("tau", dist.HalfCauchy(5))
    with pyro.plate("school", J):
        theta = pyro.deterministic("theta", mu + tau * pyro.sample("z", dist.Normal(0, 1)), event_dim=0)
        pyro.sample("y", dist.Normal(theta, sigma), obs=y)


def kilpisjarvi(x, y, pmualpha, psalpha, pmubeta, psbeta):
    alpha = pyro.sample("alpha", dist.Normal(pmualpha, psalpha))
    beta = pyro.sample("beta", dist.Normal(pmubeta, psbeta))
    sigma = flat("sigma", constraints.positive)
    with pyro.plate("year", len(x)):
        pyro.sample("y", dist.Normal(alpha + beta * x, sigma), obs=y)


def kidscore_interaction(mom_hs, mom_iq, kid_score=None):
    beta, sigma = flat("beta", size=(4,)), pyro.sample("sigma", dist.HalfCauchy(2.5))
    mean = beta[0] + beta[1] * mom_hs + beta[2] * mom_iq + beta[3] * mom_hs * mom_iq
    with pyro.plate("child", len(mom_hs), dim=-1):
        pyro.sample("kid_score", dist.Normal(mean, sigma), obs=kid_score)


def gp_regr(x, y):
    rho = pyro.sample("rho", dist.Gamma(25, 4))
    alpha, sigma = pyro.sample("alpha", dist.HalfNormal(2)), pyro.sample("sigma", dist.HalfNormal(1))
    covariance = alpha**2 * torch.exp(-((x[:, None] - x) ** 2) / (2 * rho**2)) + sigma * torch.eye(len(x))
    pyro.sample("y", dist.MultivariateNormal(torch.zeros(len(x)), covariance), obs=y)


def low_dim_gauss_mix(N, y):
    mu = flat("mu", dist.constraints.ordered_vector, (2,))
    pyro.factor("mu_prior", dist.Normal(0, 2).log_prob(mu).sum())
    with pyro.plate("component", 2):
        sigma = pyro.sample("sigma", dist.HalfNormal(2))
    theta = pyro.sample("theta", dist.Beta(5, 5))
    with pyro.plate("row", N):
        weights = dist.Categorical(torch.stack([theta, 1 - theta]))
        pyro.sample("y", dist.MixtureSameFamily(weights, dist.Normal(mu, sigma)), obs=y)


def arK(K, T, y):
    alpha = pyro.sample("alpha", dist.Normal(0, 10))
    with pyro.plate("lag", K):
        beta = pyro.sample("beta", dist.Normal(0, 10))
    sigma = pyro.sample("sigma", dist.HalfCauchy(2.5))
    lagged = torch.stack([y[K - 1 - k : T - 1 - k] for k in range(K)], -1)
    with pyro.plate("time", T - K):
        pyro.sample("y", dist.Normal(alpha + lagged @ beta, sigma), obs=y[K:])


MODELS = [eight_schools_noncentered, kilpisjarvi, kidscore_interaction, gp_regr, low_dim_gauss_mix, arK]


def as_tensors(data):
    return {
        name: torch.tensor(value, dtype=torch.float32) if isinstance(value, list) else value
        for name, value in data.items()
    }

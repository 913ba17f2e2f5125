"""Counts that follow a latent Gaussian process, in both libraries."""

import numpy as np
import pymc as pm
import pyro
import pyro.distributions as dist
import torch

X = np.linspace(-9, 9, 10)
DATA = {"x": X, "counts": np.random.default_rng(0).poisson(np.exp(3 + 1.3 * np.sin(X / 3))).astype(float)}


def in_pyro(x, counts):
    length, height = pyro.sample("length", dist.Gamma(25, 4)), pyro.sample("height", dist.HalfNormal(2))
    x = torch.tensor(x)
    covariance = height**2 * torch.exp(-((x[:, None] - x) ** 2) / (2 * length**2)) + 1e-8 * torch.eye(len(x))
    rotated = pyro.sample("f_rotated_", dist.Normal(0, 1).expand([len(x)]).to_event(1))
    f = pyro.deterministic("f", torch.linalg.cholesky(covariance) @ rotated)
    pyro.sample("counts", dist.Poisson(f.exp()).to_event(1), obs=torch.tensor(counts))


def in_pymc(x, counts):
    with pm.Model() as model:
        length, height = pm.Gamma("length", 25, 4), pm.HalfNormal("height", 2)
        f = pm.gp.Latent(cov_func=height**2 * pm.gp.cov.ExpQuad(1, length)).prior("f", X=x[:, None], jitter=1e-8)
        pm.Poisson("counts", pm.math.exp(f), observed=counts)
    return model

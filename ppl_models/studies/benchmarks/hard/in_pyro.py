"""The bundled problems' models in Pyro."""

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import as_tensor


def regression(x: np.ndarray, prior_sd: np.ndarray, y: np.ndarray) -> None:
    beta = pyro.sample("beta", dist.Normal(0, as_tensor(prior_sd)).to_event(1))
    pyro.sample("y", dist.Normal(beta @ as_tensor(x).T, 1).to_event(1), obs=as_tensor(y))


def rates(counts: np.ndarray) -> None:
    with pyro.plate("site", len(counts)):
        rate = pyro.sample("rate", dist.Exponential(1))
        pyro.sample("counts", dist.Poisson(rate), obs=as_tensor(counts))


def groups(y: np.ndarray) -> None:
    tau = pyro.sample("tau", dist.HalfNormal(1))
    with pyro.plate("group", len(y)):
        theta = pyro.sample("theta", dist.Normal(0, tau))
        pyro.sample("y", dist.Normal(theta, 1), obs=as_tensor(y))


def locations(y: np.ndarray) -> None:
    with pyro.plate("reading", len(y)):
        location = pyro.sample("location", dist.Cauchy(0, 1))
        pyro.sample("y", dist.Cauchy(location, 1), obs=as_tensor(y))


def square(t: np.ndarray, y: np.ndarray) -> None:
    root, slope = pyro.sample("root", dist.Normal(0.25, 1)), pyro.sample("slope", dist.Normal(0, 1))
    with pyro.plate("row", len(y)):
        pyro.sample("y", dist.Normal(root**2 + slope * as_tensor(t), 1), obs=as_tensor(y))


def shares(counts: np.ndarray) -> None:
    share = pyro.sample("share", dist.Dirichlet(torch.ones(len(counts))))
    pyro.sample("counts", dist.Multinomial(int(counts.sum()), share), obs=as_tensor(counts))

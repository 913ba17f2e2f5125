"""The same six posteriors, as PyMC's users write them."""

import numpy as np
import pymc as pm


def eight_schools_noncentered(J, y, sigma):
    with pm.Model(coords={"school": list("ABCDEFGH")}) as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", dims="school"), dims="school")
        pm.Normal("y", theta, pm.Data("sigma", sigma, dims="school"), observed=y, dims="school")
    return model


def kilpisjarvi(x, y, pmualpha, psalpha, pmubeta, psbeta):
    with pm.Model() as model:
        alpha, beta = pm.Normal("alpha", pmualpha, psalpha), pm.Normal("beta", pmubeta, psbeta)
        pm.Normal("y", alpha + beta * x, pm.HalfFlat("sigma"), observed=y)
    return model


def kidscore_interaction(mom_hs, mom_iq, kid_score):
    with pm.Model() as model:
        x = pm.Data("x", np.column_stack([np.ones(len(mom_hs)), mom_hs, mom_iq, mom_hs * mom_iq]))
        mean = pm.Deterministic("mean", x @ pm.Flat("beta", shape=4))
        pm.Normal("kid_score", mean, pm.HalfCauchy("sigma", 2.5), observed=kid_score)
    return model


def gp_regr(x, y):
    with pm.Model() as model:
        rho, alpha, sigma = pm.Gamma("rho", 25, 4), pm.HalfNormal("alpha", 2), pm.HalfNormal("sigma", 1)
        covariance = alpha**2 * pm.gp.cov.ExpQuad(1, rho)(x[:, None]) + sigma * np.eye(len(x))
        pm.MvNormal("y", np.zeros(len(x)), covariance, observed=y)
    return model


def low_dim_gauss_mix(N, y):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 2, shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
        sigma, theta = pm.HalfNormal("sigma", 2, shape=2), pm.Beta("theta", 5, 5)
        pm.NormalMixture("y", pm.math.stack([theta, 1 - theta]), mu, sigma, observed=y)
    return model


def arK(K, T, y):
    with pm.Model() as model:
        alpha, beta = pm.Normal("alpha", 0, 10), pm.Normal("beta", 0, 10, shape=K)
        lagged = np.column_stack([y[K - 1 - k : T - 1 - k] for k in range(K)])
        pm.Normal("y", alpha + lagged @ beta, pm.HalfCauchy("sigma", 2.5), observed=y[K:])
    return model


def as_arrays(data):
    return {name: np.array(value, float) if isinstance(value, list) else value for name, value in data.items()}

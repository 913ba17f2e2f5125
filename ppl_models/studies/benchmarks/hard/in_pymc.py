"""The bundled problems' models in PyMC."""

import numpy as np
import pymc as pm


def regression(x: np.ndarray, prior_sd: np.ndarray, y: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, prior_sd)
        pm.Normal("y", x @ beta, 1, observed=y)
    return model


def rates(counts: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        rate = pm.Exponential("rate", 1, shape=len(counts))
        pm.Poisson("counts", rate, observed=counts)
    return model


def groups(y: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        tau = pm.HalfNormal("tau", 1)
        theta = pm.Normal("theta", 0, tau, shape=len(y))
        pm.Normal("y", theta, 1, observed=y)
    return model


def locations(y: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        location = pm.Cauchy("location", 0, 1, shape=len(y))
        pm.Cauchy("y", location, 1, observed=y)
    return model


def square(t: np.ndarray, y: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        root, slope = pm.Normal("root", 0.25, 1), pm.Normal("slope", 0, 1)
        pm.Normal("y", root**2 + slope * t, 1, observed=y)
    return model


def shares(counts: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        share = pm.Dirichlet("share", np.ones(len(counts)))
        pm.Multinomial("counts", int(counts.sum()), share, observed=counts)
    return model

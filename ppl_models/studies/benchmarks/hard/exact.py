"""Independent draws from the bundled problems' posteriors: by conjugacy, or by inverting an integral on a fine grid."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.random import Generator
from scipy import integrate, stats

CHAINS, POINTS = 4, 200_001
Draws = dict[str, np.ndarray]  # each (draw, ...)


def draws_of(posterior: Callable[..., Draws], data: Mapping[str, np.ndarray], draws: int, seed: int) -> Draws:
    """Laid out as chains, so that a vector cannot be taken for them."""
    found = posterior(CHAINS * (draws // CHAINS), np.random.default_rng(seed), **data)
    return {name: values.reshape(CHAINS, -1, *values.shape[1:]) for name, values in found.items()}


def _from_grid(grid: np.ndarray, log_density: np.ndarray, count: int, random: Generator) -> np.ndarray:
    mass = integrate.cumulative_trapezoid(np.exp(log_density - log_density.max()), grid, initial=0)
    return np.interp(random.uniform(0, mass[-1], count), mass, grid)


def regression(count: int, random: Generator, x: np.ndarray, prior_sd: np.ndarray, y: np.ndarray) -> Draws:
    scaled = x * prior_sd
    covariance = np.linalg.inv(scaled.T @ scaled + np.eye(len(prior_sd)))
    return {"beta": prior_sd * random.multivariate_normal(covariance @ scaled.T @ y, covariance, count)}


def rates(count: int, random: Generator, counts: np.ndarray) -> Draws:
    return {"rate": random.gamma(1 + counts, 1 / 2, (count, len(counts)))}


def groups(count: int, random: Generator, y: np.ndarray) -> Draws:
    grid = np.linspace(0, 8, POINTS)
    marginal = stats.norm.logpdf(grid) + stats.norm.logpdf(y[:, None], 0, np.hypot(grid, 1)).sum(0)
    tau = _from_grid(grid, marginal, count, random)
    kept = (tau**2 / (1 + tau**2))[:, None]  # of each reading, after shrinking
    return {"tau": tau, "theta": random.normal(kept * y, np.sqrt(kept))}


def locations(count: int, random: Generator, y: np.ndarray) -> Draws:
    angle = np.linspace(-np.pi / 2, np.pi / 2, POINTS)  # whose tangent has the prior
    angles = [_from_grid(angle, stats.cauchy.logpdf(reading, np.tan(angle)), count, random) for reading in y]
    return {"location": np.tan(angles).T}


def square(count: int, random: Generator, t: np.ndarray, y: np.ndarray) -> Draws:
    """The two are independent, since `t` sums to zero."""
    grid, precision = np.linspace(-5, 5, POINTS), 1 + t @ t
    marginal = stats.norm.logpdf(grid, 0.25) + stats.norm.logpdf(y.mean(), grid**2, len(y) ** -0.5)
    slope = random.normal(t @ y / precision, precision**-0.5, count)
    return {"root": _from_grid(grid, marginal, count, random), "slope": slope}


def shares(count: int, random: Generator, counts: np.ndarray) -> Draws:
    return {"share": random.dirichlet(1 + counts, count)}

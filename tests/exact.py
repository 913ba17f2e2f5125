"""Posteriors by numerical integration, sharing no code with the package."""

import numpy as np
from scipy import optimize, stats
from scipy.special import logsumexp


def figures(values, weights):
    """Mean, sd and 95% interval of a marginal on an even grid."""
    mean = weights @ values
    cumulative = np.cumsum(weights) - weights / 2
    return mean, np.sqrt(weights @ (values - mean) ** 2), *np.interp([0.025, 0.975], cumulative, values)


def emax_posterior(dose, response, priors, points=121):
    """A grid over log ed50, log hill and log sigma; e0 and emax are normal given those.

    `priors` holds SciPy distributions, and a number for a known sigma. Returns each parameter's figures, the
    positive ones in logs, and the log evidence.
    """
    dose, y = np.asarray(dose, float), np.asarray(response, float)
    axes, log_priors = {}, []
    for name in ("ed50", "hill", "sigma"):
        if isinstance(priors[name], float):
            axes[name], log_prior = np.log([priors[name]]), np.zeros(1)
        else:
            pure_error = np.sqrt(sum(np.var(y[dose == d]) * np.sum(dose == d) for d in set(dose)) / len(y))
            ends = (pure_error / 3, 3 * y.std()) if name == "sigma" else priors[name].ppf([1e-7, 1 - 1e-7])
            axes[name], step = np.linspace(*np.log(ends), 2 * points if name == "ed50" else points, retstep=True)
            log_prior = priors[name].logpdf(np.exp(axes[name])) + axes[name] + np.log(step)
        log_priors.append(log_prior)
    ed50, hill, sigma = (np.exp(grid) for grid in np.meshgrid(*axes.values(), indexing="ij", sparse=True))
    x = dose ** hill[..., None] / (ed50[..., None] ** hill[..., None] + dose ** hill[..., None])
    (m0, s0), (m1, s1) = ((priors[name].mean(), priors[name].std()) for name in ("e0", "emax"))
    residual = y - m0 - m1 * x
    a, b, c = len(y) / sigma**2 + s0**-2, x.sum(-1) / sigma**2, (x * x).sum(-1) / sigma**2 + s1**-2
    u, v, determinant = residual.sum(-1) / sigma**2, (x * residual).sum(-1) / sigma**2, a * c - b * b
    d0, d1 = (c * u - b * v) / determinant, (a * v - b * u) / determinant
    log_mass = (u * d0 + v * d1 - (residual**2).sum(-1) / sigma**2 - np.log(determinant)) / 2
    log_mass += sum(np.meshgrid(*log_priors, indexing="ij", sparse=True)) - len(y) * np.log(sigma * np.sqrt(2 * np.pi))
    evidence = logsumexp(log_mass)
    weights = np.exp(log_mass - evidence)
    found = {
        name: figures(grid, weights.sum(tuple({0, 1, 2} - {at})))
        for at, (name, grid) in enumerate(axes.items())
        if len(grid) > 1
    }
    held = weights > 1e-8
    for name, centres, variances in (("e0", m0 + d0, c / determinant), ("emax", m1 + d1, a / determinant)):
        found[name] = _mixture_figures(weights[held], centres[held], np.sqrt(variances[held]))
    return found, evidence - np.log(s0 * s1)


def _mixture_figures(weights, centres, sds):
    weights = weights / weights.sum()
    mean = weights @ centres
    sd = np.sqrt(weights @ (sds**2 + (centres - mean) ** 2))

    def quantile(share):
        return optimize.brentq(
            lambda x: weights @ stats.norm.cdf(x, centres, sds) - share, mean - 9 * sd, mean + 9 * sd, xtol=sd / 1e3
        )

    return mean, sd, quantile(0.025), quantile(0.975)


def scipy_priors(fit):
    """The priors that a fit used, from their printed form."""
    families = {
        "normal": stats.norm,
        "lognormal": lambda mean, sd: stats.lognorm(sd, scale=np.exp(mean)),
        "halfnormal": lambda scale: stats.halfnorm(0, scale),
        "student_t": stats.t,
        "uniform": lambda lower, upper: stats.uniform(lower, upper - lower),
    }
    return {
        name: prior if isinstance(prior, float) else families[prior.family](*vars(prior).values())
        for name, prior in getattr(fit, "problem", fit).priors.explicit.items()
    }


def worst_gap(draws, truth):
    """The largest gap from true figures, in default tolerances."""
    gaps = []
    for name, (mean, sd, lower, upper) in truth.items():
        values = np.log(draws[name]) if name in ("ed50", "hill", "sigma") else draws[name]
        ends = np.abs(np.quantile(values, [0.025, 0.975]) - [lower, upper]) / sd / 0.25
        gaps += [abs(values.mean() - mean) / sd / 0.1, abs(np.log(values.std() / sd)) / np.log(1.1), *ends]
    return max(gaps)


def published_truth(case):
    """The parameters of a case in expected.json, in the form above."""
    truth = {}
    for name, row in case["posterior"].items():
        logged = case.get("log_scale", {}).get(name)
        ends = row["lower"], row["upper"]
        truth[name] = (logged["mean"], logged["sd"], *np.log(ends)) if logged else (row["mean"], row["sd"], *ends)
    return truth

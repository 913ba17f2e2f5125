"""The six shapes and their averaged posterior by numerical integration, sharing no code with the package."""

import itertools

import numpy as np
from scipy import special, stats

OWN = {
    "linear": (),
    "emax": ("ed50",),
    "sigmoid-emax": ("ed50", "hill"),
    "exponential": ("delta",),
    "quadratic": ("bend",),
    "beta": ("delta1", "delta2"),
}


def textbook(shape, dose, top, v):
    match shape:
        case "linear":
            return dose
        case "emax":
            return dose / (v["ed50"] + dose)
        case "sigmoid-emax":
            return 1 / (1 + (v["ed50"] / np.maximum(dose, 1e-300)) ** v["hill"]) * (dose > 0)
        case "exponential":
            return np.exp((dose - top) / v["delta"]) - np.exp(-top / v["delta"])
        case "quadratic":
            return dose + v["bend"] * dose**2 / top
        case "beta":
            return (dose / top) ** v["delta1"] * (1.2 - dose / top) ** v["delta2"]


def fraction(shape, dose, top, v, points=4_001):
    """Over its largest size on a fine grid. The doses lie along the last axis."""
    with np.errstate(all="ignore"):
        fine = textbook(shape, np.linspace(0, top, points), top, v)
        return textbook(shape, np.asarray(dose, float), top, v) / np.abs(fine).max(-1, keepdims=True)


def nodes(prior, count, reach=5):
    """Evenly spaced in the prior's normal scores, with their weights."""
    scores = np.linspace(-reach, reach, count)
    return prior.ppf(stats.norm.cdf(scores)), special.softmax(-(scores**2) / 2)


def given_curve(x, likelihood, priors):
    """The log evidence and size's first two moments, for each row of fractions `x` (curve, arm).

    The rule is Gauss-Hermite's around each curve's own mode in e0 and size, which Newton's method finds.
    """
    design = np.stack([np.ones_like(x), x], -1)
    mean, sd = (np.array([getattr(priors[name], each)() for name in ("e0", "size")]) for each in ("mean", "std"))
    mode = np.tile(mean, (len(x), 1))
    for _ in range(40):
        _, slope, curvature = likelihood((design @ mode[..., None])[..., 0])
        hessian = design.mT @ (design * curvature[..., None]) + np.diag(sd**-2.0)
        step = np.linalg.solve(hessian, design.mT @ slope[..., None] - ((mode - mean) / sd**2)[..., None])[..., 0]
        mode = mode + step / np.maximum(np.abs(step / sd).max(1, keepdims=True) * 3, 1)
    root, (points, weights) = np.linalg.cholesky(np.linalg.inv(hessian)), special.roots_hermitenorm(7)
    standard = np.array([*itertools.product(points, points)])
    at = mode[:, None] + standard @ root.mT
    log_mass = likelihood(at @ design.mT)[0] + stats.norm.logpdf(at, mean, sd).sum(-1)
    log_mass += (
        (standard**2).sum(1) / 2 + np.log(np.outer(weights, weights).ravel()) + np.linalg.slogdet(root)[1][:, None]
    )
    share = special.softmax(log_mass, 1)
    return special.logsumexp(log_mass, 1), at, share


def normal(y, se):
    return lambda mean: (stats.norm.logpdf(y, mean, se).sum(-1), (y - mean) / se**2, se**-2.0 + 0 * mean)


def binomial(events, trials):
    def likelihood(logit):
        p = special.expit(logit)
        return stats.binom.logpmf(events, trials, p).sum(-1), events - trials * p, trials * p * (1 - p)

    return likelihood


def averaged(doses, likelihoods, priors, inverse=lambda linear: linear, points=41):
    """Each shape's weight, each active dose's mean effect and its sd, and the log Bayes factor against a flat line.

    `likelihoods` pairs each with the log of its prior weight: one for each value of an unknown sigma.
    """
    evidence, moments = {}, {}
    for shape, own in OWN.items():
        axes = [nodes(priors[name], points if len(own) > 1 else 401) for name in own]
        values = dict(zip(own, (each.reshape(-1, 1) for each in np.meshgrid(*(a for a, _ in axes))), strict=True))
        log_prior = sum(np.log(each.ravel()) for each in np.meshgrid(*(b for _, b in axes)))
        x, logs, sums = np.atleast_2d(fraction(shape, doses, doses.max(), values, 501)), [], []
        for likelihood, log_weight in likelihoods:
            log_mass, at, share = given_curve(x, likelihood, priors)
            effects = inverse(at[..., :1] + at[..., 1:] * x[:, None]) - inverse(at[..., :1])
            logs.append(log_mass + log_prior + log_weight)
            sums.append([(share[..., None] * effects**power).sum(1) for power in (1, 2)])
        evidence[shape] = special.logsumexp(logs)
        moments[shape] = np.einsum("sc,spcd->pd", special.softmax(logs), np.array(sums))
    weights = special.softmax([*evidence.values()])
    first, second = np.tensordot(weights, [*moments.values()], 1)[:, doses > 0]
    level = [given_curve(np.zeros((1, len(doses))), each, priors)[0][0] + weight for each, weight in likelihoods]
    log_factor = special.logsumexp([*evidence.values()], b=1 / len(OWN)) - special.logsumexp(level)
    return dict(zip(OWN, weights, strict=True)), first, np.sqrt(second - first**2), log_factor

"""How often the verdicts are right, on exact draws and on planted faults."""

from collections import Counter

import numpy as np
import pandas as pd
from scipy import signal, stats

import ppl_models as ppl
from comparisons.common import read_flags
from ppl_models.core.elements import as_scalars
from ppl_models.results.quantities import Quantities

CHAINS, DRAWS = 4, 10_000  # the budget of `compare`: an ESS of 40,000


def normal(random, size=1, correlation=0.0):
    """With the same correlation between every two of the quantities."""
    covariance = np.full((size, size), correlation) + (1 - correlation) * np.eye(size)
    return random.standard_normal((CHAINS, DRAWS, size)) @ np.linalg.cholesky(covariance).T


def antithetic(random, size):
    return signal.lfilter([0.75**0.5], [1, 0.5], normal(random, size), axis=1)


def cauchy(random, size):
    return random.standard_cauchy((CHAINS, DRAWS, size))


def horseshoe(random, size):
    return normal(random, size) * np.abs(cauchy(random, size)) * np.abs(cauchy(random, 1))


def counts(random, size):
    return random.poisson(2, (CHAINS, DRAWS, size))


def banana(random, size=2):
    x = normal(random, size)
    x[..., 1] = x[..., 0] ** 2 + 0.5 * x[..., 1]
    return x


def shuffled(random, draws):
    return random.permuted(draws.reshape(-1, draws.shape[-1]), axis=0).reshape(draws.shape)


def student(random, df):
    return random.standard_t(df, (CHAINS, DRAWS, 1)) / stats.t.std(df)


def two_modes(random, share):
    return normal(random) + 8 * (random.random((CHAINS, DRAWS, 1)) < share)


def one_pair(random, size, correlation):
    return np.concatenate([normal(random, 2, correlation), normal(random, size - 2)], -1)


def funnel(random):
    x = normal(random, 2)
    x[..., 1] *= np.exp(x[..., 0])
    return x


def events(random, size, correlation=0.0):
    return normal(random, size, correlation) > 2


def heavy_ridge(random, width):
    x = random.standard_t(3, (CHAINS, DRAWS, 3))
    x[..., 2] = x[..., 0] + x[..., 1] + width * normal(random)[..., 0]
    return x


def with_strays(random):
    return np.where(random.random((CHAINS, DRAWS, 1)) < 0.0005, 1e6, student(random, 4))


EXACT = {
    "normal": normal,
    "correlated": lambda random, size: normal(random, size, 0.9),
    "antithetic": antithetic,
    "Cauchy": cauchy,
    "horseshoe": horseshoe,
    "counts": counts,
}
# The reference, and then the faulty draws.
FAULTS = {
    "correlation 0.99 as −0.99": lambda r: (normal(r, 2, 0.99), normal(r, 2, -0.99)),
    "30 correlations of 0.1 as 0": lambda r: (normal(r, 30, 0.1), normal(r, 30)),
    "one correlation of 0.4 among 100 as 0": lambda r: (one_pair(r, 100, 0.4), normal(r, 100)),
    "a banana shuffled": lambda r: (banana(r), shuffled(r, banana(r))),
    "a banana among 20 shuffled": lambda r: (banana(r, 20), shuffled(r, banana(r, 20))),
    "a funnel shuffled": lambda r: (funnel(r), shuffled(r, funnel(r))),
    "Student-t(4) as a normal": lambda r: (student(r, 4), normal(r)),
    "a normal as Student-t(4)": lambda r: (normal(r), student(r, 4)),
    "a normal clipped at 2 sd": lambda r: (normal(r), normal(r).clip(-2, 2)),
    "a Cauchy 1.5 times as wide": lambda r: (cauchy(r, 1), 1.5 * cauchy(r, 1)),
    "two rare events that go together as independent": lambda r: (events(r, 2, 0.95), events(r, 2)),
    "an event of 0.1% as 0.6%": lambda r: (normal(r) > 3.1, normal(r) > 2.5),
    "a ridge of heavy tails 10 times as wide": lambda r: (heavy_ridge(r, 0.01), heavy_ridge(r, 0.1)),
    "a stray draw in 2,000 among heavy tails": lambda r: (student(r, 4), with_strays(r)),
    "a mode of 2% missed": lambda r: (two_modes(r, 0.02), two_modes(r, 0)),
}


def verdict(reference, other):
    """The draws are exact, so the reference's convergence needs no check."""
    sets = {
        name: ppl.Fit(name, Quantities(as_scalars("x", draws * 1.0)), sampler=False)
        for name, draws in (("reference", reference), ("other", other))
    }
    return ppl.agree(sets).verdicts["other"]


def on_exact_draws(name, size, runs, seed=0):
    random = np.random.default_rng([seed, size])
    return Counter(verdict(EXACT[name](random, size), EXACT[name](random, size)) for _ in range(runs))


def on_a_fault(name, runs, seed=0):
    random = np.random.default_rng(seed)
    return Counter(verdict(*FAULTS[name](random)) for _ in range(runs))


if __name__ == "__main__":
    runs = 5 if read_flags(__doc__).small else 200
    rows = {name: on_a_fault(name, runs // 5) for name in FAULTS}
    for name in EXACT:
        for size in (1, 2, 10, 100):
            rows[f"exact: {size} {name}"] = on_exact_draws(name, size, runs if size < 100 else runs // 5)
    print(pd.DataFrame(rows.values(), list(rows), ["agrees", "inconclusive", "differs"]).fillna(0).astype(int))

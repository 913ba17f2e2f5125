"""Ten small problems, each hard in one way. Their data are simulated, and most have exact draws as the reference."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from ppl_models.core import unknown
from ppl_models.examples import example
from ppl_models.models.custom.spec import Custom
from ppl_models.specs.logistic import Logistic
from ppl_models.studies.benchmarks.case import Case, case_of


def hard_problems(names: Sequence[str] | None = None) -> dict[str, Case]:
    """The bundled problems for `benchmark`, or those that are named. Each can be run by every engine."""
    chosen = [names] if isinstance(names, str) else names or PROBLEMS
    for name in chosen:
        if name not in PROBLEMS:
            raise unknown("bundled problem", name, PROBLEMS)
    return {name: PROBLEMS[name](np.random.default_rng(list(name.encode()))) for name in chosen}


def _declared(name: str, difficulty: str, **data: np.ndarray) -> Case:
    """With the two declarations and the exact draws that go by this name."""
    from ppl_models.studies.benchmarks.hard import exact, in_pymc, in_pyro

    model = Custom(getattr(in_pyro, name), getattr(in_pymc, name))
    return Case(model, data, partial(exact.draws_of, getattr(exact, name), data), difficulty=difficulty)


def _regression(x: np.ndarray, prior_sd: np.ndarray, random: np.random.Generator, difficulty: str) -> Case:
    y = x @ random.normal(0, prior_sd / 2) + random.normal(size=len(x))
    return _declared("regression", difficulty, x=x, prior_sd=prior_sd, y=y)


def correlation(random: np.random.Generator) -> Case:
    x = random.normal(size=(50, 1)) + 0.15 * random.normal(size=(50, 4))
    return _regression(x, np.full(4, 2.0), random, "a Gaussian whose predictors correlate at 0.98")


def scale(random: np.random.Generator) -> Case:
    units, orthogonal = np.logspace(-4, 4, 5), np.linalg.qr(random.normal(size=(50, 5))).Q * 50**0.5
    return _regression(orthogonal * units, 2 / units, random, "independent Gaussians whose sds span eight decades")


def skew(random: np.random.Generator) -> Case:
    return _declared(
        "rates", "rates of rare events, whose logs are skewed", counts=random.poisson(1.0, 4).astype(float)
    )


def ridge(_: np.random.Generator) -> Case:
    analysis = case_of(example("dose_response"))
    difficulty = "an Emax curve, whose height and ed50 trade off along a bend"
    return Case(analysis.model, analysis.data, decision=analysis.decision, difficulty=difficulty)


def funnel(random: np.random.Generator) -> Case:
    y = random.normal(0, np.hypot(0.5, 1), 8)
    return _declared("groups", "eight centred group means, whose sd may be near zero", y=y)


def heavy_tails(random: np.random.Generator) -> Case:
    difficulty = "Cauchy priors with one Cauchy reading each, so tails like a t with 3 degrees of freedom"
    return _declared("locations", difficulty, y=random.uniform(-1, 1, 3))


def two_modes(random: np.random.Generator) -> Case:
    t = np.linspace(-1, 1, 20)
    return _declared("square", "a parameter that is seen only squared", t=t, y=random.normal(1.5**2 + 0.5 * t))


def separation(random: np.random.Generator) -> Case:
    archive = pd.DataFrame({"marker": random.normal(size=20), "age": random.normal(size=20)})
    archive["success"] = (archive["marker"] > 0).astype(int)
    model, candidates = Logistic(outcome="success"), {"new": {"marker": 0.3, "age": 0}}
    difficulty = "a logistic regression in which one predictor separates the outcomes"
    return Case(model, archive, None, candidates, "mean(p) >= 0.6", difficulty=difficulty)


def constraint(random: np.random.Generator) -> Case:
    counts = random.multinomial(200, [0.5, 0.3, 0.15, 0.05]).astype(float)
    return _declared("shares", "four shares that are positive and sum to one", counts=counts)


def dimensions(random: np.random.Generator) -> Case:
    x = random.normal(size=(100, 200)) / 10
    return _regression(x, np.ones(200), random, "a Gaussian of 200 coefficients, from 100 rows")


PROBLEMS: dict[str, Callable[[np.random.Generator], Case]] = {
    make.__name__.replace("_", "-"): make
    for make in (correlation, scale, skew, ridge, funnel, heavy_tails, two_modes, separation, constraint, dimensions)
}

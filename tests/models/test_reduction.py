"""Every backend reads the arms, and not the rows. So a wrong reduction would show in no comparison."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import ppl_models as ppl
from ppl_models.core import NUMPY
from ppl_models.data.rows import single

TRIALS = st.tuples(st.integers(0, 2**32), st.integers(6, 40), st.booleans(), st.booleans())


def trial(seed, rows, covariate, grouped):
    """Unbalanced, so that some arms have one row and some groups lack a dose."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"dose": [0, 1, *random.choice([0, 1, 3, 9], rows - 2)], "y": random.normal(5, 2, rows)})
    frame["site"], frame["age"] = ["a", "b", *random.choice(list("abc"), rows - 2)], np.arange(rows) % 3 * 10.0
    frame["size"], frame["sd"] = random.integers(2, 9, rows), random.uniform(0.5, 2, rows)
    frame["hits"] = random.binomial(frame["size"], 0.5)
    return frame, {"dose": "dose", "covariates": ["age"] if covariate else [], "group": "site" if grouped else None}


def any_mean(rows):
    """Of arms or of rows, with a slope of 0.03 for age. It need be no Emax curve."""
    return np.sin(rows["dose"] + 2 * rows.get("group", 0)) + (0.03 * rows["x"].sum(-1) if "x" in rows else 0)


def encoded(frame, problem):
    sites = {"group": pd.factorize(frame.site, sort=True)[0]} if problem.model.group else {}
    age = frame.age - np.average(frame.age, weights=problem.rows["subjects"][0])
    return {"dose": frame.dose.to_numpy(), **sites} | (
        {"x": age.to_numpy()[:, None]} if problem.model.covariates else {}
    )


@pytest.mark.parametrize("form", [{}, {"se": "sd"}, {"sd": "sd", "n": "size"}], ids=["subjects", "se", "sd and n"])
@settings(max_examples=20)
@given(TRIALS)
def test_normal_arms_and_their_remainder_have_the_rows_likelihood(form, shape):
    frame, keys = trial(*shape)
    problem = ppl.Emax(response="y", parameterisation="centred" if keys["group"] else "auto", **keys, **form).bind(
        frame
    )
    arms, means, sigma = single(problem.observed.arms), any_mean(encoded(frame, problem)), 1.0 if "se" in form else 1.7
    if "n" in form:  # any subjects with these means and sds will do
        rows = zip(frame.y, frame.sd, frame["size"], means, strict=True)
        true = sum(
            stats.norm.logpdf(y + sd * stats.zscore(np.arange(n), ddof=1), mean, sigma).sum() for y, sd, n, mean in rows
        )
    else:
        true = stats.norm.logpdf(frame.y, means, frame.sd if form else sigma).sum()
    of_arms = stats.norm.logpdf(arms["outcome"], any_mean(arms), sigma / np.sqrt(arms["weight"])).sum()
    remainder = problem.family.remainder(NUMPY, arms, {"sigma": sigma, "covariates": np.array([0.03])}.get)
    assert of_arms + remainder == pytest.approx(true)
    assert len(arms["dose"]) == frame.groupby(["dose", "site"] if keys["group"] else "dose").ngroups


@settings(max_examples=20)
@given(TRIALS)
def test_binomial_arms_and_their_remainder_have_the_rows_likelihood(shape):
    frame, keys = trial(*shape)
    problem = ppl.Emax(
        events="hits", trials="size", parameterisation="centred" if keys["group"] else "auto", **keys
    ).bind(frame)
    arms = single(problem.observed.arms)
    true = stats.binom.logpmf(frame.hits, frame["size"], special.expit(any_mean(encoded(frame, problem)))).sum()
    of_arms = stats.binom.logpmf(arms["outcome"], arms["weight"], special.expit(any_mean(arms))).sum()
    assert of_arms + problem.family.remainder(NUMPY, arms, {}.get) == pytest.approx(true)
    assert len(arms["dose"]) == frame.groupby(["dose", *keys["covariates"], *filter(None, [keys["group"]])]).ngroups

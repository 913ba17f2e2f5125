"""The three declarations of each model against SciPy, row by row."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import special, stats

import ppl_models as ppl
from ppl_models.core import Prior
from ppl_models.data.rows import stack
from tests.exact import scipy_priors

random = np.random.default_rng(5)
N = 36
TABLE = pd.DataFrame(
    {
        "dose": np.tile([0, 0.5, 2, 8], N // 4),
        "y": random.normal(1, 1, N),
        "se": random.uniform(0.2, 1, N),
        "size": random.integers(2, 9, N),
        "hit": random.integers(0, 2, N),
        "hits": random.integers(0, 3, N),
        "age": random.normal(50, 8, N),
        "site": np.repeat(["a", "b", "c"], N // 3),
    }
)
COVARIATES = {"covariates": ["age", "site"]}
MODELS = {
    "logistic": ppl.Logistic(outcome="hit", predictors=["age", "y", "site"]),
    "logistic, mixed priors": ppl.Logistic(
        outcome="hits",
        trials="size",
        predictors=["y", "se", "dose", "site"],
        priors={"intercept": "student_t(4, 1, 2)", "y": 0.3, "se": "halfnormal(2)", "dose": "lognormal(-1, 1)"},
    ),
    "subjects": ppl.Emax(dose="dose", response="y"),
    "fixed": ppl.Emax(dose="dose", response="y", priors={"hill": 1, "sigma": 0.7, "e0": 0.5}),
    "covariates": ppl.Emax(dose="dose", response="y", priors={"emax": "student_t(3, 1, 2)"}, **COVARIATES),
    "se": ppl.Emax(dose="dose", response="y", se="se", **COVARIATES),
    "sd and n": ppl.Emax(dose="dose", response="y", sd="se", n="size"),
    "trials": ppl.Emax(dose="dose", events="hits", trials="size"),
    "binary": ppl.Emax(dose="dose", events="hit", **COVARIATES),
    "centred": ppl.Emax(dose="dose", response="y", group="site", parameterisation="centred"),
    "groups": ppl.Emax(dose="dose", response="y", group="site"),
    "non-centred": ppl.Emax(
        dose="dose", events="hit", group="site", varying=["e0", "ed50"], parameterisation="non-centred"
    ),
}


def scipy_log_likelihood(model, v):
    t = TABLE
    levels = sum(v.get(f"site[{level}]", 0) * (t.site == level) for level in "bc")
    if isinstance(model, ppl.Logistic):
        v = v | {"levels": levels}
        linear = levels + sum(v[name] * t[name] for name in model.predictors[:-1])
        logit = v["intercept"] + linear if "intercept" in v else v["centred_intercept"] + linear - linear.mean()
        return stats.binom.logpmf(t[model.outcome], t["size"] if model.trials else 1, special.expit(logit))

    def by_row(name, shared):
        if f"{name}_sd" not in v:
            return shared
        if f"{name}_z[a]" in v:
            return shared + v[f"{name}_sd"] * t.site.map(lambda site: v[f"{name}_z[{site}]"])
        return t.site.map(lambda site: v[f"{name.replace('ed50', 'log_ed50')}[{site}]"])

    e0, emax, ed50 = (by_row("e0", v["e0"]), by_row("emax", v["emax"]), np.exp(by_row("ed50", np.log(v["ed50"]))))
    mean = e0 + emax * t.dose ** v["hill"] / (ed50 ** v["hill"] + t.dose ** v["hill"])
    mean = mean + levels + v.get("age", 0) * (t.age - t.age.mean())
    if model.events:
        return stats.binom.logpmf(t[model.events], t["size"] if model.trials else 1, special.expit(mean))
    if model.sd:  # any subjects with these means and sds will do
        subjects = [y + sd * stats.zscore(np.arange(n), ddof=1) for y, sd, n in zip(t.y, t.se, t["size"], strict=True)]
        return np.array([stats.norm.logpdf(ys, mu, v["sigma"]).sum() for ys, mu in zip(subjects, mean, strict=True)])
    return stats.norm.logpdf(t.y, mean, t.se if model.se else v["sigma"])


def scipy_log_density(problem, values):
    priors = scipy_priors(problem)
    v = {name: prior for name, prior in priors.items() if isinstance(prior, float)}
    v |= dict(zip(problem.outline.parameters, values, strict=True))
    total = scipy_log_likelihood(problem.model, v).sum()
    for name in problem.outline.parameters:
        stem = name.split("[")[0].removeprefix("log_")
        if name in priors:
            total += priors[name].logpdf(v[name])
        elif stem.endswith("_z"):
            total += stats.norm.logpdf(v[name])
        else:
            total += stats.norm.logpdf(v[name], np.log(v[stem]) if stem == "ed50" else v[stem], v[f"{stem}_sd"])
    return total


def log_jacobian(function, point, step=1e-6):
    columns = [(function(point + nudge) - function(point - nudge)) / (2 * step) for nudge in step * np.eye(len(point))]
    return np.linalg.slogdet(np.array(columns))[1]


def of_target(target):
    def column(point):
        return torch.tensor(point)[None, :, None]

    return (lambda z: target.log_density(column(z)).item()), (lambda z: target.constrain(column(z))[0, :, 0].numpy())


def of_pymc(problem):
    model = problem.pymc_model()
    outputs = [model.logp(), *model.replace_rvs_by_values([model[site] for site in problem.outline.sites])]
    function = model.compile_fn(outputs, inputs=model.value_vars, mode="FAST_COMPILE", on_unused_input="ignore")
    shapes = [variable.type.shape for variable in model.value_vars]

    def evaluate(z):
        pieces = np.split(z, np.cumsum([int(np.prod(shape)) for shape in shapes])[:-1])
        return function(
            {v.name: piece.reshape(v.type.shape) for v, piece in zip(model.value_vars, pieces, strict=True)}
        )

    return (lambda z: evaluate(z)[0]), (lambda z: np.hstack(evaluate(z)[1:])[problem.outline.site_order()])


DECLARATIONS = {
    "torch": lambda problem: of_target(problem.target()),
    "torch, along the ridge": lambda problem: of_target(problem.target().rounder or problem.target()),
    "pyro": lambda problem: of_target(problem.pyro_density().target(problem.outline)),
    "pymc": of_pymc,
}


@pytest.mark.parametrize("backend", DECLARATIONS)
@pytest.mark.parametrize("name", MODELS)
def test_the_log_density_is_scipys(name, backend):
    problem = MODELS[name].bind(TABLE)
    density, constrain = DECLARATIONS[backend](problem)
    for point in np.random.default_rng(1).normal(0, 0.4, (3, len(problem.outline.parameters))):
        true = scipy_log_density(problem, constrain(point)) + log_jacobian(constrain, point)
        assert density(point) == pytest.approx(true, abs=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_settled_coordinates_are_exactly_standard_normal(name):
    target = MODELS[name].bind(TABLE).target()
    target = target.rounder or target
    points = torch.as_tensor(np.random.default_rng(1).normal(0, 0.7, (1, target.dimension, 20)))
    settled, others = points[:, : target.settled], points[:, target.settled :]
    marginal = target.for_a_sampler().log_density(others)
    np.testing.assert_allclose(target.log_density(points), marginal - settled.square().sum(1) / 2, atol=1e-7)


@pytest.mark.parametrize("unit", [1, 1e-9, 1e60])
def test_single_precision_moves_a_large_logistic_density_by_next_to_nothing(unit):
    table = ppl.simulate_logistic(50_001, seed=1)
    problem = ppl.Logistic(outcome="success").bind(table.assign(efficacy=unit * (table["efficacy"] + 2000)))
    target = problem.target()
    points = torch.as_tensor(np.random.default_rng(1).normal([[[0], [0.6], [0.1], [-1]]], 0.01, (1, 4, 50)))
    assert (target.rounder.log_density(points) - target.log_density(points)).std() < 1e-3


@pytest.mark.parametrize("name", MODELS)
def test_each_rows_log_likelihood_is_scipys(name):
    problem = MODELS[name].bind(TABLE)
    values = problem.target().constrain(torch.full((1, len(problem.outline.parameters), 1), 0.2).double())
    named = dict(problem.priors) | dict(zip(problem.outline.parameters, values.ravel().tolist(), strict=True))
    named = {name: value for name, value in named.items() if isinstance(value, float)}
    found = problem.row_log_likelihood(values)
    np.testing.assert_allclose(found.ravel(), scipy_log_likelihood(problem.model, named), rtol=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_the_gradient_is_finite_and_right_with_a_dose_of_zero(name):
    target = MODELS[name].bind(TABLE).target()
    for level in (-1.0, 1.0):  # hill below and above 1
        point = torch.full((1, target.dimension, 1), level / 2, dtype=torch.float64, requires_grad=True)
        assert torch.autograd.gradcheck(target.density, point, atol=1e-4)


@pytest.mark.parametrize("backend", DECLARATIONS)
def test_logits_of_a_thousand_do_not_saturate(backend):
    frame = pd.DataFrame({"x": [-1.0, 1, 1], "y": [1, 0, 1]})
    problem = ppl.Logistic(outcome="y", priors={"intercept": 0, "x": "normal(1000, 1)"}).bind(frame)
    density, constrain = DECLARATIONS[backend](problem)
    (slope,) = constrain(np.zeros(1))
    true = -2 * slope + stats.norm.logpdf(slope, 1000) + log_jacobian(constrain, np.zeros(1))
    assert density(np.zeros(1)) == pytest.approx(true, abs=1e-5)


@pytest.mark.parametrize("name", ["logistic", "logistic, mixed priors", "covariates", "se", "trials", "binary"])
def test_padding_in_a_batch_changes_nothing(name):
    problems = [MODELS[name].bind(TABLE.iloc[first:]) for first in (0, 5, 9)]
    batch = problems[0].with_rows(stack([each.rows for each in problems])).target()
    points = torch.randn(3, batch.dimension, 4, generator=torch.Generator().manual_seed(0)).double()
    alone = [problem.target().log_density(some[None]) for problem, some in zip(problems, points, strict=True)]
    torch.testing.assert_close(batch.log_density(points), torch.cat(alone))


@pytest.mark.parametrize("backend", DECLARATIONS)
def test_a_prior_that_a_backend_does_not_declare_is_refused_and_not_taken_for_another(backend):
    @dataclass(frozen=True, repr=False)
    class Laplace(Prior):
        family = "laplace"
        centre: float
        scale: float

    problem = ppl.Logistic(outcome="hit", predictors=["y"], priors={"y": Laplace(0, 1)}).bind(TABLE)
    with pytest.raises(ppl.InputError, match="laplace prior is not declared in"):
        DECLARATIONS[backend](problem)

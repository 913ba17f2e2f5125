"""Formulas against columns made by hand, SciPy's splines and published fits."""

import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, special

import ppl_models as ppl


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(1)
    frame = pd.DataFrame(
        {"a": random.uniform(1, 9, 600), "b": random.normal(size=600), "k": random.integers(0, 4, 600)}
    )
    frame["site name"] = random.choice(["north", "south", "west"], 600)
    return frame.assign(y=1.0 * (random.random(600) < special.expit(np.sin(frame["a"]) + frame["b"] / 2)))


def columns(formula, table, **keys):
    problem = ppl.Logistic(formula=formula, **keys).bind(table)
    return pd.DataFrame(problem.rows["x"][0], columns=problem.mean.encoder.terms)


def test_terms_are_the_columns_that_one_would_make(table):
    a, b, south, west = table["a"], table["b"], *(table["site name"] == each for each in ("south", "west"))
    made = {
        "log(a)": np.log(a), "b": b, "I(a ** 2 / 4 + 1)": a**2 / 4 + 1, "`site name`[south]": south,
        "`site name`[west]": west, "C(pmin(k, 2))[1]": table["k"] == 1, "C(pmin(k, 2))[2]": table["k"] >= 2,
        "log(a):b": np.log(a) * b, "b:`site name`[south]": b * south, "b:`site name`[west]": b * west,
    }  # fmt: skip
    found = columns("y ~ log(a) * b + I(a^2 / 4 + 1) + b * `site name` + C(pmin(k, 2))", table)
    pd.testing.assert_frame_equal(found, pd.DataFrame(made, dtype=float).rename(columns=lambda x: x.replace("`", "")))
    logic = columns("y ~ I(a > 5 & k) + I(`site name` == 'west' | b > 0 & a < 3)", table)
    np.testing.assert_array_equal(logic.T, [(a > 5) & (table["k"] > 0), west | ((b > 0) & (a < 3))])
    slopes = columns("y ~ `site name`:b", table)  # with no slope in common, each level has its own
    np.testing.assert_allclose(slopes.sum(axis=1), b)


@pytest.mark.parametrize("formula", ["C(k) * `site name`", "C(k):`site name`", "C(k) / `site name`"])
def test_every_way_to_cross_categories_has_one_column_a_cell(table, formula):
    x = np.column_stack([np.ones(len(table)), columns(f"y ~ {formula}", table)])
    assert x.shape[1] == np.linalg.matrix_rank(x) == 12


def test_splines_span_scipys(table):
    a = table["a"].to_numpy()
    knots = np.quantile(a, [0, 1 / 3, 2 / 3, 1])
    natural = interpolate.CubicSpline(knots, np.eye(4), bc_type="natural")(a)
    cubic = interpolate.BSpline.design_matrix(a, np.pad(knots, 3, "edge"), 3).toarray()
    for formula, basis in {"ns(a, 3)": natural, "bs(a, df=5)": cubic, "poly(a, 2)": np.vander(a, 3)}.items():
        ours = np.column_stack([np.ones(len(a)), columns(f"y ~ {formula}", table)])
        assert ours.shape == basis.shape
        np.testing.assert_allclose(ours @ np.linalg.lstsq(ours, basis)[0], basis, atol=1e-8)


def test_the_classical_fits_are_the_published_ones(public):
    formula = "low ~ age + lwt + race + smoke + I(ptl > 0) + ht + ui + C(pmin(ftv, 2))"
    found = ppl.baseline(ppl.Logistic(formula=formula, reference={"race": "white"}), public("birthwt"))
    mass = [0.82302, -0.03723, -0.01565, 1.19241, 0.74068, 0.75553, 1.34376, 1.91317, 0.68020, -0.43638, 0.17901]
    np.testing.assert_allclose(found.table["estimate"], mass, atol=1e-5)
    assert found.deviance == pytest.approx(195.5, abs=0.05)
    wells = ppl.baseline(ppl.Logistic(formula="switched ~ I(dist / 100) + arsenic"), public("wells")).table
    assert (abs(wells["estimate"] - [0.003189, -0.900045, 0.461643]) < 0.05 * wells["se"]).all()


def test_a_plain_formula_is_the_list_of_predictors(table):
    models = ppl.Logistic(formula="y ~ a + `site name`"), ppl.Logistic(outcome="y", predictors=["a", "site name"])
    assert models[0].bind(table).priors == models[1].bind(table).priors


def test_default_priors_do_not_flatten_an_interaction_with_a_year():
    random = np.random.default_rng(1)
    frame = pd.DataFrame({"year": random.integers(2000, 2021, 1500), "new": random.integers(0, 2, 1500)})
    frame["y"] = 1.0 * (random.random(1500) < special.expit(0.15 * (frame["year"] - 2010) * frame["new"]))
    model = ppl.Logistic(formula="y ~ year * new")
    estimate, se = ppl.baseline(model, frame).table.loc["year:new"]
    assert ppl.fit(model, frame, seed=1).figures["year:new"]["mean"] == pytest.approx(estimate, abs=0.3 * se)


def test_candidates_give_raw_columns_and_keep_the_datas_knots(table):
    model, rows = ppl.Logistic(formula="y ~ ns(a, 4) + scale(b) * `site name`"), table.iloc[:2]
    problem = model.bind(table, rows.drop(columns=["k", "y"]))
    np.testing.assert_allclose(problem.mean.candidate_matrix, problem.rows["x"][0, :2])
    assert not [name for name in problem.outline.scales if name.startswith("odds_ratio[ns")]
    halves = table.iloc[:300], table.iloc[300:]
    together = ppl.fit_many(model, halves, seed=1, candidates=rows)
    alone = ppl.fit_many(model, halves[1:], seed=2, candidates=rows)
    second = together[together["dataset"] == 1].reset_index()
    assert (abs(second["median"] - alone["median"]) < 0.25 * alone["sd"]).all()


@pytest.mark.parametrize("covariates", ["log(age) * sex", ["log(age)", "sex", "log(age):sex"], "~ sex * log(age)"])
def test_covariates_take_formulas(covariates):
    trial = ppl.simulate_emax(seed=1).assign(age=np.arange(24.0) % 7 + 20, sex=[0, 1, 1] * 8)
    by_hand = trial.assign(log=np.log(trial["age"]), both=np.log(trial["age"]) * trial["sex"])
    model = ppl.Emax(dose="dose", response="response")
    ours = ppl.baseline(model.replace(covariates=covariates), trial)
    theirs = ppl.baseline(model.replace(covariates=["log", "sex", "both"]), by_hand)
    assert ours.deviance == pytest.approx(theirs.deviance)
    assert ours.table.loc["log(age)", "estimate"] == pytest.approx(theirs.table.loc["log", "estimate"], rel=1e-3)


def test_a_covariate_that_is_a_column_stays_one():
    trial = ppl.simulate_emax(seed=1).assign(**{"CD4/CD8": np.arange(24.0) % 5, "CD4": np.arange(24.0) % 7 + 1})
    model = ppl.Emax(dose="dose", response="response", covariates=["CD4/CD8", "log(CD4)"])
    assert model.bind(trial).mean.encoder.terms == ["CD4/CD8", "log(CD4)"]


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ open('made', 'w')", "Unknown function"),
        ("y ~ I(a.tofile('made'))", "Unknown function"),
        ("y ~ bs(a, df=open('made', 'w'))", "in numbers"),
        ("y ~ {[open('made', 'w') for x in a]}", "cannot be read"),
        ("y ~ a^2", r"I\(a\^2\)"),
        ("y ~ a / 100", "inside I"),
        ("y ~ a - 1", "keeps its intercept"),
        ("y ~ a + (1 | k)", "random effects"),
        ("y ~ .", "Name the columns"),
        ("y ~ log(k)", r"log\(k\) has no finite value in row"),
        ("y ~ sqrt(`site name`)", "labels"),
        ("y ~ ns(k, 5)", "4 different values"),
        ("y ~ log(c)", "Unknown column 'c'"),
        ("y ~ (a + b + k)^40", "limit"),
        ("y ~ " + "*".join(f"x{at}" for at in range(40)), "limit"),
        ("log(y) ~ a", "column alone"),
        ("a + b", "one ~"),
    ],
)
def test_bad_formulas_are_refused_and_never_run(table, formula, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ppl.InputError, match=cause):
        ppl.Logistic(formula=formula).bind(table)
    assert not list(tmp_path.iterdir())

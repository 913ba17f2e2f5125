"""The classical fits against published ones: R's glm and nls, drc and DoseFinding."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

import ppl_models as ppl


def test_birthwt_matches_glm(public):
    frame = public("birthwt").assign(ptl=lambda f: f.ptl > 0, ftv=lambda f: f.ftv.clip(upper=2))
    model = ppl.Logistic(
        outcome="low",
        predictors=["age", "lwt", "race", "smoke", "ptl", "ht", "ui", "ftv"],
        reference={"race": "white", "ftv": 0},
    )
    found = ppl.baseline(model, frame)
    published = [0.82302, -0.03723, -0.01565, 1.19241, 0.74068, 0.75553, 1.34376, 1.91317, 0.68020, -0.43638, 0.17901]
    np.testing.assert_allclose(found.table["estimate"], published, atol=1e-5)
    assert (round(found.deviance, 1), found.separated) == (195.5, ())


def test_endometrial_is_separated_by_nv_and_the_rest_matches_glm(public):
    found = ppl.baseline(ppl.Logistic(outcome="HG"), public("endometrial"))
    assert found.separated == (("NV",),)
    published = [[4.30452, 1.63730], [np.nan, np.nan], [-0.04218, 0.04433], [-2.90261, 0.84555]]
    np.testing.assert_allclose(found.table, published, atol=5e-5)


@pytest.mark.parametrize(
    ("name", "dose", "response", "priors", "published", "tolerance"),
    [
        ("ryegrass", "conc", "rootl", {}, [7.79296, -7.31155, 3.05795, 2.98222, 0.5196256], 1e-4),
        ("dnase", "conc", "density", {}, [-0.007897, 2.385136, 4.51499, 0.94111, 0.01981], 1e-4),
        ("ibscovars", "dose", "resp", {"hill": 1}, [0.2171129, 0.3773367, 0.3628365, 0.761], 5e-4),
        ("biom", "dose", "resp", {"hill": 1}, [0.322, 0.746, 0.142], 5e-4),
    ],
)
def test_least_squares_matches_published_fits(public, name, dose, response, priors, published, tolerance):
    frame = public(name).query("Run == 1") if name == "dnase" else public(name)
    model = ppl.Emax(dose=dose, response=response, priors=priors)
    table = ppl.baseline(model, frame).table
    np.testing.assert_allclose(table["estimate"][: len(published)], published, atol=tolerance)
    if name == "ibscovars":
        np.testing.assert_allclose(table["se"][:3], [0.0903, 0.1515, 0.7679], atol=1e-4)
    # With default priors, the posterior sits with the published fit.
    fit = ppl.fit(model, frame, seed=1)
    summary = fit.summary().loc[table.index[: len(published)]]
    assert fit.trusted
    assert ((summary["lower"] < published) & (published < summary["upper"])).all()


def test_least_squares_matches_scipy():
    frame = ppl.simulate_emax(48, seed=2)
    estimate, covariance = optimize.curve_fit(
        lambda d, e0, emax, ed50, hill: e0 + emax * d**hill / (ed50**hill + d**hill),
        frame.dose,
        frame.response,
        [0, 1, 5, 1],
    )
    table = ppl.baseline(ppl.Emax(dose="dose", response="response"), frame).table[:4]
    np.testing.assert_allclose(table, np.column_stack([estimate, np.sqrt(np.diag(covariance))]), rtol=1e-3)


def test_a_straight_line_has_no_least_squares_fit():
    frame = pd.DataFrame({"dose": [0, 1, 2, 3, 4] * 2, "response": [0, 1, 2, 3, 4.1, 0.1, 1.1, 2.1, 3.1, 4.2]})
    assert (
        ppl.baseline(ppl.Emax(dose="dose", response="response", priors={"hill": 1}), frame)
        .table["estimate"][:3]
        .isna()
        .all()
    )


def test_the_archives(example):
    large, small = (example(name) for name in ("go_no_go", "rare_disease"))
    estimate = ppl.baseline(large["model"], large["data"], large["candidates"]).table["estimate"]
    assert estimate["p[Compound 42]"] == pytest.approx(0.385, abs=5e-4)
    assert ppl.baseline(small["model"], small["data"]).separated == (("efficacy", "toxicity"),)


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=2, max_size=12))
def test_one_predictor_separates_exactly_when_the_classes_do_not_overlap(rows):
    frame = pd.DataFrame(rows, columns=["x", "y"])
    if frame.x.nunique() > 1:
        yes, no = frame.x[frame.y], frame.x[~frame.y]
        overlap = yes.min() < no.max() and no.min() < yes.max()
        assert bool(ppl.baseline(ppl.Logistic(outcome="y"), frame).separated) != overlap


def test_one_row_in_many_thousands_decides_separation():
    frame = pd.DataFrame({"x": np.linspace(-1, 1, 20_001)}).assign(y=lambda f: f.x > 0)
    assert ppl.baseline(ppl.Logistic(outcome="y"), frame).separated
    frame.loc[9_997, "y"] = True
    assert not ppl.baseline(ppl.Logistic(outcome="y"), frame).separated

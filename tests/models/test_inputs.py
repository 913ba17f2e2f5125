"""Tables as they come: each gives the clean table's answer, or one message that names the cause."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import ppl_models as ppl

ARCHIVE, TRIAL = ppl.simulate_logistic(40, seed=3), ppl.simulate_emax(seed=3)
LOGISTIC, EMAX = ppl.Logistic(outcome="success"), ppl.Emax(dose="dose", response="response")


def changed(frame, column, row, value):
    return frame.astype({column: object}).assign(**{column: lambda f: f[column].mask(f.index == row, value)})


def draws(model, frame, **options):
    return dict(ppl.fit(model, frame, seed=1, draws=400, check=False, **options).draws)


def same(first, second):
    return first.keys() == second.keys() and all(np.allclose(first[name], second[name]) for name in first)


@pytest.mark.parametrize(
    ("model", "frame", "cause"),
    [
        (LOGISTIC, changed(ARCHIVE, "success", 7, 0.7), r"'success', row 7: 0\.7 is not 0 or 1"),
        (LOGISTIC, ARCHIVE.assign(success=ARCHIVE.success + 1), "2 is not 0 or 1.*success"),
        (LOGISTIC, ARCHIVE.assign(success=ARCHIVE.success.map({0: "cat", 1: "dog"})), "Name the `success` label"),
        (
            LOGISTIC,
            changed(ARCHIVE.assign(success=ARCHIVE.success.map({0: "no", 1: "yes"})), "success", 3, "maybe"),
            "row 3: maybe",
        ),
        (LOGISTIC.replace(success="won"), ARCHIVE.assign(success=["a", "b"] * 20), "'won'"),
        (LOGISTIC, changed(ARCHIVE, "efficacy", 4, None), "'efficacy' has no value in row 4"),
        (LOGISTIC, changed(ARCHIVE, "efficacy", 4, "NA"), "'efficacy' has no value in row 4"),
        (LOGISTIC, changed(ARCHIVE, "efficacy", 4, "<0.1"), "'efficacy', row 4: '<0.1' is not a number"),
        (LOGISTIC, changed(ARCHIVE, "efficacy", 4, np.inf), "row 4: inf is not a finite"),
        (LOGISTIC, ARCHIVE.assign(batch=0.1), "'batch' is constant"),
        (LOGISTIC, ARCHIVE.assign(id=[f"P{n}" for n in range(40)]), "'id'.*identifier"),
        (LOGISTIC, ARCHIVE.assign(id=range(40)), "'id'.*identifier"),
        (LOGISTIC, ARCHIVE.assign(intercept=ARCHIVE.efficacy**2), "'intercept' belongs to"),
        (LOGISTIC, ARCHIVE.set_axis(["a", "a", "b", "success"], axis=1), "More than one column is named 'a'"),
        (LOGISTIC, ARCHIVE[:0], "0 rows"),
        (LOGISTIC.replace(predictors=["efficcy"]), ARCHIVE, "Did you mean 'efficacy'"),
        (LOGISTIC.replace(predictors=["success"]), ARCHIVE, "used twice"),
        (LOGISTIC.replace(priors={"toxcity": 1}), ARCHIVE, "Did you mean 'toxicity'"),
        (EMAX, changed(TRIAL, "dose", 2, -1), "row 2: -1 is not a dose"),
        (EMAX, TRIAL.assign(dose=4), "one dose only"),
        (EMAX, TRIAL.assign(response=0.1), "'response' is constant"),
        (EMAX.replace(se="se"), TRIAL.assign(se=0), "'se', row 0: 0 is not a positive"),
        (EMAX.replace(sd="sd", n="n"), TRIAL.assign(sd=1, n=2.5), "'n', row 0: 2.5 is not a whole"),
        (ppl.Emax(dose="dose", events="k", trials="n"), TRIAL.assign(k=5, n=4), "'k', row 0: 5 is not within"),
        (EMAX.replace(priors={"ed50": "normal(5, 2)"}), TRIAL, "'ed50' is positive"),
        (EMAX.replace(priors={"hill": 0}), TRIAL, "'hill' is positive"),
        (EMAX.replace(se="se", priors={"sigma": 1}), TRIAL.assign(se=1), "'sigma'"),
        (
            EMAX.replace(priors=dict.fromkeys(["e0", "emax", "ed50", "hill", "sigma"], 1)),
            TRIAL,
            "Every parameter is fixed",
        ),
    ],
)
def test_bad_input_is_refused_with_its_cause(model, frame, cause):
    with pytest.raises(ppl.InputError, match=cause):
        ppl.fit(model, frame)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: ppl.Emax(dose="d", respons="r"), "Did you mean 'response'"),
        (lambda: ppl.Emax(dose="d", response="r", sd="s"), "`sd` and `n`"),
        (lambda: ppl.Logistic(outcome="y", trials="n", success=0), "cannot go with counts"),
        (lambda: ppl.fit(LOGISTIC, ARCHIVE, candidates=5), "must be a table"),
        (lambda: ppl.Logistic(), "need 'outcome'"),
        (lambda: ppl.Logistic(outcome="y", priors={"intercept": 0, "centred_intercept": 0}), "not on both"),
        (lambda: ppl.fit(EMAX, TRIAL, engine="torch-iv"), "Did you mean 'torch-vi'"),
        (lambda: ppl.fit(EMAX, TRIAL, seed=-1), "seed"),
        (lambda: ppl.fit(EMAX, TRIAL, burnin=0.5), "Did you mean 'burn_in'"),
        (lambda: ppl.fit(LOGISTIC, ARCHIVE, candidates={"A": {"efficacy": 1}}), "'A'.*no value for 'mechanism'"),
    ],
)
def test_bad_settings_are_refused_with_their_cause(build, cause):
    with pytest.raises(ppl.InputError, match=cause):
        build()


@pytest.mark.parametrize(
    ("labels", "success"),
    [(("No", " yes "), None), ((False, True), None), (("FALSE", "TRUE"), None), ((1, 2), 2), (("lost", "Won"), "won")],
)
def test_two_labels_are_the_same_as_0_and_1(labels, success):
    labelled = ARCHIVE.assign(success=[labels[each] for each in ARCHIVE.success])
    assert same(draws(LOGISTIC.replace(success=success), labelled), draws(LOGISTIC, ARCHIVE))


def test_blanks_matter_only_in_used_columns_and_can_be_dropped():
    model = LOGISTIC.replace(predictors=["efficacy"], drop_incomplete=True)
    holed = changed(changed(ARCHIVE, "efficacy", 4, None), "toxicity", 9, None)
    assert same(draws(model, holed), draws(model, ARCHIVE.drop(4)))
    assert "1 of 40 rows" in {note.kind: note.message for note in ppl.fit(model, holed, seed=1).notes}["rows-dropped"]


def test_a_category_is_its_indicators_and_none_is_a_label():
    arm = np.array(["None", "NA", "high", "high"] * 10)
    messy = ARCHIVE.assign(arm=np.where(np.arange(40) == 2, " HIGH ", arm))
    by_hand = ARCHIVE.assign(**{"arm[high]": arm == "high", "arm[NA]": arm == "NA"})
    assert same(draws(LOGISTIC.replace(reference={"arm": "none"}), messy), draws(LOGISTIC, by_hand))


def test_events_of_trials_are_the_subjects_posterior():
    subjects = ARCHIVE[["mechanism", "success"]]
    arms = subjects.groupby("mechanism", as_index=False).success.agg(success="sum", n="size")
    fits = {
        "subjects": ppl.fit(LOGISTIC, subjects, seed=1),
        "arms": ppl.fit(LOGISTIC.replace(trials="n"), arms, seed=2),
    }
    assert ppl.agree(fits).verdicts["arms"] == "agrees"


def test_means_with_sd_and_n_are_the_subjects_posterior():
    arms = TRIAL.groupby("dose", as_index=False).response.agg(response="mean", sd="std", n="size")
    ours, theirs = EMAX.replace(sd="sd", n="n").bind(arms).target(), EMAX.bind(TRIAL).target()
    points = torch.tensor(np.random.default_rng(0).normal(size=(1, 5, 20)))
    torch.testing.assert_close(ours.constrain(points), theirs.constrain(points))
    torch.testing.assert_close(ours.log_density(points), theirs.log_density(points))


@pytest.mark.parametrize(
    "engine", ["torch-metropolis", "torch-vi", "pyro-svi:mean-field", pytest.param("pymc-nuts", marks=pytest.mark.slow)]
)
def test_default_priors_follow_the_units(engine, untrusted_is_fine):
    plain = ppl.fit(EMAX, TRIAL, engine=engine, seed=1).draws
    moved = ppl.fit(
        EMAX, TRIAL.assign(dose=TRIAL.dose * 1e-9, response=1000 - TRIAL.response), engine=engine, seed=1
    ).draws
    back = {
        "e0": 1000 - moved["e0"],
        "emax": -moved["emax"],
        "ed50": moved["ed50"] * 1e9,
        "hill": moved["hill"],
        "sigma": moved["sigma"],
    }
    for name, values in back.items():
        assert abs(np.median(values) - np.median(plain[name])) < 0.1 * plain[name].std()
        assert np.ptp(np.quantile(values, [0.1, 0.9])) == pytest.approx(
            np.ptp(np.quantile(plain[name], [0.1, 0.9])), rel=0.1
        )


def test_a_predictors_units_change_only_its_coefficient():
    plain, moved = (draws(LOGISTIC, ARCHIVE), draws(LOGISTIC, ARCHIVE.assign(efficacy=1e6 * ARCHIVE.efficacy + 5e8)))
    np.testing.assert_allclose(moved["efficacy"] * 1e6, plain["efficacy"], atol=1e-4)
    np.testing.assert_allclose(moved["toxicity"], plain["toxicity"], atol=1e-4)


UNITS = st.sampled_from([1e-12, 1e-3, 1.0, 1e9])


@st.composite
def awkward(draw):
    doses = draw(st.lists(st.sampled_from([0, 1, 1.0001, 3, 1000]), min_size=1, max_size=8))
    values = np.array(draw(st.lists(st.sampled_from([0, 0, 1, 2, 5]), min_size=len(doses), max_size=len(doses))))
    frame = pd.DataFrame(
        {"dose": np.array(doses) * draw(UNITS), "y": values * draw(UNITS), "k": values, "n": 5, "hit": values > 0}
    )
    frame["se"] = draw(UNITS)
    forms = [
        {"response": "y"},
        {"response": "y", "se": "se"},
        {"response": "y", "sd": "se", "n": "n"},
        {"events": "k", "trials": "n"},
        {"events": "hit"},
    ]
    models = [
        *(ppl.Emax(dose="dose", target_effect=0.3, **form) for form in forms),
        ppl.Logistic(outcome="hit", predictors=["dose", "y"]),
    ]
    return draw(st.sampled_from(models)), frame


@settings(max_examples=60)
@given(awkward(), st.sampled_from(["torch-metropolis", "torch-vi"]))
def test_awkward_tables_end_in_a_fit_or_an_input_error(untrusted_is_fine, problem, engine):
    try:
        fit = ppl.fit(*problem, engine=engine, draws=4_000, seed=1)
    except ppl.InputError:
        return
    assert fit.engine in repr(fit)
    if fit.trusted:
        assert all(np.isfinite(fit.draws[name]).all() for name in fit.parameters)
        assert not fit.summary()[["median", "lower", "upper"]].isna().any(axis=None)

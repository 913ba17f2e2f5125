"""A fit is data."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.reduction import ForkingPickler
from operator import methodcaller

import pandas as pd
import pytest

import ppl_models as ppl
from ppl_models.engines.engine import Engine
from tests.models.test_custom import schools_in_pymc, schools_in_pyro


def copied(result):
    """As another process would get it."""
    return ForkingPickler.loads(ForkingPickler.dumps(result))


@pytest.fixture
def started(monkeypatch):
    """The names of the engines, as each starts."""
    names, start = [], Engine.start
    monkeypatch.setattr(Engine, "start", lambda engine, *rest: names.append(engine.name) or start(engine, *rest))
    return names


@pytest.fixture
def separated():
    """Its posterior follows its prior, so far that only a refit can tell."""
    return ppl.Logistic(outcome="y"), pd.DataFrame({"x": [-2, -1, -0.5, 0.5, 1, 2.0] * 3, "y": [0, 0, 0, 1, 1, 1] * 3})


@pytest.mark.parametrize("engine", ["torch-metropolis", "torch-vi", "pyro-svi", "pymc-nuts"])
def test_a_copy_says_all_that_the_fit_does_without_an_engine(go_no_go, engine, started):
    fit = go_no_go.fits[engine]
    started.clear()
    copy = copied(fit)
    pd.testing.assert_frame_equal(copy.summary(), fit.summary())
    assert (copy.decisions, copy.diagnostics, str(copy)) == (fit.decisions, fit.diagnostics, str(fit))
    assert copy.trusted
    assert "Compound 42" in copy._repr_html_()
    assert started == []


@pytest.mark.slow
def test_a_fit_is_made_in_one_process_and_read_in_another(example, tmp_path):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other:
        sent = other.submit(ppl.fit, **example("dose_response"))
        here = ppl.fit(**example("dose_response"))
        assert other.submit(methodcaller("probability", "ed50 < 10"), here).result() == here.probability("ed50 < 10")
    pd.testing.assert_frame_equal(sent.result().summary(), here.summary())
    assert sent.result().notes == here.notes
    assert "Emax dose-response model" in sent.result().save(tmp_path).read_text(encoding="utf-8")


def test_printing_starts_no_engine_and_says_what_awaits_one(separated, started):
    fit = ppl.fit(*separated, seed=1)
    started.clear()
    assert all("fit.notes" in text for text in (str(fit), repr(fit), fit._repr_html_()))
    assert started == []

    kinds = [note.kind for note in fit.notes]
    assert started
    assert kinds == ["separation"]
    assert "x" in fit.review.following_priors
    assert "fit.notes" not in str(fit)
    started.clear()
    assert copied(fit).notes == fit.notes
    assert started == []


@pytest.mark.parametrize("side", ["pyro", pytest.param("pymc", marks=pytest.mark.slow)])
def test_a_users_own_model_stays_behind_and_its_answers_travel(side, tmp_path, untrusted_is_fine):
    model = ppl.Custom(pyro=schools_in_pyro()) if side == "pyro" else ppl.Custom(pymc=schools_in_pymc())
    fit = ppl.fit(model, engine="torch-vi", decision=ppl.Decision(go="P(mu > 0) >= 0.6"), seed=1, check=False)
    copy = copied(fit)
    assert "theta[0]" in copy.draws
    pd.testing.assert_frame_equal(copy.summary(), fit.summary())
    assert (copy.doubts, copy.decisions, str(copy)) == (fit.doubts, fit.decisions, str(fit))
    assert copy.to_arviz().posterior["theta"].shape[-1] == 8
    assert copy.save(tmp_path).exists()
    assert fit.problem is not None


def test_a_comparison_travels_with_its_verdicts(go_no_go):
    copy = copied(go_no_go)
    assert (copy.verdicts, copy.decisions, str(copy)) == (go_no_go.verdicts, go_no_go.decisions, str(go_no_go))
    pd.testing.assert_frame_equal(copy.gaps(), go_no_go.gaps())

"""Calibration of the user's own model, and studies of their own methods."""

import json
import os
import runpy
import subprocess
import sys
from collections import namedtuple
from functools import partial, update_wrapper

import numpy as np
import pandas as pd
import pymc as pm
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer.autoguide import AutoMultivariateNormal
from scipy import signal, stats

import ppl_models as ppl
from ppl_models.models.custom.outcomes import replaced
from ppl_models.models.custom.simulation import simulate
from ppl_models.studies.fingerprint import fingerprint
from tests import posteriors
from tests.regressions import DATA, in_pymc, in_pyro, method, posterior

MODELS = {"pyro": ppl.Custom(in_pyro), "pymc": ppl.Custom(pymc=in_pymc), "both": ppl.Custom(in_pyro, in_pymc)}


def from_prior(data, draws, seed):
    return dict(zip("ab", np.random.default_rng(seed).normal(size=(2, draws)), strict=True))


@pytest.mark.parametrize("library", ["pyro", pytest.param("pymc", marks=pytest.mark.slow)])
def test_exact_methods_pass_and_planted_faults_fail(library, tmp_path):
    own = {
        "exact": method(),
        "narrow": method(0.6),
        "biased": method(shift=0.15),
        "deaf": from_prior,
        "raising": lambda *_: 1 / 0,
    }
    engines = ["torch-metropolis", "torch-vi", *(ppl.Method(*each) for each in own.items())]
    study = ppl.calibrate(MODELS[library], DATA, engines=engines, trials=200, seed=1)
    assert list(study.verdicts.values()) == [*["calibrated"] * 3, *["not calibrated"] * 3, "failed"]
    deaf = study.table.query("engine == 'deaf'").set_index("quantity")["passed"]
    assert deaf.to_dict() == {"a": True, "b": True, "log-density": False}
    assert "ZeroDivisionError" in study.save(tmp_path).read_text(encoding="utf-8")
    assert json.loads((tmp_path / "results.json").read_text())["engines"]["raising"]["verdict"] == "failed"


@pytest.mark.slow
@pytest.mark.parametrize(("library", "engine"), [("pyro", "torch-hmc"), ("pymc", "torch-hmc"), ("both", "pymc-nuts")])
def test_gradient_samplers_cover_the_truth_in_the_trials_in_which_the_exact_posterior_does(library, engine):
    """On the same trials, which leaves out the 5% of studies that any right engine fails."""
    engines = [engine, ppl.Method("exact", method())]
    study = ppl.calibrate(MODELS[library], DATA, engines=engines, trials=100, ess=400, seed=1)
    coverage = study.table.set_index("engine").filter(like="coverage").dropna()
    np.testing.assert_allclose(coverage.loc[engine], coverage.loc["exact"], atol=0.06)
    assert study.untrusted[engine] == 0


@pytest.mark.slow
def test_a_guide_is_trained_on_each_trials_own_outcomes():
    study = ppl.calibrate(MODELS["pyro"], DATA, engines=[ppl.Guide("mine", AutoMultivariateNormal)], trials=20, seed=1)
    assert study.table["passed"].all()
    assert study.untrusted == {"mine": 0}


@pytest.mark.slow
def test_a_users_model_and_method_give_the_same_results_on_dask():
    from distributed import LocalCluster

    run = partial(
        ppl.calibrate, MODELS["both"], DATA, engines=["torch-vi", ppl.Method("mine", method())], trials=30, seed=1
    )
    with LocalCluster(n_workers=1, threads_per_worker=2, dashboard_address=None, host="127.0.0.1") as cluster:
        assert run(client=cluster.scheduler_address).table.equals(run().table)


@pytest.mark.slow
def test_an_ordered_prior_is_simulated_in_order():
    with pm.Model() as model:
        mu = pm.Normal("mu", shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
        pm.Normal("y", mu, observed=[0.0, 1.0])
    truths, trials = simulate(ppl.Custom(pymc=model).bind(), 2_000, np.random.default_rng(0))
    assert stats.kstest(truths[:, 1, 0], lambda x: stats.norm.cdf(x) ** 2).pvalue > 0.001  # the larger of two normals
    assert stats.kstest((trials.outcomes["y"] - truths[..., 0].numpy()).ravel(), "norm").pvalue > 0.001


@pytest.mark.parametrize("family", [dist.LKJCholesky, dist.LKJ])
def test_correlations_are_simulated_from_their_density(family):
    def model():
        drawn = pyro.sample("r", family(4, 2.0))
        pyro.sample("y", dist.Normal(drawn[1, 0], 1), obs=torch.tensor(0.0))

    drawn = simulate(ppl.Custom(model).bind(), 1_500, np.random.default_rng(0))[0].reshape(-1, 4, 4)
    correlations = drawn if family is dist.LKJ else drawn @ drawn.mT
    for row, column in ((1, 0), (2, 1), (3, 0), (3, 2)):
        assert stats.kstest(correlations[:, row, column], stats.beta(3, 3, -1, 2).cdf).pvalue > 0.001


@pytest.mark.slow
def test_a_single_observation_in_pymc():
    study = ppl.calibrate(pymc_with(lambda: pm.Normal("x")), engines=["laplace"], trials=100, seed=1)
    assert study.verdicts == {"laplace": "calibrated"}


def test_a_sticky_but_exact_method_is_given_longer_runs():
    def sticky(data, draws, seed):
        exact, noise = posterior(**data), np.random.default_rng(seed).normal(size=(2_000 + draws, 2))
        chain = signal.lfilter([(1 - 0.98**2) ** 0.5], [1, -0.98], noise, axis=0)[2_000:]
        return dict(zip("ab", (exact.mean + chain @ np.linalg.cholesky(exact.cov).T).T, strict=True))

    study = ppl.calibrate(MODELS["pyro"], DATA, engines=[ppl.Method("sticky", sticky)], trials=200, seed=1)
    assert (study.verdicts, study.untrusted) == ({"sticky": "calibrated"}, {"sticky": 0})


def pymc_with(extra):
    with pm.Model() as model:
        pm.Normal("y", extra(), observed=1.0)
    return ppl.Custom(pymc=model)


def pyro_with(extra):
    return ppl.Custom(lambda: pyro.sample("y", dist.Normal(extra(), 1), obs=torch.tensor(1.0)))


def with_factor():
    pyro.factor("pull", -((x := pyro.sample("x", dist.Normal(0, 1))) ** 2))
    return x


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (lambda: pymc_with(lambda: pm.Flat("x")), "'x' has an improper prior"),
        (lambda: pymc_with(lambda: pm.Potential("pull", -(pm.Normal("x") ** 2))), "'pull' is a `pm.Potential`"),
        (lambda: pyro_with(lambda: posteriors.flat("x")), "'x' has an improper prior"),
        (lambda: pyro_with(lambda: pyro.sample("x", dist.Normal(0, 1).mask(False))), "'x' has an improper prior"),
        (lambda: pyro_with(with_factor), "'pull' is a `pyro.factor`"),
        (lambda: ppl.Custom(lambda: pyro.sample("x", dist.Normal(0, 1))), "no observed variable"),
    ],
)
def test_a_model_that_cannot_be_simulated_is_refused_with_the_reason(model, reason):
    with pytest.raises(ppl.InputError, match=reason):
        ppl.calibrate(model(), trials=20)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (lambda x, y: in_pyro(x, np.log(y**2)), "No entry of the data has the values"),
        (lambda x, y: in_pyro(np.roll(y, 1), y), "itself computed from the outcomes"),
    ],
)
def test_a_method_is_not_handed_data_of_another_posterior(model, reason):
    with pytest.raises(ppl.InputError, match=reason):
        ppl.calibrate(ppl.Custom(model), DATA, engines=[ppl.Method("mine", method())], trials=20)
    assert ppl.calibrate(ppl.Custom(model), DATA, engines=["laplace"], trials=20, seed=1).table["passed"].all()


def test_simulated_outcomes_come_in_the_users_own_form():
    old, new = {"obs": np.array([1.0, 2])}, {"obs": np.array([0.5, 7])}
    assert replaced({"x": [3, 4], "y": [1, 2], "name": "a"}, old, new) == {"x": [3, 4], "y": [0.5, 7], "name": "a"}
    pair = replaced(namedtuple("Pair", "x y")(3, torch.tensor([[1.0], [2.0]])), old, new)
    assert (pair.x, pair.y.dtype, pair.y.tolist()) == (3, torch.float32, [[0.5], [7]])
    frame = pd.DataFrame({"g": ["a", "b"], "y": [1, 2]}, index=[5, 9])
    pd.testing.assert_frame_equal(replaced(frame, old, new), frame.assign(y=[0.5, 7]))
    assert frame["y"].tolist() == [1, 2]
    assert replaced(np.array([1, 2]), old, {"obs": np.array([4.0, 0])}).dtype == int


TRIAL = ppl.simulate_emax(seed=1)
ARMS = TRIAL.groupby("dose")["response"].agg(["mean", "std", "size"]).reset_index()
CURES = pd.DataFrame({"x": [0, 0, 1, 1, 2, 2], "y": ["ill", "well"] * 3, "count": [9, 3, 6, 6, 2, 8], "site": "a"})
SUBJECTS = CURES.loc[CURES.index.repeat(CURES["count"])].drop(columns="count")
LOGISTIC = ppl.Logistic(outcome="y", predictors=["x"], success="well", where={"site": "a"})


@pytest.mark.parametrize(
    ("model", "table", "design"),
    [
        (ppl.Emax(dose="dose", response="response"), TRIAL, {}),
        (ppl.Emax(dose="dose", response="mean", sd="std", n="size"), ARMS, {"n": 60, "doses": [0, 3, 9]}),
        (LOGISTIC, SUBJECTS, {}),
        (LOGISTIC, SUBJECTS, {"n": 50}),
        (LOGISTIC.replace(weights="count"), CURES, {}),
        (LOGISTIC.replace(weights="count"), CURES, {"n": 50}),
    ],
)
def test_a_method_gets_each_trial_of_a_built_in_model_as_its_table(model, table, design):
    def laplace(data, draws, seed):
        assert set(data) == set(table)
        return ppl.fit(model, data, engine="laplace", draws=4 * draws, seed=seed, check=False)

    logistic, engines = isinstance(model, ppl.Logistic), ["laplace", ppl.Method("mine", laplace)]
    truth = {"intercept": -1, "x": 1} if logistic else {"e0": 0, "emax": 1, "ed50": 3, "hill": 1, "sigma": 0.2}
    study = ppl.design(model, table, truth=truth, engines=engines, trials=20, seed=1, **design)
    found = study.table.query(f"of == '{'x' if logistic else 'sigma'}'").set_index(["engine", "measure"])["value"]
    width = found["laplace", "width"]
    assert study.failures == {}
    assert [found["mine", each] for each in ("bias", "width")] == pytest.approx(
        [found["laplace", "bias"], width], abs=0.03 * width
    )


def test_a_broken_method_costs_only_its_rows_of_a_design(tmp_path):
    engines = [ppl.Method("broken", lambda *_: {"x": np.zeros(200)}), "laplace"]
    study = ppl.design(LOGISTIC, SUBJECTS, truth={"intercept": 0, "x": 1}, engines=engines, trials=20, seed=1)
    assert set(study.table["engine"]) == {"torch-metropolis", "laplace"}
    assert "lacks the model" in study.save(tmp_path).read_text(encoding="utf-8")


def test_a_study_resumes_from_its_own_code_and_from_no_other(tmp_path):
    def run(function, model=MODELS["pyro"], out=tmp_path):
        return ppl.calibrate(model, DATA, engines=[ppl.Method("mine", function)], trials=20, seed=1, out=out).table

    def written():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("chunks/*/*.npz")}

    first, before = run(method()), written()
    assert run(method()).equals(first)
    assert written() == before != {}
    assert run(method(shift=1)).equals(run(method(shift=1), out=None))
    other = ppl.Custom(lambda x, y: in_pyro(2 * x, y))
    assert run(method(), other).equals(run(method(), other, out=None))


SCRIPT = """
import functools, numpy as np, pymc as pm, torch
from scipy import stats
from ppl_models.studies.fingerprint import fingerprint
SCALE, WEIGHTS, NAMES = 1.0, torch.ones(2), {"a", "b", "c"}
class Mine:
    def __init__(self, rate): self.rate = rate
    def __call__(self):
        from helper import inner
        return self.rate * inner(SCALE) + stats.norm.rvs() + WEIGHTS + len(NAMES)
@torch.no_grad()
def outer(mine, power=2): return [np.exp(mine()) ** power for _ in "ab"]
with pm.Model() as model:
    pm.Normal("y", pm.Normal("x", 0, 5), observed=pm.Data("data", [1.5]))
print(fingerprint(functools.partial(outer, Mine(0.1)), model))
"""


@pytest.mark.slow
def test_a_fingerprint_is_the_same_in_another_process_until_anything_that_is_read_changes(tmp_path):
    def printed(script=SCRIPT, inner="x + 1"):
        (tmp_path / "helper.py").write_text(f"def inner(x): return {inner}")
        (tmp_path / "main.py").write_text(script)
        return subprocess.run([sys.executable, "-B", "main.py"], cwd=tmp_path, capture_output=True, check=True).stdout

    assert (first := printed()) == printed("# a comment moves the lines" + SCRIPT)
    assert first != printed(inner="x + 2")


def test_a_fingerprint_follows_wrappers_categories_and_the_environment(monkeypatch):
    class Wrapper(dict):
        pass

    class Scaled:
        def __init__(self, scale):
            update_wrapper(self, from_prior)
            self.scale = scale

    def reading():
        return os.environ["SCALE"]

    def digests(value):
        monkeypatch.setenv("SCALE", value)
        (mapping := Wrapper()).scale = value
        frame = pd.DataFrame({"arm": pd.Categorical(["1", "2"], sorted("12", key=value.__ne__))})
        return [*map(fingerprint, (mapping, Scaled(value), reading, frame, frame["arm"]))]

    assert digests("1") == digests("1")
    assert not set(digests("1")) & set(digests("2"))


def test_a_fingerprint_follows_constants_defaults_objects_and_models(tmp_path, capsys):
    def of(script):
        (tmp_path / "main.py").write_text(script)
        runpy.run_path(tmp_path / "main.py", run_name="__main__")
        return capsys.readouterr().out

    changes = {
        "= 1.0,": "= 2.0,",
        "ones": "zeros",
        "power=2": "power=3",
        "0.1": "0.2",
        "rate *": "rate /",
        "np.exp": "np.log",
    }
    changes |= {"0, 5": "0, 6", "1.5": "2.5", '"c"': '"d"'}
    assert of(SCRIPT) == of(SCRIPT)
    assert len({of(SCRIPT), *(of(SCRIPT.replace(*change)) for change in changes.items())}) == 1 + len(changes)
    assert fingerprint(each for each in ()) != fingerprint(each for each in ())


@pytest.mark.slow
def test_pymcs_own_approximation_is_fitted_to_each_trials_data():
    study = ppl.calibrate(MODELS["pymc"], DATA, engines=["pymc-advi", "laplace"], trials=20, seed=1)
    covered = study.table.pivot(index="quantity", columns="engine", values="coverage_95").loc[["a", "b"]]
    assert study.failures == {}
    assert covered["pymc-advi"].to_numpy() == pytest.approx(covered["laplace"].to_numpy(), abs=0.15)  # which is exact

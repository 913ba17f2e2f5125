import json
import os
import signal
import subprocess
import sys
import threading
import time
import warnings

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from scipy import stats

import ppl_models as ppl
from tests.regressions import DATA, X, in_pymc, in_pyro, mean_field_kl, method, posterior
from tests.report.test_exports import latex_as_text

LINE = ppl.Custom(in_pyro)
TIMES = ["seconds", "compile_seconds"]
ODD = "=50% a_b & <i>θ</i>"


def exact(draws, seed):
    return method()(DATA, draws, seed)


def quick(engines, problem=None, **settings):
    problems = {"line": problem or ppl.Case(LINE, DATA, exact)}
    return ppl.benchmark(problems, engines, **{"seeds": 1, "seed": 1, "isolate": False} | settings)


def sampler_that_misses(data, draws, seed):
    """Its chains mix perfectly, over a posterior that is too narrow."""
    return {name: values.reshape(4, -1) for name, values in method(0.7)(data, 4 * (draws // 4), seed).items()}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    own = {"exact": method(), ODD: method(shift=0.1), "misses": sampler_that_misses, "raising": lambda *_: 1 / 0}
    engines = ["torch-vi", "torch-vi:mean-field", "pymc-nuts", *(ppl.Method(*each) for each in own.items())]
    out = tmp_path_factory.mktemp("benchmark")
    found = quick(engines, (LINE, DATA), seeds=2, out=out)
    found.out = out
    return found


def test_each_method_gets_the_verdict_that_it_deserves(result):
    expected = ["agrees", "differs", "not applicable", "agrees", "differs", "differs", "failed"]
    assert list(result.verdicts["line"]) == expected
    assert list(result.table["seed"]) == [1, 2] * 7
    assert list(result.table["trusted"]) == [verdict == "agrees" for verdict in np.repeat(expected, 2)]
    assert "ZeroDivisionError" in result.table["message"].iloc[-1]
    seconds = result.table.groupby("engine")["seconds"].median()
    assert result.cheapest == {"line": seconds[["torch-vi", "exact"]].idxmin()}
    assert f"cheapest that agrees? {result.cheapest['line']}" in str(result)


def test_the_measures_are_those_of_the_analytic_posterior(result):
    runs, true = result.table.groupby("engine").first(), posterior(**DATA)
    design = np.column_stack([np.ones(len(X)), X])
    evidence = stats.multivariate_normal(cov=design @ design.T + np.eye(len(X))).logpdf(DATA["y"])
    assert result.references.loc["line", "log_evidence"] == pytest.approx(evidence, abs=0.01)
    assert list(runs.loc[["torch-vi", "torch-vi:mean-field"], "kl"]) == pytest.approx([0, mean_field_kl()], abs=0.03)
    assert runs.loc["torch-vi", "elbo"] == pytest.approx(evidence, abs=0.01)
    assert runs.loc[ODD, "marginal_gap"] == pytest.approx(0.1 / true.cov.diagonal().min() ** 0.5 / 0.1, rel=0.1)
    assert runs.loc["torch-vi:mean-field", "joint_gap"] > 1 > runs.loc["exact", "gap"]
    apart = np.sqrt(0.1**2 * np.linalg.inv(true.cov).sum())  # in the posterior's own metric
    assert runs.loc[ODD, "wasserstein"] == pytest.approx(apart * 2 / np.pi, rel=0.15)
    assert runs.loc[ODD, "classifier"] == pytest.approx(stats.norm.cdf(apart / 2), abs=0.04)
    assert runs.loc["exact", "classifier"] == pytest.approx(0.5, abs=0.04)
    assert runs.loc["exact", ["kl", "evaluations", "flips"]].isna().all()


def test_a_diagnostic_that_misses_an_error_is_shown_up(result):
    counts = result.diagnostics
    assert counts.loc["misses", "passed_differs"] == 2
    assert counts.loc["torch-vi:mean-field", "failed_differs"] == counts.loc["torch-vi", "passed_agrees"] == 2
    assert ODD not in counts.index
    assert "catch the errors? No" in str(result)


def test_the_files_hold_the_same_results(result):
    stored = json.loads((result.out / "results.json").read_text(encoding="utf-8"))
    assert [run["verdict"] for run in stored["runs"]] == list(result.table["verdict"])
    read = pd.read_csv(result.out / "benchmark.csv")
    np.testing.assert_allclose(read["gap"], result.table["gap"])
    assert f"'{ODD}" in set(read["engine"])
    assert "<i>" not in (result.out / "report.html").read_text(encoding="utf-8")
    assert (result.out / "figure-seconds.pdf").read_bytes().startswith(b"%PDF")
    assert "<svg" in (result.out / "figure-diagnostics.svg").read_text(encoding="utf-8")
    for fact in ("seeds 1 to 2", f"ppl-models {ppl.__version__}", "core", "0.1 sd for a mean"):
        assert fact in stored["methods"]


def test_the_appendix_compiles(result):
    text = latex_as_text(result.out / "appendix.tex")
    assert "Which method is the cheapest that agrees?" in text
    assert f"{result.table.groupby('engine')['elbo'].median()['torch-vi']:.2f}" in text


@pytest.mark.slow
def test_budgets_and_counts_of_evaluations():
    walk = "torch-metropolis:random-walk"
    engines = [f"{walk}@draws=4096", ppl.Budget(walk, draws=8192), "pyro-svi@steps=5", "pyro-svi@steps=25"]
    runs = quick(engines).table.set_index("engine")
    short, long = (runs.loc[f"{walk}@draws={draws}"] for draws in (4096, 8192))
    assert (short["draws"], long["draws"]) == (4096, 8192)
    assert long["evaluations"] - short["evaluations"] >= 4096
    assert long["gradients"] == short["gradients"] < 4096
    assert runs.loc["pyro-svi@steps=5", "gradients"] < runs.loc["pyro-svi@steps=25", "gradients"]


def test_an_engine_agrees_only_if_it_does_with_every_seed():
    def moody(data, draws, seed):
        return method(shift=0.2 * (seed % 2))(data, draws, seed)

    found = quick([ppl.Method("moody", moody)], seeds=6)
    assert {"agrees", "differs"} <= set(found.table["verdict"])
    assert (found.verdicts.loc["moody", "line"], found.cheapest) == ("differs", {"line": None})


def test_a_flipped_decision_is_reported():
    rule = f"mean(b) >= {posterior(**DATA).mean[1] + 0.1}"
    engines = [ppl.Method("exact", method()), ppl.Method("hopeful", method(shift=0.2))]
    found = quick(engines, ppl.Case(LINE, DATA, exact, decision=rule))
    assert list(found.table["flips"]) == [False, True]
    assert "Did a decision flip? Yes" in str(found)


def test_nothing_agrees_with_a_reference_that_is_not_the_posterior():
    wrong = method(shift=0.15)
    found = quick([ppl.Method("as wrong", wrong)], ppl.Case(LINE, DATA, wrong(DATA, 40_000, 1)))
    assert list(found.table["verdict"]) == ["inconclusive"]
    assert "cannot be trusted" in found.references.loc["line", "objection"]
    assert "Does every problem have a reference? No" in str(found)


def test_an_approximation_is_no_reference():
    found = quick(["laplace"], ppl.Case(LINE, DATA, ppl.fit(LINE, DATA, engine="laplace", seed=1)))
    assert list(found.table["verdict"]) == ["inconclusive"]


def test_a_tolerance_overrides_only_itself():
    case = ppl.Case(LINE, DATA, exact, tolerances={"mean": 0.02})
    found = quick([ppl.Method("nearly", method(shift=0.012))], case, tolerances={"sd": 1.2})
    assert "0.02 sd for a mean, a factor of 1.2" in found.methods
    assert found.table["verdict"][0] != "agrees"


@pytest.mark.slow
def test_a_column_that_only_the_method_reads_and_a_shorter_limit_are_new_runs(tmp_path):
    def reading(data, draws, seed):
        time.sleep(data["pause"][0])
        return {"centred_intercept": np.random.default_rng(seed).normal(data["centre"][0], 0.2, draws)}

    model, engine = ppl.Logistic(outcome="y", predictors=[]), ppl.Budget(ppl.Method("reading", reading), draws=40_000)
    table = pd.DataFrame({"y": [0, 1] * 50, "centre": 0.0, "pause": 0.5})
    found = [quick([engine], (model, table.assign(centre=centre)), out=tmp_path) for centre in (0, 1)]
    found.append(quick([engine], (model, table), out=tmp_path, isolate=True, time_limit=0.01))
    assert [each.table["verdict"][0] for each in found] == ["agrees", "differs", "timed out"]


def test_a_budget_that_its_engine_refuses_is_bad_input():
    with pytest.raises(ppl.InputError, match="chains=0: chains"):
        quick(["torch-metropolis@chains=0"])


def stored(out):
    return {path: path.stat().st_mtime_ns for path in out.glob("chunks/*/*.npz")}


@pytest.mark.slow
def test_only_what_is_new_or_changed_or_failed_runs_again(tmp_path):
    def engines(stretch=1.0):
        return ["laplace", ppl.Method("mine", method(stretch)), ppl.Method("reads", reads)]

    def reads(data, draws, seed):
        return method(shift=float((tmp_path / "shift").read_text()))(data, draws, seed)

    out = tmp_path / "out"
    first, before = quick(engines(), out=out), stored(out)
    assert list(first.table["verdict"]) == ["agrees", "agrees", "failed"]
    (tmp_path / "shift").write_text("0")
    second = quick([*engines(), "torch-vi"], seeds=2, seed=None, out=out)
    assert set(second.table["verdict"]) == {"agrees"}
    assert before.items() <= stored(out).items()
    assert (len(before), len(stored(out))) == (1 + 2, 1 + 8)
    assert list(quick(engines(0.6), out=out).table["verdict"]) == ["agrees", "differs", "agrees"]
    other = {"x": X, "y": DATA["y"] + 1}
    moved = quick(["laplace"], (LINE, other), out=out)
    assert moved.table["elbo"][0] != pytest.approx(first.table["elbo"][0], abs=0.05)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"problems": {}}, "at least one name"),
        ({"problems": [(LINE, DATA)]}, "at least one name"),
        ({"problems": {"mine": "file.toml"}}, "The problem 'mine'.*not a str"),
        ({"problems": {"mine": (ppl.Logistic(outcome="y"), {"x": [1, 2]})}}, "The problem 'mine'.*'y'"),
        ({"engines": ["torch-vl"]}, "torch-vi"),
        ({"engines": ["pyro-svi@step=3"]}, "steps"),
        ({"engines": ["pyro-svi@steps=many"]}, "must be a number"),
        ({"engines": ["laplace@draws=1"]}, "draws"),
        ({"engines": [ppl.Method("a", method()), ppl.Method("a", method(2))]}, "Two of the engines"),
        ({"engines": ["laplace@draws=100@draws=200"]}, "twice"),
        ({"engines": [ppl.Budget(ppl.Method("a", method()), steps=3)]}, "is its `draws`"),
        ({"problems": {"mine": ppl.Case(LINE, DATA, {"a": exact(4_000, 1)["a"]})}}, "lacks the model's b"),
        ({"problems": {"mine": ppl.Case(LINE, DATA, lambda: 1)}}, "'mine'.*draws, seed"),
        ({"seeds": 0}, "seeds"),
        ({"time_limit": -1}, "positive"),
        ({"time_limit": 5, "isolate": False}, "only another process"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(change, words, tmp_path):
    with pytest.raises(ppl.InputError, match=words):
        ppl.benchmark(**{"problems": {"line": (LINE, DATA)}, "out": tmp_path} | change)
    assert not stored(tmp_path)


@pytest.mark.slow
def test_a_crash_or_a_time_limit_costs_one_cell(tmp_path):
    def slow(data, draws, seed):
        while not (tmp_path / "go on").exists():
            time.sleep(0.05)
        return method()(data, draws, seed)

    own = {
        "exits": lambda *_: sys.exit(3),
        "segfaults": lambda *_: os.kill(os.getpid(), signal.SIGSEGV),
        "slow": slow,
        "exact": method(),
    }
    engines, settings = [ppl.Method(*each) for each in own.items()], {"isolate": True, "out": tmp_path / "out"}
    found = quick(engines, time_limit=3, **settings)
    assert list(found.table["verdict"]) == ["failed", "failed", "timed out", "agrees"]
    assert "Segmentation fault" in str(found)
    (tmp_path / "go on").touch()
    assert quick(engines[2:], time_limit=3, **settings).table["verdict"][0] == "timed out"
    assert quick(engines[2:], time_limit=60, **settings).table["verdict"][0] == "agrees"


@pytest.mark.slow
def test_a_method_that_cannot_travel_runs_here():
    lock = threading.Lock()
    locked = ppl.Method("locked", lambda *given: lock and method()(*given))
    with pytest.warns(UserWarning, match="a crash would end"):
        assert list(quick([locked], isolate=True).table["verdict"]) == ["agrees"]
    with pytest.raises(ppl.InputError, match="locked cannot be sent"):
        quick([locked], isolate=True, time_limit=9)


@pytest.mark.slow
def test_the_other_process_sees_the_users_program_as_it_stands(tmp_path, monkeypatch):
    (tmp_path / "knobs.py").write_text(
        "import functools\nSHIFT = 0\n@functools.cache\ndef shift():\n    return SHIFT\n", encoding="utf-8"
    )
    monkeypatch.syspath_prepend(tmp_path)
    import knobs

    knobs.SHIFT = 0.5

    def importing(*given):
        import knobs

        return method(shift=knobs.shift())(*given)

    own = {"importing": importing, "trained": lambda *given: method(shift=pyro.param("shift").item())(*given)}
    with pyro.get_param_store().scope(), warnings.catch_warnings(action="error", category=UserWarning):
        pyro.param("shift", torch.tensor(0.5))
        found = quick([ppl.Method(*each) for each in own.items()], isolate=True, time_limit=60)
    del sys.modules["knobs"]
    assert list(found.table["verdict"]) == ["differs", "differs"]


def test_no_run_starts_from_the_last_ones_training():
    def learning(*given):
        shift = pyro.param("shift", torch.tensor(0.5))
        found = method(shift=shift.item())(*given)
        shift.data.zero_()
        return found

    assert list(quick([ppl.Method("learning", learning)], seeds=2).table["verdict"]) == ["differs", "differs"]
    assert "shift" not in pyro.get_param_store()


@pytest.mark.slow
def test_a_killed_command_resumes_to_the_same_results(command, tmp_path):
    analysis, engines = ppl.example("go_no_go").data.with_name("go_no_go.toml"), "torch-metropolis,torch-vi:mean-field"
    words = ["benchmark", analysis, "--bundled", "skew", "--engines", engines, "--seeds", "3", "--out", tmp_path]
    with subprocess.Popen(
        [sys.executable, "-m", "ppl_models", *words, "--seed", "1"], stderr=subprocess.DEVNULL
    ) as run:
        while len(stored(tmp_path)) < 4:
            assert run.poll() is None
            time.sleep(0.02)
        run.kill()
    kept = stored(tmp_path)
    status, output, _ = command(*words)
    assert (status, command(*words, "--strict")[0]) == (0, 1)
    assert "cheapest that agrees? torch-metropolis" in output
    assert kept.items() < stored(tmp_path).items()

    problems = {"go_no_go": ppl.load(analysis), **ppl.hard_problems(["skew"])}
    unbroken = ppl.benchmark(problems, engines, seeds=3, seed=1, isolate=False).table.drop(columns=TIMES)
    resumed = ppl.benchmark(problems, engines, seeds=3, out=tmp_path).table.drop(columns=TIMES)
    pd.testing.assert_frame_equal(resumed, unbroken)


@pytest.mark.slow
def test_dask_gives_the_same_results_and_a_crash_spares_its_worker():
    from distributed import LocalCluster

    engines = ["laplace", ppl.Method("narrow", method(0.6))]
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        crash = ppl.Method("crash", lambda *_: os._exit(1))
        found = quick([crash, *engines], isolate=True, client=cluster.scheduler_address).table.drop(columns=TIMES)
    assert found["verdict"][0] == "failed"
    pd.testing.assert_frame_equal(found[1:].reset_index(drop=True), quick(engines).table.drop(columns=TIMES))


@pytest.mark.slow
def test_a_model_in_pymc_alone_has_its_compiling_apart():
    runs = quick(["pymc-nuts", "laplace", "pyro-svi"], (ppl.Custom(pymc=in_pymc), DATA)).table
    assert list(runs["verdict"]) == ["agrees", "agrees", "not applicable"]
    assert (runs["compile_seconds"][:2] > 0).all()
    assert runs["gradients"][0] >= runs["draws"][0]


@pytest.mark.slow
def test_the_bundled_problems_have_the_same_posterior_in_pymc():
    names = ["scale", "skew", "heavy-tails", "constraint"]
    found = ppl.benchmark(ppl.hard_problems(names), ["pymc-nuts"], seeds=1, seed=1, isolate=False)
    assert found.references["objection"].isna().all()
    assert found.table["gap"].max() < 1

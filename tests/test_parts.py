"""The shape, the family and the engine that the manual adds, each from its one file and its one line."""

import json
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import ppl_models as ppl
from ppl_models.engines import ENGINES
from ppl_models.families import FAMILIES
from ppl_models.families.named import Distribution, NamedFamily
from ppl_models.shapes import SHAPES
from ppl_models.specs import model_of
from tests.exact import figures, scipy_priors, worst_gap
from tests.models.test_declarations import DECLARATIONS, log_jacobian

ROOT = Path(__file__).parents[1]
MANUAL = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
FILES = re.findall(r"^```py\n# (ppl_models/\S+)\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)
LINES = re.findall(r"^```diff\n@@ In (\w+), in (\S+) @@\n\+ +(.*)\n```", MANUAL, re.MULTILINE)
REGISTRIES = {"SHAPES": SHAPES, "FAMILIES": FAMILIES, "ENGINES": ENGINES}

DOSES = np.repeat([0.0, 1, 2, 4, 8], 12)
random = np.random.default_rng(3)
COUNTS = pd.DataFrame({"dose": DOSES, "y": random.poisson(np.exp(1 + 1.2 * (DOSES / 8) ** 0.6))})
COUNTS["age"], COUNTS["site"] = random.normal(size=len(DOSES)), np.tile(["a", "b", "c"], len(DOSES) // 3)


def with_line(registry, path, line):
    """The text of a registry's file, with the line as its last entry."""
    text = (ROOT / path).read_text(encoding="utf-8")
    end = re.compile(r"^[]}]$", re.MULTILINE).search(text, re.search(rf"^{registry}\b", text, re.MULTILINE).end())
    return f"{text[: end.start()]}    {line}\n{text[end.start() :]}"


class Heavy(NamedFamily):
    def default_priors(self, scale):
        return {"sigma": ppl.HalfNormal(scale), "nu": ppl.LogNormal(1.5, 0.7)}

    def distribution(self, mean, parameter):
        sigma, nu = parameter("sigma"), parameter("nu")
        arguments = {"df": nu, "loc": mean, "scale": sigma}
        return Distribution(
            ("StudentT", arguments), ("StudentT", {"nu": nu, "mu": mean, "sigma": sigma}), ("t", arguments)
        )


@pytest.fixture(autouse=True)
def parts(monkeypatch, tmp_path):
    assert len(FILES) == len(LINES) == 3

    def run(text):
        (tmp_path / "part.py").write_text(text, encoding="utf-8")
        return runpy.run_path(tmp_path / "part.py")

    for path, text in FILES:
        monkeypatch.setitem(sys.modules, path.removesuffix(".py").replace("/", "."), SimpleNamespace(**run(text)))
    for line, (name, live) in zip(LINES, REGISTRIES.items(), strict=True):
        edited = run(with_line(*line))[name]
        (added,) = edited.keys() - live.keys()
        monkeypatch.setitem(live, added, edited[added])


def model(kind="dose-response", family="poisson", **keys):
    shapes = {"shapes": ["power"]} if kind == "dose-response" else {}
    return model_of({"kind": kind, "family": family, "dose": "dose", "response": "y", **shapes, **keys})


def scipy_log_likelihood(stated, v):
    t = COUNTS
    rise = v["size"] * (t.dose / 8) ** v["power"] if "power" in v else v["emax"] * t.dose / (v["ed50"] + t.dose)
    e0 = v["e0"] + (v["e0_sd"] * t.site.map(lambda site: v[f"e0_z[{site}]"]) if stated.group else 0)
    mean = e0 + rise + v.get("age", 0) * (t.age - t.age.mean())
    if stated.family == "normal":
        return stats.norm.logpdf(t.y, mean, v["sigma"]).sum()
    return stats.laplace.logpdf(t.y, mean, v["spread"]).sum()


@pytest.mark.parametrize("backend", DECLARATIONS)
@pytest.mark.parametrize(
    "keys",
    [
        {"family": "normal"},
        {"kind": "emax", "family": "laplace", "priors": {"hill": 1}, "covariates": ["age"]},
        {"family": "laplace", "group": "site", "varying": ["e0"], "parameterisation": "non-centred"},
    ],
    ids=["shape", "family", "both"],
)
def test_every_backend_has_scipys_density(keys, backend):
    problem = model(**keys).bind(COUNTS)
    density, constrain = DECLARATIONS[backend](problem)
    priors, names = scipy_priors(problem), problem.outline.parameters
    for point in np.random.default_rng(1).normal(0, 0.3, (2, len(names))):
        v = dict(zip(names, constrain(point), strict=True))
        true = sum(priors.get(name, stats.norm).logpdf(v[name]) for name in names) + log_jacobian(constrain, point)
        assert density(point) == pytest.approx(true + scipy_log_likelihood(problem.model, v), abs=1e-5)


def test_the_posterior_is_that_of_a_grid_and_the_doses_solve_their_definitions():
    fit = ppl.fit(model(priors={"power": 0.6}, target_effect=3), COUNTS, seed=1)
    axes, priors = {"e0": np.linspace(0, 2, 301), "size": np.linspace(0, 2.5, 301)}, scipy_priors(fit)
    e0, emax = np.meshgrid(*axes.values(), indexing="ij")
    rates = np.exp(e0[..., None] + emax[..., None] * (DOSES / 8) ** 0.6)
    log_mass = stats.poisson.logpmf(COUNTS.y, rates).sum(-1) + priors["e0"].logpdf(e0) + priors["size"].logpdf(emax)
    mass = np.exp(log_mass - log_mass.max())
    truth = {name: figures(axes[name], mass.sum(1 - at) / mass.sum()) for at, name in enumerate(axes)}
    assert worst_gap(fit.draws, truth) < 1

    d = fit.draws
    reached = np.isfinite(d["target_dose"])
    np.testing.assert_allclose(d["effect[8]"], np.exp(d["e0"] + d["size"]) - np.exp(d["e0"]))
    np.testing.assert_allclose((d["ed90_best"] / 8) ** 0.6, 0.9)
    np.testing.assert_array_equal(reached, d["effect[8]"] >= 3)
    np.testing.assert_allclose(
        (np.exp(d["e0"]) * np.expm1(d["size"] * (d["target_dose"] / 8) ** 0.6))[reached], 3, rtol=1e-6
    )


def test_the_checks_of_fit_know_the_family():
    burst = np.random.default_rng(0).gamma(1, size=len(COUNTS))
    wild = COUNTS.assign(y=np.random.default_rng(1).poisson(4 * burst * (1 + DOSES)))

    def misfits(family, frame):
        return "misfit" in [note.kind for note in ppl.fit(model(family=family), frame, seed=1).review.notes_so_far()]

    assert misfits("poisson", wild)
    assert not misfits("poisson", COUNTS)
    assert not misfits("negative-binomial", wild)


def test_tails_without_a_variance_are_neither_a_misfit_nor_a_pass(monkeypatch):
    monkeypatch.setitem(FAMILIES, "heavy", Heavy)
    frame = COUNTS.assign(y=DOSES**0.6 + np.random.default_rng(0).standard_t(3, len(DOSES)))

    def checks(**priors):
        return ppl.fit(model(family="heavy", priors={"power": 0.6} | priors), frame, seed=1).review.predictive

    assert checks(nu=2) == []
    assert {check.failed for check in checks()} == {False}


def test_the_shape_has_its_classical_fit():
    def curve(dose, e0, emax, power):
        return e0 + emax * (dose / 8) ** power

    best, covariance = optimize.curve_fit(curve, DOSES, COUNTS.y, [1, 1, 1], bounds=(0.01, 100))
    found = ppl.baseline(model(family="normal"), COUNTS).table.loc[["e0", "size", "power"]]
    np.testing.assert_allclose(found[["estimate", "se"]].T, [best, np.sqrt(covariance.diagonal())], rtol=1e-3)


def test_the_engine_is_judged_both_ways(example):
    counts = pd.DataFrame({"x": [-1, 0, 1], "events": [3_000, 5_000, 7_000], "trials": 10_000})
    many_rows = ppl.compare(ppl.Logistic(outcome="events", trials="trials"), counts, engines=["at-mode"], seed=1)
    ridge = ppl.compare(**example("dose_response") | {"engines": ["at-mode"]})
    assert (many_rows.verdicts["at-mode"], ridge.verdicts["at-mode"]) == ("agrees", "differs")


@pytest.mark.slow
def test_batches_and_studies_take_all_three(untrusted_is_fine):
    frames = [COUNTS, COUNTS.iloc[7:]]
    together = ppl.fit_many(model(), frames, "at-mode", seed=1).set_index(["dataset", "quantity"])
    for at, frame in enumerate(frames):
        alone = ppl.fit(model(), frame, engine="at-mode", seed=1, check=False).figures["size"]
        assert together.loc[(at, "size"), "mean"] == pytest.approx(alone["mean"], abs=0.15 * alone["sd"])
    narrow = model(
        family="laplace", priors={"e0": "normal(1, 0.5)", "size": "normal(1, 0.5)", "spread": "range(0.5, 2)"}
    )
    study = ppl.calibrate(narrow, COUNTS, engines=["torch-metropolis"], trials=1_000, ess=400, seed=1)
    assert study.calibrated == {"torch-metropolis": True}


@pytest.mark.slow
def test_a_copy_of_the_package_with_those_files_and_lines_runs_them_from_the_command_line(tmp_path):
    shutil.copytree(ROOT / "ppl_models", tmp_path / "ppl_models")
    for path, text in [*FILES, *((path, with_line(registry, path, line)) for registry, path, line in LINES)]:
        (tmp_path / path).write_text(text, encoding="utf-8")
    COUNTS.to_csv(tmp_path / "counts.csv", index=False)

    def results(out, *arguments):
        command = [sys.executable, "-m", "ppl_models", "compare", *arguments, "--out", out]
        subprocess.run(command, cwd=tmp_path, check=True)
        return json.loads((tmp_path / out / "results.json").read_text(encoding="utf-8"))

    stated = [
        "--model",
        "dose-response",
        "--shapes",
        "power",
        "--family",
        "laplace",
        "--dose",
        "dose",
        "--response",
        "y",
        "--seed",
        "1",
    ]
    first = results("first", "counts.csv", *stated, "--engines", "torch-metropolis,pymc-nuts,pyro-svi,at-mode")
    verdicts = {name: each["verdict"] for name, each in first["engines"].items()}
    assert (verdicts["torch-metropolis"], verdicts["pymc-nuts"]) == ("reference", "agrees")
    assert {verdicts["pyro-svi"], verdicts["at-mode"]} <= {"agrees", "differs"}
    assert "Power dose-response model" in (tmp_path / "first" / "report.html").read_text(encoding="utf-8")
    again = results("again", "first/analysis.toml")
    assert again["engines"]["at-mode"]["quantities"] == first["engines"]["at-mode"]["quantities"]

"""The manual's examples, the comparisons and the installed package, each run as a user would."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import ppl_models as ppl
from ppl_models.cli.options import FLAGS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(
        r"^```(python|console|toml)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples(page) and page.stem not in ("validate", "one-compound")],
    ids=lambda page: page.name,
)
def test_the_manuals_examples_run(page, command, tmp_path, monkeypatch, untrusted_is_fine, no_worker):
    """A TOML block whose first line names a file is written to it; a page's Python blocks are one script."""
    monkeypatch.chdir(tmp_path)
    for language, text in examples(page):
        if language == "toml":
            Path(re.match(r"# (\S+\.toml)", text)[1]).write_text(text, encoding="utf-8")
        for line in re.findall(r"^\$ ppl-models (.*)", text.replace("\\\n", ""), re.MULTILINE):
            status, _, errors = command(*shlex.split(line, comments=True))
            assert status == 0, errors
    Path("page.py").write_text(
        "\n".join(text for language, text in examples(page) if language == "python"), encoding="utf-8"
    )
    runpy.run_path("page.py")


def test_the_manual_covers_every_name_and_flag():
    api, flags = ((ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("api.md", "command-line.md"))
    assert [name for name in ppl.__all__ if not (getattr(ppl, name) and f"ppl_models.{name}\n" in api)] == []
    assert [flag for flag in FLAGS if f"`--{flag.replace('_', '-')}" not in flags] == []


def test_every_model_key_has_a_flag():
    assert {*ppl.Logistic.model_fields, *ppl.DoseResponse.model_fields} - set(FLAGS) == {
        "kind",
        "priors",
        "trials",
        "n",
    }  # spelled otherwise


@pytest.mark.slow
@pytest.mark.parametrize(("block", "good", "bad"), [(0, "laplace", "advi"), (1, "full", "diagonal")])
def test_each_user_gets_the_verdicts_that_the_manual_promises_in_under_20_lines(block, good, bad, tmp_path, capsys):
    text = examples(ROOT / "docs" / "validate.md")[block][1]
    assert len([line for line in text.splitlines() if line]) < 20
    (tmp_path / "page.py").write_text(text, encoding="utf-8")
    comparison = runpy.run_path(tmp_path / "page.py")["comparison"]
    assert (comparison.cheapest, comparison.verdicts[bad]) == (good, "differs")
    calibration = capsys.readouterr().out.partition("Calibration")[2]
    assert ("laplace: calibrated" if block == 0 else "full: inconclusive") in calibration


@pytest.mark.slow
def test_the_compound_fares_as_its_page_says(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = examples(ROOT / "docs" / "one-compound.md")
    Path("page.py").write_text("\n".join(text for language, text in blocks if language == "python"), encoding="utf-8")
    page = runpy.run_path("page.py")
    rates, fit = page["rates"].set_index(["engine", "true emax", "measure"])["value"].sort_index(), page["fit"]
    assert abs(page["size"].n - 150) < 3 * page["size"].error
    assert rates["torch-metropolis", 0, "false go rate"] == pytest.approx(0.03, abs=0.025)
    assert rates["torch-metropolis", 0, "false go rate"] < rates["torch-vi", 0, "false go rate"]
    assert rates["torch-metropolis", 0, "expected size"] == pytest.approx(120, abs=6)
    assert page["look"].probabilities["go"] == pytest.approx(1 / 3, abs=0.06)
    assert fit.decisions["compound"].decision == "go"
    assert [page["nearly_as_good"][dose] for dose in (50, 75)] == pytest.approx([0.3, 0.8], abs=0.04)
    assert (fit.assurance(75, 100), page["next_trial"].n) == pytest.approx((0.7, 350), rel=0.08)
    outputs = [command(*shlex.split(line)[2:]) for line in blocks[-1][1].splitlines()]
    assert [status for status, _, _ in outputs] == [0, 0, 0]
    assert str(page["next_trial"]) in outputs[-1][1]


def test_a_new_model_takes_under_60_lines():
    assert 10 < sum(text.count("\n") for _, text in examples(ROOT / "docs" / "own-model.md")) < 60


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["go_no_go", "rare_disease", "separation", "dose_response", "encoder", "approximations", "averaging"]
)
def test_each_comparison_runs_at_a_small_size(name, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, "--small", "--out", str(tmp_path)])
    runpy.run_module(f"comparisons.{name}", run_name="__main__")
    assert re.search(r"\d\.\d\d", capsys.readouterr().out)
    assert (tmp_path / f"{name}.png").stat().st_size > 10_000


@pytest.mark.slow
def test_the_comparison_of_methods_finds_at_a_small_size_what_the_manual_says(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["methods", "--small", "--out", str(tmp_path)])
    runpy.run_module("comparisons.methods", run_name="__main__")
    matrix = (tmp_path / "methods" / "table-verdicts.csv").read_text().split()
    assert matrix == ["engine,correlation,ridge", "torch-metropolis,agrees,agrees", "laplace,agrees,differs"]


@pytest.mark.slow
def test_on_an_umbrella_the_average_covers_better_and_errs_less_than_emax():
    from comparisons.averaging import measures, study

    averaged, alone = map(measures, study("beta", 40).values())
    assert averaged["coverage"] > 0.85 > alone["coverage"]
    assert averaged["error"] < 0.7 * alone["error"]


@pytest.mark.slow
def test_the_benchmark_runs_at_a_small_size(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["speed", "--small", "sampling", "vi", "batches", "calibration"])
    runpy.run_module("comparisons.speed", run_name="__main__")
    assert "peak GB" in capsys.readouterr().out


@pytest.mark.slow
def test_a_wheel_by_uv_and_a_git_url_by_pip_each_run_an_example_in_a_clean_environment(tmp_path):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
    run(sys.executable, "-m", "venv", "clean")
    programs = tmp_path / "clean" / "bin"
    pip, uv = (
        [programs / "pip", "install"],
        [sys.executable, "-m", "uv", "pip", "install", "--python", programs / "python"],
    )
    for installer, source, job in ((uv, next(tmp_path.glob("*.whl")), "compare"), (pip, f"git+{ROOT.as_uri()}", "fit")):
        run(*installer, "--quiet", source)
        run(programs / "ppl-models", "example", "go_no_go")
        output = run(programs / "ppl-models", job, "go_no_go.toml", "--out", job)
        assert "Compound 42: no-go" in output
        assert "failed" not in output
        assert (tmp_path / job / "report.html").stat().st_size > 50_000
        assert list(tmp_path.glob("clean/lib/*/site-packages/ppl_models/py.typed"))
        assert not list(tmp_path.glob("clean/lib/*/site-packages/comparisons"))
        run(programs / "pip", "uninstall", "--quiet", "--yes", "ppl-models")

import json
import subprocess
import sys

import arviz
import pandas as pd
import pytest

import ppl_models as ppl

QUICK = ["--engines", "torch-vi:mean-field"]


def results(folder):
    found = json.loads((folder / "results.json").read_text(), parse_constant=pytest.fail)
    return found | {"engines": {name: row | {"seconds": None} for name, row in found["engines"].items()}}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def analysis(command, tmp_path):
    assert command("example", "go_no_go", "--out", tmp_path)[0] == 0
    return tmp_path / "go_no_go.toml"


def test_compare_writes_results_that_its_analysis_file_repeats(command, analysis, tmp_path):
    status, output, errors = command("compare", analysis, "--out", tmp_path / "a", *QUICK)
    assert status == 0
    assert "Compound 42: no-go" in output
    assert "taking" in errors
    found = results(tmp_path / "a")
    assert (found["format"], found["reference"], found["notes"]) == (1, "torch-metropolis", [])
    assert found["decisions"] == {
        "Compound 42": {"decision": "no-go", "value": pytest.approx(0.414, abs=0.005), "reason": None}
    }
    row = found["engines"]["torch-vi:mean-field"]
    assert (row["verdict"], row["trusted"], row["diagnostics"]["r_hat"]) == ("differs", False, None)
    assert set(row["quantities"]["efficacy"]) == {"mean", "sd", "median", "lower", "upper"}
    stored = arviz.from_netcdf(tmp_path / "a" / row["draws_file"])
    assert stored.posterior["efficacy"].mean() == pytest.approx(row["quantities"]["efficacy"]["mean"])

    assert command("compare", tmp_path / "a" / "analysis.toml", "--out", tmp_path / "b", "--strict")[0] == 1
    assert results(tmp_path / "b") == found


def test_flags_python_and_the_file_they_write_all_agree(command, tmp_path):
    frame = ppl.simulate_emax(48, seed=1).assign(site=[3, 7] * 24)
    frame.to_csv(tmp_path / "trial.csv", sep=";", decimal=",", index=False)
    flags = [
        "--model",
        "emax",
        "--dose",
        "dose",
        "--response",
        "response",
        "--covariates",
        "site",
        "--reference",
        "site=7",
    ]
    flags += ["--prior", "ed50=range(1, 25)", "--prior", "hill=1", "--effects-at", "3", "--target-effect", "0.5"]
    flags += ["--go", "P(ed50 < 20) >= 0.8", "--better", "higher", "--seed", "4"]
    assert command("fit", tmp_path / "trial.csv", "--out", tmp_path / "flags", *flags)[0] == 0

    settings = {"covariates": ["site"], "reference": {"site": 7}, "effects_at": [3], "target_effect": 0.5}
    model = ppl.Emax(dose="dose", response="response", priors={"ed50": ppl.Range(1, 25), "hill": 1}, **settings)
    ppl.fit(model, frame, decision={"go": "P(ed50 < 20) >= 0.8", "better": "higher"}, seed=4).save(tmp_path / "python")
    assert command("fit", tmp_path / "python" / "analysis.toml", "--out", tmp_path / "again")[0] == 0
    assert results(tmp_path / "flags") == results(tmp_path / "python") == results(tmp_path / "again")
    assert len(ppl.load(tmp_path / "flags" / "analysis.toml").model.priors) == 6


def test_a_file_of_candidates_is_ranked(command, analysis, tmp_path):
    rows = "\n".join(f"C{n};{n / 2:.1f};1;0".replace(".", ",") for n in (0, 3, -2, 1, -4))
    (tmp_path / "new.csv").write_text(f"Compound;Efficacy;mechanism;toxicity\n{rows}\n")
    output = command("fit", analysis, "--candidates", tmp_path / "new.csv", "--out", tmp_path / "out")[1]
    assert output.index("1. C3") < output.index("3. C0") < output.index("5. C-4")


def test_candidates_by_flag_and_the_priors_page(command, analysis, tmp_path):
    assert (
        "A: 1: go"
        in command(
            "fit", analysis, "--candidate", "A: 1:efficacy=2, mechanism=0, toxicity=0", "--out", tmp_path / "out"
        )[1]
    )
    assert "normal(-2, 0.5)" in command("priors", analysis, "--out", tmp_path / "out")[1]
    assert {"priors.html", "report.html"} <= set(contents(tmp_path / "out"))


@pytest.mark.parametrize(
    ("edit", "flags", "cause"),
    [
        (("[decision]", "[decisions]"), [], "Did you mean 'decision'"),
        (("outcome =", "outcom ="), [], "Did you mean 'outcome'"),
        (("go =", "goo ="), [], "Did you mean 'go'"),
        (("data =", "format = 2\ndata ="), [], "Upgrade"),
        (("data =", "data = ="), [], "not valid TOML"),
        (("data =", "engines = 5\ndata ="), [], "must list"),
        (("data =", "options = {seed = 1}\ndata ="), [], "key of its own"),
        (("archive_250", "archive"), [], "No such file"),
        (("efficacy = 1.8", 'efficacy = "high"'), [], "'Compound 42'.*'high'"),
        (("", ""), ["--engines", "nuts"], "engine 'nuts'"),
        (("", ""), ["--tolerance", "sd=0.1"], "greater than 1"),
        (("", ""), ["--dose", "efficacy"], "key 'dose'"),
    ],
)
def test_bad_input_gets_one_message_before_any_engine_runs(command, analysis, tmp_path, edit, flags, cause):
    analysis.write_text(analysis.read_text().replace(*edit))
    status, output, errors = command("compare", analysis, "--out", tmp_path / "out", *flags)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert pytest.RaisesExc(ValueError, match=cause).matches(ValueError(errors))


def test_no_run_overwrites_its_input_or_a_file_that_it_did_not_write(command, analysis, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "report.html").write_text("mine")
    assert "was not written by" in command("fit", analysis, "--out", out)[2]
    (out / "report.html").rename(out / "notes.txt")
    assert command("compare", analysis, "--out", out, *QUICK)[0] == 0
    assert "their own input" in command("fit", out / "analysis.toml", "--out", out)[2]

    assert command("fit", analysis, "--out", out)[0] == 0
    assert ("notes.txt" in contents(out), "torch-vi-mean-field.nc" in contents(out)) == (True, False)
    (out / "analysis.toml").write_text("# my edits")
    assert "has been edited" in command("fit", analysis, "--out", out)[2]
    analysis.write_text("# my edits")
    assert "already exists" in command("example", "go_no_go", "--out", tmp_path)[2]


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_a_broken_run_leaves_the_earlier_results_whole(command, analysis, tmp_path, monkeypatch, error):
    def broken(*_):
        raise error

    command("fit", analysis, "--out", tmp_path / "out")
    before = contents(tmp_path / "out")
    monkeypatch.setattr("ppl_models.files.netcdf.write_draws", broken)
    assert command("fit", analysis, "--out", tmp_path / "out")[0] != 0
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize("name", ["dose_response", "glycopyrronium", "migraine", "rare_disease"])
def test_every_example_is_listed_and_trusted(command, example, name):
    assert name in command("example")[1]
    assert ppl.fit(**example(name)).trusted


def test_help_and_input_errors_do_not_import_a_backend(analysis, tmp_path):
    script = f"""
import sys
from ppl_models.cli import main
for arguments in (["--help"], ["compare", {str(analysis)!r}, "--out", {str(tmp_path / "out")!r}, "--prior", "age=1"]):
    try:
        main(arguments)
    except SystemExit as stop:
        print("loaded", stop.code, sorted({{"pandas", "torch", "pyro", "pymc"}} & set(sys.modules)))
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output.splitlines()[-2:] == ["loaded 0 []", "loaded 2 ['pandas']"]


def test_data_and_candidates_can_share_a_workbook(command, tmp_path):
    archive = ppl.simulate_logistic(seed=1)
    with pd.ExcelWriter(book := tmp_path / "book.xlsx") as writer:
        archive.to_excel(writer, sheet_name="Archive", index=False)
        archive.iloc[:1, :3].assign(name="X").to_excel(writer, sheet_name="New", index=False)
    flags = [
        "fit",
        book,
        "--model",
        "logistic",
        "--outcome",
        "success",
        "--candidates",
        book,
        "--out",
        tmp_path / "out",
    ]
    assert "--candidates-sheet" in command(*flags)[2]
    assert command(*flags, "--candidates-sheet", "New")[0] == 0


def test_a_saved_frame_keeps_its_incomplete_rows_and_its_order_of_levels(tmp_path):
    frame = ppl.simulate_logistic(60, seed=1).assign(site=pd.Categorical(["a", "b", "c"] * 20, ["a", "c", "b"]))
    frame.loc[3, "efficacy"] = None
    (fit := ppl.fit(ppl.Logistic(outcome="success", drop_incomplete=True), frame, seed=1)).save(tmp_path)
    again = ppl.fit(**ppl.load(tmp_path / "analysis.toml").arguments())
    assert again.figures == fit.figures
    assert [note.kind for note in again.notes] == ["rows-dropped"]

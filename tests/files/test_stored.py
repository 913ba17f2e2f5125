"""What users stored in each format must open whole. Never regenerate a folder here: add one for a new format."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ppl_models as ppl

STORED = Path(__file__).parents[1] / "fixtures" / "format_1"


def test_an_analysis_its_draws_and_its_results_open():
    stored = json.loads((STORED / "results.json").read_text())["engines"]["torch-metropolis"]["quantities"]
    again = ppl.fit(**ppl.load(STORED / "analysis.toml").arguments())
    read = ppl.agree({"again": again, "stored": STORED / "torch-metropolis.nc"}).fits["stored"]
    assert read.figures == stored
    for name, figures in stored.items():
        assert again.figures[name]["median"] == pytest.approx(figures["median"], abs=0.2 * figures["sd"])


def test_study_chunks_are_resumed(tmp_path, monkeypatch):
    shutil.copytree(STORED / "chunks", tmp_path / "chunks")
    monkeypatch.setattr("ppl_models.studies.calibration._run_chunk", lambda *_: 1 / 0)  # nothing may be run again
    arguments = ppl.load(STORED / "analysis.toml").arguments()
    assert ppl.calibrate(**arguments, engines=["torch-vi"], trials=20, out=tmp_path).sums["ranks"][0, 0].sum() == 20


def test_a_design_from_format_1_repeats_without_its_chunks(command, tmp_path):
    """They came from default priors that were fixed once, and must not mix with new ones."""
    shutil.copytree(STORED / "design", tmp_path / "old")
    shutil.copytree(STORED / "design" / "chunks", tmp_path / "new" / "chunks")
    assert command("design", tmp_path / "old" / "analysis.toml", "--out", tmp_path / "new")[0] == 0
    assert len(list((tmp_path / "new" / "chunks").iterdir())) == 2
    stored, again = (pd.read_csv(tmp_path / name / "design.csv").query("measure == 'width'") for name in ("old", "new"))
    np.testing.assert_allclose(again["value"], stored["value"], rtol=0.1)

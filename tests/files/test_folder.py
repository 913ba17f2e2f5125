"""A run destroys nothing that cannot be made again."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import arviz
import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch

import ppl_models as ppl

MODEL = ppl.Logistic(outcome="success")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def fit(seed=1, **options):
    return ppl.fit(MODEL, ppl.simulate_logistic(seed=seed), seed=1, **options)


def test_a_second_run_keeps_the_first_ones_data_and_analysis(tmp_path):
    first = fit(1)
    first.save(tmp_path)
    fit(2).save(tmp_path)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "analysis-data.parquet"), first.problem.table.frame())
    again = {
        name: ppl.fit(**ppl.load(tmp_path / name).arguments()) for name in ("earlier-1-analysis.toml", "analysis.toml")
    }
    assert again["earlier-1-analysis.toml"].figures == first.figures != again["analysis.toml"].figures


def test_the_same_run_again_leaves_nothing_behind(tmp_path):
    fit().save(tmp_path)
    before = contents(tmp_path).keys()
    fit().save(tmp_path)
    assert contents(tmp_path).keys() == before


def test_draws_are_kept_once_their_data_file_has_changed(command, tmp_path):
    flags = "--model", "logistic", "--outcome", "success", "--seed", 1, "--out", tmp_path / "out"
    drawn = []
    for seed in (1, 2):
        ppl.simulate_logistic(seed=seed).to_csv(tmp_path / "data.csv", index=False)
        command("fit", tmp_path / "data.csv", *flags)
        drawn.append((tmp_path / "out" / "torch-metropolis.nc").read_bytes())
    assert (tmp_path / "out" / "earlier-1-torch-metropolis.nc").read_bytes() == drawn[0] != drawn[1]


def test_a_fit_keeps_a_studys_table(tmp_path):
    study = ppl.calibrate(MODEL, ppl.simulate_logistic(seed=1), engines=["torch-vi"], trials=20, seed=1)
    study.save(tmp_path)
    before = contents(tmp_path)
    fit().save(tmp_path)
    after = contents(tmp_path)
    assert (after["calibration.csv"], after["earlier-1-results.json"]) == (
        before["calibration.csv"],
        before["results.json"],
    )


def test_agree_spares_its_inputs_and_its_own_draws_are_kept(tmp_path):
    ppl.compare(MODEL, ppl.simulate_logistic(seed=1), engines=["torch-vi"], seed=1).save(tmp_path)
    inputs = {"exact": tmp_path / "torch-metropolis.nc", "fast": tmp_path / "torch-vi.nc"}
    before = contents(tmp_path)
    ppl.agree(inputs).save(tmp_path)
    assert all(path.read_bytes() == before[path.name] for path in inputs.values())
    with pytest.raises(ppl.InputError, match="their own input"):
        ppl.agree({path.stem: path for path in inputs.values()}).save(tmp_path)
    drawn = (tmp_path / "fast.nc").read_bytes()
    fit().save(tmp_path)
    assert drawn in contents(tmp_path).values()  # no analysis file could make them again


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_gives_one_message_and_leaves_the_earlier_results_whole(command, tmp_path):
    analysis = ppl.example("go_no_go").data.with_name("go_no_go.toml")
    command("fit", analysis, "--out", tmp_path, "--seed", 1)
    before = contents(tmp_path)
    limited = (
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10**6,) * 2); import ppl_models.cli as c; c.main()"
    )
    run = subprocess.run(
        [sys.executable, "-c", limited, "fit", analysis, "--out", tmp_path], capture_output=True, text=True
    )
    assert run.returncode == 2
    assert run.stderr.splitlines()[-1].startswith(
        f"Error: Cannot write to the folder {tmp_path}: {os.strerror(errno.EFBIG)}"
    )
    assert "Traceback" not in run.stderr
    assert contents(tmp_path) == before


def test_data_on_another_drive_get_an_absolute_path(command, tmp_path, monkeypatch):
    def other_drive(*_):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    data = ppl.example("go_no_go").data
    monkeypatch.setattr(
        "ppl_models.files.analysis.os", type("os", (), {"path": type("path", (), {"relpath": other_drive})})
    )
    assert command("fit", data.with_name("go_no_go.toml"), "--out", tmp_path)[0] == 0
    assert ppl.load(tmp_path / "analysis.toml").data == Path(data).resolve()


def test_a_device_is_saved_and_checked(command, tmp_path):
    fit(device=torch.device("cpu"), chains=np.int64(8)).save(tmp_path / "a")
    assert ppl.load(tmp_path / "a" / "analysis.toml").options == {"device": "cpu", "chains": 8}
    assert command("fit", tmp_path / "a" / "analysis.toml", "--out", tmp_path / "b")[0] == 0
    with pytest.raises(ppl.InputError, match="'cuda:99' is not available"):
        fit(device="cuda:99")


def test_arviz_takes_a_fit_and_its_vectors_keep_their_dimensions(tmp_path):
    assert arviz.summary(fit().to_arviz(), round_to="none").loc["efficacy", "mean"] == pytest.approx(
        fit().figures["efficacy"]["mean"]
    )
    matrix = ppl.fit(
        ppl.Custom(pyro=lambda: pyro.sample("m", dist.Normal(torch.arange(6.0).view(2, 3), 0.1).to_event(2))), seed=1
    )
    np.testing.assert_allclose(
        matrix.to_arviz()["posterior"]["m"].mean(["chain", "draw"]), np.arange(6).reshape(2, 3), atol=0.01
    )
    matrix.save(tmp_path)
    assert ppl.agree({"fit": matrix, "saved": tmp_path / "torch-metropolis.nc"}).fits["saved"].figures == matrix.figures

import json
import subprocess
import sys

import pytest

from ppl_models.teach import dose_panel, engine_panel, risk_panel


def test_the_dose_panel():
    views = {name: dose_panel.view(trial) for name, trial in dose_panel.PRESETS.items()}
    assert views["defaults"].readout["covers the truth"] == "yes"
    assert {view.readout["trusted"] for view in views.values()} == {"yes"}
    repeats = [dose_panel.coverage(dose_panel.PRESETS[name]) for name in ("defaults", "a tight prior against the data")]
    usual, biased = (float(view.readout["coverage of the 95% interval"].split("%")[0]) for view in repeats)
    assert usual > 90 > 70 > biased


def test_separation_appears_as_the_archive_shrinks():
    large, small = (risk_panel.view(risk_panel.Call(n, 1.8, True, 1.2, 1, -2, 0.5, 0.5, 1)).readout for n in (250, 8))
    assert (large["separation"], small["maximum likelihood"]) == ("none", "does not exist")


def test_longer_steps_are_accepted_less_and_mean_field_is_too_narrow():
    short, long = (float(engine_panel.walk(step).readout["acceptance"]) for step in (0.01, 0.8))
    assert short > 0.8 > 0.1 > long
    true, full_rank, mean_field = map(float, engine_panel.approximations().readout.values())
    assert full_rank == pytest.approx(true, rel=0.15)
    assert mean_field < true / 2


@pytest.mark.slow
def test_the_lessons_run_and_export(command, tmp_path):
    lessons = command("lessons", "--out", tmp_path)[1].split()
    outputs = [
        subprocess.run([sys.executable, lesson], capture_output=True, text=True, check=True).stdout
        for lesson in lessons
    ]
    for output, finding in zip(
        outputs, ["Jacobian: 2.6", "mean-field: differs", "part at 'slope'", "trusted False"], strict=True
    ):
        assert finding in output
    assert "pymc-nuts: agrees\npyro-svi: agrees" in outputs[2]
    assert "already exists" in command("lessons", "--out", tmp_path)[2]
    for notebook in command("lessons", "--out", tmp_path, "--jupyter")[1].split():
        with open(notebook) as file:
            assert "Worked answers" in str(json.load(file)["cells"])

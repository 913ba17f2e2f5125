"""Users' text stays text."""

import base64
import json
import re
from xml.etree import ElementTree

import pandas as pd
import pytest

import ppl_models as ppl

HOSTILE = {
    "efficacy": "<script>alert(1)</script>",
    "mechanism": "chain",
    "toxicity": r"CD4/CD8 $\x$",
    "success": "draw",
}
CANDIDATE = "=1+1\x1b[31m"


@pytest.fixture(scope="module")
def arguments():
    frame = ppl.simulate_logistic(seed=1).rename(columns=HOSTILE)
    candidates = {CANDIDATE: dict.fromkeys(frame.columns[:3], 1)}
    return {"model": ppl.Logistic(outcome="draw"), "data": frame.assign(**{"=cmd": frame.index % 7}), "seed": 1} | {
        "candidates": {CANDIDATE: candidates[CANDIDATE] | {"=cmd": 1}}
    }


def test_names_come_back_unchanged_and_inert(arguments, tmp_path):
    comparison = ppl.compare(**arguments, engines=["torch-vi"])
    page = comparison.save(tmp_path).read_text()
    assert "<script" not in page + comparison._repr_html_() + comparison.leading._repr_html_()
    assert "\x1b" not in repr(comparison)
    figures = [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall(r"svg\+xml;base64,([^\"]+)", page)]
    assert set(list(HOSTILE.values())[:3]) <= {text for figure in figures for text in figure.itertext()}

    names = set(comparison.leading.draws)
    assert {"chain", HOSTILE["toxicity"], f"p[{CANDIDATE}]"} <= names
    assert set(json.loads((tmp_path / "results.json").read_text())["engines"]["torch-vi"]["quantities"]) == names
    assert set(ppl.agree({"a": comparison.leading, "b": tmp_path / "torch-vi.nc"}).fits["b"].draws) == names
    assert set(ppl.fit(**ppl.load(tmp_path / "analysis.toml").arguments()).draws) == names


def test_a_tidy_table_holds_no_formula(arguments, tmp_path):
    ppl.calibrate(**arguments, engines=["torch-vi"], trials=20).save(tmp_path)
    assert "'=cmd" in set(pd.read_csv(tmp_path / "calibration.csv")["quantity"])

"""Whole processes: the command line, large inputs and long studies, with their peak memory."""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import ppl_models as ppl

COMMAND = [sys.executable, "-m", "ppl_models"]
# A small process of its own, since a child's peak memory starts from its parent's.
STOPWATCH = """
import resource, subprocess, sys, time

began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, sep="\\n")
"""
PLAIN_PYMC = """
import sys
import pandas as pd
import pymc as pm

frame = pd.read_csv(sys.argv[1])
with pm.Model():
    intercept, slopes = pm.Normal("intercept", 0, 2.5), pm.Normal("slopes", [1, 0, -2], [0.5, 2, 0.5])
    logits = intercept + frame[["efficacy", "mechanism", "toxicity"]].to_numpy() @ slopes
    pm.Bernoulli("success", logit_p=logits, observed=frame["success"].to_numpy())
    pm.sample(nuts_sampler="nutpie", progressbar=False)
"""
LARGE_FIT = """
import sys, time
import numpy as np, pandas as pd
import ppl_models as ppl

rows, predictors, random = int(sys.argv[1]), int(sys.argv[2]), np.random.default_rng(0)
if predictors:
    x = random.normal(size=(rows, predictors))
    frame = pd.DataFrame(x).add_prefix("x").assign(y=x @ random.normal(0, 0.3, predictors) > random.logistic(size=rows))
    model = ppl.Logistic(outcome="y")
else:
    frame, model = ppl.simulate_emax(rows, sigma=1, seed=0), ppl.Emax(dose="dose", response="response")
ppl.fit(ppl.example("go_no_go").model, ppl.simulate_logistic(seed=0), draws=4000)  # imports
began = time.perf_counter()
assert ppl.fit(model, frame, seed=1).trusted
print(time.perf_counter() - began)
"""


def measure(command: list) -> tuple[float, float, str]:
    """Seconds, peak gigabytes and output."""
    output = subprocess.run(
        [sys.executable, "-c", STOPWATCH, *map(str, command)], capture_output=True, text=True, check=True
    ).stdout
    *printed, seconds, kilobytes = output.splitlines()
    return float(seconds), int(kilobytes) / 2**20, "\n".join(printed)


def command_line(repeats: int) -> list[dict]:
    example = ppl.example("go_no_go")
    with tempfile.TemporaryDirectory() as out:
        commands = {
            "--help": [*COMMAND, "--help"],
            "plain PyMC script": [sys.executable, "-c", PLAIN_PYMC, example.data],
            "compare": [*COMMAND, "compare", example.data.with_name("go_no_go.toml"), "--out", out],
            "fit": [*COMMAND, "fit", example.data.with_name("go_no_go.toml"), "--out", out],
        }
        # The first run fills PyTensor's cache.
        seconds = {name: median([measure(each)[0] for _ in range(repeats + 1)][1:]) for name, each in commands.items()}
    return [
        {"command": name, "seconds": each, "over plain PyMC": each / seconds["plain PyMC script"]}
        for name, each in seconds.items()
    ]


def large_inputs(scale: int) -> list[dict]:
    rows = []
    for count, predictors in ((scale, 20), (10 * scale, 20), (scale // 2, 50), (10 * scale, 0), (100 * scale, 0)):
        _, memory, seconds = measure([sys.executable, "-c", LARGE_FIT, count, predictors])
        model = f"logistic, {predictors} predictors" if predictors else "Emax"
        rows.append({"model": model, "rows": count, "fit (s)": float(seconds), "peak GB": memory})
    return rows


def calibration(trials: list[int]) -> list[dict]:
    analysis, rows = Path(ppl.example("dose_response").data).with_name("dose_response.toml"), []
    for count in trials:
        with tempfile.TemporaryDirectory() as out:
            settings = ["--out", out, "--trials", count, "--seed", 1, "--engines", "torch-metropolis,torch-vi"]
            seconds, memory, _ = measure([*COMMAND, "calibrate", analysis, *settings])
        rows.append({"trials": count, "seconds": seconds, "peak GB": memory})
    return rows

"""Whole processes: the command line, large inputs and long studies, with their peak memory."""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import tomli_w

import ppl_models as ppl
from comparisons.speed import further

COMMAND = [sys.executable, "-m", "ppl_models"]
# A small process of its own, since a child's peak memory starts from its parent's.
STOPWATCH = """
import resource, subprocess, sys, time

began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, sep="\\n")
"""
PLAIN = [sys.executable, "-m", "comparisons.speed.plain"]
SCHOOLS = """
import sys
import pyro, torch
from tests.posteriors import eight_schools_noncentered as model
y, sigma = torch.tensor([[28.0, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]])  # Rubin (1981)
if sys.argv[1] == "compare":
    import ppl_models as ppl
    print(ppl.compare(ppl.Custom(model), {"J": 8, "y": y, "sigma": sigma}, seed=1).verdicts)
else:
    for chain in range(2):
        pyro.infer.MCMC(pyro.infer.NUTS(model), 500, 500, disable_progbar=True).run(8, y, sigma)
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


def command_line(repeats: int, folder: Path | None) -> list[dict]:
    """Each beside what it is to be measured against. A first run, which fills PyTensor's cache, is not counted."""
    example, python = ppl.example("go_no_go").data, [sys.executable, "-c"]
    with tempfile.TemporaryDirectory() as name:
        analysis, files = [example.with_name("go_no_go.toml"), "--out", Path(name) / "out"], {}
        for model in ("covariates", "grouped"):
            further.table(model, folder).to_csv(table := Path(name) / f"{model}.csv", index=False)
            stated = {"kind": "emax"} | further.MODELS[model].model_dump(exclude_defaults=True)
            table.with_suffix(".toml").write_text(tomli_w.dumps({"data": table.name, "model": stated}))
            files[f"fit, {model}"] = (
                [*COMMAND, "fit", table.with_suffix(".toml"), *analysis[1:]],
                [*PLAIN, model, table],
            )
        pairs = {
            "--help": ([*COMMAND, "--help"], [*python, "pass"]),
            "fit, go_no_go": ([*COMMAND, "fit", *analysis], [*python, "import torch, pandas, matplotlib.pyplot"]),
            "compare, go_no_go": ([*COMMAND, "compare", *analysis], [*PLAIN, "go_no_go", example]),
            **files,
            "compare, eight schools": ([*python, SCHOOLS, "compare"], [*python, SCHOOLS, "nuts"]),
        }
        rows = []
        for work, commands in pairs.items():
            ours, theirs = (median([measure(each)[0] for _ in range(repeats + 1)][1:]) for each in commands)
            rows.append({"command": work, "seconds": ours, "beside it": theirs, "ratio": ours / theirs})
    return rows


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

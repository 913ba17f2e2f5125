"""Each feature on a small and a large input, in a warm process and as a whole command."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import ppl_models as ppl
from comparisons.speed.processes import COMMAND, measure

DOSES, RULE = [0, 25, 50, 100, 150], "P(effect[150] > 0.1) >= 0.95"
COLUMNS = {"dose": "dose", "response": "response"}
FLAGS = ["--dose", "dose", "--response", "response", "--seed", 1]
EMAX, FORMULA = ppl.Emax(**COLUMNS), "success ~ ns(efficacy, 4) + mechanism * toxicity"


def trial(n: int, seed: int = 1) -> pd.DataFrame:
    return ppl.simulate_emax(n, doses=DOSES, emax=0.6, ed50=40, hill=1, sigma=1, seed=seed)


def compounds(count: int) -> pd.DataFrame:
    """Eight doses in triplicate, over a range of each one's own. Half are inactive."""
    random = np.random.default_rng(1)
    dose = np.tile([0, 0.5, 1, 2, 4, 8, 16, 32], 3) * random.lognormal(0, 0.5, (count, 1))
    emax, ed50 = (np.arange(count) % 2)[:, None], random.lognormal(1.5, 0.7, (count, 1))
    response = random.normal(emax * dose / (dose + ed50), 0.1)
    return pd.DataFrame({"compound": np.arange(count).repeat(24), "dose": dose.ravel(), "response": response.ravel()})


def jobs(folder: Path, scale: int):
    """Each feature's name, its input, the call in Python, and the command's arguments around that input's file."""
    risk, curve = folder / "risk", folder / "curve"
    ppl.fit(ppl.Logistic(formula=FORMULA), ppl.simulate_logistic(1_000, seed=1), seed=1).save(risk)
    ppl.fit(EMAX, trial(240), seed=1).save(curve)
    emax, out = ["--model", "emax", *FLAGS], ["--out", folder / "out"]
    for n in (120, 100 * scale):
        flags = ["--model", "dose-response", *FLAGS, *out]
        yield "averaged shapes", trial(n), lambda x: ppl.fit(ppl.DoseResponse(**COLUMNS), x, seed=1), ["fit"], flags
    for n in (250, 50 * scale):
        table, flags = ppl.simulate_logistic(n, seed=2), ["--model", "logistic", "--formula", FORMULA, *out]
        yield "formula", table, lambda x: ppl.fit(ppl.Logistic(formula=FORMULA), x).performance(), ["fit"], flags
    for n in (10, 1_000 * scale):
        table, flags = ppl.simulate_logistic(n, seed=3), ["--out", folder / "scores"]
        yield "predict", table, lambda x: ppl.load_fit(risk).predict(x), ["predict", risk], flags
    arguments = ["assurance", curve, "--dose", 100, "--better", "higher", "--target", 0.8]
    yield "size of an arm", None, lambda _: ppl.load_fit(curve).sample_size(100, better="higher"), arguments, []
    for n in (120, 2 * scale):
        look = {"n": 2 * n, "decision": RULE, "trials": scale, "seed": 1}
        flags = [*emax, "--go", RULE, "--n", 2 * n, "--trials", scale]
        yield "interim", trial(n), lambda x, look=look: ppl.interim(EMAX, x, **look), ["interim"], flags
    for count in (scale // 10, 2 * scale):
        flags = [*emax, "--by", "compound", *out]
        yield "screen", compounds(count), lambda x: ppl.fit_many(EMAX, x, by="compound", seed=1), ["fit"], flags
    rule = "P(effect[8] > 0.3) >= 0.9"
    call, flags = lambda x: ppl.fit_many(EMAX, x, by="compound", decision=rule, seed=1), [*flags, "--go", rule]
    yield "screen with a rule", compounds(scale // 2), call, ["fit"], flags


def features(scale: int, commands: bool) -> list[dict]:
    rows = []
    with tempfile.TemporaryDirectory() as name:
        for feature, table, call, before, after in jobs(Path(name), scale):
            began = time.perf_counter()
            call(table)
            rows.append({"feature": feature, "rows": 0 if table is None else len(table)})
            rows[-1]["Python (s)"], file = time.perf_counter() - began, [] if table is None else [Path(name) / "in.csv"]
            if commands:
                for path in file:
                    table.to_csv(path, index=False)
                rows[-1]["command (s)"], rows[-1]["peak GB"], _ = measure([*COMMAND, *before, *file, *after])
    return rows

"""Models that the sampler was not tuned on, against nutpie: groups, covariates, counts and 50 predictors."""

import time
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy.special import expit

import ppl_models as ppl

MODELS = {
    "grouped": ppl.Emax(dose="conc", response="density", group="Run"),
    "covariates": ppl.Emax(dose="dose", events="responder", covariates=["baseline", "region"]),
    "counts": ppl.Emax(dose="dose", response="count", family="negative-binomial"),
    "predictors": ppl.Logistic(outcome="y"),
}
FILES = {"grouped": "data/dnase.csv", "covariates": "faults/binary_covariates.csv"}
SEEDS, PEER_DRAWS = 3, 4_000


def table(name: str, folder: Path | None = None) -> pd.DataFrame:
    """Simulated, unless the folder has a table for it."""
    if folder and name in FILES:
        return pd.read_csv(folder / FILES[name])
    random = np.random.default_rng(0)
    if name == "predictors":
        x = random.normal(size=(2_000, 50))
        return (
            pd.DataFrame(x).add_prefix("x").assign(y=1 * (x @ random.normal(0, 0.3, 50) > random.logistic(size=2_000)))
        )
    dose = np.tile([0, 5, 20, 50, 100, 200], 60)
    fraction, run, baseline = dose / (dose + 30), np.arange(len(dose)) // 60, random.normal(size=len(dose))
    response = (
        random.normal(0, 0.3, 6)[run] + random.normal(1, 0.2, 6)[run] * fraction + random.normal(0, 0.5, len(dose))
    )
    columns = {"Run": run, "conc": dose, "density": response, "dose": dose, "baseline": baseline}
    columns |= {"region": random.choice([*"abc"], len(dose)), "count": random.negative_binomial(2, 1 / (2 + fraction))}
    return pd.DataFrame(columns).assign(responder=1 * (random.random(len(dose)) < expit(2 * fraction + baseline - 1)))


def ours(name: str, frame: pd.DataFrame) -> float:
    """As in `single`, a run counts only if it is trusted."""
    rates = []
    for seed in range(SEEDS):
        began = time.perf_counter()
        fit = ppl.fit(MODELS[name], frame, engine="torch-metropolis", draws=32_768, check=False, seed=seed)
        seconds = time.perf_counter() - began
        rates.append(fit.trusted * fit.diagnostics["ess_bulk"] / seconds)
    return median(rates)


def peer(name: str, frame: pd.DataFrame) -> float:
    """Its best median rate over the parameterisations and target acceptances, without compiling."""
    import nutpie
    import pymc as pm

    from comparisons.speed import plain

    def rate(compiled, accept: float, seed: int) -> float:
        began, settings = time.perf_counter(), {"tune": 500, "chains": 2, "progress_bar": False, "seed": seed}
        trace = nutpie.sample(compiled, draws=PEER_DRAWS // 2, target_accept=accept, adaptation="low_rank", **settings)
        seconds, variables = time.perf_counter() - began, trace["posterior"].data_vars.values()
        values = np.concatenate([each.values.reshape(2, PEER_DRAWS // 2, -1) for each in variables], -1).transpose(
            2, 0, 1
        )
        sound = array_stats.rhat(values).max() <= 1.01 and not trace["sample_stats"]["diverging"].any()
        return bool(sound) * array_stats.ess(values).min() / seconds

    best, forms = 0.0, [partial(plain.grouped, centred=())] if name == "grouped" else []
    for declare in [plain.MODELS[name], *forms]:
        with pm.Model() as model:
            declare(frame)
        compiled = nutpie.compile_pymc_model(model)
        for accept in (0.8, 0.95, 0.99):
            if found := median(rate(compiled, accept, seed) for seed in range(1, SEEDS + 1)):
                best = max(best, found)
                break
    return best


def sampling(name: str, folder: Path | None, with_peer: bool) -> dict:
    frame = table(name, folder)
    row = {"model": name, "rows": len(frame), "ours": ours(name, frame), "nutpie": with_peer and peer(name, frame)}
    return row | {"ratio": row["ours"] / row["nutpie"] if row["nutpie"] else np.nan}

"""Many data sets at once, on the CPU or a GPU."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

import ppl_models as ppl
from comparisons.speed import peers
from comparisons.speed.cases import Case

ESS, WARM_UP, PEER_SAMPLE = 1_000, 200, 100


def simulated(case: Case, count: int) -> list[pd.DataFrame]:
    simulate = ppl.simulate_logistic if case.logistic else ppl.simulate_emax
    return [simulate(seed=seed) for seed in range(count)]


def ours(case: Case, frames: list[pd.DataFrame], device: str) -> dict:
    ppl.fit_many(case.model, frames[:50], seed=0, device=device)
    began = time.perf_counter()
    table = ppl.fit_many(case.model, frames, seed=1, ess=ESS, device=device, quantities=case.names)
    middle = time.perf_counter()
    ppl.fit_many(case.model, frames, seed=1, ess=ESS, device=device)
    seconds = {"ours (s)": middle - began, "with derived quantities (s)": time.perf_counter() - middle}
    return seconds | {"trusted": table["trusted"].mean(), "our ESS": table.groupby("dataset")["ess"].min().median()}


def _length(pilot: np.ndarray) -> int:
    """The draws that give the typical data set its ESS, from pilots (dataset, draw, parameter)."""
    chains = np.moveaxis(pilot, -1, 1).reshape(len(pilot), pilot.shape[-1], 2, -1)
    return round(ESS * pilot.shape[1] / np.median(array_stats.ess(chains).min(1)))


def _stacked(case: Case, frames: list[pd.DataFrame]) -> dict[str, np.ndarray]:
    each = [case.data(frame) for frame in frames]
    return {name: np.stack([data[name] for data in each]) for name in each[0]}


def numpyro_seconds(case: Case, frames: list[pd.DataFrame], device: str) -> float:
    """One chain a data set: in turn on each core, or under `vmap` on a GPU. It skips diagnostics."""
    jax = peers.jax_on_every_core()
    data, keys = _stacked(case, frames), jax.random.split(jax.random.PRNGKey(0), len(frames))
    ridge = not case.logistic

    def batch(draws, summarise):
        chain = peers.numpyro_chain(len(case.names), ridge, draws, WARM_UP)

        def one(pair):
            values = chain(pair[0], 0.8, pair[1])[0]
            if not summarise:
                return values
            return (values.mean(0), values.std(0), jax.numpy.quantile(values, np.array([0.025, 0.5, 0.975]), axis=0))

        return jax.jit(jax.vmap(one)) if device == "cuda" else jax.pmap(lambda pairs: jax.lax.map(one, pairs))

    def shaped(count):
        lead = (count,) if device == "cuda" else (peers.CHAINS, count // peers.CHAINS)
        return jax.tree.map(
            lambda array: jax.numpy.asarray(array[:count]).reshape(*lead, *array.shape[1:]), (data, keys)
        )

    pilot = np.asarray(batch(1_000, False)(shaped(20))).reshape(20, 1_000, -1)
    inputs = shaped(len(frames))
    compiled = batch(_length(pilot), True).lower(inputs).compile()
    began = time.perf_counter()
    jax.block_until_ready(compiled(inputs))
    return time.perf_counter() - began


def cmdstan_seconds(case: Case, frames: list[pd.DataFrame]) -> float:
    """By its own clock on a sample of the data sets, as if both cores were always busy and processes were free."""
    run = peers.cmdstan_sampler(case, not case.logistic, chains=1, warm_up=WARM_UP)
    sample = [case.data(frame) for frame in frames[:PEER_SAMPLE]]
    draws = _length(np.concatenate([run(data, 1_000, 0.8, 1)[1] for data in sample[:20]]))
    with ThreadPoolExecutor(peers.CHAINS) as pool:
        seconds = list(pool.map(lambda data: run(data, draws, 0.8, 1)[0], sample))
    return float(np.mean(seconds)) * len(frames) / peers.CHAINS


def batches(case: Case, count: int, device: str, with_peers: bool) -> dict:
    frames, installed, seconds = simulated(case, count), peers.installed() if with_peers else {}, {}
    row = {"case": case.name, "data sets": count, **ours(case, frames, device)}
    if "NumPyro" in installed:
        seconds["NumPyro (s)"] = numpyro_seconds(case, frames, device)
    if "CmdStan" in installed and device == "cpu":
        seconds["CmdStan (s)"] = cmdstan_seconds(case, frames)
    ratio = min(seconds.values(), default=np.nan) / row["ours (s)"]
    return row | seconds | {"ratio": ratio}

"""One fit: effective draws a second, and the time that VI takes to reach its optimum."""

import time
from statistics import median

import numpy as np
import torch
from arviz_stats.base import array_stats

import ppl_models as ppl
from comparisons.speed import peers
from comparisons.speed.cases import Case

REPEATS = 5


def counted_ess(case: Case, draws: dict[str, np.ndarray], divergences: int = 0) -> float:
    """The smallest bulk ESS, or 0 unless the run is trusted and matches the true posterior."""
    values = np.array(list(draws.values()))
    bulk, tail = (array_stats.ess(values).min(), array_stats.ess(values, method="tail", prob=(0.05, 0.95)).min())
    trusted = array_stats.rhat(values).max() <= 1.01 and min(bulk, tail) >= 400 and not divergences
    return float(bulk) if trusted and case.matches(draws) else 0.0


def ours(case: Case, ess: int) -> dict:
    draws, rates, checked = round(1.6 * ess), [], []
    for seed in range(REPEATS + 1):
        began = time.perf_counter()
        fit = ppl.fit(case.model, case.frame, engine="torch-metropolis", draws=draws, check=False, seed=seed)
        seconds = time.perf_counter() - began
        found = counted_ess(case, {name: fit.draws[name] for name in case.names})
        rates.append(found / seconds)
        checked.append(found)
    return {"ours": median(rates[1:]), "our ESS": median(checked[1:])}


def peer(case: Case, sampler, ess: int) -> tuple[float, str]:
    """Its best median rate over the formulations, each at the lowest target acceptance at which it counts."""
    best = 0.0, "no run counted"
    for ridge in [False] if case.logistic else [False, True]:
        began = time.perf_counter()
        run = sampler(case, ridge)
        pilot = run(case.data(), 4_000, 0.9, 1)[1]
        compiling = time.perf_counter() - began
        draws = 2 * round(min(ess * 4_000 / array_stats.ess(np.moveaxis(pilot, -1, 0)).min(), 8 * ess) / 2)
        for accept in (0.7, 0.8, 0.9, 0.97):
            rates = []
            for seed in range(1, 4):
                seconds, values, divergences = run(case.data(), draws, accept, seed)
                named = zip(case.names, np.moveaxis(values, -1, 0), strict=True)
                found = {name: np.exp(x) if name in ("ed50", "hill", "sigma") else x for name, x in named}
                rates.append(counted_ess(case, found, divergences) / seconds)
                if rates.count(0) == 2:
                    break
            best = max(best, (median(rates), f"{'ridge, ' * ridge}accept {accept}, {compiling:.0f} s to set up"))
            if median(rates) and accept >= 0.8:
                break
    return best


def sampling(case: Case, ess: int, with_peers: bool) -> dict:
    row, rates = {"case": case.name, **ours(case, ess)}, {}
    for name, sampler in peers.installed().items() if with_peers else ():
        rates[name], row[f"{name} settings"] = peer(case, sampler, ess)
    ratio = row["ours"] / max(rates.values()) if any(rates.values()) else np.nan
    return row | rates | {"ratio": ratio}


def plain_pyro_seconds(case: Case, steps: int) -> float:
    import pyro
    import pyro.distributions as dist
    from pyro.infer import SVI, Trace_ELBO
    from pyro.infer.autoguide import AutoMultivariateNormal

    data = {name: torch.tensor(np.array(value), dtype=torch.float32) for name, value in case.data().items()}

    def model():
        theta = pyro.sample("theta", dist.Normal(data["prior_mean"], data["prior_sd"]).to_event(1))
        if case.logistic:
            outcome = dist.Bernoulli(logits=theta[0] + data["x"] @ theta[1:])
        else:
            mean = theta[0] + theta[1] * data["active"] * torch.sigmoid(theta[3].exp() * (data["log_dose"] - theta[2]))
            outcome = dist.Normal(mean, data["weight"].rsqrt())
        pyro.sample("y", outcome.to_event(1), obs=data["y"])

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with pyro.get_param_store().scope(), pyro.validation_enabled(False):
        svi = SVI(model, AutoMultivariateNormal(model), pyro.optim.Adam({"lr": 0.02}), Trace_ELBO())
        svi.step()
        began = time.perf_counter()
        for _ in range(steps):
            svi.step()
    torch.set_num_threads(threads)
    return time.perf_counter() - began


def variational(case: Case, steps: int) -> dict:
    """Each fit's ELBO is measured afresh, on 4,096 points, by a second run of the same seed."""

    def fit(seed, **options):
        return ppl.fit(case.model, case.frame, engine="torch-vi", check=False, seed=seed, **options)

    best, seconds, shortfalls = fit(0, points=2**15).diagnostics["elbo"], [], []
    for seed in range(REPEATS):
        began = time.perf_counter()
        fit(seed, draws=1_000)
        seconds.append(time.perf_counter() - began)
        shortfalls.append(best - fit(seed).diagnostics["elbo"])
    pyro_seconds = plain_pyro_seconds(case, steps)
    ratio = pyro_seconds / median(seconds) if median(shortfalls) <= 0.01 else np.nan
    return {
        "case": case.name,
        "ours (s)": median(seconds),
        "nats short": median(shortfalls),
        "Pyro (s)": pyro_seconds,
        "ratio": ratio,
    }

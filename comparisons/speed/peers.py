"""The peers, each given its best formulation. None is a dependency: one that is not installed is skipped.

A peer's `sampler(case, ridge)` compiles, and returns `run(data, draws, accept, seed)`. That returns its
seconds, its draws as (chain, draw, parameter) with positive parameters in logs, and its divergences.
With `ridge`, e0 and emax move in the coordinates that this package's samplers use.
"""

import logging
import os
import re
import tempfile
import time
import warnings
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from comparisons.speed.cases import Case

CHAINS, WARM_UP = 2, 400


def emax_terms(xp, data, theta, ridge):
    """The curve's parameters, the means and the log Jacobian, in PyTensor or JAX."""
    sigma = xp.exp(theta[4]) if "within" in data else 1.0
    x = data["active"] / (1 + xp.exp(xp.exp(theta[3]) * (theta[2] - data["log_dose"])))
    e0, emax, jacobian = theta[0], theta[1], 0.0
    if ridge:
        weight, mean, precision = data["weight"] / sigma**2, data["prior_mean"], data["prior_sd"] ** -2.0
        total = weight.sum() + precision[0]
        x_mean, y_mean = ((weight * x).sum() / total, ((weight * data["y"]).sum() + precision[0] * mean[0]) / total)
        xx = (weight * x * x).sum() - total * x_mean**2 + precision[1]
        emax = ((weight * x * (data["y"] - y_mean)).sum() + precision[1] * mean[1]) / xx + theta[1] / xp.sqrt(xx)
        e0, jacobian = y_mean - emax * x_mean + theta[0] / xp.sqrt(total), -xp.log(xx) / 2 - xp.log(total) / 2
    return xp.stack([e0, emax, theta[2], theta[3]]), sigma, e0 + emax * x, jacobian


def log_density(xp, softplus, data, theta, ridge):
    """The log posterior without its constants, and the parameters."""
    if "x" in data:
        logits = theta[0] + data["x"] @ theta[1:]
        prior = -(((theta - data["prior_mean"]) / data["prior_sd"]) ** 2).sum() / 2
        return prior + (data["y"] * logits - softplus(logits)).sum(), theta
    curve, sigma, mean, total = emax_terms(xp, data, theta, ridge)
    total -= (((curve - data["prior_mean"]) / data["prior_sd"]) ** 2).sum() / 2
    if "events" in data:
        return total + (data["events"] * mean - data["trials"] * softplus(mean)).sum(), curve
    total -= ((data["weight"] * (data["y"] - mean) ** 2).sum() + data.get("within", 0)) / (2 * sigma**2)
    if "within" not in data:
        return total, curve
    return total - (data["subjects"] - 1) * theta[4] - (sigma / data["sigma_scale"]) ** 2 / 2, xp.concatenate(
        [curve, theta[4:]]
    )


def nutpie_sampler(case: Case, ridge: bool):
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt

    with pm.Model() as model:
        density, values = log_density(pt, pt.softplus, case.data(), pm.Flat("theta", shape=len(case.names)), ridge)
        pm.Potential("density", density)
        pm.Deterministic("values", values)
    compiled = nutpie.compile_pymc_model(model)

    def run(data, draws, accept, seed):
        began = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            trace = nutpie.sample(
                compiled, draws=draws // CHAINS, tune=WARM_UP, chains=CHAINS, seed=seed, target_accept=accept,
                adaptation="low_rank", progress_bar=False, save_warmup=False,
            )  # fmt: skip
        return (
            time.perf_counter() - began,
            trace["posterior"]["values"].values,
            int(trace["sample_stats"]["diverging"].sum()),
        )

    return run


@cache
def jax_on_every_core():
    import numpyro

    numpyro.set_host_device_count(CHAINS)
    numpyro.enable_x64()
    import jax

    return jax


def numpyro_chain(dimension: int, ridge: bool, draws: int, warm_up: int = WARM_UP):
    """One whole chain as a JAX function, which spares it the Python overhead of NumPyro's `MCMC`."""
    jax = jax_on_every_core()
    from numpyro.infer.hmc import hmc

    def chain(data, accept, key):
        def both(theta):
            return log_density(jax.numpy, jax.nn.softplus, data, theta, ridge)

        start, step = hmc(potential_fn=lambda theta: -both(theta)[0], algo="NUTS")
        first = jax.random.uniform(key, (dimension,), minval=-0.5, maxval=0.5)
        state = start(first, warm_up, dense_mass=True, target_accept_prob=accept, rng_key=key)

        def advance(state, _):
            state = step(state)
            return state, (both(state.z)[1], state.diverging)

        values, diverging = jax.lax.scan(advance, state, length=warm_up + draws)[1]
        return values[warm_up:], diverging[warm_up:].sum()

    return chain


def numpyro_sampler(case: Case, ridge: bool):
    jax = jax_on_every_core()

    @cache
    def compiled(draws):
        chains = jax.pmap(numpyro_chain(len(case.names), ridge, draws // CHAINS), in_axes=(None, None, 0))
        jax.block_until_ready(chains(case.data(), 0.8, jax.random.split(jax.random.PRNGKey(0), CHAINS)))
        return chains

    def run(data, draws, accept, seed):
        chains, keys = compiled(draws), jax.random.split(jax.random.PRNGKey(seed), CHAINS)
        began = time.perf_counter()
        values, diverged = map(np.asarray, chains(data, accept, keys))
        return time.perf_counter() - began, values, int(diverged.sum())

    return run


def stan_program(case: Case, ridge: bool) -> str:
    if case.logistic:
        return """
        data { int n, k; matrix[n, k] x; array[n] int y; vector[k + 1] prior_mean, prior_sd; }
        parameters { vector[k + 1] value; }
        model { value ~ normal(prior_mean, prior_sd); y ~ bernoulli_logit_glm(x, value[1], value[2:]); }"""
    straighten = """
        vector[n] w = weight / square(sigma); real total = sum(w) + prior_sd[1]^-2;
        real x_mean = dot_product(w, x) / total, y_mean = (dot_product(w, y) + prior_mean[1] / prior_sd[1]^2) / total;
        real xx = dot_product(w, square(x)) - total * x_mean^2 + prior_sd[2]^-2;
        value[2] = (dot_product(w .* x, y - y_mean) + prior_mean[2] / prior_sd[2]^2) / xx + theta[2] / sqrt(xx);
        value[1] = y_mean - value[2] * x_mean + theta[1] / sqrt(total);
        density = -log(xx * total) / 2;"""
    likelihood = (
        "binomial_logit_lpmf(events | trials, value[1] + value[2] * x)"
        if case.binomial
        else "-(dot_product(weight, square(y - value[1] - value[2] * x)) + within) / (2 * square(sigma))"
    )
    return f"""
    data {{
        int n; vector[n] active, log_dose, y, weight; vector[4] prior_mean, prior_sd;
        {"array[n] int events, trials;" * case.binomial} {"real within, subjects, sigma_scale;" * case.free_sigma}
    }}
    transformed data {{ {"" if case.free_sigma else "real within = 0, sigma = 1;"} }}
    parameters {{ vector[{len(case.names)}] theta; }}
    transformed parameters {{
        vector[{len(case.names)}] value = theta; real density = 0;
        {{
            {"real sigma = exp(theta[5]);" * case.free_sigma}
            vector[n] x = active .* inv_logit(exp(theta[4]) * (log_dose - theta[3]));
            {straighten * ridge}
            density += {likelihood};
            {"density -= (subjects - 1) * theta[5] + square(sigma / sigma_scale) / 2;" * case.free_sigma}
        }}
    }}
    model {{ target += density - dot_self((value[1:4] - prior_mean) ./ prior_sd) / 2; }}"""


@cache
def _stan_model(program: str):
    import hashlib

    from cmdstanpy import CmdStanModel

    logging.getLogger("cmdstanpy").disabled = True
    source = Path("out", "stan", f"m{hashlib.sha256(program.encode()).hexdigest()[:12]}.stan")
    source.parent.mkdir(parents=True, exist_ok=True)
    if not source.exists():
        source.write_text(program)
    return CmdStanModel(stan_file=source, stanc_options={"O1": True}, cpp_options={"STAN_NO_RANGE_CHECKS": True})


def cmdstan_sampler(case: Case, ridge: bool, chains: int = CHAINS, warm_up: int = WARM_UP):
    model = _stan_model(stan_program(case, ridge))

    def run(data, draws, accept, seed):
        sizes = {"n": len(data["y"]), "k": len(case.names) - 1}
        with tempfile.TemporaryDirectory() as folder:
            fit = model.sample(
                data | sizes,
                chains=chains,
                parallel_chains=chains,
                iter_warmup=warm_up,
                iter_sampling=draws // chains,
                adapt_delta=accept,
                metric="dense_e",
                seed=seed,
                inits=0.5,
                output_dir=folder,
                show_progress=False,
                refresh=10**6,
            )
            values = fit.stan_variable("value").reshape(chains, -1, len(case.names))
            # Its own clock, which leaves out starting the process and reading the draws back.
            clocks = [re.search(r"(\S+) seconds \(Total\)", file.read_text()) for file in Path(folder).glob("*.csv")]
            return max(float(clock[1]) for clock in clocks), values, int(fit.divergences.sum())

    return run


def installed() -> dict:
    peers = {"nutpie": nutpie_sampler} if find_spec("nutpie") else {}
    if find_spec("numpyro"):
        peers["NumPyro"] = numpyro_sampler
    if find_spec("cmdstanpy") and os.environ.get("CMDSTAN"):
        peers["CmdStan"] = cmdstan_sampler
    return peers

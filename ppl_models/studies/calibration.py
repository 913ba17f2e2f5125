"""Simulation-based calibration (Talts et al. 2018), with the likelihood as a test quantity (Modrák et al. 2023)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from os import PathLike

import numpy as np
import torch

from ppl_models.backends.threads import one_thread
from ppl_models.checks import screen, uniformity
from ppl_models.data.rows import Arrays
from ppl_models.models.variants import simulate
from ppl_models.running.batch import Batch, fit_batch
from ppl_models.studies import chunks
from ppl_models.studies.calibration_report import LEVELS, CalibrationStudy
from ppl_models.studies.study import Calibration, Plan


def calibrate(
    model: object,
    data: object,
    *,
    engines: Sequence[str] | None = None,
    trials: int = 1_000,
    seed: int | None = None,
    candidates: object = None,
    decision: object = None,
    ess: int = 1_000,
    out: str | PathLike[str] | None = None,
    client: object = None,
    progress: bool = False,
) -> CalibrationStudy:
    """Draw parameters from the prior, simulate the table's design, fit, and rank the truth among the draws.

    With `out`, finished chunks are kept there and a broken run resumes. `client` is a Dask client or the
    address of a scheduler.
    """
    settings = Calibration(trials=trials, ess=ess)
    plan = Plan.of(model, data, candidates, decision, engines, settings.ess)
    # The truths are drawn from the priors that are fitted with, so the defaults are fixed once, from the data given.
    priors = plan.problem.priors
    plan = replace(plan, problem=replace(plan.problem, frozen_priors=priors))
    model = plan.problem.model.resolved(priors)
    store = chunks.Store(out, {"study": CalibrationStudy.kind, **plan.settings(model)}, seed)
    work, size = partial(_run_chunk, plan, store.seed), plan.trials_per_chunk(plan.problem)
    (sums,) = chunks.run(work, [size], settings.trials, store, client, progress)
    return CalibrationStudy(plan, settings, store.seed, sums)


@one_thread()
def _run_chunk(plan: Plan, seed: int, chunk: chunks.Chunk) -> Arrays:
    random, names = np.random.default_rng([seed, chunk.first]), plan.quantities(plan.problem)
    parameters, trials = simulate(plan.problem, chunk.trials, random)
    quantities = trials.quantities(parameters)
    truth = torch.stack([*(quantities[name] for name in names), trials.in_torch().log_likelihood_at(parameters)], 1)
    tie_breaks = random.random(truth.shape[:2])

    def keep(batch: Batch) -> Arrays:
        draws, true = batch.draws[:, batch.asked].flatten(2), truth[batch.datasets]
        spaced = torch.linspace(0, draws.shape[-1] - 1, uniformity.RANKS - 1).long()  # and so nearly independent
        likelihoods = batch.problem.in_torch().log_likelihood_at(batch.raw.values.flatten(2)[..., spaced])
        thinned = torch.cat([draws[..., spaced], likelihoods[:, None]], 1)
        ties = (thinned == true).sum(-1).numpy()
        ranks = (thinned < true).sum(-1).numpy() + (tie_breaks[batch.datasets] * (ties + 1)).astype(int)
        ends = screen.order_statistics(draws, [(1 + side * level) / 2 for side in (-1, 1) for level in LEVELS])
        lower, upper = ends.chunk(2, -1)
        return {"ranks": ranks, "covered": ((lower <= true[:, :-1]) & (true[:, :-1] <= upper)).numpy()}

    each = [fit_batch(trials, engine, [seed, chunk.first], plan.ess, names, keep) for engine in plan.engines]
    histograms = [[np.bincount(ranks, minlength=uniformity.RANKS) for ranks in kept["ranks"].T] for kept in each]
    return {
        "ranks": np.array(histograms),
        "covered": np.array([kept["covered"].sum(0) for kept in each]),
        "untrusted": np.array([(~kept["trusted"]).sum() for kept in each]),
    }

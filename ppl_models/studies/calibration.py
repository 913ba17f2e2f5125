"""Simulation-based calibration (Talts et al. 2018), with the likelihood as a test quantity (Modrák et al. 2023)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from os import PathLike

import numpy as np
import torch
from torch import Tensor

from ppl_models.backends.threads import one_thread
from ppl_models.checks import screen, uniformity
from ppl_models.data.rows import Arrays
from ppl_models.engines import Chosen
from ppl_models.models import variants
from ppl_models.models.custom import simulation
from ppl_models.models.custom.problem import CustomProblem
from ppl_models.models.regression import Regression
from ppl_models.problem import Model, Problem
from ppl_models.running.batch import Batch
from ppl_models.studies import chunks
from ppl_models.studies.calibration_report import LEVELS, CalibrationStudy
from ppl_models.studies.settings import Calibration
from ppl_models.studies.study import Plan


def calibrate(
    model: Model,
    data: object = None,
    *,
    engines: Sequence[Chosen] | None = None,
    trials: int = 1_000,
    seed: int | None = None,
    candidates: object = None,
    decision: object = None,
    ess: int = 1_000,
    out: str | PathLike[str] | None = None,
    client: object = None,
    progress: bool = False,
) -> CalibrationStudy:
    """Draw parameters from the prior, simulate data of this design, fit, and rank the truth among the draws.

    A `Custom` model needs proper priors. With `out`, finished chunks are kept there and a broken run resumes. `client`
    is a Dask client or the address of a scheduler.
    """
    settings = Calibration(trials=trials, ess=ess)
    plan = Plan[Problem].of(model, data, candidates, decision, engines, settings.ess)
    stated: object = model
    if isinstance(problem := plan.problem, Regression):
        # The truths are drawn from the priors that are fitted with, so the defaults are fixed once, from these data.
        plan = replace(plan, problem=replace(problem, frozen_priors=problem.priors))
        stated = problem.model.resolved(problem.priors)
    elif isinstance(problem, CustomProblem):
        simulation.check(problem, any(engine.is_method for engine in plan.engines))
    identity = {} if out is None else plan.settings(stated, data)  # digesting the user's code takes time
    store = chunks.Store(out, {"study": CalibrationStudy.kind, **identity}, seed)
    work, size = partial(_run_chunk, plan, store.seed), plan.trials_per_chunk(plan.problem)
    (sums,), failures = chunks.run(work, [size], settings.trials, store, client, progress, plan.threaded)
    return CalibrationStudy(plan, settings, store.seed, failures, sums)


def _simulate(problem: Problem, count: int, random: np.random.Generator) -> tuple[Tensor, Problem]:
    if isinstance(problem, Regression):
        return variants.simulate(problem, count, random)
    assert isinstance(problem, CustomProblem)
    return simulation.simulate(problem, count, random)


@torch.no_grad()
def _score(trials: Problem, values: Tensor) -> Tensor:
    """A quantity that depends on the data. A user's model does not tell its likelihood from its prior."""
    if isinstance(trials, Regression):
        return trials.in_torch().log_likelihood_at(values)
    target = trials.target()
    return target.log_density(target.unconstrain(values))


@one_thread()
def _run_chunk(plan: Plan[Problem], seed: int, chunk: chunks.Chunk) -> tuple[Arrays, chunks.Failures]:
    random, names = np.random.default_rng([seed, chunk.first]), plan.quantities(plan.problem)
    parameters, trials = _simulate(plan.problem, chunk.trials, random)
    quantities = trials.quantities(parameters)
    truth = torch.stack([*(quantities[name] for name in names), _score(trials, parameters)], 1)
    tie_breaks = random.random(truth.shape[:2])

    def keep(batch: Batch) -> Arrays:
        draws, true = batch.draws[:, batch.asked].flatten(2), truth[batch.datasets]
        spaced = torch.linspace(0, draws.shape[-1] - 1, uniformity.RANKS - 1).long()  # and so nearly independent
        likelihoods = _score(batch.problem, batch.raw.values.flatten(2)[..., spaced])
        thinned = torch.cat([draws[..., spaced], likelihoods[:, None]], 1)
        ties = (thinned == true).sum(-1).numpy()
        ranks = (thinned < true).sum(-1).numpy() + (tie_breaks[batch.datasets] * (ties + 1)).astype(int)
        ends = screen.order_statistics(draws, [(1 + side * level) / 2 for side in (-1, 1) for level in LEVELS])
        lower, upper = ends.chunk(2, -1)
        return {"ranks": ranks, "covered": ((lower <= true[:, :-1]) & (true[:, :-1] <= upper)).numpy()}

    found, failures = plan.each(lambda engine: plan.fit_with(engine, trials, [seed, chunk.first], keep))
    shapes = {"ranks": (len(names) + 1, uniformity.RANKS), "covered": (len(names), len(LEVELS)), "untrusted": ()}
    sums = {key: np.zeros((len(plan.engines), *shape), int) for key, shape in shapes.items()}
    for name, kept in found.items():
        at = plan.names.index(name)
        sums["ranks"][at] = [np.bincount(ranks, minlength=uniformity.RANKS) for ranks in kept["ranks"].T]
        sums["covered"][at], sums["untrusted"][at] = kept["covered"].sum(0), kept["failed"].sum()
    return sums, failures

"""Simulation-based calibration (Talts et al. 2018), with the likelihood as a test quantity (Modrák et al. 2023)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import torch

from ppl_models.backends.threads import one_thread
from ppl_models.batches import Batch, fit_batch
from ppl_models.checks import screen, uniformity
from ppl_models.engines import ENGINES
from ppl_models.models.arrays import Arrays
from ppl_models.models.observations import simulate_trials
from ppl_models.models.settings import RegressionModel
from ppl_models.report import calibration_page
from ppl_models.report.page import Page
from ppl_models.studies import chunks
from ppl_models.studies.settings import Calibration
from ppl_models.studies.study import Plan, Study

FALSE_ALARMS = 0.05  # for each engine, shared among its quantities
FEWEST_TRIALS, MOST_UNTRUSTED = 100, 0.2
LEVELS = (0.5, 0.8, 0.95)
LIKELIHOOD = "log-likelihood"


def calibrate(
    model: Any,
    data: Any,
    *,
    engines: Sequence[str] | None = None,
    trials: int = 1_000,
    seed: int | None = None,
    candidates: Any = None,
    decision: Any = None,
    ess: int = 1_000,
    out: str | PathLike[str] | None = None,
    client: Any = None,
    progress: bool = False,
) -> CalibrationStudy:
    """Draw parameters from the prior, simulate the table's design, fit, and rank the truth among the draws.

    With `out`, finished chunks are kept there and a broken run resumes. `client` is a Dask client or the
    address of a scheduler.
    """
    settings = Calibration(trials=trials, ess=ess)
    plan = Plan.of(model, data, candidates, decision, engines, settings.ess)
    # The truths are drawn from the priors that are fitted with, so the defaults are fixed once, from the data given.
    plan = replace(plan, problem=plan.problem.changed(frozen_priors=plan.problem.priors))
    store = chunks.Store(out, {"study": CalibrationStudy.kind, **plan.settings(plan.problem.resolved_model())}, seed)
    work, size = partial(_run_chunk, plan, store.seed), plan.trials_per_chunk(plan.problem)
    return CalibrationStudy(
        plan, settings, store.seed, *chunks.run(work, [size], settings.trials, store, client, progress)
    )


@one_thread()
def _run_chunk(plan: Plan, seed: int, chunk: chunks.Chunk) -> Arrays:
    random, names = np.random.default_rng([seed, chunk.first]), plan.quantities(plan.problem)
    parameters = torch.as_tensor(plan.problem.sample_prior(chunk.trials, random).T[..., None])
    trials = simulate_trials(plan.problem.repeated(chunk.trials), parameters, random)
    quantities = trials.quantities(parameters)
    truth = torch.stack([*(quantities[name] for name in names), trials.log_likelihood(parameters)], 1)
    tie_breaks = random.random(truth.shape[:2])

    def keep(batch: Batch) -> Arrays:
        draws, true = batch.draws[:, batch.asked].flatten(2), truth[batch.datasets]
        spaced = torch.linspace(0, draws.shape[-1] - 1, uniformity.RANKS - 1).long()  # and so nearly independent
        likelihoods = batch.problem.log_likelihood(batch.raw.values.flatten(2)[..., spaced])
        thinned = torch.cat([draws[..., spaced], likelihoods[:, None]], 1)
        ties = (thinned == true).sum(-1).numpy()
        ranks = (thinned < true).sum(-1).numpy() + (tie_breaks[batch.datasets] * (ties + 1)).astype(int)
        ends = screen.order_statistics(draws, [(1 + side * level) / 2 for side in (-1, 1) for level in LEVELS])
        lower, upper = ends.chunk(2, -1)
        return {"ranks": ranks, "covered": ((lower <= true[:, :-1]) & (true[:, :-1] <= upper)).numpy()}

    each = [fit_batch(trials, ENGINES[name], [seed, chunk.first], plan.ess, names, keep) for name in plan.engines]
    return {
        "ranks": np.array(
            [[np.bincount(ranks, minlength=uniformity.RANKS) for ranks in kept["ranks"].T] for kept in each]
        ),
        "covered": np.array([kept["covered"].sum(0) for kept in each]),
        "untrusted": np.array([(~kept["trusted"]).sum() for kept in each]),
    }


@dataclass(repr=False)
class CalibrationStudy(Study):
    """`verdicts` has each engine's verdict, `calibrated` whether it passed, and `table` the figures."""

    kind = "calibration"
    sums: Arrays

    @property
    def quantities(self) -> list[str]:
        return [*self.plan.quantities(self.plan.problem), LIKELIHOOD]

    @property
    def model(self) -> RegressionModel:
        return self.plan.problem.resolved_model()

    @property
    def level(self) -> float:
        """Of each quantity's test."""
        return FALSE_ALARMS / len(self.quantities)

    @property
    def untrusted(self) -> dict[str, int]:
        """How many fits of each engine failed their diagnostics. They count in every figure."""
        return dict(zip(self.plan.engines, self.sums["untrusted"].tolist(), strict=True))

    @cached_property
    def table(self) -> pd.DataFrame:
        rows, trials = [], self.settings.trials
        for engine, histograms, covered in zip(
            self.plan.engines, self.sums["ranks"], self.sums["covered"], strict=True
        ):
            shares = np.vstack([covered / trials, np.full(len(LEVELS), np.nan)])  # the likelihood has no interval
            for quantity, histogram, coverage in zip(self.quantities, histograms, shares, strict=True):
                p = uniformity.p_value(histogram)
                rows.append({"engine": engine, "quantity": quantity, "p_value": p, "passed": p >= self.level})
                for level, share in zip(LEVELS, coverage, strict=True):
                    rows[-1] |= {
                        f"coverage_{level * 100:.0f}": share,
                        f"error_{level * 100:.0f}": (share * (1 - share) / trials) ** 0.5,
                    }
        return pd.DataFrame(rows)

    @property
    def verdicts(self) -> dict[str, str]:
        """calibrated, not calibrated or inconclusive, for each engine."""

        def verdict_on(engine: str) -> str:
            if not self.table.loc[self.table["engine"] == engine, "passed"].all():
                return "not calibrated"
            return "inconclusive" if self.weakness(engine) else "calibrated"

        return {engine: verdict_on(engine) for engine in self.plan.engines}

    def weakness(self, engine: str) -> str | None:
        """Why uniform ranks would not be enough. Errors of either sign can cancel in them."""
        if self.settings.trials < FEWEST_TRIALS:
            return f"fewer than {FEWEST_TRIALS} trials would let even a gross fault pass"
        if self.untrusted[engine] > MOST_UNTRUSTED * self.settings.trials:
            return f"over {MOST_UNTRUSTED:.0%} of its fits failed their own diagnostics"
        return None

    @property
    def calibrated(self) -> dict[str, bool]:
        return {engine: verdict == "calibrated" for engine, verdict in self.verdicts.items()}

    def page(self) -> Page:
        return calibration_page.page(self)

    def as_json(self) -> dict[str, Any]:
        table = self.table.set_index(["engine", "quantity"])
        engines = {
            name: {
                "calibrated": calibrated,
                "verdict": self.verdicts[name],
                "untrusted": self.untrusted[name],
                "quantities": table.loc[name].to_dict("index"),
            }
            for name, calibrated in self.calibrated.items()
        }
        return {"engines": engines}

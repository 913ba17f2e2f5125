"""Interim looks in a design, and one engine's way through them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ppl_models.checks.diagnostics import spread_out
from ppl_models.data.rows import Arrays
from ppl_models.decision import CASES, Decision
from ppl_models.engines.engine import Engine
from ppl_models.language.rules import CLEAR
from ppl_models.models.regression import Regression
from ppl_models.models.world import World
from ppl_models.running.batch import Batch
from ppl_models.studies.settings import Look
from ppl_models.studies.stages import completed, up_to
from ppl_models.studies.study import Plan

DECISIONS: tuple[str, ...] = ("go", "consider", "no-go", "undecided")
GO, NO_GO = DECISIONS.index("go"), DECISIONS.index("no-go")
DECISION_OF_CASE = np.array([DECISIONS.index(decision) for decision, _ in CASES.values()])
TOO_CLOSE = list(CASES).index("too close")
ROUND = 20  # completions of each trial, after which it is asked whether more could matter


def calls(rule: Decision | None, batch: Batch) -> Arrays:
    """Each (dataset, subject): the `decision` with no margin for Monte Carlo error, and whether it is `clear`."""
    draws = dict(zip(batch.order, batch.draws.transpose(0, 1).numpy(), strict=True))

    def cases(error: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        found = rule.cases(batch.problem.outline, draws, error).values() if rule else ()
        return np.array([case for case, _ in found], int).reshape(-1, len(batch.datasets)).T

    cautious = cases(lambda series: series.std((-2, -1)) / np.sqrt(batch.smallest_ess))
    return {"decision": DECISION_OF_CASE[cases(lambda _: np.zeros(1))], "clear": cautious != TOO_CLOSE}


@dataclass(frozen=True)
class Course:
    """A batch of trials as one engine would have run them."""

    plan: Plan[Regression]
    engine: Engine
    trials: Regression
    seed: list[int]

    def run(self, estimates: Callable[[Batch, np.ndarray], np.ndarray]) -> Arrays:
        """Of each trial's last analysis: its `stage`, its calls and its `errors`; and whether any fit `failed`.

        `estimates` is given a batch, and its data sets' places among the trials.
        """
        ended, going = Arrays(), np.arange(self.trials.datasets)
        clear, failed = np.ones((len(going), 1), bool), np.zeros(len(going), bool)
        for stage, look in enumerate([*self.plan.looks, None]):
            whole = self.trials.take(going.tolist()) if stage else self.trials

            def keep(batch: Batch, look: Look | None = look, going: np.ndarray = going) -> Arrays:
                found = self._at_look(look, batch) if look else calls(self.plan.rule, batch)
                return found | {"errors": estimates(batch, going[batch.datasets])}

            seed = [*self.seed, stage] if look else self.seed
            kept = self.plan.fit_with(self.engine, up_to(whole, stage) if look else whole, seed, keep)
            stops = self._stops(look, stage, whole, kept) if look else np.ones(len(going), bool)
            kept |= {
                "stage": np.full(len(going), stage),
                "clear": kept["clear"] & clear,
                "failed": kept["failed"] | failed,
            }
            for key in ("stage", "decision", "clear", "failed", "errors"):
                ended.setdefault(key, np.empty_like(kept[key]))[going] = kept[key]
            going, clear, failed = going[~stops], kept["clear"][~stops], kept["failed"][~stops]
            if not len(going):
                break
        return ended

    def _at_look(self, look: Look, batch: Batch) -> Arrays:
        assert self.plan.rule
        found = {"clear": np.ones((len(batch.datasets), 1), bool)}
        for key, rule in look.rules(self.plan.rule).items():
            said = calls(rule, batch)
            found |= {key: said["decision"][:, 0] == GO, "clear": found["clear"] & said["clear"]}
        return found | {"draws": spread_out(batch.raw.values.flatten(2).numpy(), look.completions).numpy()}

    def _stops(self, look: Look, stage: int, whole: Regression, kept: Arrays) -> np.ndarray:
        """Which trials end here. It adds their `decision` to what is kept. With reasons for both, a trial goes on."""
        go, stop = (kept.get(key, np.zeros(whole.datasets, bool)) for key in ("go", "stop"))
        if bounds := [bound for bound in (look.futility, look.success) if bound is not None]:
            chance, settled = self._chance_of_go(stage, whole, kept["draws"], np.array(bounds))
            go, stop = go | (chance >= (look.success or 2)), stop | (chance < (look.futility or 0))
            kept["clear"] &= settled[:, None]
        kept["decision"] = np.where(go, GO, NO_GO)[:, None]
        return go != stop

    def _chance_of_go(
        self, stage: int, whole: Regression, draws: np.ndarray, bounds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each trial's predictive probability of a final go, and whether that is clear of the bounds."""
        random, size = np.random.default_rng([*self.seed, stage, *b"completions"]), self.plan.trials_per_chunk(whole)
        goes, tried, settled = np.zeros(len(draws)), np.zeros(len(draws)), np.zeros(len(draws), bool)
        for picks in np.array_split(random.permutation(draws.shape[-1]), max(draws.shape[-1] // ROUND, 1)):
            trial, pick = (each.ravel() for each in np.meshgrid(np.flatnonzero(~settled), picks, indexing="ij"))
            for first in range(0, len(trial), size):
                some = slice(first, first + size)
                copies = whole.take(trial[some].tolist())
                world = World(up_to(copies, stage), torch.as_tensor(draws[trial[some], :, pick[some], None]))
                futures = copies.with_rows(copies.rows | completed(copies, stage, world, random))
                seed = [*self.seed, stage, int(random.integers(2**31))]
                final = self.plan.fit_with(self.engine, futures, seed, lambda batch: calls(self.plan.rule, batch))
                np.add.at(goes, trial[some], final["decision"][:, 0] == GO)
                np.add.at(tried, trial[some], 1)
            margins = CLEAR * np.sqrt(bounds * (1 - bounds) / tried[:, None])
            settled = (np.abs((goes / tried)[:, None] - bounds) > margins).all(1)
        return goes / tried, settled


def sizes_at(looks: Sequence[Look], total: int) -> list[int]:
    return [round(look.n * total if look.n < 1 else look.n) for look in looks]

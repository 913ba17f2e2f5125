"""What a benchmark's runs say: of each engine on each problem, of the cheapest, and of engines' own diagnostics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import pandas as pd

from ppl_models.checks.agreement import Tolerances
from ppl_models.studies.benchmarks.entries import Entry
from ppl_models.studies.benchmarks.measures import Row
from ppl_models.studies.benchmarks.reference import Facts
from ppl_models.studies.benchmarks.runs import FAILED, NOT_APPLICABLE, TIMED_OUT, Bound

WORST_FIRST = ("differs", FAILED, TIMED_OUT, "inconclusive", NOT_APPLICABLE, "agrees")
FEWEST_RANKED = 5
DIAGNOSTICS = ("r_hat", "pareto_k", "weights_kl")
COLUMNS = {
    **dict.fromkeys(("problem", "engine", "seed", "verdict", "trusted"), None),
    **dict.fromkeys(("gap", "gap_error", "marginal_gap", "joint_gap", "kl", "elbo"), float),
    **dict.fromkeys(("wasserstein", "wasserstein_exact", "classifier", "classifier_exact"), float),
    "flips": "boolean",
    **dict.fromkeys(("seconds", "compile_seconds", "evaluations", "gradients", "draws"), float),
    "passed": "boolean",
    **dict.fromkeys((*DIAGNOSTICS, "ess", "divergences"), float),
    "message": None,
}


@dataclass(frozen=True)
class Problem:
    """As the report states it."""

    parameters: int
    difficulty: str
    tolerances: Tolerances
    reference: Facts

    @classmethod
    def of(cls, bound: Bound, reference: Facts) -> Self:
        return cls(len(bound.problem.outline.parameters), bound.difficulty, bound.tolerances, reference)


@dataclass(frozen=True, eq=False)
class Findings:
    rows: Sequence[Row]
    problems: Mapping[str, Problem]
    entries: Sequence[Entry]

    @property
    def engines(self) -> list[str]:
        return [entry.label for entry in self.entries]

    @cached_property
    def table(self) -> pd.DataFrame:
        table = pd.DataFrame([{"trusted": False, **row} for row in self.rows], columns=list(COLUMNS))
        return table.astype({name: kind for name, kind in COLUMNS.items() if kind})

    @cached_property
    def runs(self) -> dict[tuple[str, str], pd.DataFrame]:
        """Of each problem and engine, a row a seed."""
        return dict(iter(self.table.groupby(["problem", "engine"], sort=False)))

    def verdict(self, problem: str, engine: str) -> str:
        """The worst over the seeds, so that an engine agrees only if it does so every time."""
        return min(self.runs[problem, engine]["verdict"], key=WORST_FIRST.index)

    def problems_where(self, engine: str, verdict: str) -> list[str]:
        return [problem for problem in self.problems if self.verdict(problem, engine) == verdict]

    def seconds(self, problem: str, engine: str) -> float:
        return float(self.runs[problem, engine]["seconds"].median())

    def agreeing(self, problems: Sequence[str]) -> list[str]:
        """The engines that agree on all of these, the cheapest in all first."""
        found = [name for name in self.engines if set(problems) <= set(self.problems_where(name, "agrees"))]
        return sorted(found, key=lambda engine: sum(self.seconds(problem, engine) for problem in problems))

    @cached_property
    def judged(self) -> pd.DataFrame:
        """The runs that have both a diagnostic of their own and a settled verdict to hold it to."""
        return self.table[self.table["passed"].notna() & self.table["verdict"].isin(["agrees", "differs"])]

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        """A row an engine: its diagnostics' calls against the verdicts, and their rank correlations with the gap."""
        rows = {}
        for engine, runs in self.table[self.table["passed"].notna()].groupby("engine", sort=False):
            rows[engine] = {
                f"{called}_{verdict}": int(((runs["passed"] == passed) & (runs["verdict"] == verdict)).sum())
                for called, passed in (("passed", True), ("failed", False))
                for verdict in ("agrees", "differs", "inconclusive")
            } | {name: _rank_correlation(runs[[name, "gap"]].dropna()) for name in DIAGNOSTICS}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("engine")


def _rank_correlation(pairs: pd.DataFrame) -> float:
    return float(pairs.rank().corr(min_periods=FEWEST_RANKED).iloc[0, 1])

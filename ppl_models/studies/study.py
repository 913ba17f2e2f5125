"""What every study has: a problem, engines, a seed, and results that print and save."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from ppl_models.batches import chunk_size
from ppl_models.core.errors import InputError
from ppl_models.decision import Decision
from ppl_models.engines import ENGINES, engines_named
from ppl_models.files.analysis import Analysis
from ppl_models.files.folder import RESULTS, Folder
from ppl_models.files.results import REPORT, write_json
from ppl_models.fitting import prepare
from ppl_models.models.regression import Regression
from ppl_models.models.settings import RegressionModel
from ppl_models.report import html, terminal
from ppl_models.report.page import Page
from ppl_models.studies.settings import DEFAULT_ENGINES, Calibration

MOST_TRIALS_PER_CHUNK, SLOW_TRIALS_PER_CHUNK = 250, 10


def built_in(model: Any) -> RegressionModel:
    if not isinstance(model, RegressionModel):
        raise InputError("A study simulates data, so it needs a Logistic or an Emax model.")
    return model


@dataclass(frozen=True)
class Plan:
    """What is fitted in every trial."""

    problem: Regression
    rule: Decision | None
    engines: list[str]
    ess: int

    @classmethod
    def of(cls, model: Any, data: Any, candidates: Any, decision: Any, engines: Sequence[str] | None, ess: int) -> Plan:
        names = engines_named(DEFAULT_ENGINES if engines is None else engines)
        problem, rule = prepare(built_in(model), data, candidates, decision)
        assert isinstance(problem, Regression)
        return cls(problem, rule, names, ess)

    def quantities(self, problem: Regression) -> list[str]:
        """The parameters and what the decision reads."""
        deciding = self.rule.quantities(problem) if self.rule else [f"p[{name}]" for name in problem.candidates]
        return list(dict.fromkeys([*problem.parameters, *deciding]))

    def trials_per_chunk(self, problem: Regression) -> int:
        slow = any(ENGINES[name].backend != "torch" for name in self.engines)
        most = SLOW_TRIALS_PER_CHUNK if slow else MOST_TRIALS_PER_CHUNK
        return min(most, chunk_size(problem, self.ess, len(self.quantities(problem))))

    def settings(self, model: RegressionModel) -> dict[str, Any]:
        """All that the trials depend on. What changes nothing is left out, so that earlier chunks still serve."""
        averaged = {"effects": "averaged over subjects"} if getattr(self.problem, "subjects", None) else {}
        return averaged | {
            "data": self.problem.data_hash(),
            "model": model.model_dump(exclude={"where"} if model.weights else {"where", "weights"}),
            "candidates": list(self.problem.candidates.items()),
            "decision": self.rule and dict(self.rule),
            "parameters": self.problem.parameters,
            "engines": self.engines,
            "ess": self.ess,
        }


@dataclass(repr=False)
class Study(ABC):
    kind: ClassVar[str]
    plan: Plan
    settings: Calibration
    seed: int

    @property
    @abstractmethod
    def table(self) -> pd.DataFrame:
        """The results as a tidy table."""

    @property
    @abstractmethod
    def model(self) -> RegressionModel:
        """As the analysis file states it."""

    def data(self) -> pd.DataFrame | None:
        """What the analysis file needs beside it, if the data came from no file."""
        return self.plan.problem.table.as_given()

    @abstractmethod
    def page(self) -> Page: ...

    @abstractmethod
    def as_json(self) -> dict[str, Any]: ...

    def save(
        self, folder: str | PathLike[str], *, inputs: Iterable[Path] = (), analysis: Analysis | None = None
    ) -> Path:
        """Write the report, the results, the table and the analysis file. Returns the report's path."""
        plan, output = self.plan, Folder(Path(folder), inputs)
        with output.writing() as draft:
            (draft / REPORT).write_text(html.document(self.page()), encoding="utf-8")
            facts = {
                "study": self.kind,
                "trials": self.settings.trials,
                "seed": self.seed,
                "data_sha256": plan.problem.data_hash(),
            }
            write_json(facts | self.as_json(), draft / RESULTS)
            self.table.map(_not_a_formula).rename(columns=_not_a_formula).to_csv(
                draft / f"{self.kind}.csv", index=False
            )
            settings = {"seed": self.seed, "engines": plan.engines, "decision": plan.rule, self.kind: self.settings}
            settings["defaults"] = {k: v for k, v in plan.problem.default_texts().items() if k in self.model.priors}
            Analysis.write(self.model, self.data, plan.problem.candidates, analysis, settings, draft, output)
        return output.path / REPORT

    def __repr__(self) -> str:
        return terminal.render(self.page())

    def _repr_html_(self) -> str:
        return html.fragment(self.page())


def _not_a_formula(cell: Any) -> Any:
    """A spreadsheet would run a name that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

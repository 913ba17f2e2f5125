"""What every study has: settings, a problem, engines, a seed, and results that print and save."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Annotated, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from ppl_models.core import InputError, Settings
from ppl_models.decision import Decision
from ppl_models.engines import engines_named
from ppl_models.engines.engine import Engine
from ppl_models.families.family import IDENTITY
from ppl_models.files.analysis import Analysis, Recipe
from ppl_models.files.folder import REPORT, RESULTS, Folder
from ppl_models.files.results import Json, write_json
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.regression import Regression
from ppl_models.models.settings import RegressionModel
from ppl_models.preparing import prepare
from ppl_models.report import html
from ppl_models.running.batch import chunk_size
from ppl_models.specs import BuiltIn

DEFAULT_ENGINES = ("torch-metropolis", "torch-vi", "torch-vi:mean-field")
SEVERAL = list | tuple | range | np.ndarray
MOST_TRIALS_PER_CHUNK, SLOW_TRIALS_PER_CHUNK = 250, 10


def as_list(given: object) -> list:
    return list(given) if isinstance(given, SEVERAL) else [given]


def _dose_sets(given: object) -> list[list[object]]:
    sets = as_list(given)
    if sets and not isinstance(sets[0], SEVERAL):  # one set of doses
        return [sets]
    return [as_list(each) for each in sets]


class Calibration(Settings):
    trials: Annotated[int, Field(ge=20, le=10_000_000)] = 1_000
    ess: Annotated[int, Field(ge=400, le=100_000)] = 1_000


class Design(Calibration):
    truth: dict[str, Annotated[list, BeforeValidator(as_list)]] = {}  # noqa: RUF012
    n: Annotated[list[Annotated[int, Field(ge=2, le=1_000_000)]], BeforeValidator(as_list)] = []  # noqa: RUF012
    doses: Annotated[list[list[Annotated[float, Field(ge=0)]]], BeforeValidator(_dose_sets)] = []  # noqa: RUF012


def built_in(model: object) -> BuiltIn:
    if not isinstance(model, BuiltIn):
        raise InputError("A study simulates data, so it needs a Logistic or an Emax model.")
    return model


@dataclass(frozen=True)
class Plan:
    """What is fitted in every trial."""

    problem: Regression
    rule: Decision | None
    engines: list[Engine]
    ess: int

    @classmethod
    def of(
        cls, model: object, data: object, candidates: object, decision: object, engines: Sequence[str] | None, ess: int
    ) -> Self:
        chosen = engines_named(DEFAULT_ENGINES if engines is None else engines)
        problem, rule = prepare(built_in(model), data, candidates, decision)
        assert isinstance(problem, Regression)
        return cls(problem, rule, chosen, ess)

    @property
    def names(self) -> list[str]:
        return [engine.name for engine in self.engines]

    def quantities(self, problem: Regression) -> list[str]:
        """The parameters and what the decision reads."""
        outline = problem.outline
        deciding = self.rule.quantities(outline) if self.rule else [f"p[{name}]" for name in outline.candidates]
        return list(dict.fromkeys([*outline.parameters, *deciding]))

    def trials_per_chunk(self, problem: Regression) -> int:
        slow = any(engine.backend != "torch" for engine in self.engines)
        most = SLOW_TRIALS_PER_CHUNK if slow else MOST_TRIALS_PER_CHUNK
        return min(most, chunk_size(problem, self.ess, len(self.quantities(problem))))

    def settings(self, model: RegressionModel) -> Json:
        """All that the trials depend on. The data's digest stands for the rows that `where` picked."""
        problem = self.problem
        found: Json = {
            "data": problem.table.digest(),
            "model": model.model_dump(exclude={"where"}),
            "candidates": list(problem.outline.candidates.items()),
            "decision": self.rule and dict(self.rule),
            "parameters": problem.outline.parameters,
            "engines": self.names,
            "ess": self.ess,
        }
        if isinstance(problem.mean, Curve) and problem.mean.encoder.terms and problem.family.link is not IDENTITY:
            found["effects"] = "averaged over subjects"  # those of 0.1.0 were not, so its chunks must not serve
        return found


@dataclass(repr=False)
class Study(html.Shown):
    kind: ClassVar[str]
    plan: Plan
    settings: Calibration
    seed: int

    @property
    @abstractmethod
    def table(self) -> pd.DataFrame:
        """The results as a tidy table."""

    @property
    def model(self) -> RegressionModel:
        """As the analysis file states it."""
        return self.plan.problem.model.resolved(self.plan.problem.priors)

    def data(self) -> pd.DataFrame | None:
        """What the analysis file needs beside it, if the data came from no file."""
        return self.plan.problem.table.as_given()

    @abstractmethod
    def as_json(self) -> Json: ...

    def save(
        self, folder: str | PathLike[str], *, inputs: Iterable[Path] = (), analysis: Analysis | None = None
    ) -> Path:
        """Write the report, the results, the table and the analysis file. Returns the report's path."""
        plan, problem, model, output = self.plan, self.plan.problem, self.model, Folder(Path(folder), inputs)
        facts: Json = {"study": self.kind, "trials": self.settings.trials, "seed": self.seed}
        keys = {"seed": self.seed, "engines": plan.names, "decision": plan.rule, self.kind: self.settings}
        defaults = {name: text for name, text in problem.priors.default_texts().items() if name in model.priors}
        recipe = Recipe(model, self.data, defaults, problem.outline.candidates, keys)
        with output.writing() as draft:
            (draft / REPORT).write_text(html.document(self.page()), encoding="utf-8")
            write_json(facts | {"data_sha256": problem.table.digest()} | self.as_json(), draft / RESULTS)
            harmless = self.table.map(_not_a_formula).rename(columns=_not_a_formula)
            harmless.to_csv(draft / f"{self.kind}.csv", index=False)
            recipe.write(output, draft, analysis)
        return output.path / REPORT


def _not_a_formula(cell: object) -> object:
    """A spreadsheet would run a name that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

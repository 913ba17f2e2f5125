"""What every study has: settings, a problem, engines, a seed, and results that print and save."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import ClassVar, Self, cast

import numpy as np
import pandas as pd

from ppl_models.core import described
from ppl_models.data.rows import Arrays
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
from ppl_models.problem import Model, Problem
from ppl_models.report import exports, html
from ppl_models.running.batch import Batch, chunk_size, fit_batch
from ppl_models.studies.chunks import Failures
from ppl_models.studies.fingerprint import fingerprint
from ppl_models.studies.settings import Calibration, Look
from ppl_models.studies.trial_data import data_for

DEFAULT_ENGINES = ("torch-metropolis", "torch-vi", "torch-vi:mean-field")
MOST_TRIALS_PER_CHUNK, SLOW_TRIALS_PER_CHUNK = 250, 10


@dataclass(frozen=True)
class Plan[Bound: Problem]:
    """What is fitted in every trial."""

    problem: Bound
    rule: Decision | None
    engines: list[Engine]
    ess: int
    looks: Sequence[Look] = ()

    @classmethod
    def of(
        cls,
        model: Model,
        data: object,
        candidates: object,
        decision: object,
        engines: object,
        ess: int,
        looks: Sequence[Look] = (),
    ) -> Self:
        chosen = engines_named(DEFAULT_ENGINES if engines is None else engines)
        also = [name for look in looks for rule in look.rules(Decision()).values() for name in rule.mentioned()]
        problem, rule = prepare(model, data, candidates, decision, also=also)
        for engine in chosen:
            engine.require(problem)
        return cls(cast(Bound, problem), rule, chosen, ess, looks)

    @property
    def names(self) -> list[str]:
        return [engine.name for engine in self.engines]

    @property
    def threaded(self) -> bool:
        """A user's code, which a Pyro model is too, runs in the thread that they called from."""
        in_pyro = self.problem.is_code and "pyro" in self.problem.outline.backends
        return not (in_pyro or any(engine.own for engine in self.engines))

    def quantities(self, problem: Problem) -> list[str]:
        """The parameters and what the decision reads."""
        outline = problem.outline
        deciding = self.rule.quantities(outline) if self.rule else [f"p[{name}]" for name in outline.candidates]
        if self.rule:
            deciding += [name for look in self.looks for name in look.quantities(self.rule, outline)]
        return [name for name in dict.fromkeys([*outline.moving, *deciding]) if name not in outline.constants]

    def trials_per_chunk(self, problem: Problem) -> int:
        slow = any(engine.backend != "torch" for engine in self.engines)
        most = SLOW_TRIALS_PER_CHUNK if slow else MOST_TRIALS_PER_CHUNK
        return min(most, chunk_size(problem, self.ess, len(self.quantities(problem))))

    def fit_with(self, engine: Engine, trials: Problem, seed: list[int], keep: Callable[[Batch], Arrays]) -> Arrays:
        def data_of(_: int, trial: Problem) -> object:
            return data_for(engine, self.problem, trial)

        return fit_batch(trials, engine, seed, self.ess, self.quantities(trials), keep, data_of)

    def each(self, work: Callable[[Engine], Arrays]) -> tuple[dict[str, Arrays], Failures]:
        """An engine that raises costs only itself."""
        kept, failures = {}, {}
        for engine in self.engines:
            try:
                kept[engine.name] = work(engine)
            except Exception as error:
                failures[engine.name] = described(error)
        return kept, failures

    def beside_the_first(self, work: Callable[[Engine], Arrays]) -> tuple[Arrays, Failures]:
        """Stacked by engine, of which the first must not fail. A failed one's place is held, and not shown."""
        found, failures = self.each(work)
        if (first := self.names[0]) in failures:
            raise RuntimeError(f"The reference, {first}, failed. {failures[first]}")
        return {
            key: np.array([found.get(name, found[first])[key] for name in self.names]) for key in found[first]
        }, failures

    def settings(self, model: object, data: object = None) -> Json:
        """All that the trials depend on."""
        found = identity(self.problem, self.rule, model, data) | {"engines": self.names, "ess": self.ess}
        if code := {engine.name: fingerprint(engine.settings) for engine in self.engines if engine.own}:
            found["code"] = code
        return found


def identity(problem: Problem, rule: Decision | None, model: object, data: object) -> Json:
    """Of a posterior and its decision. The data's digest stands for the rows that `where` picked."""
    outline = problem.outline
    found: Json = {"candidates": list(outline.candidates.items()), "decision": rule and dict(rule)}
    found["parameters"] = outline.parameters
    if not (isinstance(problem, Regression) and isinstance(model, RegressionModel)):
        return found | {"model": fingerprint(model, data)}
    if isinstance(problem.mean, Curve) and problem.mean.encoder.terms and problem.family.link is not IDENTITY:
        found["effects"] = "averaged over subjects"  # those of 0.1.0 were not, so its chunks must not serve
    return found | {"data": problem.table.digest(), "model": model.model_dump(exclude={"where"})}


@dataclass(repr=False)
class Study[Bound: Problem](html.Shown):
    """`failures` says what each engine raised, if it did. Such an engine has no results."""

    kind: ClassVar[str]
    plan: Plan[Bound]
    settings: Calibration
    seed: int
    failures: Failures

    @property
    @abstractmethod
    def table(self) -> pd.DataFrame:
        """The results as a tidy table."""

    @property
    def finished(self) -> dict[str, int]:
        """The engines that did not fail, each with its place in the sums."""
        return {name: at for at, name in enumerate(self.plan.names) if name not in self.failures}

    def stated(self, problem: Regression) -> tuple[RegressionModel, Callable[[], pd.DataFrame | None]]:
        """The model as the analysis file states it, and the table that goes beside that."""
        return problem.model.resolved(problem.priors), problem.table.as_given

    @abstractmethod
    def as_json(self) -> Json: ...

    def write_beside(self, draft: Path) -> None:
        """Any further file that the analysis file names."""

    def _recipe(self) -> Recipe | None:
        """None if the study ran the user's own code, which no analysis file can hold."""
        plan, problem = self.plan, self.plan.problem
        if not isinstance(problem, Regression) or any(engine.own for engine in plan.engines):
            return None
        model, table = self.stated(problem)
        keys = {"seed": self.seed, "engines": plan.names, "decision": plan.rule, self.kind: self.settings}
        defaults = {name: text for name, text in problem.priors.default_texts().items() if name in model.priors}
        return Recipe(model, table, defaults, problem.outline.candidates, keys)

    def save(
        self, folder: str | PathLike[str], *, inputs: Iterable[Path] = (), analysis: Analysis | None = None
    ) -> Path:
        """Write the report, the results, the table and the analysis file. Returns the report's path."""
        problem, output = self.plan.problem, Folder(Path(folder), inputs)
        facts: Json = {"study": self.kind, "trials": self.settings.trials, "seed": self.seed, "failures": self.failures}
        facts["data_sha256"] = problem.table.digest() if isinstance(problem, Regression) else None
        with output.writing() as draft:
            (draft / REPORT).write_text(html.document(self.page()), encoding="utf-8")
            write_json(facts | self.as_json(), draft / RESULTS)
            exports.write_csv(self.table, draft / f"{self.kind}.csv")
            if recipe := self._recipe():
                self.write_beside(draft)
                recipe.write(output, draft, analysis)
        return output.path / REPORT

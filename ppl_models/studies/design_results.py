"""What a design study found in each scenario."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from ppl_models.data.rows import Arrays
from ppl_models.files.results import Json
from ppl_models.models.regression import Regression
from ppl_models.models.settings import RegressionModel
from ppl_models.studies.study import Study

DECISIONS = ("go", "consider", "no-go", "undecided")
DECISION_MEASURES = (*DECISIONS, "differs", "clearly differs")
QUANTITY_MEASURES = ("bias", "width", "coverage")


@dataclass(frozen=True)
class Scenario:
    """One cell of the grid. `world` has the truth as its priors, and `analysis` is what is fitted."""

    labels: dict[str, object]
    world: Regression
    analysis: Regression
    quantities: list[str]  # those whose true value is known
    means: dict[str, float]  # the truth on the outcome's own scale


@dataclass(repr=False)
class Characteristics(Study):
    kind = "design"
    scenarios: list[Scenario]
    sums: list[Arrays]
    has_table: bool

    @property
    def model(self) -> RegressionModel:
        """Its default priors are not written out, since each trial has its own."""
        return super().model.replace(priors=self.plan.problem.model.priors)

    def data(self) -> pd.DataFrame | None:
        table = self.plan.problem.table
        return table.as_given().drop(columns=self.model.outcome_keys.yielded) if self.has_table else None

    @property
    def reference(self) -> str:
        return self.plan.names[0]

    @property
    def subjects(self) -> list[str]:
        return list(self.plan.rule.subjects(self.plan.problem.outline)) if self.plan.rule else []

    @property
    def assurance(self) -> list[str]:
        """The parameters whose true values were drawn from a prior."""
        truths = [each.world.priors for each in self.scenarios]
        return list(dict.fromkeys(name for priors in truths for name in priors.free if name in priors.explicit))

    def _totals(self, scenario: Scenario, sums: Arrays) -> Iterator[tuple[tuple[str, str], float, float]]:
        """For each thing measured of one engine, its sum over the trials and that of its squares."""
        counts, errors, squares = (sums[key].ravel() for key in ("decisions", "errors", "squares"))
        yield ("fit", "untrusted"), float(sums["untrusted"]), float(sums["untrusted"])
        yield from zip(itertools.product(self.subjects, DECISION_MEASURES), counts, counts, strict=True)
        yield from zip(itertools.product(scenario.quantities, QUANTITY_MEASURES), errors, squares, strict=True)

    @cached_property
    def table(self) -> pd.DataFrame:
        rows, trials = [], self.settings.trials
        for number, (scenario, sums) in enumerate(zip(self.scenarios, self.sums, strict=True), 1):
            for at, engine in enumerate(self.plan.names):
                labels = {"scenario": number, **scenario.labels, "engine": engine}
                for (of, measure), total, squares in self._totals(scenario, {key: sums[key][at] for key in sums}):
                    mean = float(total) / trials
                    error = math.sqrt(max(float(squares) / trials - mean * mean, 0) / trials)
                    rows.append(labels | {"of": of, "measure": measure, "value": mean, "error": error})
        return pd.DataFrame(rows)

    def as_json(self) -> Json:
        engines = {
            name: {"results": rows.drop(columns="engine").to_dict("records")}
            for name, rows in self.table.groupby("engine", sort=False)
        }
        scenarios = [each.labels | {"true_means": each.means} for each in self.scenarios]
        return {
            "scenarios": scenarios,
            "reference": self.reference,
            "drawn_from_prior": self.assurance,
            "engines": engines,
        }

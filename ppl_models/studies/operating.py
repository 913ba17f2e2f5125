"""Operating characteristics: what each engine would conclude, over the trials that a design could produce."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import torch

from ppl_models.backends.threads import one_thread
from ppl_models.batches import Batch, fit_batch
from ppl_models.core.columns import as_frame
from ppl_models.core.errors import InputError
from ppl_models.core.priors import parse_prior
from ppl_models.decision import CASES
from ppl_models.engines import ENGINES, YARDSTICKS
from ppl_models.models.arrays import Arrays
from ppl_models.models.emax.spec import Emax
from ppl_models.models.observations import simulate_trials
from ppl_models.models.regression import Regression
from ppl_models.models.settings import RegressionModel
from ppl_models.report import design_page
from ppl_models.report.page import Page
from ppl_models.studies import chunks
from ppl_models.studies.settings import Design, as_list
from ppl_models.studies.study import Plan, Study, built_in

MAX_SCENARIOS = 1_000
DECISIONS = ("go", "consider", "no-go", "undecided")
DECISION_OF_CASE = np.array([DECISIONS.index(decision) for decision, _ in CASES.values()])
TOO_CLOSE = list(CASES).index("too close")
DECISION_MEASURES = (*DECISIONS, "differs", "clearly differs")
QUANTITY_MEASURES = ("bias", "width", "coverage")


@dataclass(frozen=True)
class Scenario:
    """One cell of the grid. `world` has the truth as its priors, and `analysis` is what is fitted."""

    labels: dict[str, Any]
    n: int | None
    world: Regression
    analysis: Regression
    quantities: list[str]  # those whose true value is known
    means: dict[str, float]  # the truth on the outcome's own scale


def design(
    model: Any,
    data: Any = None,
    *,
    truth: Mapping[str, Any] | None = None,
    n: int | Sequence[int] = (),
    doses: Sequence[Any] = (),
    engines: Sequence[str] | None = None,
    trials: int = 1_000,
    seed: int | None = None,
    candidates: Any = None,
    decision: Any = None,
    ess: int = 1_000,
    out: str | PathLike[str] | None = None,
    client: Any = None,
    progress: bool = False,
) -> DesignStudy:
    """Simulate `trials` trials for every combination of true parameters, sample size and set of doses.

    `data` need no outcomes, and with `doses` and `n` an Emax model needs no data. A truth is a number, a prior or
    a list of them; one that is left out follows the prior that the model states. A prior makes P(go) an assurance.
    Each trial gets its own default priors. `out` and `client` are as for `calibrate`.
    """
    truths = {name: [_stated(each) for each in as_list(values)] for name, values in dict(truth or {}).items()}
    settings = Design(trials=trials, ess=ess, truth=truths, n=as_list(n), doses=as_list(doses))
    frame = built_in(model).with_placeholders(_bare_design(model, settings) if data is None else as_frame(data))
    plan = Plan.of(model, frame, candidates, decision, engines, settings.ess)
    reference = next((name for name in YARDSTICKS if name in plan.engines), YARDSTICKS[0])
    plan = replace(plan, engines=list(dict.fromkeys([reference, *plan.engines])))
    scenarios = _scenarios(plan, settings)
    grid = {"grid": [list(scenario.labels.items()) for scenario in scenarios], "default priors": "each trial's own"}
    store = chunks.Store(out, {"study": DesignStudy.kind, **plan.settings(model), **grid}, seed)
    sizes = [plan.trials_per_chunk(scenario.analysis) for scenario in scenarios]
    sums = chunks.run(partial(_run_chunk, plan, scenarios, store.seed), sizes, settings.trials, store, client, progress)
    return DesignStudy(plan, settings, store.seed, scenarios, sums, data is not None)


def _bare_design(model: Any, settings: Design) -> pd.DataFrame:
    """Every dose that any scenario has."""
    if not isinstance(model, Emax) or model.se or model.covariates or model.group or model.where:
        raise InputError(
            "This design needs a table, for its predictors, groups or standard errors. It needs no outcome."
        )
    if not (settings.doses and settings.n):
        raise InputError("A design needs a table of doses, or else both `doses` and `n`.")
    doses, size = sorted({dose for each in settings.doses for dose in each}), model.n or model.trials or model.weights
    return pd.DataFrame({model.dose: doses} | ({size: 2} if size else {}))


def _stated(given: Any) -> float | str:
    prior = parse_prior(given)
    return prior if isinstance(prior, float) else str(prior)


def _scenarios(plan: Plan, settings: Design) -> list[Scenario]:
    axes: list[Any] = [settings.n or [None], settings.doses or [None], *settings.truth.values()]
    if not 0 < (count := math.prod(map(len, axes))) <= MAX_SCENARIOS:
        raise InputError(f"The grid has {count:,} scenarios; it needs from 1 to {MAX_SCENARIOS:,}.")
    scenarios = []
    for n, doses, *values in itertools.product(*axes):
        truth = dict(zip(settings.truth, values, strict=True))
        analysis = plan.problem.redesigned(n, doses) if n or doses else plan.problem
        if plan.rule:
            plan.rule.quantities(analysis)
        world, random = analysis.with_truth(truth), np.random.default_rng(0)
        draws = int(np.clip(2**22 // world.rows["weight"].size, 1, 1_000)) if world.parameters else 1
        parameters = torch.as_tensor(world.sample_prior(draws, random))[None]
        typical = simulate_trials(world, parameters[..., :1], random)
        analysis = analysis.changed(rows=typical.rows).suited_to_data()
        labels = {"n": n, "doses": doses and " ".join(f"{dose:g}" for dose in doses)}
        labels = {key: value for key, value in labels.items() if value} | {
            f"true {name}": value for name, value in truth.items()
        }
        known = {*world.scales, *world.explicit_priors()}
        quantities = [name for name in plan.quantities(analysis) if name in known]
        scenarios.append(Scenario(labels, n, world, analysis, quantities, world.true_means(parameters)))
    return scenarios


@one_thread()
def _run_chunk(plan: Plan, scenarios: list[Scenario], seed: int, chunk: chunks.Chunk) -> Arrays:
    scenario, seeds = scenarios[chunk.cell], [seed, chunk.cell, chunk.first]
    random, names = np.random.default_rng(seeds), plan.quantities(scenario.analysis)
    parameters = torch.as_tensor(scenario.world.sample_prior(chunk.trials, random).T[..., None])
    world = simulate_trials(scenario.world.repeated(chunk.trials, random if scenario.n else None), parameters, random)
    trials = scenario.analysis.changed(rows=world.rows)
    known = {name: np.full(chunk.trials, value) for name, value in world.priors.items() if isinstance(value, float)}
    known |= {name: values[:, 0].numpy() for name, values in world.quantities(parameters).items()}
    truth = np.array([known[name] for name in scenario.quantities]).reshape(-1, chunk.trials).T

    def keep(batch: Batch) -> Arrays:
        true, rows = truth[batch.datasets], [batch.order.index(name) for name in scenario.quantities]
        median, lower, upper = batch.quantiles[:, rows, :3].permute(2, 0, 1).numpy()
        with np.errstate(invalid="ignore"):  # a target dose can be infinite
            kept = {"errors": np.stack([median - true, upper - lower, (lower <= true) & (true <= upper)], -1)}
        draws = dict(zip(batch.order, batch.draws.transpose(0, 1).numpy(), strict=True))
        errors = {"sharp": lambda _: np.zeros(1), "cautious": lambda x: x.std((-2, -1)) / np.sqrt(batch.smallest_ess)}
        for key, error in errors.items():
            cases = plan.rule.cases(batch.problem, draws, error).values() if plan.rule else ()
            kept[key] = np.array([case for case, _ in cases], int).reshape(-1, len(true)).T
        return kept

    each = [fit_batch(trials, ENGINES[name], seeds, plan.ess, names, keep) for name in plan.engines]
    decisions, clear = (
        np.array(part)
        for part in zip(
            *((DECISION_OF_CASE[kept["sharp"]], kept["cautious"] != TOO_CLOSE) for kept in each), strict=True
        )
    )
    differs, errors = decisions != decisions[0], np.array([kept["errors"] for kept in each])
    events = [*(decisions == code for code in range(len(DECISIONS))), differs, differs & clear & clear[0]]
    return {
        "decisions": np.stack(events, -1).sum(1),
        "errors": errors.sum(1),
        "squares": (errors**2).sum(1),
        "untrusted": np.array([(~kept["trusted"]).sum() for kept in each]),
    }


@dataclass(repr=False)
class DesignStudy(Study):
    """`table` has a row for each scenario, engine, subject or quantity (`of`) and measure."""

    kind = "design"
    scenarios: list[Scenario]
    sums: list[Arrays]
    has_table: bool

    @property
    def model(self) -> RegressionModel:
        """Its default priors are not written out, since each trial has its own."""
        return self.plan.problem.resolved_model().replace(priors=self.plan.problem.model.priors)

    def data(self) -> pd.DataFrame | None:
        return self.plan.problem.table.as_given().drop(columns=self.model.outcome_columns) if self.has_table else None

    @property
    def reference(self) -> str:
        return self.plan.engines[0]

    @property
    def subjects(self) -> list[str]:
        return list(self.plan.rule.subjects(self.plan.problem)) if self.plan.rule else []

    @property
    def assurance(self) -> list[str]:
        """The parameters whose true values were drawn from a prior."""
        drawn = (
            name for each in self.scenarios for name in each.world.parameters if name in each.world.explicit_priors()
        )
        return list(dict.fromkeys(drawn))

    @cached_property
    def table(self) -> pd.DataFrame:
        rows, trials = [], self.settings.trials
        for number, (scenario, sums) in enumerate(zip(self.scenarios, self.sums, strict=True), 1):
            for at, engine in enumerate(self.plan.engines):
                counts = sums["decisions"][at].ravel()
                found = [
                    (("fit", "untrusted"), sums["untrusted"][at], sums["untrusted"][at]),
                    *zip(itertools.product(self.subjects, DECISION_MEASURES), counts, counts, strict=True),
                    *zip(
                        itertools.product(scenario.quantities, QUANTITY_MEASURES),
                        sums["errors"][at].ravel(),
                        sums["squares"][at].ravel(),
                        strict=True,
                    ),
                ]
                for (of, measure), total, squares in found:
                    mean = float(total) / trials
                    error = math.sqrt(max(float(squares) / trials - mean * mean, 0) / trials)
                    rows.append(
                        {
                            "scenario": number,
                            **scenario.labels,
                            "engine": engine,
                            "of": of,
                            "measure": measure,
                            "value": mean,
                            "error": error,
                        }
                    )
        return pd.DataFrame(rows)

    def page(self) -> Page:
        return design_page.page(self)

    def as_json(self) -> dict[str, Any]:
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

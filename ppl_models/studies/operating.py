"""Operating characteristics: what each engine would conclude, over the trials that a design could produce."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike

import numpy as np
import pandas as pd

from ppl_models.backends.threads import one_thread
from ppl_models.core.errors import InputError
from ppl_models.core.priors import parse_prior
from ppl_models.data.columns import as_frame
from ppl_models.data.rows import Arrays
from ppl_models.decision import CASES
from ppl_models.engines import METROPOLIS, YARDSTICKS
from ppl_models.models import simulation
from ppl_models.models.catalogue import BuiltIn, redesigned
from ppl_models.models.dose_response.spec import DoseModel
from ppl_models.report.page import Page
from ppl_models.running.batch import Batch, fit_batch
from ppl_models.studies import chunks, design_page
from ppl_models.studies.design_results import DECISIONS, Characteristics, Scenario
from ppl_models.studies.settings import Design, as_list
from ppl_models.studies.study import Plan, built_in

MAX_SCENARIOS = 1_000
DECISION_OF_CASE = np.array([DECISIONS.index(decision) for decision, _ in CASES.values()])
TOO_CLOSE = list(CASES).index("too close")


class DesignStudy(Characteristics):
    """`table` has a row for each scenario, engine, subject or quantity (`of`) and measure."""

    def page(self) -> Page:
        return design_page.page(self)


def design(
    model: object,
    data: object = None,
    *,
    truth: Mapping[str, object] | None = None,
    n: int | Sequence[int] = (),
    doses: Sequence[float] | Sequence[Sequence[float]] = (),
    engines: Sequence[str] | None = None,
    trials: int = 1_000,
    seed: int | None = None,
    candidates: object = None,
    decision: object = None,
    ess: int = 1_000,
    out: str | PathLike[str] | None = None,
    client: object = None,
    progress: bool = False,
) -> DesignStudy:
    """Simulate `trials` trials for every combination of true parameters, sample size and set of doses.

    `data` need no outcomes, and with `doses` and `n` an Emax model needs no data. A truth is a number, a prior or
    a list of them; one that is left out follows the prior that the model states. A prior makes P(go) an assurance.
    Each trial gets its own default priors. `out` and `client` are as for `calibrate`.
    """
    truths = {name: [_stated(each) for each in as_list(values)] for name, values in dict(truth or {}).items()}
    settings = Design(trials=trials, ess=ess, truth=truths, n=as_list(n), doses=as_list(doses))
    model = built_in(model)
    frame = model.with_placeholders(_bare_design(model, settings) if data is None else as_frame(data))
    plan = Plan.of(model, frame, candidates, decision, engines, settings.ess)
    reference = next((engine for engine in YARDSTICKS if engine in plan.engines), METROPOLIS)
    plan = replace(plan, engines=list(dict.fromkeys([reference, *plan.engines])))
    scenarios = _scenarios(plan, settings)
    grid = {"grid": [list(scenario.labels.items()) for scenario in scenarios], "default priors": "each trial's own"}
    store = chunks.Store(out, {"study": DesignStudy.kind, **plan.settings(model), **grid}, seed)
    sizes = [plan.trials_per_chunk(scenario.analysis) for scenario in scenarios]
    sums = chunks.run(partial(_run_chunk, plan, scenarios, store.seed), sizes, settings.trials, store, client, progress)
    return DesignStudy(plan, settings, store.seed, scenarios, sums, data is not None)


def _bare_design(model: BuiltIn, settings: Design) -> pd.DataFrame:
    """Every dose that any scenario has."""
    if not isinstance(model, DoseModel) or model.se or model.covariates or model.group or model.where:
        raise InputError(
            "This design needs a table, for its predictors, groups or standard errors. It needs no outcome."
        )
    if not (settings.doses and settings.n):
        raise InputError("A design needs a table of doses, or else both `doses` and `n`.")
    doses, size = sorted({dose for each in settings.doses for dose in each}), model.outcome_keys.size
    return pd.DataFrame({model.dose: doses} | ({size: 2} if size else {}))


def _stated(given: object) -> float | str:
    prior = parse_prior(given)
    return prior if isinstance(prior, float) else str(prior)


def _scenarios(plan: Plan, settings: Design) -> list[Scenario]:
    count = max(len(settings.n), 1) * max(len(settings.doses), 1) * math.prod(map(len, settings.truth.values()))
    if not 0 < count <= MAX_SCENARIOS:
        raise InputError(f"The grid has {count:,} scenarios; it needs from 1 to {MAX_SCENARIOS:,}.")
    truths = [dict(zip(settings.truth, values, strict=True)) for values in itertools.product(*settings.truth.values())]
    return [
        _scenario(plan, n, doses, truth)
        for n in settings.n or [0]
        for doses in settings.doses or [[]]
        for truth in truths
    ]


def _scenario(plan: Plan, n: int, doses: list[float], truth: Mapping[str, object]) -> Scenario:
    """Without `n` or `doses`, those of the table."""
    analysis = redesigned(plan.problem, n, doses) if n or doses else plan.problem
    if plan.rule:
        plan.rule.quantities(analysis.outline)
    world, random = simulation.with_truth(analysis, truth), np.random.default_rng(0)
    draws = int(np.clip(2**22 // world.observed.length, 1, 1_000)) if world.priors.free else 1
    parameters, in_torch = simulation.sample_prior(world, draws, random), world.in_torch()
    typical = simulation.with_new_outcomes(world, parameters[..., :1], random)
    analysis = simulation.suited_to_rows(analysis.with_rows(typical.rows))
    sizes = {"n": n, "doses": " ".join(f"{dose:g}" for dose in doses)}
    labels = {key: value for key, value in sizes.items() if value} | {f"true {key}": truth[key] for key in truth}
    known = {*world.outline.scales, *world.priors.explicit}
    quantities = [name for name in plan.quantities(analysis) if name in known]
    return Scenario(labels, world, analysis, quantities, in_torch.true_means(in_torch.priors.blocks(parameters)))


@one_thread()
def _run_chunk(plan: Plan, scenarios: list[Scenario], seed: int, chunk: chunks.Chunk) -> Arrays:
    scenario, seeds = scenarios[chunk.cell], [seed, chunk.cell, chunk.first]
    parameters, world = simulation.simulate(scenario.world, chunk.trials, np.random.default_rng(seeds))
    trials, names = scenario.analysis.with_rows(world.rows), plan.quantities(scenario.analysis)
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
            cases = plan.rule.cases(batch.problem.outline, draws, error).values() if plan.rule else ()
            kept[key] = np.array([case for case, _ in cases], int).reshape(-1, len(true)).T
        return kept

    each = [fit_batch(trials, engine, seeds, plan.ess, names, keep) for engine in plan.engines]
    decisions = np.array([DECISION_OF_CASE[kept["sharp"]] for kept in each])
    clear = np.array([kept["cautious"] != TOO_CLOSE for kept in each])
    differs, errors = decisions != decisions[0], np.array([kept["errors"] for kept in each])
    events = [*(decisions == code for code in range(len(DECISIONS))), differs, differs & clear & clear[0]]
    return {
        "decisions": np.stack(events, -1).sum(1),
        "errors": errors.sum(1),
        "squares": (errors**2).sum(1),
        "untrusted": np.array([(~kept["trusted"]).sum() for kept in each]),
    }

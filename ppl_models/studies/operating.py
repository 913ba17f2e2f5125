"""Operating characteristics: what each engine would conclude, over the trials that a design could produce."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike

import numpy as np
import pandas as pd

from ppl_models.backends.threads import one_thread
from ppl_models.core import InputError
from ppl_models.core.prior_text import parse_prior
from ppl_models.data.columns import as_frame
from ppl_models.data.rows import Arrays
from ppl_models.decision import CASES
from ppl_models.engines import METROPOLIS, YARDSTICKS, Chosen
from ppl_models.models.regression import Regression
from ppl_models.models.variants import simulate
from ppl_models.running.batch import Batch
from ppl_models.shapes.one_of import PICK
from ppl_models.specs import BuiltIn
from ppl_models.specs.dose_response import DoseModel, DoseResponse
from ppl_models.studies import chunks
from ppl_models.studies.design_report import DECISIONS, DesignStudy
from ppl_models.studies.scenarios import Scenario, scenarios_of
from ppl_models.studies.study import Design, Plan, as_list

DECISION_OF_CASE = np.array([DECISIONS.index(decision) for decision, _ in CASES.values()])
TOO_CLOSE = list(CASES).index("too close")


def design(
    model: object,
    data: object = None,
    *,
    truth: Mapping[str, object] | None = None,
    n: int | Sequence[int] = (),
    doses: Sequence[float] | Sequence[Sequence[float]] = (),
    engines: Sequence[Chosen] | None = None,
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
    truths = {
        name: [each if name == PICK and isinstance(model, DoseResponse) else _stated(each) for each in as_list(values)]
        for name, values in dict(truth or {}).items()
    }
    settings = Design(trials=trials, ess=ess, truth=truths, n=as_list(n), doses=as_list(doses))
    if not isinstance(model, BuiltIn):
        raise InputError("A design varies the sizes and the doses, so it needs a built-in model.")
    frame = model.with_placeholders(_bare_design(model, settings) if data is None else as_frame(data))
    plan = Plan[Regression].of(model, frame, candidates, decision, engines, settings.ess)
    reference = next((engine for engine in YARDSTICKS if engine in plan.engines), METROPOLIS)
    plan = replace(plan, engines=list(dict.fromkeys([reference, *plan.engines])))
    scenarios = scenarios_of(plan, settings)
    grid = {"grid": [list(scenario.labels.items()) for scenario in scenarios], "default priors": "each trial's own"}
    store = chunks.Store(out, {"study": DesignStudy.kind, **plan.settings(model), **grid}, seed)
    sizes = [plan.trials_per_chunk(scenario.analysis) for scenario in scenarios]
    work = partial(_run_chunk, plan, scenarios, store.seed)
    sums, failures = chunks.run(work, sizes, settings.trials, store, client, progress, plan.threaded)
    return DesignStudy(plan, settings, store.seed, failures, scenarios, sums, data is not None)


def _bare_design(model: BuiltIn, settings: Design) -> pd.DataFrame:
    """Every dose that any scenario has."""
    if not isinstance(model, DoseModel) or any(
        [
            model.outcome_keys.has_errors,
            model.family == "beta-binomial",
            model.exposure,
            model.covariates,
            model.group,
            model.where,
        ]
    ):
        cause = "for its predictors, groups, clusters, exposures or standard errors"
        raise InputError(f"This design needs a table, {cause}. It needs no outcome.")
    if not (settings.doses and settings.n):
        raise InputError("A design needs a table of doses, or else both `doses` and `n`.")
    doses, size = sorted({dose for each in settings.doses for dose in each}), model.outcome_keys.size
    return pd.DataFrame({model.dose: [*doses, *filter(None, [model.comparator])]} | ({size: 2} if size else {}))


def _stated(given: object) -> float | str:
    prior = parse_prior(given)
    return prior if isinstance(prior, float) else str(prior)


@one_thread()
def _run_chunk(
    plan: Plan[Regression], scenarios: list[Scenario], seed: int, chunk: chunks.Chunk
) -> tuple[Arrays, chunks.Failures]:
    scenario, seeds = scenarios[chunk.cell], [seed, chunk.cell, chunk.first]
    parameters, world = simulate(scenario.world, chunk.trials, np.random.default_rng(seeds))
    trials = scenario.analysis.with_rows(world.rows)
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

    found, failures = plan.fit(trials, seeds, keep)
    if (reference := plan.names[0]) in failures:
        raise RuntimeError(f"The reference, {reference}, failed. {failures[reference]}")
    each = [found.get(name, found[reference]) for name in plan.names]  # a failed engine's place is held, and not shown
    decisions = np.array([DECISION_OF_CASE[kept["sharp"]] for kept in each])
    clear = np.array([kept["cautious"] != TOO_CLOSE for kept in each])
    differs, errors = decisions != decisions[0], np.array([kept["errors"] for kept in each])
    events = [*(decisions == code for code in range(len(DECISIONS))), differs, differs & clear & clear[0]]
    untrusted = np.array([kept["failed"].sum() for kept in each])
    sums = {"decisions": np.stack(events, -1).sum(1), "errors": errors.sum(1), "squares": (errors**2).sum(1)}
    return sums | {"untrusted": untrusted}, failures

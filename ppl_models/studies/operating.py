"""Operating characteristics: what each engine would conclude, over the trials that a design could produce."""

import hashlib
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd

from ppl_models.backends.threads import one_thread
from ppl_models.core import InputError, as_list
from ppl_models.core.prior_text import parse_prior
from ppl_models.data.columns import as_frame
from ppl_models.data.rows import Arrays
from ppl_models.engines import METROPOLIS, YARDSTICKS, Chosen
from ppl_models.files.folder import TRUTH
from ppl_models.fits import Fit
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.dose_response.quantities import MAX_LISTED_DOSES
from ppl_models.models.regression import Regression
from ppl_models.reopening import load_fit
from ppl_models.running.batch import Batch
from ppl_models.shapes.one_of import PICK
from ppl_models.specs import BuiltIn
from ppl_models.specs.dose_response import DoseModel, DoseResponse
from ppl_models.studies import chunks
from ppl_models.studies.design_report import DesignStudy
from ppl_models.studies.looks import DECISION_OF_CASE, DECISIONS, GO, NO_GO, Course
from ppl_models.studies.scenarios import Scenario, scenario_of
from ppl_models.studies.settings import Design, Look
from ppl_models.studies.study import Plan
from ppl_models.studies.truths import Posterior, Stated, Truth

MAX_SCENARIOS = 1_000
Cell = tuple[int, list[float], Callable[[Regression], Truth], dict[str, object]]  # n, doses, its truth and their labels


def design(
    model: object,
    data: object = None,
    *,
    truth: Mapping[str, object] | Fit | str | PathLike[str] | None = None,
    n: int | Sequence[int] = (),
    doses: Sequence[float] | Sequence[Sequence[float]] = (),
    looks: Sequence[Look | Mapping[str, object]] = (),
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
    So does a fit, or its folder, as the whole truth: each trial then takes one of its draws. `looks` may end a trial
    early. Each trial gets its own default priors. `out` and `client` are as for `calibrate`.
    """
    settings = {"truth": truth, "n": n, "doses": doses, "looks": looks, "trials": trials, "ess": ess}
    return Planned.of(model, data, candidates, decision, engines, **settings).run(seed, out, client, progress)


@dataclass(frozen=True)
class Planned:
    """A design that has been checked."""

    model: BuiltIn
    plan: Plan[Regression]
    settings: Design
    source: Fit | None  # whose posterior is the truth
    has_table: bool

    @classmethod
    def of(
        cls,
        model: object,
        data: object,
        candidates: object = None,
        decision: object = None,
        engines: object = None,
        truth: object = None,
        **keys: Any,
    ) -> Self:
        if not isinstance(model, BuiltIn):
            raise InputError("A design varies the sizes and the doses, so it needs a built-in model.")
        source = load_fit(truth) if isinstance(truth, str | PathLike) else truth if isinstance(truth, Fit) else None
        settings = Design(truth=_name_for(source) if source else _stated_truths(model, truth), **keys)
        frame = model.with_placeholders(_bare_design(model, settings) if data is None else as_frame(data))
        plan = Plan[Regression].of(model, frame, candidates, decision, engines, settings.ess, settings.looks)
        reference = next((engine for engine in YARDSTICKS if engine in plan.engines), METROPOLIS)
        plan = replace(plan, engines=list(dict.fromkeys([reference, *plan.engines])))
        planned = cls(model, plan, settings, source, data is not None)
        if settings.looks and len(planned.subjects) != 1:
            raise InputError("A design with looks needs a final `decision`, on one compound or one candidate.")
        return planned

    @property
    def subjects(self) -> list[str]:
        return list(self.plan.rule.subjects(self.plan.problem.outline)) if self.plan.rule else []

    @property
    def arms(self) -> int:
        """1 if there are none to keep equal."""
        if not isinstance(curve := self.plan.problem.mean, Curve):
            return 1
        count = len(self.settings.doses[0] if self.settings.doses else curve.quantities.tested)
        return count + bool(curve.quantities.comparator) if count <= MAX_LISTED_DOSES else 1

    def with_size(self, n: int) -> Self:
        return replace(self, settings=self.settings.replace(n=n))

    @property
    def grid(self) -> list[Cell]:
        settings = self.settings
        stated = settings.truth if isinstance(settings.truth, dict) else {}
        count = max(len(settings.n), 1) * max(len(settings.doses), 1) * math.prod(map(len, stated.values()))
        if not 0 < count <= MAX_SCENARIOS:
            raise InputError(f"The grid has {count:,} scenarios; it needs from 1 to {MAX_SCENARIOS:,}.")
        truths: list[tuple[Callable[[Regression], Truth], dict[str, object]]] = []
        for truth in (dict(zip(stated, values, strict=True)) for values in itertools.product(*stated.values())):
            truths.append((partial(Stated.of, truth=truth), {f"true {key}": truth[key] for key in truth}))
        if self.source and self.source.origin and isinstance(problem := self.source.problem, Regression):
            truths = [(partial(Posterior.of, source=problem, values=self.source.origin.record.points), {})]
        return [(n, doses, *truth) for n in settings.n or [0] for doses in settings.doses or [[]] for truth in truths]

    def run(self, seed: int | None, out: str | PathLike[str] | None, client: object, progress: bool) -> DesignStudy:
        plan, settings = self.plan, self.settings
        scenarios = [scenario_of(plan, *cell) for cell in self.grid]
        key = {"study": DesignStudy.kind, **plan.settings(self.model), "default priors": "each trial's own"}
        key |= {"grid": [list(each.labels.items()) for each in scenarios], "looks": [*map(dict, settings.looks)]}
        store = chunks.Store(out, key | {"posterior": self.source and settings.truth}, seed)
        sizes = [plan.trials_per_chunk(scenario.analysis) for scenario in scenarios]
        work = partial(_run_chunk, plan, scenarios, store.seed)
        sums, failures = chunks.run(work, sizes, settings.trials, store, client, progress, plan.threaded)
        return DesignStudy(plan, settings, store.seed, failures, scenarios, sums, self.has_table, self.source)


def _name_for(source: Fit) -> str:
    """Of the file in which a saved design keeps it."""
    problem, origin = source.built_in("A design's truth")
    digest = hashlib.sha256(origin.record.values.tobytes() + problem.table.digest().encode())
    return f"{TRUTH}-{digest.hexdigest()[:12]}.npz"


def _stated_truths(model: BuiltIn, truth: object) -> dict[str, list[object]]:
    if not isinstance(truth := truth or {}, Mapping):
        raise InputError(f"`truth` maps parameters to values, or is a fit or its folder, not a {type(truth).__name__}.")
    is_shape = {name: name == PICK and isinstance(model, DoseResponse) for name in truth}
    return {name: [each if is_shape[name] else _stated(each) for each in as_list(truth[name])] for name in truth}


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
    rows, known = scenario.truth.simulate(chunk.trials, np.random.default_rng(seeds))
    trials = scenario.analysis.with_rows(rows)
    truth = np.array([known[name] for name in scenario.quantities]).reshape(-1, chunk.trials).T

    def estimates(batch: Batch, places: np.ndarray) -> np.ndarray:
        true, at = truth[places], [batch.order.index(name) for name in scenario.quantities]
        median, lower, upper = batch.quantiles[:, at, :3].permute(2, 0, 1).numpy()
        with np.errstate(invalid="ignore"):  # a target dose can be infinite
            return np.stack([median - true, upper - lower, (lower <= true) & (true <= upper)], -1)

    each, failures = plan.beside_the_first(lambda engine: Course(plan, engine, trials, seeds).run(estimates))
    decisions, clear, errors = each["decision"], each["clear"], each["errors"]  # (engine, trial, ...)
    differs = decisions != decisions[0]
    events = [*(decisions == code for code in range(len(DECISIONS))), differs, differs & clear & clear[0]]
    sums = {"decisions": np.stack(events, -1).sum(1), "errors": errors.sum(1), "squares": (errors**2).sum(1)}
    merit = _merit(plan, scenario, known, decisions.shape[1:])
    sums["by merit"] = np.stack([(decisions == GO)[..., None] & merit, np.ones_like(clear)[..., None] & merit], -1).sum(
        1
    )
    ended = each["stage"][..., None] == np.arange(len(scenario.sizes))
    early = (ended[..., None] & (decisions[:, :, :1, None] == [GO, NO_GO]))[:, :, :-1] if plan.looks else ended[..., :0]
    return sums | {"untrusted": each["failed"].sum(1), "ended": ended.sum(1), "early": early.sum(1)}, failures


def _merit(plan: Plan[Regression], scenario: Scenario, known: Arrays, shape: tuple[int, ...]) -> np.ndarray:
    """For each trial and subject: whether the rule would not say go if it knew the truth, and whether it would."""
    outline = scenario.analysis.outline
    if not (plan.rule and set(plan.rule.quantities(outline)) <= set(scenario.quantities)):
        return np.zeros((*shape, 2), bool)
    certain = {name: known[name][:, None, None] for name in scenario.quantities}
    cases = plan.rule.cases(outline, certain, lambda _: 0.0).values()
    deserved = np.array([DECISION_OF_CASE[case] == GO for case, _ in cases]).T
    return np.stack([~deserved, deserved], -1)

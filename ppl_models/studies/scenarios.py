"""The scenarios of a design: trials like the user's, of another size, with other doses and with a stated truth."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ppl_models.core import InputError, listed
from ppl_models.core.prior_text import parse_priors
from ppl_models.data.columns import find, fold
from ppl_models.models.averaged import shapes_of
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.logistic.linear import INTERCEPTS
from ppl_models.models.parameters import Resolved
from ppl_models.models.regression import Regression
from ppl_models.models.variants import sample_prior, with_new_outcomes, with_priors
from ppl_models.shapes.one_of import PICK
from ppl_models.specs.dose_response import DoseModel
from ppl_models.studies.study import Design, Plan

MAX_SCENARIOS = 1_000


@dataclass(frozen=True)
class Scenario:
    """One cell of the grid. `world` has the truth as its priors, and `analysis` is what is fitted."""

    labels: dict[str, object]
    world: Regression
    analysis: Regression
    quantities: list[str]  # those whose true value is known
    means: dict[str, float]  # the truth on the outcome's own scale


def scenarios_of(plan: Plan[Regression], settings: Design) -> list[Scenario]:
    count = max(len(settings.n), 1) * max(len(settings.doses), 1) * math.prod(map(len, settings.truth.values()))
    if not 0 < count <= MAX_SCENARIOS:
        raise InputError(f"The grid has {count:,} scenarios; it needs from 1 to {MAX_SCENARIOS:,}.")
    truths = [dict(zip(settings.truth, values, strict=True)) for values in itertools.product(*settings.truth.values())]
    grid = itertools.product(settings.n or [0], settings.doses or [[]], truths)
    return [_scenario(plan, n, doses, truth) for n, doses, truth in grid]


def _scenario(plan: Plan[Regression], n: int, doses: list[float], truth: Mapping[str, object]) -> Scenario:
    """Without `n` or `doses`, those of the table."""
    analysis = redesigned(plan.problem, n, doses) if n or doses else plan.problem
    if plan.rule:
        plan.rule.quantities(analysis.outline)
    world, random = _with_truth(analysis, truth), np.random.default_rng(0)
    draws = int(np.clip(2**22 // world.observed.length, 1, 1_000)) if world.priors.free else 1
    parameters, in_torch = sample_prior(world, draws, random), world.in_torch()
    typical = with_new_outcomes(world, parameters[..., :1], random)
    analysis = analysis.with_rows(typical.rows)
    if isinstance(analysis.mean, Curve):  # with the coordinates that an analysis of such rows would choose
        analysis = replace(analysis, mean=analysis.mean.suited_to(analysis.observed, analysis.stated))
    sizes = {"n": n, "doses": " ".join(f"{dose:g}" for dose in doses)}
    labels = {key: value for key, value in sizes.items() if value} | {f"true {key}": truth[key] for key in truth}
    known = {*world.outline.scales, *world.priors.explicit}
    quantities = [name for name in plan.quantities(analysis) if name in known]
    return Scenario(labels, world, analysis, quantities, in_torch.true_means(in_torch.priors.blocks(parameters)))


def _with_truth(problem: Regression, truth: Mapping[str, object]) -> Regression:
    """The problem whose priors are these true values and, for the rest, the priors that the user stated."""
    intercepts = [name for name in INTERCEPTS if name in map(fold, truth)]
    if isinstance(problem.mean, Curve):
        problem = replace(problem, mean=problem.mean.centring(()))
    elif intercepts and intercepts[0] not in problem.priors:  # the analysis has its prior on the other one
        slopes = {name: prior for name, prior in problem.stated.items() if name not in INTERCEPTS}
        problem = with_priors(problem, slopes | {intercepts[0]: 0.0})
    truth, shape = _true_shape(problem, truth)
    given = problem.stated | problem.priors.layout.resolve(parse_priors(truth)) | shape
    if missing := [name for name in problem.priors.explicit if name not in given]:
        raise InputError(
            f"The truth leaves out {listed(missing, 20)}. A default prior is too vague to stand for the truth, so "
            "give each a value or a prior, in `truth` ([design.truth]) or among the model's `priors`."
        )
    return replace(problem, frozen_priors=problem.priors | given)


def _true_shape(problem: Regression, truth: Mapping[str, object]) -> tuple[Mapping[str, object], Resolved]:
    """The rest of the truth, and the values that pick its shape and hold the other shapes' parameters still."""
    if not ((shapes := shapes_of(problem)) and PICK in truth):
        return truth, {}
    name = find(truth[PICK], shapes.shapes, "shape in the truth:")
    idle = [each for each in shapes.parameters if each not in shapes.shapes[name].parameters]
    picked = {each: shapes.picking(name) if each == PICK else 1.0 for each in idle}
    return {key: each for key, each in truth.items() if key != PICK}, dict(picked)


def redesigned(problem: Regression, n: int, doses: Sequence[float]) -> Regression:
    model, old = problem.model, problem.mean
    if not (isinstance(model, DoseModel) and isinstance(old, Curve)):
        if doses:
            raise InputError("`doses` belong to the design of a dose-response model.")
        x, ones = problem.rows["x"][:, np.arange(n) % problem.observed.length], np.ones((1, n))
        rows = {"x": x, "outcome": 0 * ones, "weight": ones, "subjects": ones, "informative": ones > 0}
        return replace(problem, observed=replace(problem.observed, rows=rows, population=problem.rows))
    model = model.replace(where={}, reference=old.encoder.references)
    if model.weights:
        model = model.replace(weights=None, success=None, trials=model.weights)
    new = model.bind(_frame(problem, model, n, doses), None, old.quantities.wanted)
    groups = tuple(new.table.levels(model.group)) if model.group else ()
    if set(new.mean.encoder.terms) != set(old.encoder.terms) or groups != old.groups.labels:
        count = new.rows["subjects"].sum()
        raise InputError(f"{count:.0f} subjects are too few to have every level and group of the data.")
    return new


def _frame(problem: Regression, model: DoseModel, n: int, doses: Sequence[float | str]) -> pd.DataFrame:
    """New doses get equal arms, and the data's own keep their shares. The outcomes are only placeholders."""
    if model.outcome_keys.has_errors:
        advice = "To vary `n` or `doses`, give `sd` and `n`."
        raise InputError(f"Standard errors do not say how many subjects an arm has. {advice}")
    subjects, groups = problem.rows["subjects"][0], [model.group] if model.group else []
    total = n or int(subjects.sum())
    # Evenly spaced subjects of the data, in the order of their groups and doses, lend their other columns.
    order = np.lexsort([problem.rows[name][0] for name in ("control", "dose", "group") if name in problem.rows])
    places = (np.arange(total) + 0.5) * subjects.sum() / total
    lenders = order[subjects[order].cumsum().searchsorted(places)]
    frame = problem.table.frame().iloc[lenders].reset_index(drop=True)
    if doses:  # dealt out in turn among subjects who are alike, so that the arms are balanced
        frame = frame.sort_values([*groups, *model.covariates], kind="stable")
        doses = [*doses, *filter(None, [model.comparator])]
        frame = frame.reset_index(drop=True).assign(**{model.dose: np.resize(doses, total)})
    if frame[model.dose].nunique() < (len(set(doses)) if doses else 2):
        raise InputError(f"{total} subjects are too few for these doses.")
    if size := model.outcome_keys.size:
        design = [model.dose, *model.covariates, *groups]
        frame = frame.groupby(design, as_index=False).size().rename(columns={"size": size})
        if model.family == "beta-binomial":
            frame = _in_clusters(frame, size, round(float(np.median(subjects))))
    return model.with_placeholders(frame)


def _in_clusters(arms: pd.DataFrame, size: str, each: int) -> pd.DataFrame:
    """More subjects come as more rows of about the data's size, since the rows are what varies."""
    counts = np.maximum(np.rint(arms[size] / each), 1).astype(int)
    rows = arms.loc[arms.index.repeat(counts)]
    rows[size] = (rows[size] + rows.groupby(level=0).cumcount()) // counts.loc[rows.index]
    return rows.reset_index(drop=True)

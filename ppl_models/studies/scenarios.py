"""The scenarios of a design: trials like the user's, of another size, with other doses and with a stated truth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ppl_models.core import InputError, listed
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.regression import Regression
from ppl_models.specs.dose_response import DoseModel
from ppl_models.studies.looks import sizes_at
from ppl_models.studies.stages import staged, subjects_in, up_to
from ppl_models.studies.study import Plan
from ppl_models.studies.truths import Truth


class TooFew(InputError):
    """The design needs more subjects."""


@dataclass(frozen=True)
class Scenario:
    """One cell of the grid. `analysis` is what is fitted."""

    labels: dict[str, object]
    truth: Truth
    analysis: Regression
    quantities: list[str]  # those whose true value is known
    means: dict[str, float]  # the truth on the outcome's own scale
    sizes: list[float]  # at each look, and at the end


def scenario_of(
    plan: Plan[Regression],
    n: int,
    doses: list[float],
    truth_of: Callable[[Regression], Truth],
    labels: dict[str, object],
) -> Scenario:
    """Without `n` or `doses`, those of the table."""
    analysis = redesigned(plan.problem, n, doses) if n or doses else plan.problem
    wanted = plan.quantities(analysis)  # which refuses a rule that does not fit
    if plan.looks:
        looks = sizes_at(plan.looks, total := subjects_in(analysis))
        if not (np.diff([0, *looks, total]) > 0).all():
            raise TooFew(f"The looks, at {listed(looks)} subjects, must come in order and before the end, at {total}.")
        analysis = staged(analysis, looks)
    truth = truth_of(analysis)
    analysis = analysis.with_rows(truth.simulate(1, np.random.default_rng(0))[0])
    if isinstance(analysis.mean, Curve):  # with the coordinates that an analysis of such rows would choose
        analysis = replace(analysis, mean=analysis.mean.suited_to(analysis.observed, analysis.stated))
        wanted = plan.quantities(analysis)
    stages = [up_to(analysis, stage) for stage in range(len(plan.looks))]
    if stages:
        _require_enough(stages[0], analysis)
    sizes = [float(each.rows["subjects"].sum()) for each in (*stages, analysis)]
    design = {"n": n, "doses": " ".join(f"{dose:g}" for dose in doses)}
    labels = {key: value for key, value in design.items() if value} | labels
    return Scenario(labels, truth, analysis, [name for name in wanted if name in truth.known], truth.means(), sizes)


def _require_enough(first: Regression, whole: Regression) -> None:
    count = subjects_in(first) if first.observed.length else 0
    if not count or ("dose" in whole.rows and set(first.rows["dose"][0]) != set(whole.rows["dose"][0])):
        raise TooFew(f"The first look, at {count} subjects, comes before every dose has one.")
    try:
        first.validate()
    except InputError as error:
        raise TooFew(f"The first look, at {count} subjects, comes too early. {error}") from None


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
        raise TooFew(f"{count:.0f} subjects are too few to have every level and group of the data.")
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
        frame = frame.sort_values([*groups, *model.covariate_columns], kind="stable")
        doses = [*doses, *filter(None, [model.comparator])]
        frame = frame.reset_index(drop=True).assign(**{model.dose: np.resize(doses, total)})
    if frame[model.dose].nunique() < (len(set(doses)) if doses else 2):
        raise TooFew(f"{total} subjects are too few for these doses.")
    if size := model.outcome_keys.size:
        design = [model.dose, *model.covariate_columns, *groups]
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

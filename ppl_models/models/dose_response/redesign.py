"""A trial like the user's, with another sample size or other doses."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ppl_models.core.errors import InputError
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.dose_response.spec import DoseModel
from ppl_models.models.regression import Regression


def redesigned(problem: Regression, n: int, doses: Sequence[float]) -> Regression:
    curve = problem.mean
    assert isinstance(problem.model, DoseModel) and isinstance(curve, Curve)
    model = problem.model.replace(where={}, reference=curve.encoder.references)
    if model.weights:
        model = model.replace(weights=None, success=None, trials=model.weights)
    new = model.bind(_frame(problem, model, n, doses), None, curve.quantities.wanted)
    assert isinstance(new.mean, Curve)
    if set(new.mean.encoder.terms) != set(curve.encoder.terms) or new.mean.groups.labels != curve.groups.labels:
        raise InputError(
            f"{new.rows['subjects'].sum():.0f} subjects are too few to have every level and group of the data."
        )
    return new


def _frame(problem: Regression, model: DoseModel, n: int, doses: Sequence[float]) -> pd.DataFrame:
    """New doses get equal arms, and the data's own keep their shares. The outcomes are only placeholders."""
    if model.se:
        raise InputError(
            "Standard errors do not say how many subjects an arm has. To vary `n` or `doses`, give `sd` and `n`."
        )
    subjects, groups = problem.rows["subjects"][0], [model.group] if model.group else []
    total = n or int(subjects.sum())
    # Evenly spaced subjects of the data, in the order of their groups and doses, lend their other columns.
    order = np.lexsort([problem.rows[name][0] for name in ("dose", "group") if name in problem.rows])
    places = (np.arange(total) + 0.5) * subjects.sum() / total
    lenders = order[subjects[order].cumsum().searchsorted(places)]
    frame = problem.table.frame().iloc[lenders].reset_index(drop=True)
    if doses:  # dealt out in turn among subjects who are alike, so that the arms are balanced
        frame = frame.sort_values([*groups, *model.covariates], kind="stable")
        frame = frame.reset_index(drop=True).assign(**{model.dose: np.resize(doses, total)})
    if frame[model.dose].nunique() < (len(set(doses)) if doses else 2):
        raise InputError(f"{total} subjects are too few for these doses.")
    if size := model.outcome_keys.size:
        design = [model.dose, *model.covariates, *groups]
        frame = frame.groupby(design, as_index=False).size().rename(columns={"size": size})
    return model.with_placeholders(frame)

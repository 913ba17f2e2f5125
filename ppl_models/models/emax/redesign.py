"""A table like the user's, for another sample size or other doses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ppl_models.core.errors import InputError

if TYPE_CHECKING:
    from ppl_models.models.emax.problem import EmaxProblem
    from ppl_models.models.emax.spec import Emax


def redesigned_frame(problem: EmaxProblem, model: Emax, n: int | None, doses: Sequence[float] | None) -> pd.DataFrame:
    """New doses get equal arms, and the data's own keep their shares. The outcomes are only placeholders."""
    subjects = problem.rows["subjects"][0]
    if model.se:
        raise InputError(
            "Standard errors do not say how many subjects an arm has. To vary `n` or `doses`, give `sd` and `n`."
        )
    total = n or int(subjects.sum())
    # Evenly spaced subjects of the data, in the order of their groups and doses, lend their other columns.
    order = np.lexsort([problem.rows[name][0] for name in ("dose", "group") if name in problem.rows])
    lenders = order[subjects[order].cumsum().searchsorted((np.arange(total) + 0.5) * subjects.sum() / total)]
    frame = problem.frame().iloc[lenders].reset_index(drop=True)
    if doses:  # dealt out in turn among subjects who are alike, so that the arms are balanced
        frame = frame.sort_values([*([model.group] if model.group else []), *model.covariates], kind="stable")
        frame = frame.reset_index(drop=True).assign(**{model.dose: np.resize(doses, total)})
    if frame[model.dose].nunique() < len(set(doses or problem.doses[: min(len(problem.doses), 2)])):
        raise InputError(f"{total} subjects are too few for these doses.")
    if size := model.n or model.trials:
        design = [model.dose, *model.covariates, *([model.group] if model.group else [])]
        frame = frame.groupby(design, as_index=False).size().rename(columns={"size": size})
    return model.with_placeholders(frame)

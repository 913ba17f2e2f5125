"""An archive like the user's, of another size."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ppl_models.core.errors import InputError
from ppl_models.models.regression import Regression


def redesigned(problem: Regression, n: int, doses: Sequence[float]) -> Regression:
    if doses or not n:
        raise InputError("`doses` belong to the design of a dose-response model.")
    x, ones = problem.rows["x"][:, np.arange(n) % problem.observed.length], np.ones((1, n))
    rows = {"x": x, "outcome": 0 * ones, "weight": ones, "subjects": ones, "informative": ones > 0}
    return replace(problem, observed=replace(problem.observed, rows=rows, population=problem.rows))

"""Several models of the same outcomes, ranked by how well they predict rows that were left out."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ppl_models.checks.loo import Loo, summed_with_error
from ppl_models.core import InputError
from ppl_models.fits import Fit
from ppl_models.models.custom.problem import CustomProblem
from ppl_models.models.regression import Regression


def compare_models(fits: Mapping[str, Fit] | Sequence[Fit]) -> pd.DataFrame:
    """A row a model, the best first: its `elpd` by PSIS-LOO, and its `difference` from the best's.

    `difference_se` comes from the differences row by row, and so is far smaller than either model's own `se`. A
    difference within about two of them is no reason to prefer a model.
    """
    named = {f"model {at}": fit for at, fit in enumerate(fits, 1)} if isinstance(fits, list | tuple) else fits
    if not (isinstance(named, Mapping) and len(named) > 1 and all(isinstance(each, Fit) for each in named.values())):
        raise InputError("`compare_models` takes two or more fits, by name.")
    loos = {name: _loo(name, fit) for name, fit in named.items()}
    first, *others = named
    for name in others:
        ours, theirs = _outcomes(named[first]), _outcomes(named[name])
        same = np.array_equal(ours, theirs) and np.array_equal(loos[first].counts, loos[name].counts)
        if not same or _are_reordered(named[first].problem, named[name].problem):
            raise InputError(
                f"{first!r} and {name!r} were not fitted to the same outcomes in the same rows and order, so their "
                "LOO cannot be compared. A blank that `drop_incomplete` leaves out of one model alone does that too."
            )
    if len({fit.problem.family.discrete for fit in named.values() if isinstance(fit.problem, Regression)}) > 1:
        raise InputError("The probability of a count and the density of a continuous response cannot be compared.")
    best, rows = max(loos.values(), key=lambda loo: loo.elpd), {}
    for name, loo in loos.items():
        difference, error = summed_with_error(loo.held_out - best.held_out, loo.counts)
        rows[name] = {"elpd": loo.elpd, "se": loo.se, "difference": difference, "difference_se": error}
        rows[name] |= {"effective_parameters": loo.effective_parameters, "unreliable_rows": loo.unreliable_rows}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model").sort_values("elpd", ascending=False)


def _loo(name: object, fit: Fit) -> Loo:
    if not fit.trusted:
        raise InputError(f"The fit {name!r} cannot be trusted: {'; '.join(fit.doubts)}.")
    if not (fit.problem and fit.review.loo):
        raise InputError(f"The fit {name!r} has no LOO, which needs its model and a likelihood of several rows.")
    return fit.review.loo


def _are_reordered(ours: object, theirs: object) -> bool:
    """Two tables that are sorted by their outcome can differ in order all the same."""
    if not (isinstance(ours, Regression) and isinstance(theirs, Regression)):
        return False
    pairs = [(ours.table[name], theirs.table[name]) for name in ours.table.values.keys() & theirs.table.values.keys()]
    return any(a.dtype == b.dtype and (a != b).any() and (np.sort(a) == np.sort(b)).all() for a, b in pairs)


def _outcomes(fit: Fit) -> np.ndarray:
    if isinstance(problem := fit.problem, Regression):
        return np.append(problem.rows["outcome"][0], np.ones(0) if (n := problem.rows["subjects"]).max() == 1 else n)
    assert isinstance(problem, CustomProblem)
    return np.concatenate([each.ravel() for each in problem.first.outcomes.observed.values()])

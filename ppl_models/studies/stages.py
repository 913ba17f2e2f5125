"""A trial whose subjects arrive in stages. Each of its rows has a `stage`, counted from 0."""

from collections.abc import Sequence

import numpy as np

from ppl_models.core import InputError, unknown
from ppl_models.data.rows import Arrays, kinds, single
from ppl_models.families.beta_binomial import BetaBinomial
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.regression import Regression
from ppl_models.models.world import World


def subjects_in(problem: Regression) -> int:
    if problem.family.outcome.has_errors:
        raise InputError("Standard errors do not say how many subjects an arm has. Give `sd` and `n`, or the subjects.")
    return int(problem.rows["subjects"][0].sum())


def _cells(rows: Arrays) -> np.ndarray:
    """A code for each row, which those of one dose in one group share."""
    return kinds(0 * rows["weight"], *(rows[name] for name in ("group", "control", "dose") if name in rows))


def _copies(problem: Regression, lenders: np.ndarray, sizes: np.ndarray | None, stage: np.ndarray | int) -> Arrays:
    """Of some rows (dataset, row) of a single data set, each perhaps with another number of subjects."""
    rows = {name: array[lenders] for name, array in single(problem.rows).items()}
    rows |= {"source": lenders, "stage": 0 * lenders + stage}
    if sizes is not None and problem.family.outcome.size:
        rows["weight"] = rows["subjects"] = 0.0 * lenders + sizes
    return rows


def staged(problem: Regression, looks: Sequence[int]) -> Regression:
    """A design with a look after each of these numbers of subjects. Every arm fills at an even pace."""
    rows, clustered = single(problem.rows), isinstance(problem.family, BetaBinomial)
    each = np.arange(problem.observed.length)  # a cluster arrives whole, and other subjects one by one
    units = np.random.default_rng(0).permutation(each if clustered else each.repeat(rows["subjects"].astype(int)))
    cells, progress = _cells(rows)[units], np.empty(len(units))
    for cell in range(cells.max() + 1):
        count = (own := cells == cell).sum()
        progress[own] = (np.arange(count) + 0.5) / count
    units = units[np.lexsort([cells, progress])]
    sizes = rows["subjects"][units] if clustered else np.ones(len(units))
    stages = np.searchsorted(looks, sizes.cumsum() - sizes / 2)
    (stage, lenders), place = np.unique([stages, units], axis=1, return_inverse=True)
    return problem.with_rows(_copies(problem, lenders[None], np.bincount(place.ravel(), sizes), stage))


def up_to(problem: Regression, stage: int) -> Regression:
    seen = problem.rows["stage"][0] <= stage
    return problem.with_rows({name: array[:, seen] for name, array in problem.rows.items()})


def to_come(
    problem: Regression, more: int, doses: Sequence[object], count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray | None]:
    """For `count` completions: the rows that the remaining subjects are like, and how many each stands for."""
    rows = single(problem.rows)
    order = np.argsort(_cells(rows), kind="stable")
    shares = _shares(problem, doses)[order].cumsum()

    def lenders(places: np.ndarray) -> np.ndarray:
        """One from each of as many equal slices of the data, so that the arms keep their shares."""
        return order[shares.searchsorted(places * shares[-1] / places.shape[-1], "right").clip(max=len(order) - 1)]

    if not problem.family.outcome.size:
        return lenders(np.arange(more) + random.random((count, more))), None
    if isinstance(problem.family, BetaBinomial):
        clusters = max(round(more / rows["subjects"].mean()), 1)
        return lenders(np.arange(clusters) + random.random((count, clusters))), (more + np.arange(clusters)) // clusters
    used, sizes = np.unique(lenders(np.arange(more) + 0.5), return_counts=True)
    return used[None].repeat(count, 0), sizes


def _shares(problem: Regression, doses: Sequence[object]) -> np.ndarray:
    """Of each row among the subjects to come. The listed doses get equal shares, and a dose may be listed twice."""
    rows, curve = single(problem.rows), problem.mean
    if not doses:
        return rows["subjects"]
    if not isinstance(curve, Curve):
        raise InputError("`doses` belong to a dose-response model.")
    control, shares = rows.get("control", 0 * rows["dose"]) > 0, np.zeros(len(rows["dose"]))
    arms = [(rows["dose"] == dose) & ~control for dose in doses]
    for dose, arm in zip(doses, arms, strict=True):
        if not arm.any():
            raise unknown("dose to go on with:", dose, np.unique(rows["dose"][~control]).tolist())
    for arm in [*arms, *([control] if control.any() else [])]:
        shares += arm * rows["subjects"] / rows["subjects"][arm].sum()
    return shares


def extended(problem: Regression, lenders: np.ndarray, sizes: np.ndarray | None) -> Regression:
    """Copies of the data so far as stage 0, each with its own subjects to come as stage 1."""
    seen = _copies(problem, np.arange(problem.observed.length)[None].repeat(len(lenders), 0), None, 0)
    unseen = _copies(problem, lenders, sizes, 1)
    return problem.with_rows({name: np.concatenate([seen[name], unseen[name]], 1) for name in seen})


def completed(whole: Regression, stage: int, world: World, random: np.random.Generator) -> Arrays:
    """The outcomes of whole trials: as they were up to this stage, and from then on as the world has them."""
    later, found = whole.rows["stage"][0] > stage, {}
    unseen = {name: array[:, later] for name, array in whole.rows.items()}
    for name, values in world.observations(unseen).simulate(random).items():
        found[name] = whole.rows[name].copy()
        found[name][:, later] = values[..., 0]
    return found

"""Whether a model's two declarations say the same."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ppl_models.core import InputError, listed, number
from ppl_models.models.custom.calling import Point

if TYPE_CHECKING:
    from ppl_models.models.custom.pymc_side import PymcSide
    from ppl_models.models.custom.pyro_side import PyroSide

POINTS = 8  # from each side, since their supports may differ
REST = "the observed variables"


def check_same_density(pyro: PyroSide, pymc: PymcSide, visited: Sequence[Point]) -> None:
    for name in pyro.shapes | pymc.shapes:
        if pyro.shapes.get(name) != pymc.shapes.get(name):
            shapes = [side.shapes.get(name) for side in (pyro, pymc)]
            ours, theirs = ("is missing" if shape is None else f"has shape {shape}" for shape in shapes)
            raise InputError(f"The two declarations part at {name!r}, which {ours} in Pyro and {theirs} in PyMC.")
    points = [*pyro.random_points(POINTS), *pymc.random_points(POINTS), *visited]
    sides = [[side.log_densities(point) for point in points] for side in (pyro, pymc)]
    shared = [name for name in sides[0][0] if name in sides[1][0]]

    def by_name(found: dict[str, float]) -> list[float]:
        """Observed variables and factors may go by other names, so those that do are compared as one sum."""
        return [*(found[name] for name in shared), sum(found[name] for name in found if name not in shared)]

    terms = np.array([[by_name(each) for each in side] for side in sides])  # (side, point, term)
    names, finite = [*map(repr, shared), REST], np.isfinite(terms)
    for name in pyro.shapes:
        column = shared.index(name)
        if (finite[0, :, column] != finite[1, :, column]).any():
            raise InputError(f"The two declarations part at {name!r}: one allows values that the other rules out.")

    terms = terms[:, finite.all((0, 2))]
    if terms.shape[1] < 3:
        raise InputError("The log density is not finite at most random points, so the declarations cannot be compared.")
    gaps, slack = (terms[0] - terms[1], 1e-6 + 1e-5 * np.abs(terms).max(0))  # single-precision data round that much

    def varies(gap: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """Whether a gap strays from its value at the point where rounding is least."""
        surest = np.take_along_axis(gap, allowed.argmin(0)[None], 0)
        return (np.abs(gap - surest) > allowed + allowed.min(0)).any(0)

    parted = varies(gaps, slack)
    total = gaps[:, parted].sum(1)
    if parted.any() and varies(total, slack[:, parted].sum(1)):  # unless a term has only moved between variables
        raise InputError(
            "The two declarations part at "
            f"{listed(name for name, apart in zip(names, parted, strict=True) if apart)}: the gap "
            f"between their log densities varies by {number(np.ptp(total))} over random points. Check the arguments "
            "there; a variance or a precision passed as an sd is the classic slip."
        )

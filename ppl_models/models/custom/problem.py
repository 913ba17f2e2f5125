"""The user's own model with its data. The torch engines run on the Pyro declaration if there is one."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Self, cast

import numpy as np
import torch
from torch import Tensor

from ppl_models.backends.target import Target
from ppl_models.core import InputError, Note, Outline, Scale, listed, number
from ppl_models.core.elements import element_names
from ppl_models.models.custom.calling import Point

if TYPE_CHECKING:
    import pymc as pm

    from ppl_models.backends.pyro_target import PyroDensity
    from ppl_models.models.custom.pymc_side import PymcSide
    from ppl_models.models.custom.pyro_side import PyroSide

MAX_PARAMETERS = 1_000
NO_DATA = Note("no-data", "The model has no observed variable, so these draws are of its prior.")
POINTS = 8  # from each side, since their supports may differ
REST = "the observed variables"


def _names(shapes: dict[str, tuple[int, ...]]) -> dict[str, list[str]]:
    return {name: element_names(name, [range(size) for size in shape]) for name, shape in shapes.items()}


class CustomProblem:
    is_code = True

    def __init__(self, pyro: PyroSide | None, pymc: PymcSide | None) -> None:
        first = pyro or pymc
        assert first
        self.pyro, self.pymc, self.first = pyro, pymc, first
        self.size = first.density.terms
        count = sum(int(np.prod(shape)) for shape in first.shapes.values())
        if not 0 < count <= MAX_PARAMETERS:
            raise InputError(f"The model has {count:,} parameters; it needs from 1 to {MAX_PARAMETERS:,}.")

    def validate(self, values: np.ndarray | None = None) -> Self:
        if self.pyro and self.pymc:
            spaced = () if values is None else torch.as_tensor(values[:, :: 1 + values.shape[1] // POINTS].T)
            check_same_density(self.pyro, self.pymc, [self.pyro.point(each) for each in spaced])
        return self

    @cached_property
    def outline(self) -> Outline:
        sites, derived = _names(self.first.shapes), _names(self.first.derived)
        own: dict[str, Scale] = {name: self.first.scales[site] for site, names in sites.items() for name in names}
        scales: dict[str, Scale] = own | dict.fromkeys(chain(*derived.values()), "linear")
        points = [np.concatenate([np.ravel(point[name]) for name in sites]) for point in self.first.random_points(3)]
        constants = [name for name, spread in zip(own, np.ptp(points, axis=0), strict=True) if spread < 1e-300]
        cautions = [] if self.first.observes else [NO_DATA]
        backends = [name for name, side in (("pyro", self.pyro), ("pymc", self.pymc), ("torch", self.first)) if side]
        found = Outline("Custom model", list(own), sites, scales)
        return replace(found, backends=backends, constants=constants, cautions=cautions)

    def quantities(self, values: Tensor) -> dict[str, Tensor]:
        derived = self.first.derive(values).unbind(1) if len(self.outline.scales) > values.shape[1] else ()
        return dict(zip(self.outline.scales, [*values.unbind(1), *derived], strict=True))

    def target(self, device: str = "cpu") -> Target:
        if device != "cpu":
            raise InputError("A custom model runs on the CPU only.")
        return self.pyro.density.target(self.outline) if self.pyro else cast("PymcSide", self.pymc).density.target(self)

    def pyro_density(self) -> PyroDensity:
        assert self.pyro
        return self.pyro.density

    def pymc_model(self) -> pm.Model:
        assert self.pymc
        return self.pymc.model

    def pymc_inputs(self) -> tuple[Hashable, dict[str, np.ndarray]]:
        return self, {}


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

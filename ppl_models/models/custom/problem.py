"""The user's own model with its data. The torch engines run on the Pyro declaration if there is one."""

import secrets
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from torch import Tensor

from ppl_models.backends.target import Target
from ppl_models.core import InputError, Note, Outline, Scale
from ppl_models.core.elements import element_names, stem
from ppl_models.data.rows import Arrays, single
from ppl_models.models.custom.outcomes import key_of
from ppl_models.models.custom.same_density import POINTS, check_same_density

if TYPE_CHECKING:
    import pymc as pm

    from ppl_models.backends.pyro_target import PyroDensity
    from ppl_models.models.custom.pymc_side import PymcSide
    from ppl_models.models.custom.pyro_side import PyroSide

MAX_PARAMETERS = 1_000
LARGEST_DERIVED = 100  # elements, unless the model has more parameters than that
NO_DATA = Note("no-data", "The model has no observed variable, so these draws are of its prior.")


def _names(shapes: dict[str, tuple[int, ...]]) -> dict[str, list[str]]:
    return {name: element_names(name, [range(size) for size in shape]) for name, shape in shapes.items()}


class CustomProblem:
    """With simulated `outcomes`, each an array (dataset, ...), it is a batch."""

    is_code = True
    _batch: PyroDensity | None = None

    def __init__(
        self,
        pyro: PyroSide | None,
        pymc: PymcSide | None,
        data: object,
        wanted: Sequence[str],
        again: Callable[[], object],
    ) -> None:
        """`again` binds it anew, in a process that has none of what is compiled here."""
        first = pyro or pymc
        assert first
        self.pyro, self.pymc, self.first, self.data, self.again = pyro, pymc, first, data, again
        self.size, self.key, self.outcomes = first.density.terms, secrets.token_hex(), Arrays()
        count = sum(int(np.prod(shape)) for shape in first.shapes.values())
        if not 0 < count <= MAX_PARAMETERS:
            raise InputError(f"The model has {count:,} parameters; it needs from 1 to {MAX_PARAMETERS:,}.")
        # A mean for each row of the data would cost more than all else, and tell nothing new.
        small = [name for name, shape in first.derived.items() if np.prod(shape) <= max(count, LARGEST_DERIVED)]
        self.derived = {name: shape for name, shape in first.derived.items() if name in {*small, *map(stem, wanted)}}

    def __reduce__(self) -> tuple[object, ...]:
        return self.again, (), {"key": self.key, "outcomes": self.outcomes}

    def validate(self, values: np.ndarray | None = None) -> Self:
        if self.pyro and self.pymc:
            spaced = () if values is None else torch.as_tensor(values[:, :: 1 + values.shape[1] // POINTS].T)
            check_same_density(self.pyro, self.pymc, [self.pyro.point(each) for each in spaced])
        return self

    @cached_property
    def outline(self) -> Outline:
        sites, derived = _names(self.first.shapes), _names(self.derived)
        own: dict[str, Scale] = {name: self.first.scales[site] for site, names in sites.items() for name in names}
        scales: dict[str, Scale] = own | dict.fromkeys(chain(*derived.values()), "linear")
        points = [np.concatenate([np.ravel(point[name]) for name in sites]) for point in self.first.random_points(3)]
        constants = [name for name, spread in zip(own, np.ptp(points, axis=0), strict=True) if spread < 1e-300]
        cautions = [] if self.first.observes else [NO_DATA]
        backends = [name for name, side in (("pyro", self.pyro), ("pymc", self.pymc), ("torch", self.first)) if side]
        axes = self.pymc.axes(self.first.shapes | self.derived) if self.pymc else {}
        omitted = [name for name in self.first.derived if name not in self.derived]
        found = Outline("Custom model", list(own), sites, scales, axes=axes, omitted=omitted)
        return replace(found, backends=backends, constants=constants, cautions=cautions)

    def quantities(self, values: Tensor) -> dict[str, Tensor]:
        derived = ()
        if self.derived:
            side_by_side = self.first.derive(values.transpose(0, 1).flatten(1), tuple(self.derived))
            derived = side_by_side.unflatten(1, (len(values), -1)).unbind(0)
        return dict(zip(self.outline.scales, [*values.unbind(1), *derived], strict=True))

    def target(self, device: str = "cpu") -> Target:
        if device != "cpu":
            raise InputError("A custom model runs on the CPU only.")
        if self.pyro:
            return self.pyro_density().target(self.outline)
        assert self.pymc
        return self.pymc.density.target([self.take([at]) for at in range(self.datasets)])

    def pyro_density(self) -> PyroDensity:
        assert self.pyro
        if self.outcomes and not self._batch:
            self._batch = self.pyro.density.with_outcomes(self.outcomes)
        return self._batch or self.pyro.density

    def pymc_model(self, plain: bool = False) -> pm.Model:
        assert self.pymc
        return self.pymc.model_observing(self._in_pymc()) if self.outcomes else self.pymc.model

    def pymc_inputs(self) -> tuple[Hashable, Arrays]:
        assert self.pymc
        return (self.key, bool(self.outcomes)), self.pymc.inputs(self._in_pymc() if self.outcomes else {})

    def _in_pymc(self) -> Arrays:
        """The first data set's outcomes under PyMC's names, which need not be Pyro's."""
        assert self.pymc
        if not self.pyro:
            return self.first_outcomes
        ours, theirs = self.pyro.outcomes.observed, self.pymc.outcomes.observed
        keys = {name: str(key_of(name, values, ours)) for name, values in theirs.items()}
        return {name: self.first_outcomes[key].reshape(theirs[name].shape) for name, key in keys.items()}

    @property
    def first_outcomes(self) -> Arrays:
        return single(self.outcomes)

    @property
    def datasets(self) -> int:
        return max(map(len, self.outcomes.values()), default=1)

    def with_outcomes(self, outcomes: Arrays) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), outline=self.outline, outcomes=outcomes, _batch=None)
        return twin

    def take(self, datasets: Sequence[int]) -> Self:
        return self.with_outcomes({name: array[list(datasets)] for name, array in self.outcomes.items()})

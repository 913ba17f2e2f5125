"""The user's own model with its data. The torch engines run on the Pyro declaration if there is one."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from ppl_models.backends.target import Target
from ppl_models.core.elements import element_names
from ppl_models.core.errors import InputError
from ppl_models.core.problem import Note, Problem, Scale
from ppl_models.models.custom.sameness import POINTS, check_same_density
from ppl_models.models.custom.spec import Custom

MAX_PARAMETERS = 1_000


def _names(shapes: dict[str, tuple[int, ...]]) -> dict[str, list[str]]:
    return {name: element_names(name, [range(size) for size in shape]) for name, shape in shapes.items()}


class CustomProblem(Problem):
    title = "Custom model"

    def __init__(self, model: Custom, data: Any) -> None:
        self.sides: dict[str, Any] = {}
        if model.pyro is not None:
            from ppl_models.models.custom.pyro_side import PyroSide

            self.sides["pyro"] = PyroSide(model.pyro, data)
        if model.pymc is not None:
            from ppl_models.models.custom.pymc_side import PymcSide

            self.sides["pymc"] = PymcSide(model.pymc, data)
            if data is not None and model.pyro is None and self.sides["pymc"].model is model.pymc:
                raise InputError("A pm.Model holds its own data. Use `pm.set_data`, or give a function of the data.")
        self.backends = (*self.sides, "torch")
        self.first = next(iter(self.sides.values()))
        count = sum(int(np.prod(shape)) for shape in self.first.shapes.values())
        if not 0 < count <= MAX_PARAMETERS:
            raise InputError(f"The model has {count:,} parameters; it needs from 1 to {MAX_PARAMETERS:,}.")
        if len(self.sides) == 2:
            check_same_density(self.sides["pyro"], self.sides["pymc"])
        if not self.first.observes:
            self.cautions = [Note("no-data", "The model has no observed variable, so these draws are of its prior.")]

    def validate_at(self, values: Tensor) -> None:
        if len(self.sides) == 2:
            spaced = values[0, :, :: 1 + values.shape[-1] // POINTS].T
            check_same_density(self.sides["pyro"], self.sides["pymc"], [*map(self.sides["pyro"].point, spaced)])

    @cached_property
    def sites(self) -> dict[str, list[str]]:
        return _names(self.first.shapes)

    @cached_property
    def parameters(self) -> list[str]:
        return [name for names in self.sites.values() for name in names]

    @cached_property
    def constants(self) -> list[str]:  # type: ignore[override]
        points = [
            np.concatenate([np.ravel(point[name]) for name in self.sites]) for point in self.first.random_points(3)
        ]
        return [name for name, spread in zip(self.parameters, np.ptp(points, axis=0), strict=True) if spread < 1e-300]

    @cached_property
    def derived(self) -> list[str]:
        return [name for names in _names(self.first.derived).values() for name in names]

    @cached_property
    def scales(self) -> dict[str, Scale]:
        own = {name: self.first.scales[site] for site, names in self.sites.items() for name in names}
        return own | dict.fromkeys(self.derived, "linear")

    @property
    def size(self) -> int:
        return self.first.density.terms

    def quantities(self, values: Tensor) -> dict[str, Tensor]:
        derived = self.first.derive(values).unbind(1) if self.derived else ()
        return super().quantities(values) | dict(zip(self.derived, derived, strict=True))

    def target(self, device: str = "cpu") -> Target:
        if device != "cpu":
            raise InputError("A custom model runs on the CPU only.")
        return self.first.density.target(self)

    def pyro_model(self) -> Callable[[], Any]:
        return self.sides["pyro"].model

    def pyro_density(self) -> Any:
        return self.sides["pyro"].density

    def pymc_model(self) -> Any:
        return self.sides["pymc"].model

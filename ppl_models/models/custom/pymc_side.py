"""What can be read from the user's PyMC model."""

from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import torch
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.graph.replace import vectorize_graph
from torch import Tensor

from ppl_models.core.errors import InputError
from ppl_models.core.problem import Scale

Point = dict[str, np.ndarray]
SCALES: dict[str, Scale] = {"log": "log", "logodds": "logit", "simplex": "logit"}
QUICK = {"mode": "FAST_COMPILE", "on_unused_input": "ignore"}  # for a few calls, compiling would not pay


class PymcSide:
    def __init__(self, given: Any, arguments: tuple[Any, ...]) -> None:
        self.model = model = given if isinstance(given, pm.Model) else given(*arguments)
        if not isinstance(model, pm.Model):
            raise InputError(f"`pymc` must be a pm.Model or return one, not {type(model).__name__}.")
        if model.discrete_value_vars:
            raise InputError(
                f"Variable {model.discrete_value_vars[0].name!r} is discrete. The engines need continuous ones."
            )
        self._natural = [variable.name for variable in (*model.free_RVs, *model.deterministics)]
        values = self._values_at(model.initial_point(0))
        self.shapes = {variable.name: values[variable.name].shape for variable in model.free_RVs}
        self.derived = {variable.name: values[variable.name].shape for variable in model.deterministics}
        transforms = {
            variable.name: getattr(model.rvs_to_transforms[variable], "name", "") for variable in model.free_RVs
        }
        self.scales = {name: SCALES.get(transform, "linear") for name, transform in transforms.items()}

    @cached_property
    def _untransform(self) -> Any:
        outputs = self.model.replace_rvs_by_values([self.model[name] for name in self._natural])
        return self.model.compile_fn(outputs, inputs=self.model.value_vars, **QUICK)

    def _values_at(self, transformed: Point) -> Point:
        return dict(zip(self._natural, map(np.asarray, self._untransform(transformed)), strict=True))

    def random_points(self, count: int) -> list[Point]:
        random, start = np.random.default_rng(0), self.model.initial_point(0)
        moved = [{name: random.normal(value, 1, value.shape) for name, value in start.items()} for _ in range(count)]
        return [{name: values[name] for name in self.shapes} for values in map(self._values_at, moved)]

    @cached_property
    def _plain(self) -> pm.Model:
        return remove_value_transforms(self.model)

    @cached_property
    def _terms(self) -> tuple[list[str], Any]:
        variables = [*self._plain.basic_RVs, *self._plain.potentials]
        terms = [term.sum() for term in self._plain.logp(variables, sum=False)]
        return [variable.name for variable in variables], self._plain.compile_fn(
            terms, inputs=self._plain.value_vars, **QUICK
        )

    def log_densities(self, point: Point) -> dict[str, float]:
        names, function = self._terms
        with np.errstate(all="ignore"):
            return dict(zip(names, map(float, function(point)), strict=True))

    @cached_property
    def _derive_many(self) -> Any:
        plain = self._plain
        many = {value: value.type.clone(shape=(None, *value.type.shape))(value.name) for value in plain.value_vars}
        outputs = vectorize_graph(plain.replace_rvs_by_values([plain[name] for name in self.derived]), many)
        return plain.compile_fn(outputs, inputs=list(many.values()), on_unused_input="ignore")

    def derive(self, values: Tensor) -> Tensor:
        """The deterministic variables, flattened, from the flattened free ones (1, parameter, draw)."""
        count, pieces = (
            values.shape[-1],
            values[0].T.split([int(np.prod(shape)) for shape in self.shapes.values()], 1),
        )
        points = {
            name: piece.numpy().reshape(count, *shape)
            for (name, shape), piece in zip(self.shapes.items(), pieces, strict=True)
        }
        outputs = zip(self._derive_many(points), self.derived.values(), strict=True)
        return torch.as_tensor(
            np.hstack([np.broadcast_to(each, (count, *shape)).reshape(count, -1) for each, shape in outputs]).T
        )[None]

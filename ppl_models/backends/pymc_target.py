"""Any PyMC model as a log density over unconstrained coordinates."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import torch
from pytensor.graph import Variable
from pytensor.graph.replace import clone_replace, vectorize_graph
from torch import Tensor

from ppl_models.backends.nutpie_runs import Compilable, compiled_density
from ppl_models.backends.target import Target, centre_and_spread

QUICK = {"mode": "FAST_COMPILE", "on_unused_input": "ignore"}  # for a few calls, compiling would not pay
TERMS_PER_POINT = 2**9  # what one call of the compiled density costs, in vectorised terms
Rows = Callable[[np.ndarray], np.ndarray]  # a row for each point, in and out


class PymcDensity:
    """Each of its functions takes the variables flattened and joined, in the order of the model's `free_RVs`."""

    def __init__(self, model: pm.Model) -> None:
        self.model = model
        self.free, self.transformed = model.free_RVs, [model.rvs_to_values[each] for each in model.free_RVs]
        start = model.initial_point(0)
        self.start = np.concatenate([np.ravel(start[each.name]) for each in self.transformed])
        self.transformed_shapes = [start[each.name].shape for each in self.transformed]
        named = [*self.free, *model.deterministics]
        values = model.compile_fn(model.replace_rvs_by_values(named), inputs=self.transformed, **QUICK)(start)
        self.shapes = {each.name: np.shape(value) for each, value in zip(named, values, strict=True)}

    @cached_property
    def constrain(self) -> Rows:
        return _vectorised(self.model.replace_rvs_by_values(self.free), self.transformed, self.transformed_shapes)

    @cached_property
    def unconstrain(self) -> Rows:
        def forward(variable: Variable) -> Variable:
            transform = self.model.rvs_to_transforms[variable]
            return transform.forward(variable, *variable.owner.inputs) if transform else variable

        return self.of_free([forward(each) for each in self.free])

    def of_free(self, outputs: Sequence[Variable]) -> Rows:
        """A function of the free variables, on their own scales."""
        given = [each.type(each.name) for each in self.free]
        known = {each: self.model.rvs_to_values[each] for each in self.model.observed_RVs}
        outputs = clone_replace(list(outputs), known | dict(zip(self.free, given, strict=True)))
        return _vectorised(outputs, given, [self.shapes[each.name] for each in self.free])

    @cached_property
    def spread(self) -> np.ndarray:
        """Of the prior, in each coordinate."""
        centres, drawn = pieces(self.constrain(self.start[None]), [self.shapes[each.name] for each in self.free]), []
        for variable, centre in zip(self.free, centres, strict=True):
            try:
                drawn.append(pm.draw(variable, 64, random_seed=0, mode=QUICK["mode"]).reshape(64, -1))
            except (NotImplementedError, ValueError, OverflowError):  # an improper or a very vague prior
                drawn.append(np.tile(centre.ravel(), (64, 1)))
        bounded = [self.model.rvs_to_transforms[each] is not None for each in self.free]
        bounded_each = torch.as_tensor(np.repeat(bounded, [math.prod(shape) for shape in self.transformed_shapes]))
        return centre_and_spread(torch.as_tensor(self.unconstrain(np.hstack(drawn))), bounded_each)[1].numpy()

    @cached_property
    def observed(self) -> dict[str, np.ndarray]:
        return {each.name: self.model.rvs_to_values[each].eval(mode=QUICK["mode"]) for each in self.model.observed_RVs}

    @property
    def terms(self) -> int:
        return TERMS_PER_POINT + len(self.start) + sum(values.size for values in self.observed.values())

    def target(self, problem: Compilable) -> Target:
        """The density is the one that NUTS compiles, so there is only one compilation to wait for."""
        start, spread = self.start, self.spread
        circular = [getattr(self.model.rvs_to_transforms[each], "name", "") == "circular" for each in self.free]
        angles = np.repeat(circular, [math.prod(shape) for shape in self.transformed_shapes])

        def in_pymc(points: Tensor) -> np.ndarray:
            return np.ascontiguousarray(start + spread * points[0].detach().numpy().T)

        class Density(torch.autograd.Function):
            @staticmethod
            def forward(context: Any, points: Tensor) -> Tensor:
                values, gradients = compiled_density(problem, rows := in_pymc(points))
                values[(np.abs(rows[:, angles]) > math.pi).any(1)] = -np.inf  # an angle's density repeats for ever
                context.gradient = torch.as_tensor(gradients * spread).T
                return torch.as_tensor(values + np.log(spread).sum())[None]

            @staticmethod
            def backward(context: Any, *outer: Tensor) -> Tensor:
                return outer[0][:, None] * context.gradient

        def constrain(points: Tensor) -> Tensor:
            return torch.as_tensor(self.constrain(in_pymc(points))).T[None]

        def unconstrain(values: Tensor) -> Tensor:
            return torch.as_tensor((self.unconstrain(values[0].numpy().T) - start) / spread).T[None]

        units = torch.as_tensor(spread)[None, :, None]
        return Target(Density.apply, constrain, unconstrain, units, self.terms, unfamiliar=True, threadsafe=False)


def pieces(rows: np.ndarray, shapes: Sequence[tuple[int, ...]]) -> list[np.ndarray]:
    parts = np.split(rows, np.cumsum([math.prod(shape) for shape in shapes])[:-1], axis=1)
    return [piece.reshape(len(rows), *shape) for piece, shape in zip(parts, shapes, strict=True)]


def _vectorised(outputs: Sequence[Variable], inputs: Sequence[Variable], shapes: Sequence[tuple[int, ...]]) -> Rows:
    many = {each: each.type.clone(shape=(None, *each.type.shape))(each.name) for each in inputs}
    batched = vectorize_graph(list(outputs), many)
    function = pm.compile(list(many.values()), batched, allow_input_downcast=True, **QUICK)

    def of_rows(rows: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            results = function(*pieces(rows, shapes))
        # What does not depend on the inputs comes back without a row for each point.
        own = [each.shape[each.ndim - output.type.ndim :] for each, output in zip(results, outputs, strict=True)]
        whole = [np.broadcast_to(each, (len(rows), *shape)) for each, shape in zip(results, own, strict=True)]
        return np.hstack([each.reshape(len(rows), -1) for each in whole], dtype=float)

    return of_rows

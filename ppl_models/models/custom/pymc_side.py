"""What can be read from the user's PyMC model, and the checks that it must pass."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Self

import numpy as np
import pymc as pm
import torch
from pymc.data import MinibatchOp
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph.traversal import ancestors
from torch import Tensor

from ppl_models.backends.pymc_target import QUICK, PymcDensity, Rows, pieces
from ppl_models.core import InputError, Scale
from ppl_models.models.custom.calling import Call, Point, discrete, impossible, repeated, running
from ppl_models.models.custom.pymc_outcomes import PymcOutcomes, observing, shared_name

SCALES: dict[str, Scale] = {"log": "log", "logodds": "logit", "simplex": "logit"}
TRIES = 200  # points at which to look for some density


class PymcSide:
    def __init__(self, given: object, data: object) -> None:
        call = None if isinstance(given, pm.Model) else Call.of(given, data)
        with running("PyMC"):
            self.model = model = _supported(call() if call else given)
            self.observes = bool(model.observed_RVs or model.potentials)
            if call:
                call.require_data(self.observes, [each.name for each in model.free_RVs])
            self.density = PymcDensity(model)
            self._check_data()
        self.function, self.outcomes, self._derivations = given, PymcOutcomes(self.density), dict[object, Rows]()
        self.shapes = {each.name: self.density.shapes[each.name] for each in model.free_RVs}
        self.derived = {each.name: self.density.shapes[each.name] for each in model.deterministics}
        transforms = {each.name: getattr(model.rvs_to_transforms[each], "name", "") for each in model.free_RVs}
        self.scales = {name: SCALES.get(transform, "linear") for name, transform in transforms.items()}

    def given(self, data: object) -> Self:
        return type(self)(self.function, data)

    def observing(self, outcomes: Point) -> Self:
        return type(self)(self.model_observing(outcomes), None)

    def model_observing(self, outcomes: Point) -> pm.Model:
        return observing(self.model, outcomes)

    def inputs(self, outcomes: Point) -> Point:
        """What sets such a model apart, once it is compiled."""
        return {shared_name(name): values for name, values in outcomes.items()}

    def axes(self, shapes: dict[str, tuple[int, ...]]) -> dict[str, dict[str, Sequence[object]]]:
        """Of those variables that have a name for each dimension."""
        found = {}
        for name, shape in shapes.items():
            dims = self.model.named_vars_to_dims.get(name, ())
            axes = {
                dim: self.model.coords.get(dim) or range(size) for dim, size in zip(dims, shape, strict=False) if dim
            }
            if shape and tuple(map(len, axes.values())) == shape:
                found[name] = axes
        return found

    @cached_property
    def _terms_function(self) -> tuple[list[str], Callable[..., list[np.ndarray]]]:
        variables = [*self.model.basic_RVs, *self.model.potentials]
        terms = dict(zip((each.name for each in variables), self.model.logp(variables, False, False), strict=True))
        return list(terms), pm.compile(self.density.transformed, list(terms.values()), **QUICK)

    def _terms(self, coordinates: np.ndarray) -> Point:
        """Each variable's log density, element by element."""
        names, function = self._terms_function
        values = pieces(coordinates[None], self.density.transformed_shapes)
        with np.errstate(all="ignore"):
            typed = (np.asarray(each[0], to.dtype) for each, to in zip(values, self.density.transformed, strict=True))
            return dict(zip(names, function(*typed), strict=True))

    def _check_data(self) -> None:
        start, random = self.density.start, np.random.default_rng(0)
        observed = self.density.observed
        at_start = self._terms(start)
        for name, values in observed.items():
            if at_start[name].size > values.size > 1:
                raise repeated(name, values.shape, at_start[name].shape)
        possible = {name: np.isfinite(term) for name, term in at_start.items()}
        for spread in np.geomspace(0.1, 30, TRIES):
            if all(each.all() for each in possible.values()):
                return
            terms = self._terms(start + spread * self.density.spread * random.standard_normal(len(start)))
            possible = {name: each | np.isfinite(terms[name]) for name, each in possible.items()}
        for name, each in possible.items():
            if not each.all():
                raise impossible(name, observed.get(name), each)

    def random_points(self, count: int) -> list[Point]:
        moved = np.random.default_rng(0).normal(self.density.start, 1, (count, len(self.density.start)))
        return [self.point(each) for each in self.density.constrain(moved)]

    def point(self, flat: Tensor | np.ndarray) -> Point:
        values = pieces(np.asarray(flat)[None], list(self.shapes.values()))
        return {name: each[0] for name, each in zip(self.shapes, values, strict=True)}

    def log_densities(self, point: Point) -> dict[str, float]:
        """Each variable's term, which is not finite outside its support."""
        coordinates = self.density.unconstrain(np.concatenate([np.ravel(point[name]) for name in self.shapes])[None])
        return {name: float(term.sum()) for name, term in self._terms(coordinates[0]).items()}

    def derive(self, values: Tensor, names: tuple[str, ...]) -> Tensor:
        """These deterministic variables, flattened, from the flattened free ones (parameter, draw)."""
        if names not in self._derivations:
            self._derivations[names] = self.density.of_free([self.model[name] for name in names])
        # In blocks, since a small result may come from a mean for each row of the data.
        blocks = values.T.split(max(2**22 // self.density.terms, 1))
        return torch.as_tensor(np.vstack([self._derivations[names](block.numpy()) for block in blocks])).T


def _supported(model: object) -> pm.Model:
    if not isinstance(model, pm.Model):
        raise InputError(f"`pymc` must be a pm.Model or return one, not {type(model).__name__}.")
    if not model.free_RVs:
        raise InputError("The PyMC model has no latent variable.")
    for name in (each.name.removesuffix("_unobserved") for each in model.free_RVs):
        if f"{name}_observed" in model.named_vars and f"{name}_unobserved" in model.named_vars:
            raise InputError(
                f"Variable {name!r} is observed as nan, which PyMC would impute. Leave those rows out, or declare the "
                "missing values as a variable of their own."
            )
    if model.discrete_value_vars:
        raise discrete(model.discrete_value_vars[0].name)
    everything = ancestors([*model.basic_RVs, *model.potentials, *model.rvs_to_values.values()])
    if any(each.owner and isinstance(each.owner.op, MinibatchOp | MinibatchRandomVariable) for each in everything):
        raise InputError("With `pm.Minibatch` or `total_size` a model has no fixed posterior. Give all the data.")
    return model

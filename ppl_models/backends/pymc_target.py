"""Any PyMC model as a log density over unconstrained coordinates."""

import math
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import torch
from pymc.pytensorf import join_nonshared_inputs
from pytensor.graph import Apply, Variable
from pytensor.graph.replace import clone_replace, vectorize_graph
from pytensor.tensor.elemwise import Elemwise
from torch import Tensor

from ppl_models.backends import tally
from ppl_models.backends.compiled_loop import CompiledLoop
from ppl_models.backends.nutpie_runs import Compilable, compiled
from ppl_models.backends.target import Target, centre_and_spread
from ppl_models.core import Outline

QUICK = {"mode": "FAST_COMPILE", "on_unused_input": "ignore"}  # for a few calls, compiling would not pay
WORTH_COMPILING = 4_000  # points, if their numbers would be taken one by one in Python
TERMS_PER_POINT = 2**6  # what one call of the compiled density costs, in vectorised terms
Rows = Callable[[np.ndarray], np.ndarray]  # a row for each point, in and out, behind any leading dimensions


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
        return self.of_transformed(self.free)

    @cached_property
    def unconstrain(self) -> Rows:
        def forward(variable: Variable) -> Variable:
            transform = self.model.rvs_to_transforms[variable]
            return transform.forward(variable, *variable.owner.inputs) if transform else variable

        return self.of_free([forward(each) for each in self.free])

    def of_transformed(self, outputs: Sequence[Variable]) -> Rows:
        """A function of the free variables, on their unconstrained scales."""
        return _vectorised(self.model.replace_rvs_by_values(outputs), self.transformed, self.transformed_shapes)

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
            except NotImplementedError, ValueError, OverflowError:  # an improper or a very vague prior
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

    def target(self, datasets: Sequence[Compilable]) -> Target:
        """The density is the one that NUTS compiles, so there is only one compilation to wait for."""
        start, spread, at_rows = self.start, self.spread, CompiledLoop([compiled(each) for each in datasets])
        circular = [getattr(self.model.rvs_to_transforms[each], "name", "") == "circular" for each in self.free]
        angles = np.repeat(circular, [math.prod(shape) for shape in self.transformed_shapes])
        log_volume, units = np.log(spread).sum(), torch.as_tensor(spread)[:, None].expand(len(datasets), -1, 1)

        def in_pymc(points: Tensor) -> np.ndarray:
            """As (dataset, point, coordinate)."""
            return start + spread * points.detach().mT.numpy()

        def with_gradient(points: Tensor) -> tuple[Tensor, Tensor]:
            rows = in_pymc(points)
            values, gradients = at_rows(rows)
            values[(np.abs(rows[..., angles]) > math.pi).any(-1)] = -np.inf  # an angle's density repeats for ever
            return torch.as_tensor(values + log_volume), torch.as_tensor(gradients).mT * units

        def density(points: Tensor) -> Tensor:
            return with_gradient(points)[0]

        def constrain(points: Tensor) -> Tensor:
            return torch.as_tensor(self.constrain(in_pymc(points))).mT

        def unconstrain(values: Tensor) -> Tensor:
            return torch.as_tensor((self.unconstrain(values.mT.numpy()) - start) / spread).mT

        found = Target(density, constrain, unconstrain, units, self.terms, unfamiliar=True, hierarchy=True)
        return replace(found, gradient=with_gradient)


def plain_target(model: pm.Model, outline: Outline) -> Target:
    """In PyMC's own coordinates, for a few thousand points. It has no gradient, and no way back from the parameters."""
    known, order = PymcDensity(model), outline.site_order()
    log_density = model.compile_fn(model.logp(), inputs=known.transformed, point_fn=False, on_unused_input="ignore")
    sites = known.of_transformed([model[site] for site in outline.sites])

    def at_point(*values: np.ndarray) -> float:
        try:
            return float(log_density(*map(np.asarray, values, (each.dtype for each in known.transformed), strict=True)))
        except ValueError, ArithmeticError:
            return -math.inf

    def density(points: Tensor) -> Tensor:
        found = map(at_point, *pieces(points[0].T.numpy(), known.transformed_shapes), strict=True)
        return torch.as_tensor(np.fromiter(found, float))[None]

    def constrain(points: Tensor) -> Tensor:
        return torch.as_tensor(sites(points.mT.numpy())).mT[:, order]

    def unconstrain(values: Tensor) -> Tensor:
        raise NotImplementedError

    units = torch.ones(1, len(known.start), 1, dtype=torch.float64)
    return Target(density, constrain, unconstrain, units, known.terms, threadsafe=False)


def pieces(rows: np.ndarray, shapes: Sequence[tuple[int, ...]]) -> list[np.ndarray]:
    parts = np.split(rows, np.cumsum([math.prod(shape) for shape in shapes])[:-1], axis=1)
    return [piece.reshape(len(rows), *shape) for piece, shape in zip(parts, shapes, strict=True)]


def _vectorised(outputs: Sequence[Variable], inputs: Sequence[Variable], shapes: Sequence[tuple[int, ...]]) -> Rows:
    many = {each: each.type.clone(shape=(None, *each.type.shape))(each.name) for each in inputs}
    batched = vectorize_graph(list(outputs), many)
    function = pm.compile(list(many.values()), batched, allow_input_downcast=True, **QUICK)
    loops = any(map(_loops_in_python, function.maker.fgraph.apply_nodes))
    at_one_point = cache(partial(_in_numba, outputs, inputs, shapes))

    def all_at_once(rows: np.ndarray) -> np.ndarray:
        results = function(*pieces(rows, shapes))
        # What does not depend on the inputs comes back without a row for each point.
        own = [each.shape[each.ndim - output.type.ndim :] for each, output in zip(results, outputs, strict=True)]
        whole = [np.broadcast_to(each, (len(rows), *shape)) for each, shape in zip(results, own, strict=True)]
        return np.concatenate([each.reshape(len(rows), -1) for each in whole], axis=-1, dtype=float)

    turn = threading.Lock()  # a function has one set of buffers

    def of_rows(points: np.ndarray) -> np.ndarray:
        rows = np.array(points.reshape(-1, points.shape[-1]), float, order="C")
        with turn, np.errstate(all="ignore"):
            worth_compiling = loops and len(rows) >= WORTH_COMPILING
            found = np.array([*map(at_one_point(), rows)]) if worth_compiling else all_at_once(rows)
        return found.reshape(*points.shape[:-1], -1)

    return of_rows


def _loops_in_python(node: Apply) -> bool:
    """As a product of three does, for want of a NumPy function that takes three."""
    if not isinstance(node.op, Elemwise) or all(node.outputs[0].type.broadcastable):
        return False
    in_numpy = node.op.nfunc_spec or getattr(node.op.scalar_op, "nfunc_spec", None)
    return not in_numpy or in_numpy[1] != len(node.inputs)


@tally.compiling()
def _in_numba(outputs: Sequence[Variable], inputs: Sequence[Variable], shapes: Sequence[tuple[int, ...]]) -> Rows:
    """For one row."""
    point = {each.name: np.zeros(shape) for each, shape in zip(inputs, shapes, strict=True)}
    joined = pt.concatenate([pt.flatten(each).astype(float) for each in outputs])
    [output], row = join_nonshared_inputs(point, [joined], inputs)
    with warnings.catch_warnings(action="ignore"):  # numba remarks on its own speed
        function = pm.compile([row], output, mode="NUMBA", on_unused_input="ignore", trust_input=row.dtype == "float64")
        function(np.zeros(sum(map(math.prod, shapes)), row.dtype))
    return function

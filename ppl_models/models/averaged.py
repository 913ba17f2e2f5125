"""A model that averages shapes, taken apart into the problems that engines fit."""

from dataclasses import replace

from ppl_models.core import Prior
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.regression import Regression
from ppl_models.problem import Problem
from ppl_models.shapes.linear import Line
from ppl_models.shapes.one_of import PICK, OneOf
from ppl_models.shapes.shape import Shape


def shapes_of(problem: object) -> OneOf | None:
    """None unless it is averaged."""
    curve = problem.mean if isinstance(problem, Regression) else None
    return curve.form.shape if isinstance(curve, Curve) and isinstance(curve.form.shape, OneOf) else None


def parts_of(problem: object) -> dict[str, Regression]:
    """The same data and priors with each shape alone."""
    if not (isinstance(problem, Regression) and (shapes := shapes_of(problem))):
        return {}
    return {name: _with_shape(problem, name, shape) for name, shape in shapes.shapes.items()}


def flat(problem: Regression) -> Regression:
    """The same with no effect of the dose, in any group."""
    curve = problem.mean
    assert isinstance(curve, Curve)
    varied, centred = (
        tuple(name for name in each if name != "size") for each in (curve.groups.varied, curve.groups.centred)
    )
    groups = replace(curve.groups, varied=varied, centred=centred, automatic=False)
    level = replace(curve, form=replace(curve.form, groups=groups))
    line = _with_shape(replace(problem, mean=level, frozen_priors=problem.priors), "linear", Line(), problem)
    return replace(line, frozen_priors=problem.priors | {"size": 0.0})


def switched_to(problem: Regression, name: str) -> Regression:
    """One shape, with the others' parameters idle. PyMC can then compile one model for all."""
    shapes = shapes_of(problem)
    assert shapes
    return replace(problem, frozen_priors=problem.priors | {PICK: shapes.picking(name)})


def as_compiled(problem: Problem) -> Problem:
    """What NUTS will run on."""
    shapes = shapes_of(problem)
    return switched_to(problem, next(iter(shapes.shapes))) if shapes and isinstance(problem, Regression) else problem


def _with_shape(problem: Regression, name: str, shape: Shape, whole: Regression | None = None) -> Regression:
    curve = problem.mean
    assert isinstance(curve, Curve)
    curve = replace(curve, form=replace(curve.form, shape=shape), quantities=replace(curve.quantities, shapes=()))
    stated: dict[str, Prior | float] = (whole or problem).stated
    priors = {key: prior for key, prior in stated.items() if key in curve.layout.names}
    return replace(problem, mean=curve, model=problem.model.replace(shapes=[name], priors=priors))

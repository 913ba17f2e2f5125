"""A model that averages shapes, taken apart into the problems that engines fit."""

from dataclasses import replace

from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.dose_response.form import Form
from ppl_models.models.regression import Regression
from ppl_models.problem import Problem
from ppl_models.shapes.linear import Line
from ppl_models.shapes.one_of import PICK, OneOf


def shapes_of(problem: object) -> OneOf | None:
    """None unless it is averaged."""
    curve = problem.mean if isinstance(problem, Regression) else None
    return curve.form.shape if isinstance(curve, Curve) and isinstance(curve.form.shape, OneOf) else None


def parts_of(problem: object) -> dict[str, Regression]:
    """The same data and priors with each shape alone."""
    if not (isinstance(problem, Regression) and isinstance(problem.mean, Curve) and (shapes := shapes_of(problem))):
        return {}
    form = problem.mean.form
    return {name: _with_form(problem, name, replace(form, shape=shape)) for name, shape in shapes.shapes.items()}


def flat(problem: Regression) -> Regression:
    """The same with no effect of the dose, in any group."""
    curve = problem.mean
    assert isinstance(curve, Curve)
    varied = tuple(name for name in curve.groups.varied if name != "size")
    centred = tuple(name for name in curve.groups.centred if name != "size")
    groups = replace(curve.groups, varied=varied, centred=centred, automatic=False)
    line = _with_form(problem, "linear", replace(curve.form, shape=Line(), groups=groups))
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


def _with_form(problem: Regression, name: str, form: Form) -> Regression:
    curve = problem.mean
    assert isinstance(curve, Curve)
    curve = replace(curve, form=form, quantities=replace(curve.quantities, shapes=()))
    priors = {key: prior for key, prior in problem.stated.items() if key in curve.layout.names}
    return replace(problem, mean=curve, model=problem.model.replace(shapes=[name], priors=priors))

"""The shapes that `DoseResponse` averages. A shape is one file here, and one line below."""

from pkgutil import resolve_name

from ppl_models.shapes.shape import Shape

SHAPES: dict[str, Shape] = {
    "linear": resolve_name("ppl_models.shapes.linear:Line")(),
    "emax": resolve_name("ppl_models.shapes.sigmoid:Hyperbola")(),
    "sigmoid-emax": resolve_name("ppl_models.shapes.sigmoid:Sigmoid")(),
    "exponential": resolve_name("ppl_models.shapes.exponential:Exponential")(),
    "quadratic": resolve_name("ppl_models.shapes.quadratic:Quadratic")(),
    "beta": resolve_name("ppl_models.shapes.beta:BetaCurve")(),
}
USUAL = ("linear", "emax", "sigmoid-emax", "exponential", "quadratic", "beta")

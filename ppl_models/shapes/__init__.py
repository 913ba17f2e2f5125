"""The shapes of a dose-response curve. A shape is one file here, and one line below."""

from pkgutil import resolve_name

from ppl_models.shapes.shape import Shape

SHAPES: dict[str, Shape] = {
    "emax": resolve_name("ppl_models.shapes.emax:SigmoidEmax")(),
}

"""The shapes of a dose-response curve. A shape is one file here, and one line below."""

from ppl_models.shapes import emax
from ppl_models.shapes.shape import Shape

SHAPES: dict[str, Shape] = {
    "emax": emax.SigmoidEmax(),
}

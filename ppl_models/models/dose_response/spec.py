"""Dose-response models as a user states them."""

from collections.abc import Sequence

from ppl_models.core.errors import InputError, unknown
from ppl_models.core.settings import Names
from ppl_models.data.columns import as_frame
from ppl_models.models.dose_response.keys import DoseKeys
from ppl_models.models.dose_response.reading import bind
from ppl_models.models.regression import Regression
from ppl_models.shapes import SHAPES
from ppl_models.shapes.shape import Shape


class DoseModel(DoseKeys):
    def curve_shape(self) -> Shape:
        if self.kind not in SHAPES:
            raise unknown("shape", self.kind, SHAPES)
        return SHAPES[self.kind]

    def bind(self, data: object, candidates: object = None, wanted: Sequence[str] = ()) -> Regression:
        if candidates is not None:
            raise InputError("Candidates belong to the logistic model. Ask for other doses with `effects_at`.")
        return bind(self, as_frame(data), wanted)


class Emax(DoseModel):
    """mean = e0 + emax × dose^hill / (ed50^hill + dose^hill), plus any covariates.

    The columns named choose the likelihood: `response` alone for subjects; with `se`, or with `sd` and `n`,
    for the means of arms; `events`, with or without `trials`, for a binary endpoint on the logit scale.
    `weights` gives the frequency of each row's binary outcome, and `where` picks rows by their values.
    """

    varying: Names = ("e0", "emax", "ed50")

    @property
    def kind(self) -> str:
        return "emax"


class DoseCurve(DoseModel):
    """The keys of `Emax`, with any one of `SHAPES`."""

    shape: str

    @property
    def kind(self) -> str:
        return self.shape

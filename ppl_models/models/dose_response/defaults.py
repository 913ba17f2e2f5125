"""Default priors of a dose-response model, which follow the data's scale."""

from collections.abc import Sequence

import numpy as np

from ppl_models.core import HalfNormal, Normal, Prior
from ppl_models.data.encoder import Encoder
from ppl_models.data.rows import each
from ppl_models.families.family import IDENTITY, LOGIT, Family
from ppl_models.models.dose_response.form import LINEAR, Form
from ppl_models.models.observed import Observed
from ppl_models.models.parameters import Resolved
from ppl_models.shapes.shape import Shape

WIDTH = 2.5  # of the priors on e0, size and the covariates, in sds of the response or on the link's scale
EMAX_WIDTH = 5.0  # in sds of the response: wider, since the asymptote may lie well beyond the top dose
LOG_SD = HalfNormal(0.7)  # of a potency's log among groups


def default_priors(form: Form, encoder: Encoder, observed: Observed, stated: Resolved) -> dict[str, Prior]:
    rows, shape, family, groups = observed.rows, form.shape, form.family, form.groups
    centre, scale = family.centre_and_scale(rows, stated)
    active = (rows["dose"] > 0) & rows["informative"]
    lowest, top = np.where(active, rows["dose"], np.inf).min(1), (active * rows["dose"]).max(1)
    priors: dict[str, Prior] = {"e0": Normal(each(centre), each(WIDTH * scale))}
    priors[shape.height] = Normal(0, each(_height_width(shape, family) * scale))
    priors |= {"comparator": Normal(0, each(WIDTH * scale))} if "control" in rows else {}
    priors |= shape.default_priors(each(lowest), each(top)) | family.default_priors(each(scale))
    priors |= {f"{name}_sd": HalfNormal(each(scale)) if name in LINEAR else LOG_SD for name in groups.varied}
    spreads = observed.spreads(encoder.terms, stated, encoder.families)
    priors |= {term: Normal(0, each(WIDTH * scale / sd)) for term, sd in spreads.items()}
    return priors | groups.priors(priors)


def _height_width(shape: Shape, family: Family) -> float:
    return EMAX_WIDTH if shape.potency and family.link is IDENTITY else WIDTH


def descriptions(
    shape: Shape, family: Family, varied: Sequence[str], covariates: Sequence[str], comparator: bool
) -> dict[str, str]:
    unit = " × sd of the response" if family.link is IDENTITY else ""
    centre = "0" if family.link is LOGIT else "mean response" if unit else f"{family.link.name} of the overall rate"
    words = {"e0": f"normal({centre}, {WIDTH}{unit})", shape.height: f"normal(0, {_height_width(shape, family)}{unit})"}
    words |= {"comparator": f"normal(0, {WIDTH}{unit})"} if comparator else {}
    words |= dict(shape.descriptions) | family.descriptions()
    words |= {f"{name}_sd": f"halfnormal(1{unit})" if name in LINEAR else str(LOG_SD) for name in varied}
    return words | dict.fromkeys(covariates, f"normal(0, {WIDTH}{unit} / spread of the covariate)")

"""A dose-response model's mean: e0 + a height × a shape, with any comparator, covariates and groups."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ppl_models.backends.pymc_inputs import Inputs
from ppl_models.core import Outline, Prior, Scale
from ppl_models.data.columns import Columns
from ppl_models.data.encoder import Encoder
from ppl_models.data.rows import COMMON, Arrays, distinct_doses, single
from ppl_models.families.family import IDENTITY
from ppl_models.models.dose_response import defaults, ridge
from ppl_models.models.dose_response.baseline import PooledFit
from ppl_models.models.dose_response.form import Form, Groups
from ppl_models.models.dose_response.quantities import COMPARATOR, MAX_LISTED_DOSES, DoseQuantities, effect_name
from ppl_models.models.observed import Observed
from ppl_models.models.parameters import Layout, Priors, Resolved
from ppl_models.shapes.one_of import PICK, OneOf

OF_FAMILIES = ("outcome", "weight", "levels", "squares", "spare", "estimate", "whitening", "inverse")
PER_ARM = (*COMMON, "x", *OF_FAMILIES, *ridge.PER_ARM)
RICH = 4.0  # the variance between groups, in variances of one group's estimate, above which to centre


@dataclass(frozen=True, eq=False)
class Curve:
    encoder: Encoder
    column: str  # of the doses
    form: Form
    quantities: DoseQuantities

    @property
    def groups(self) -> Groups:
        return self.form.groups

    @property
    def wanted(self) -> Sequence[str]:
        return self.quantities.wanted

    @cached_property
    def layout(self) -> Layout:
        shape, family, groups = self.form.shape, self.form.family, self.groups
        own, control = family.blocks(), ["comparator"] if self.quantities.comparator else []
        scalars = {name: [name] for name in ("e0", shape.height, *shape.parameters, *control)}
        covariates = {"covariates": self.encoder.terms} if self.encoder.terms else {}
        positive = [*shape.positive, *family.default_priors(1.0), *(f"{name}_sd" for name in groups.varied)]
        hidden = {each for name in groups.varied for each in groups.coordinates(name)}
        hidden |= {PICK} & set(shape.parameters)
        link = None if family.link is IDENTITY else family.link
        return Layout(scalars | own | covariates | groups.blocks(), self.encoder, positive, hidden, link)

    def default_priors(self, observed: Observed, stated: Resolved) -> dict[str, Prior]:
        return defaults.default_priors(self.form, self.encoder, observed, stated)

    def derived_scales(self, priors: Priors) -> dict[str, Scale]:
        return self.groups.derived_scales() | self.quantities.scales()

    def outline(self, priors: Priors) -> Outline:
        asked, shape = self.quantities, self.form.shape
        benefit = list(asked.listed)[-1] if asked.has_asymptote else "best_effect"
        potencies = dict.fromkeys(["ed50", "best_dose", *asked.of_asymptote, *asked.of_top], benefit)
        for label in self.groups.labels if (potency := shape.potency) else ():
            own = f"emax[{label}]" if "emax" in self.groups.varied else benefit
            potencies |= {f"{stem}[{label}]": own for stem in (potency, f"log_{potency}", f"{potency}_z")}
        direction = None if asked.target is None else "higher" if asked.target > 0 else "lower"
        unreported = shape.unshared if isinstance(shape, OneOf) else []
        scales = {name: scale for name, scale in priors.scales.items() if name not in unreported}
        title, scales = f"{shape.title} dose-response model", scales | self.derived_scales(priors)
        outline = Outline(title, list(priors.free), priors.sites, scales, {}, benefit, potencies, direction)
        synonyms = {f"effect[{asked.comparator}]": COMPARATOR} if asked.comparator else {}
        return replace(outline, unreported=unreported, synonyms=synonyms)

    def groupings(self, table: Columns, observed: Observed, fitted: np.ndarray) -> Arrays:
        cells = {"the doses within groups": observed.rows["arm"][0].astype(str)} if self.groups.labels else {}
        return {self.column: observed.rows["dose"][0], **cells, **{name: table[name] for name in self.encoder.numeric}}

    @property
    def batch_key(self) -> Hashable:
        return (
            self.encoder.predictors,
            tuple(self.encoder.terms),
            len(self.quantities.listed),
            len(self.quantities.tested) > MAX_LISTED_DOSES,
            self.groups,
        )

    def of_batch(self, rows: Arrays) -> Self:
        """For data sets that each list as many doses."""
        doses = distinct_doses(rows)
        tested, differing = doses[0][doses[0] >= 0], not (doses == doses[0]).all()
        return replace(self, quantities=replace(self.quantities, tested=tested, differing=differing))

    def doses(self, rows: Arrays) -> np.ndarray:
        """Those of the effects, as (dataset, effect), with one row for all unless they differ."""
        asked = self.quantities
        doses = np.array([list(asked.effects.values())], float)
        if asked.differing:
            doses = doses.repeat(len(rows["dose"]), 0)
            doses[:, : len(asked.listed)] = distinct_doses(rows)[:, -len(asked.listed) :]
        return doses

    def own_names(self, names: Sequence[str], rows: Arrays) -> np.ndarray:
        """Of these quantities, as (dataset, name), with each data set's doses in place of their places."""
        own = np.array(names, object)[None].repeat(len(rows["dose"]), 0)
        for place, doses in zip(
            self.quantities.listed if self.quantities.differing else (), self.doses(rows).T, strict=False
        ):
            distinct, codes = np.unique(doses, return_inverse=True)
            for at in [at for at, name in enumerate(names) if name.startswith(place)]:
                own[:, at] = np.array([names[at].replace(place, effect_name(dose)) for dose in distinct], object)[codes]
        return own

    def pooled(self, observed: Observed, stated: Resolved) -> PooledFit:
        """Of several shapes, that with the most parameters stands for all."""
        form = self.form
        if isinstance(form.shape, OneOf):
            form = replace(form, shape=max(form.shape.shapes.values(), key=lambda shape: len(shape.parameters)))
        return PooledFit(form, self.encoder.terms, self.quantities.tested, observed, stated)

    def centring(self, names: tuple[str, ...]) -> Self:
        return replace(self, form=replace(self.form, groups=replace(self.groups, centred=names)))

    def suited_to(self, observed: Observed, stated: Resolved) -> Self:
        """If the data choose, they centre the parameters on which the groups clearly differ."""
        if not self.groups.automatic:
            return self
        estimates, variances = self.pooled(observed, stated).separate_estimates()
        spread = (estimates - np.median(estimates, axis=0)) ** 2 / variances
        rich = np.median(spread, axis=0) / 0.455 > 1 + RICH  # 0.455 is the median of a chi-square
        return self.centring(tuple(name for name, centre in zip(self.groups.varied, rich, strict=True) if centre))

    def arms(self, observed: Observed, priors: Priors) -> Arrays:
        """With the ridge's data, where a line can stand for e0 and the height."""
        top = distinct_doses(observed.rows)[:, -1] if self.quantities.differing else self.quantities.top
        arms, family = observed.arms | {"top": np.full(observed.datasets, top)}, observed.family
        e0, height = priors["e0"], priors[self.form.shape.height]
        if not (isinstance(e0, Prior) and isinstance(height, Prior)) or (self.groups.labels and "inverse" in arms):
            return arms
        if e0.bounds == height.bounds == (-math.inf, math.inf) and family.is_nearly_linear(arms):
            arms |= ridge.ridge_data(*family.working_response(arms), e0, height)
        return arms

    def pymc_inputs(self, observed: Observed, priors: Priors) -> Inputs:
        arms = single(self.arms(observed, priors))
        if self.groups.automatic:  # each group's precision, and its precision × its estimate
            estimates, variances = self.pooled(observed, priors.stated).separate_estimates()
            pairs = np.nan_to_num(np.stack([1 / variances, estimates / variances], axis=-1), posinf=0, neginf=0)
            arms |= {f"{name}_alone": pairs[:, at] for at, name in enumerate(self.groups.varied)}
        return Inputs((self.form.shape.key, type(observed.family)), priors.blocks.values(), arms, PER_ARM)

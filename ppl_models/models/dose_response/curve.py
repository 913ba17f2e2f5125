"""A dose-response model's mean: e0 + emax × a shape, with any covariates and groups."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ppl_models.backends.pymc_inputs import Inputs
from ppl_models.core import Normal, Outline, Prior, Scale, StudentT
from ppl_models.data.columns import Columns
from ppl_models.data.encoder import Encoder
from ppl_models.data.rows import Arrays, single
from ppl_models.models.dose_response import defaults, ridge
from ppl_models.models.dose_response.baseline import PooledFit
from ppl_models.models.dose_response.form import Form, Groups
from ppl_models.models.dose_response.quantities import DoseQuantities, effect_name
from ppl_models.models.observed import Observed
from ppl_models.models.parameters import Layout, Priors, Resolved

PER_ARM = ("dose", "group", "x", "outcome", "weight", *ridge.PER_ARM)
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

    @cached_property
    def layout(self) -> Layout:
        own, groups = list(self.form.family.default_priors(1.0)), self.groups
        scalars = {name: [name] for name in ("e0", "emax", *self.form.shape.parameters, *own)}
        covariates = {"covariates": self.encoder.terms} if self.encoder.terms else {}
        positive = [*self.form.shape.positive, *own, *(f"{name}_sd" for name in groups.varied)]
        hidden = {each for name in groups.varied for each in groups.coordinates(name)}
        return Layout(scalars | covariates | groups.blocks(), self.encoder, positive, hidden)

    def default_priors(self, observed: Observed, stated: Resolved) -> dict[str, Prior]:
        return defaults.default_priors(self.form, self.encoder.terms, observed, stated)

    def derived_scales(self, priors: Priors) -> dict[str, Scale]:
        return self.groups.derived_scales() | self.quantities.scales()

    def outline(self, priors: Priors) -> Outline:
        asked, potency, target = self.quantities, self.form.shape.potency, self.quantities.target
        benefit = effect_name(asked.top)
        potencies = dict.fromkeys([*filter(None, [potency]), *asked.of_asymptote, *asked.of_top], benefit)
        for label in self.groups.labels if potency else ():
            own = f"emax[{label}]" if "emax" in self.groups.varied else benefit
            potencies |= {f"{stem}[{label}]": own for stem in (potency, f"log_{potency}", f"{potency}_z")}
        direction = None if target is None else "higher" if target > 0 else "lower"
        title, scales = f"{self.form.shape.title} dose-response model", priors.scales | self.derived_scales(priors)
        return Outline(title, list(priors.free), priors.sites, scales, {}, benefit, potencies, direction)

    def groupings(self, table: Columns, observed: Observed, fitted: np.ndarray) -> Arrays:
        cells = {"the doses within groups": observed.rows["arm"][0].astype(str)} if self.groups.labels else {}
        return {self.column: observed.rows["dose"][0], **cells, **{name: table[name] for name in self.encoder.numeric}}

    @property
    def batch_key(self) -> Hashable:
        return self.encoder.predictors, self.quantities.tested.tobytes(), self.groups

    def pooled(self, observed: Observed, stated: Resolved) -> PooledFit:
        return PooledFit(self.form, self.encoder.terms, self.quantities.tested, observed, stated)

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
        """With the ridge's data, where a line can stand for e0 and emax."""
        arms, family = observed.arms | {"top": np.full(observed.datasets, self.quantities.top)}, observed.family
        e0, emax = priors["e0"], priors["emax"]
        linear = family.is_nearly_linear(arms) and not self.groups.labels
        if linear and isinstance(e0, Normal | StudentT) and isinstance(emax, Normal | StudentT):
            arms |= ridge.ridge_data(*family.working_response(arms), e0, emax)
        return arms

    def pymc_inputs(self, observed: Observed, priors: Priors) -> Inputs:
        arms = single(self.arms(observed, priors))
        if self.groups.automatic:  # each group's precision, and its precision × its estimate
            estimates, variances = self.pooled(observed, priors.stated).separate_estimates()
            pairs = np.nan_to_num(np.stack([1 / variances, estimates / variances], axis=-1), posinf=0, neginf=0)
            arms |= {f"{name}_alone": pairs[:, at] for at, name in enumerate(self.groups.varied)}
        return Inputs((type(self.form.shape), type(observed.family)), priors.blocks.values(), arms, PER_ARM)

"""The logistic model's mean: a straight line in the terms, on the logit scale."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

import numpy as np

from ppl_models.backends.pymc_inputs import Inputs
from ppl_models.core.outline import Candidates, Outline, Scale
from ppl_models.core.priors import Normal, Prior
from ppl_models.data.columns import Columns, fold
from ppl_models.data.rows import Arrays, each, single
from ppl_models.families.family import Family
from ppl_models.models.logistic.arrays import declared
from ppl_models.models.mean import EACH_ROW, Mean
from ppl_models.models.observed import Observed
from ppl_models.models.parameters import Layout, Priors, Resolved

if TYPE_CHECKING:
    import pymc as pm
    import torch

    from ppl_models.models.in_torch import InTorch

DEFAULT_SD = 2.5
INTERCEPTS = ("intercept", "centred_intercept")


def is_centred(names: Collection[str]) -> bool:
    """Whether, with priors on these names, the intercept's is at the predictors' means."""
    return "intercept" not in map(fold, names)


@dataclass(frozen=True, eq=False)
class Linear(Mean):
    candidates: Candidates
    centred: bool

    @cached_property
    def candidate_matrix(self) -> np.ndarray:
        columns = [predictor.column for predictor in self.encoder.predictors]
        values = {column: np.array([each[column] for each in self.candidates.values()]) for column in columns}
        return self.encoder.encode(values, len(self.candidates))

    def for_priors(self, names: Collection[str]) -> Self:
        return replace(self, centred=is_centred(names))

    def layout(self, family: Family) -> Layout:
        intercept = "centred_intercept" if self.centred else "intercept"
        return Layout({"coefficients": [intercept, *self.encoder.terms]}, self.encoder)

    def default_priors(self, observed: Observed, stated: Resolved) -> dict[str, Prior]:
        spreads = observed.spreads(self.encoder.terms, stated)
        slopes = {term: Normal(0, each(DEFAULT_SD / sd)) for term, sd in spreads.items()}
        return {"centred_intercept": Normal(0, DEFAULT_SD), **slopes}

    def derived_scales(self, priors: Priors) -> dict[str, Scale]:
        scales: dict[str, Scale] = {"intercept": "linear"} if self.centred else {}
        scales |= {f"p[{name}]": "logit" for name in self.candidates}
        # An odds ratio on the log scale is its coefficient, which is compared already.
        free = [term for term in self.encoder.terms if not isinstance(priors.stated.get(term), float)]
        return scales | {f"odds_ratio[{term}]": None for term in free}

    def outline(self, priors: Priors) -> Outline:
        scales = priors.scales | self.derived_scales(priors)
        return Outline("Logistic risk model", list(priors.free), priors.sites, scales, self.candidates)

    def groupings(self, table: Columns, observed: Observed, fitted: np.ndarray) -> Arrays:
        columns = {name: table[name] for name in self.encoder.numeric}
        rows = {EACH_ROW: np.arange(len(fitted)).astype(str)} if observed.family.outcome.trials else {}
        return {"the predicted probability": fitted, **columns, **rows}

    def _origin(self, observed: Observed) -> np.ndarray:
        return observed.term_means if self.centred else np.zeros((observed.datasets, len(self.encoder.terms)))

    def _single(self, observed: Observed) -> Arrays:
        return single(declared(observed.rows, self._origin(observed)))

    def in_torch(self, observed: Observed, priors: Priors, device: str | torch.device) -> InTorch:
        from ppl_models.models.logistic.in_torch import LinearInTorch

        candidates = dict(zip(self.candidates, self.candidate_matrix, strict=True))
        return LinearInTorch(observed, priors, device, self._origin(observed), candidates)

    def in_pyro(self, observed: Observed, priors: Priors) -> Callable[[], None]:
        import torch

        from ppl_models.backends.pyro_parts import sample
        from ppl_models.models.logistic.pyro_model import model

        data = self._single(observed)
        x, events, trials = (torch.tensor(data[name]) for name in ("x", "events", "trials"))
        return partial(model, lambda name: sample(priors.blocks[name]), x, events, trials)

    def in_pymc(self, observed: Observed, priors: Priors) -> pm.Model:
        import pymc as pm

        from ppl_models.backends.pymc_parts import declare_inputs, sample
        from ppl_models.models.logistic.pymc_model import model

        with pm.Model(model=None) as declaration:
            data = declare_inputs(self.pymc_inputs(observed, priors))
            arrays = [data[name] for name in ("x", "events", "trials", "log_ways")]
            model(lambda name: sample(priors.blocks[name], data), *arrays)
        return declaration

    def pymc_inputs(self, observed: Observed, priors: Priors) -> Inputs:
        return Inputs("logistic", priors.blocks.values(), self._single(observed), ("x", "events", "trials"))

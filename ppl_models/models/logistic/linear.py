"""The logistic model's mean: a straight line in the terms, on the logit scale."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from ppl_models.backends.pymc_inputs import Inputs
from ppl_models.core.priors import Normal, Prior
from ppl_models.core.records import Candidates, Outline, Scale
from ppl_models.data.columns import Columns, fold
from ppl_models.data.encoder import Encoder
from ppl_models.data.rows import Arrays, each, single
from ppl_models.families.binomial import log_ways
from ppl_models.models.observed import Observed
from ppl_models.models.parameters import Layout, Priors, Resolved

if TYPE_CHECKING:
    from pymc import Model

    from ppl_models.models.logistic.in_torch import LinearInTorch

DEFAULT_SD = 2.5
EACH_ROW = "the rows"  # the grouping in which each row is a bin
INTERCEPTS = ("intercept", "centred_intercept")


def is_centred(names: Collection[str]) -> bool:
    """Whether, with priors on these names, the intercept's is at the predictors' means."""
    return "intercept" not in map(fold, names)


@dataclass(frozen=True, eq=False)
class Linear:
    encoder: Encoder
    candidates: Candidates
    centred: bool

    @cached_property
    def candidate_matrix(self) -> np.ndarray:
        columns = [predictor.column for predictor in self.encoder.predictors]
        values = {column: np.array([each[column] for each in self.candidates.values()]) for column in columns}
        return self.encoder.encode(values, len(self.candidates))

    @property
    def batch_key(self) -> Hashable:
        """Equal for problems that can share a batch."""
        return self.encoder.predictors

    @property
    def layout(self) -> Layout:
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
        """Values by which to bin the rows in predictive checks."""
        columns = {name: table[name] for name in self.encoder.numeric}
        rows = {EACH_ROW: np.arange(len(fitted)).astype(str)} if observed.family.outcome.trials else {}
        return {"the predicted probability": fitted, **columns, **rows}

    def _declared(self, observed: Observed) -> Arrays:
        x = observed.with_intercept(observed.rows["x"], self.centred)
        events, trials = observed.rows["outcome"], observed.rows["weight"]
        return single({"x": x, "events": events, "trials": trials, "log_ways": log_ways(events, trials).sum(1)})

    def in_torch(self, observed: Observed, priors: Priors, device: str) -> LinearInTorch:
        from ppl_models.models.logistic.in_torch import LinearInTorch

        candidates = dict(zip(self.candidates, self.candidate_matrix, strict=True))
        return LinearInTorch(observed, priors, device, self.centred, candidates)

    def in_pyro(self, observed: Observed, priors: Priors) -> Callable[[], None]:
        from ppl_models.backends.pyro_parts import as_tensors, sample
        from ppl_models.models.logistic.pyro_model import model

        x, events, trials, _ = as_tensors(self._declared(observed)).values()
        return partial(model, lambda name: sample(priors.blocks[name]), x, events, trials)

    def in_pymc(self, observed: Observed, priors: Priors) -> Model:
        from ppl_models.backends.pymc_parts import declaring, sample
        from ppl_models.models.logistic.pymc_model import model

        with declaring(self.pymc_inputs(observed, priors)) as (declaration, data):
            model(
                lambda name: sample(priors.blocks[name], data),
                data["x"],
                data["events"],
                data["trials"],
                data["log_ways"],
            )
        return declaration

    def pymc_inputs(self, observed: Observed, priors: Priors) -> Inputs:
        return Inputs("logistic", priors.blocks.values(), self._declared(observed), ("x", "events", "trials"))

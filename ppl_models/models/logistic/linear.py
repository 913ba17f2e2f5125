"""The logistic model's mean: a straight line in the terms, on the logit scale."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppl_models.backends.pymc_inputs import Inputs
from ppl_models.core import Candidates, Normal, Outline, Prior, Scale
from ppl_models.data.columns import Columns, fold
from ppl_models.data.encoder import Encoder
from ppl_models.data.rows import Arrays, each, single
from ppl_models.families.binomial import log_ways
from ppl_models.models.observed import Observed
from ppl_models.models.parameters import Layout, Priors, Resolved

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

    wanted = ()  # it computes every quantity unasked

    @cached_property
    def candidate_matrix(self) -> np.ndarray:
        columns = [predictor.column for predictor in self.encoder.predictors]
        values = {column: np.array([each[column] for each in self.candidates.values()]) for column in columns}
        return self.encoder.encode(values, len(self.candidates), lambda at: f"candidate {[*self.candidates][at[0]]!r}")

    @property
    def batch_key(self) -> Hashable:
        """Equal for problems that can share a batch."""
        return self.encoder.predictors, tuple(self.encoder.terms), self.candidate_matrix.tobytes()

    @property
    def layout(self) -> Layout:
        intercept = "centred_intercept" if self.centred else "intercept"
        return Layout({"coefficients": [intercept, *self.encoder.terms]}, self.encoder)

    def default_priors(self, observed: Observed, stated: Resolved) -> dict[str, Prior]:
        spreads = observed.spreads(self.encoder.terms, stated, self.encoder.families)
        slopes = {term: Normal(0, each(DEFAULT_SD / sd)) for term, sd in spreads.items()}
        return {"centred_intercept": Normal(0, DEFAULT_SD), **slopes}

    def derived_scales(self, priors: Priors) -> dict[str, Scale]:
        scales: dict[str, Scale] = {"intercept": "linear"} if self.centred else {}
        scales |= {f"p[{name}]": "logit" for name in self.candidates}
        # An odds ratio on the log scale is its coefficient, which is compared already.
        free = [term for term in self.encoder.meaningful if not isinstance(priors.stated.get(term), float)]
        return scales | {f"odds_ratio[{term}]": None for term in free}

    def outline(self, priors: Priors) -> Outline:
        scales = priors.scales | self.derived_scales(priors)
        return Outline("Logistic risk model", list(priors.free), priors.sites, scales, self.candidates)

    def sums(self, observed: Observed, priors: Priors) -> dict[str, tuple[float, dict[str, float]]]:
        """The centred intercept, from the usual one."""
        means = dict(zip(self.encoder.terms, observed.term_means[0].tolist(), strict=True))
        free = {term: mean for term, mean in means.items() if term in priors.free}
        fixed = sum(mean * value for term, mean in means.items() if isinstance(value := priors[term], float))
        return {"centred_intercept": (fixed, {"intercept": 1.0} | free)} if self.centred else {}

    def groupings(self, table: Columns, observed: Observed, fitted: np.ndarray) -> Arrays:
        """Values by which to bin the rows in predictive checks."""
        columns = {name: table[name] for name in self.encoder.numeric}
        rows = {EACH_ROW: np.arange(len(fitted)).astype(str)} if observed.family.outcome.trials else {}
        return {"the predicted probability": fitted, **columns, **rows}

    def declared(self, observed: Observed) -> Arrays:
        """What the declarations read."""
        x = observed.with_intercept(observed.rows["x"], self.centred)
        events, trials = observed.rows["outcome"], observed.rows["weight"]
        return {"x": x, "events": events, "trials": trials, "log_ways": log_ways(events, trials).sum(1)}

    def pymc_inputs(self, observed: Observed, priors: Priors) -> Inputs:
        return Inputs("logistic", priors.blocks.values(), single(self.declared(observed)), ("x", "events", "trials"))

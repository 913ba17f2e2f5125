"""The logistic model with its data."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ppl_models.core.columns import find, fold
from ppl_models.core.errors import InputError
from ppl_models.core.priors import Normal, Prior
from ppl_models.core.problem import Note, Scale
from ppl_models.core.terms import MAX_TERMS, design_matrix, read_predictors
from ppl_models.models.arrays import Arrays, each, log_ways, moments
from ppl_models.models.logistic.candidates import read_candidates
from ppl_models.models.logistic.spec import DEFAULT_SD, INTERCEPTS, Logistic
from ppl_models.models.regression import EACH_ROW, Baseline, Regression

if TYPE_CHECKING:
    from torch import Tensor

    from ppl_models.backends.target import Target
    from ppl_models.backends.torch_priors import Blocks


class LogisticProblem(Regression):
    model: Logistic
    title = "Logistic risk model"
    discrete = True
    per_row = ("x", "events", "trials")

    def __init__(self, model: Logistic, frame: pd.DataFrame, candidates: Any) -> None:
        self.model, self.outcome = model, model.outcome
        names = _other_columns(model, frame) if model.predictors is None else model.predictors
        if model.trials:
            self.table = model.read_columns(frame, [model.outcome, model.trials], names)
        else:
            weights = [model.weights] if model.weights else []
            self.table = model.read_columns(frame, weights, names, either=[model.outcome])
        self.predictors = read_predictors(self.table, names, model.reference)
        if model.predictors is None:
            self._refuse_row_numbers()
        x = design_matrix(self.predictors, self.table.values, len(self.table.index))
        events, trials = model.read_events(self.table, model.outcome, x)
        self.rows = {"x": x[None], "outcome": events[None], "weight": trials[None], "subjects": trials[None]}
        self.candidates = read_candidates(candidates, self.predictors)

    def _refuse_row_numbers(self) -> None:
        for predictor in self.predictors:
            values = self.table[predictor.column]
            if not predictor.levels and len(values) > 12 and (np.diff(np.sort(values)) == 1).all():
                raise InputError(
                    f"Column {predictor.column!r} numbers the rows, like an identifier. "
                    "Name the `predictors` (--predictors) to leave it out or to keep it."
                )

    @property
    def size(self) -> int:
        return self.rows["weight"].shape[1]

    def layout(self) -> dict[str, list[str]]:
        return {"coefficients": ["centred_intercept" if self.model.centred else "intercept", *self.terms]}

    def default_priors(self) -> dict[str, Prior]:
        spreads = self.spread_of_terms(self.rows["x"]).T
        slopes = {term: Normal(0, each(DEFAULT_SD / sd)) for term, sd in zip(self.terms, spreads, strict=True)}
        return {"centred_intercept": Normal(0, DEFAULT_SD), **slopes}

    def resolved_model(self) -> Logistic:
        return super().resolved_model().replace(predictors=[each.column for each in self.predictors])

    @cached_property
    def origin(self) -> np.ndarray:
        """The predictors' values at which the first coefficient is the logit."""
        rows = self.population or self.rows
        means = moments(rows["x"], rows["weight"][..., None])[0]
        return means if self.model.centred else np.zeros_like(means)

    def design(self, x: np.ndarray) -> np.ndarray:
        """Rows of predictors as rows that multiply the coefficients."""
        moved = x - self.origin[:, None]
        return np.concatenate([np.ones((*moved.shape[:2], 1)), moved], axis=-1)

    @cached_property
    def data(self) -> Arrays:
        events, trials = self.rows["outcome"], self.rows["weight"]
        ways = log_ways(events, trials).sum(1)
        return {"x": self.design(self.rows["x"]), "events": events, "trials": trials, "constant": ways}

    @cached_property
    def candidate_matrix(self) -> np.ndarray:
        columns = {
            predictor.column: np.array([values[predictor.column] for values in self.candidates.values()])
            for predictor in self.predictors
        }
        return design_matrix(self.predictors, columns, len(self.candidates))

    def redesigned(self, n: int | None, doses: Sequence[float] | None) -> Self:
        if doses or not n:
            raise InputError("`doses` belong to the design of a dose-response model.")
        ones = np.ones((1, n))
        rows = {"x": self.rows["x"][:, np.arange(n) % self.size], "outcome": 0 * ones, "weight": ones, "subjects": ones}
        return self.changed(rows=rows, population=self.rows)

    def repeated(self, count: int, random: np.random.Generator | None = None) -> Self:
        batch = super().repeated(count)
        if random and self.population:  # each trial's subjects are a sample of the data's
            x, weight = self.population["x"][0], self.population["weight"][0]
            batch.rows["x"] = x[random.choice(len(x), (count, self.size), p=weight / weight.sum())]
        return batch

    def with_truth(self, truth: Mapping[str, Any]) -> Self:
        named = [name for name in INTERCEPTS if name in map(fold, truth)]
        if not named or named[0] in self.explicit_priors():
            return super().with_truth(truth)
        # The truth states one intercept, and the analysis has its prior on the other.
        priors = {name: prior for name, prior in self.stated.items() if name not in INTERCEPTS} | {named[0]: 0.0}
        return self.changed(model=self.model.replace(priors=priors)).with_truth(truth)

    def true_means(self, values: Tensor) -> dict[str, float]:
        source = self.changed(rows=self.population) if self.population else self
        blocks = source.as_blocks(values)
        risks = source.predict(blocks, slice(None))[0].sigmoid().mean(-1)[0].numpy()
        derived = source.derive(blocks)
        overall = {f"P({self.outcome})": float(np.average(risks, weights=source.rows["weight"][0]))}
        return overall | {f"p[{name}]": float(derived[f"p[{name}]"].mean()) for name in self.candidates}

    def derived_scales(self) -> dict[str, Scale]:
        scales: dict[str, Scale] = {"intercept": "linear"} if self.model.centred else {}
        scales |= {f"p[{name}]": "logit" for name in self.candidates}
        # An odds ratio on the log scale is its coefficient, which is compared already.
        free = [term for term in self.terms if not isinstance(self.stated.get(term), float)]
        return scales | {f"odds_ratio[{term}]": None for term in free}

    def derive(self, blocks: Blocks) -> dict[str, Tensor]:
        coefficients = blocks["coefficients"]
        points = np.vstack([np.zeros(len(self.terms)), self.candidate_matrix])
        logits = coefficients.new_tensor(self.design(points[None])) @ coefficients
        derived = {"intercept": logits[:, 0]}
        derived |= {f"p[{name}]": logits[:, at].sigmoid() for at, name in enumerate(self.candidates, 1)}
        derived |= {f"odds_ratio[{term}]": coefficients[:, at].exp() for at, term in enumerate(self.terms, 1)}
        return {name: derived[name] for name in self.derived_scales()}

    def predict(self, blocks: Blocks, chosen: Any) -> tuple[Tensor, None]:
        return blocks["coefficients"].new_tensor(self.data["x"][:, chosen]) @ blocks["coefficients"], None

    def groupings(self, fitted: np.ndarray) -> Arrays:
        columns = {each.column: self.table[each.column] for each in self.predictors if not each.levels}
        rows = {EACH_ROW: np.arange(len(fitted)).astype(str)} if self.model.trials else {}
        return {"the predicted probability": fitted, **columns, **rows}

    def torch_likelihood(self, device: str = "cpu") -> Callable[[Blocks], Tensor]:
        from ppl_models.models.logistic.torch_model import log_likelihood

        return log_likelihood(self.data, device)

    def target(self, device: str = "cpu") -> Target:
        log_concave = all(isinstance(prior, Normal | float) for prior in self.priors.values())
        return self.torch_priors(device).target(self.torch_likelihood(device), self.size, log_concave)

    def pyro_model(self) -> Callable[[], Any]:
        from ppl_models.models.logistic.pyro_model import model

        return partial(model, self.blocks, self.single_tensors())

    def pymc_model(self) -> Any:
        from ppl_models.models.logistic.pymc_model import model

        return model(self.blocks, self.packed_inputs())

    def baseline(self) -> Baseline:
        return self._baseline

    @cached_property
    def _baseline(self) -> Baseline:
        from ppl_models.models.logistic.baseline import maximum_likelihood

        return maximum_likelihood(self)

    def notes(self, draws: Mapping[str, np.ndarray]) -> list[Note]:
        from ppl_models.models.logistic.notes import notes

        return notes(self)

    def plot(self, figure: Any, values: Tensor, observed: bool = True) -> str:
        from ppl_models.models.logistic.plots import predictions

        return predictions(self, figure, values, observed)

    def charts(self, values: Tensor) -> list[Callable[[Any], str]]:
        from ppl_models.models.logistic.plots import features

        return [partial(features, self)] if self.candidates and self.predictors else []

    def check_charts(self, values: Tensor) -> list[Callable[[Any], str]]:
        return [partial(self.plot, values=values)]


def _other_columns(model: Logistic, frame: pd.DataFrame) -> list[str]:
    used = [find(name, frame.columns, "column") for name in model.column_names]
    others = [name for name in frame.columns if name not in used]
    if len(others) > MAX_TERMS:
        raise InputError(f"The table has {len(others):,} other columns; name up to {MAX_TERMS} `predictors`.")
    for at, name in enumerate(frame.columns):
        if not fold(name):
            place = f"after {frame.columns[at - 1]!r}" if at else "at the start"
            raise InputError(f"The column {place} has no name. Name it, or list the `predictors` (--predictors).")
    return [" ".join(str(name).split()) for name in others]

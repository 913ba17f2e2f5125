"""What the built-in models share: rows of data, priors with defaults, and batches."""

from __future__ import annotations

import copy
import hashlib
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from ppl_models.backends.pymc_inputs import Inputs
from ppl_models.core.blocks import Block
from ppl_models.core.columns import Columns, find, fold
from ppl_models.core.errors import InputError, listed
from ppl_models.core.priors import Latent, LogNormal, Prior, Range
from ppl_models.core.problem import Note, Problem, Scale
from ppl_models.core.terms import Predictor, terms_of
from ppl_models.models.arrays import Arrays, spread
from ppl_models.models.settings import parse_priors

if TYPE_CHECKING:
    from torch import Tensor

    from ppl_models.backends.torch_priors import Blocks, TorchPriors

EACH_ROW = "the rows"  # the grouping in which each row is a bin


@dataclass(frozen=True)
class Baseline:
    """The classical fit, to read beside the Bayesian one."""

    method: str
    table: pd.DataFrame  # estimate and se, a row a quantity
    deviance: float  # the residual sum of squares, for least squares
    separated: tuple[tuple[str, ...], ...] = ()  # sets of predictors that each separate the outcomes


class Regression(Problem):
    """A built-in model with its data. Each array in `rows` has shape (dataset, row, ...).

    Data sets of a batch are padded to one length with rows whose `weight` is zero.
    """

    model: Any
    rows: Arrays
    predictors: tuple[Predictor, ...]
    table: Columns
    outcome: str  # the column that `rows["outcome"]` came from
    discrete: bool
    per_row: ClassVar[tuple[str, ...]]  # the arrays in `data` whose length follows the data's
    positive: Sequence[str] = ()
    population: Arrays | None = None  # the rows from which a new design samples
    frozen_priors: dict[str, Prior | float] | None = None

    # What a model defines

    @abstractmethod
    def layout(self) -> dict[str, list[str]]:
        """The names of the parameters in each block."""

    @abstractmethod
    def default_priors(self) -> dict[str, Prior]:
        """A prior for every parameter, on the scale of each data set."""

    @abstractmethod
    def derived_scales(self) -> dict[str, Scale]:
        """The quantities that derive from the parameters."""

    @abstractmethod
    def derive(self, blocks: Blocks) -> dict[str, Tensor]:
        """Their values, as (dataset, draw)."""

    @abstractmethod
    def predict(self, blocks: Blocks, chosen: Any) -> tuple[Tensor, Tensor | None]:
        """The chosen rows' means (or logits) as (dataset, row, draw), and sigma if the outcome is normal."""

    @property
    @abstractmethod
    def data(self) -> Arrays:
        """The arrays that the three declarations read."""

    @abstractmethod
    def torch_likelihood(self, device: str = "cpu") -> Callable[[Blocks], Tensor]:
        """The log likelihood of the torch declaration, as (dataset, draw)."""

    @abstractmethod
    def baseline(self) -> Baseline | None:
        """The classical fit of a single data set."""

    @abstractmethod
    def notes(self, draws: Mapping[str, np.ndarray]) -> list[Note]:
        """The doubts that are particular to the model."""

    @abstractmethod
    def groupings(self, fitted: np.ndarray) -> Arrays:
        """Values by which to bin the rows in predictive checks."""

    @abstractmethod
    def plot(self, figure: Any, values: Tensor, observed: bool = True) -> str:
        """Draw what these parameter values predict, and return a caption."""

    @abstractmethod
    def charts(self, values: Tensor) -> list[Callable[[Any], str]]:
        """Figures of the findings."""

    def replicates(self) -> np.ndarray:
        """A code for each row, which those share that differ only in their outcome."""
        known = [self.rows[name][0] for name in ("x", "arm") if name in self.rows]
        return np.unique(np.column_stack([np.zeros(len(known[0])), *known]), axis=0, return_inverse=True)[1].ravel()

    @property
    def sigma_is_free(self) -> bool:
        return "sigma" in self.layout() and isinstance(self.priors["sigma"], Prior)

    def check_charts(self, values: Tensor) -> list[Callable[[Any], str]]:
        """Figures that only check the fit."""
        return []

    def suited_to_data(self) -> Self:
        """With the coordinates that an analysis of these rows would choose."""
        return self

    def plot_prior(self, figure: Any) -> str:
        import torch

        values = torch.as_tensor(self.sample_prior(1_000, np.random.default_rng(0)))[None]
        return "What the priors alone predict. " + self.plot(figure, values, observed=False)

    def remarks(self, draws: Mapping[str, np.ndarray]) -> list[str]:
        """Findings to state in words."""
        return []

    def batch_key(self) -> Any:
        """Equal for problems that can share a batch."""
        return self.predictors

    # Priors

    @property
    def terms(self) -> list[str]:
        return terms_of(self.predictors)

    @cached_property
    def stated(self) -> dict[str, Prior | float]:
        return self.read_priors(self.model.priors)

    def read_priors(self, given: Mapping[str, Any]) -> dict[str, Prior | float]:
        """The user's priors, checked and by the parameters' own names."""
        stated: dict[str, Prior | float] = {}
        names = [name for block in self.layout().values() for name in block]
        whole = {fold(predictor.column): predictor.terms for predictor in self.predictors if predictor.levels}
        # A prior on a category holds for each of its levels that has none of its own.
        for key, prior in sorted(parse_priors(given).items(), key=lambda item: fold(item[0]) not in whole):
            for name in whole.get(fold(key)) or [find(key, names, "parameter in the priors:")]:
                positive = name in self.positive
                try:
                    stated[name] = made = prior.prior(positive) if isinstance(prior, Range) else prior
                except InputError as error:
                    raise InputError(f"The prior of {name!r}: {error}") from None
                if positive and not (made.positive if isinstance(made, Prior) else made > 0):
                    raise InputError(
                        f"{name!r} is positive, so it cannot be {prior}. "
                        "Use a lognormal, a halfnormal, a range or a positive number."
                    )
        return stated

    def validate(self) -> Self:
        names = [name for block in self.layout().values() for name in block] + list(self.derived_scales())
        for name, count in Counter(names).items():
            if count > 1:
                raise InputError(f"The name {name!r} belongs to a quantity of the model. Rename the column.")
        if not self.parameters:
            raise InputError("Every parameter is fixed, so there is nothing to estimate.")
        return self

    def spread_of_terms(self, matrix: np.ndarray) -> np.ndarray:
        """Of each term in each data set. A constant term must have its prior stated."""
        sd = spread(matrix, (self.rows["subjects"] * self.rows.get("informative", True))[..., None])
        if self.population:  # a simulated trial may happen to miss a rare level
            sd = np.where(sd > 0, sd, spread(self.population["x"], self.population["subjects"][..., None]))
        for term, constant in zip(self.terms, (sd == 0).any(0), strict=True):
            if constant and term not in self.stated:
                raise InputError(f"Column {term!r} is constant. Leave it out, or state its prior.")
        return np.where(sd > 0, sd, 1)

    @cached_property
    def priors(self) -> dict[str, Prior | float]:
        """Every parameter's prior, defaults included."""
        return self.frozen_priors or {**self.default_priors(), **self.stated}

    @cached_property
    def blocks(self) -> dict[str, Block]:
        layout = self.layout().items()
        return {
            block: Block(block, {name: self.priors[name] for name in names}, vector=names == self.terms)
            for block, names in layout
        }

    @cached_property
    def sites(self) -> dict[str, list[str]]:
        return {site: list(priors) for block in self.blocks.values() for site, priors in block.sites.items()}

    @cached_property
    def parameters(self) -> list[str]:
        names = [name for block in self.layout().values() for name in block]
        return [name for name in names if isinstance(self.priors[name], Prior)]

    @cached_property
    def scales(self) -> dict[str, Scale]:
        positive = {name for name, prior in self.priors.items() if isinstance(prior, Prior) and prior.positive}
        own: dict[str, Scale] = {name: "log" if name in positive else "linear" for name in self.parameters}
        return own | self.derived_scales()

    def explicit_priors(self) -> dict[str, Prior | float]:
        """The priors that a user could state."""
        names = [name for block in self.layout().values() for name in block]
        return {name: self.priors[name] for name in names if not isinstance(self.priors[name], Latent)}

    def resolved_model(self) -> Any:
        """The model with every default written out."""
        reference = {each.column: each.levels[0] for each in self.predictors if each.levels}
        return self.model.replace(priors=self.explicit_priors(), reference=reference)

    def default_texts(self) -> dict[str, str]:
        """The priors that the user did not state."""
        return {name: str(prior) for name, prior in self.explicit_priors().items() if name not in self.stated}

    def with_default_priors(self) -> Self:
        """The same problem without the user's priors. Fixed values are structure, and stay."""
        return self.changed(model=self.model.replace(priors=self._structural()))

    def _structural(self) -> dict[str, Prior | float]:
        """The stated priors that have no default to stand in for them."""
        constant = [term for term, x in zip(self.terms, self.rows["x"][0].T, strict=True) if not np.ptp(x)]
        return {name: prior for name, prior in self.stated.items() if isinstance(prior, float) or name in constant}

    def with_rescaled_defaults(self, factor: float) -> Self:
        """The same problem with each default prior this many times as wide, whether it was left out or written out.

        A lognormal's log sd grows by the square root, since its range grows exponentially with that.
        """
        defaults, rescaled = self.with_default_priors().priors, self.explicit_priors()
        structural = self._structural()
        for name, prior in rescaled.items():
            if isinstance(prior, Prior) and prior == defaults.get(name) and name not in structural:
                rescaled[name] = prior.rescaled(factor**0.5 if isinstance(prior, LogNormal) else factor)
        return self.changed(model=self.model.replace(priors=rescaled))

    def sample_prior(self, count: int, random: np.random.Generator) -> np.ndarray:
        """Draws of shape (parameter, draw) from the prior of a single data set."""
        priors: list[Any] = [self.priors[name] for name in self.parameters]
        return np.array([prior.distribution().rvs(count, random_state=random) for prior in priors]).reshape(-1, count)

    # Backends

    def torch_priors(self, device: Any = "cpu") -> TorchPriors:
        from ppl_models.backends.torch_priors import TorchPriors

        return TorchPriors(list(self.blocks.values()), self.datasets, device)

    def as_blocks(self, values: Tensor) -> Blocks:
        return self.torch_priors(values.device).blocks(values)

    def quantities(self, values: Tensor) -> dict[str, Tensor]:
        return super().quantities(values) | self.derive(self.as_blocks(values))

    def log_likelihood(self, values: Tensor) -> Tensor:
        likelihood, priors = self.torch_likelihood(), self.torch_priors()
        return self.target().in_blocks(lambda some: likelihood(priors.blocks(some)), values)

    def single_data(self) -> Arrays:
        """`data` without the leading dimension."""
        return {name: array[0] for name, array in self.data.items()}

    def single_tensors(self) -> dict[str, Tensor]:
        import torch

        return {name: torch.tensor(array) for name, array in self.single_data().items()}

    def packed_inputs(self) -> Inputs:
        return Inputs(self.blocks.values(), self.single_data(), self.per_row)

    def pyro_density(self) -> Any:
        from ppl_models.backends.pyro_target import PyroDensity

        return PyroDensity(self.pyro_model())

    def pymc_inputs(self) -> tuple[Any, dict[str, Any]]:
        inputs = self.packed_inputs()
        return inputs.structure, inputs.packed()

    # Batches

    @property
    def datasets(self) -> int:  # type: ignore[override]
        return len(self.rows["weight"])

    def changed(self, **changes: Any) -> Self:
        """A copy with some attributes changed, and without what was computed from the old ones."""
        other = copy.copy(self)
        for name in list(vars(other)):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(other, name)
        vars(other).update(changes)
        return other

    def take(self, datasets: Sequence[int]) -> Self:
        chosen = np.asarray(datasets)
        present = self.rows["weight"][chosen].any(0)
        return self.changed(rows={name: array[chosen][:, present] for name, array in self.rows.items()})

    def repeated(self, count: int, random: np.random.Generator | None = None) -> Self:
        """A batch of copies of this data set's design. With `random`, a model may draw each one's rows anew."""
        return self.changed(rows={name: array.repeat(count, axis=0) for name, array in self.rows.items()})

    @abstractmethod
    def redesigned(self, n: int | None, doses: Sequence[float] | None) -> Self:
        """The design with another sample size or other doses."""

    def with_truth(self, truth: Mapping[str, Any]) -> Self:
        """The problem whose priors are these true values and, for the rest, the priors that the user stated."""
        given = self.stated | self.read_priors(truth)
        if missing := [name for name in self.explicit_priors() if name not in given]:
            raise InputError(
                f"The truth leaves out {listed(missing, 20)}. A default prior is too vague to stand for the truth, so "
                "give each a value or a prior, in `truth` ([design.truth]) or among the model's `priors`."
            )
        return self.changed(frozen_priors=self.priors | given)

    @abstractmethod
    def true_means(self, values: Tensor) -> dict[str, float]:
        """What these parameters mean on the outcome's own scale, averaged over their draws."""

    def stack(self, problems: Sequence[Regression]) -> Self:
        """One batch of problems that have this one's `batch_key`."""
        length, rows = max(problem.rows["weight"].shape[1] for problem in problems), {}
        for name, first in self.rows.items():
            rows[name] = np.zeros((len(problems), length, *first.shape[2:]), first.dtype)
            for padded, problem in zip(rows[name], problems, strict=True):
                padded[: problem.rows[name].shape[1]] = problem.rows[name][0]
        return self.changed(rows=rows)

    # Provenance

    def frame(self) -> pd.DataFrame:
        """The rows and columns that the model used."""
        return pd.DataFrame(self.table.values)

    def data_hash(self) -> str:
        """SHA-256 of the used data, whatever file format they came in."""
        digest = hashlib.sha256()
        for name, values in self.table.values.items():
            cells = values.astype("<f8").tobytes() if values.dtype != object else "\0".join(values).encode()
            digest.update(name.encode() + b"\0" + cells)
        return digest.hexdigest()

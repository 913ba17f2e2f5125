"""The part of a built-in model that says how the mean depends on a row. It chooses a backend only when asked."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from ppl_models.backends.pymc_inputs import Inputs
from ppl_models.core.outline import Outline, Scale
from ppl_models.core.priors import Prior
from ppl_models.data.columns import Columns
from ppl_models.data.encoder import Encoder
from ppl_models.data.rows import Arrays
from ppl_models.families.family import Family
from ppl_models.models.observed import Observed
from ppl_models.models.parameters import Layout, Priors, Resolved

if TYPE_CHECKING:
    import pymc as pm
    import torch

    from ppl_models.models.in_torch import InTorch

EACH_ROW = "the rows"  # the grouping in which each row is a bin


@dataclass(frozen=True, eq=False)
class Mean(ABC):
    encoder: Encoder

    @abstractmethod
    def layout(self, family: Family) -> Layout: ...

    @abstractmethod
    def default_priors(self, observed: Observed, stated: Resolved) -> dict[str, Prior]:
        """For every parameter, on the scale of each data set."""

    @abstractmethod
    def outline(self, priors: Priors) -> Outline: ...

    @abstractmethod
    def derived_scales(self, priors: Priors) -> dict[str, Scale]: ...

    @abstractmethod
    def groupings(self, table: Columns, observed: Observed, fitted: np.ndarray) -> Arrays:
        """Values by which to bin the rows in predictive checks."""

    @abstractmethod
    def in_torch(self, observed: Observed, priors: Priors, device: str | torch.device) -> InTorch: ...

    @abstractmethod
    def in_pyro(self, observed: Observed, priors: Priors) -> Callable[[], None]: ...

    @abstractmethod
    def in_pymc(self, observed: Observed, priors: Priors) -> pm.Model: ...

    @abstractmethod
    def pymc_inputs(self, observed: Observed, priors: Priors) -> Inputs: ...

    def size(self, observed: Observed) -> int:
        """How many terms the likelihood has."""
        return observed.length

    def batch_key(self) -> Hashable:
        """Equal for problems that can share a batch."""
        return self.encoder.predictors

    def for_priors(self, names: Collection[str]) -> Self:
        """In the form that has these parameters, if it has several forms."""
        return self

    def sample_prior(self, priors: Priors, count: int, random: np.random.Generator) -> Arrays:
        """Of a single data set."""
        return {name: prior.distribution().rvs(count, random_state=random) for name, prior in priors.free.items()}

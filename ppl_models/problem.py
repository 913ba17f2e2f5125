"""What engines and checks know of a model: a `Problem`, which is a model bound to its data, and what else it can do."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol, Self, runtime_checkable

import numpy as np

from ppl_models.backends.nutpie_runs import Compilable

if TYPE_CHECKING:
    from torch import Tensor

    from ppl_models.backends.pyro_target import PyroDensity
    from ppl_models.backends.target import Target


class Problem(Compilable, Protocol):
    """A posterior to compute, or a batch of them. Parameters are tensors of shape (dataset, parameter, draw)."""

    @property
    def is_code(self) -> bool:
        """Whether it holds a user's functions, and so must stay in its process."""

    @property
    def size(self) -> int:
        """How many terms the likelihood has, which is what a draw costs."""

    @property
    def datasets(self) -> int: ...

    def take(self, datasets: Sequence[int]) -> Self:
        """Some of a batch's data sets."""

    def target(self, device: str = "cpu") -> Target:
        """Its log density in torch."""

    def pyro_density(self) -> PyroDensity:
        """In Pyro. That of a built-in model is of a single data set."""

    def quantities(self, values: Tensor) -> dict[str, Tensor]:
        """The parameters and what derives from them, each as (dataset, draw)."""

    def validate(self, values: np.ndarray | None = None) -> Self:
        """Raise an InputError if it cannot be fitted, or if draws (parameter, draw) show that it is wrongly stated."""


@runtime_checkable
class Model(Protocol):
    """A value that holds no data."""

    def bind(self, data: object, candidates: object = None, wanted: Sequence[str] = ()) -> Problem:
        """Check the data and join them to the model. `wanted` names quantities that a rule needs."""


class ScoredByRow(Protocol):
    """A likelihood that is a product over rows."""

    @property
    def frequencies(self) -> np.ndarray:
        """How many like observations each row stands for."""

    def row_log_likelihood(self, values: Tensor, rows: slice = ...) -> np.ndarray:
        """As (row, draw)."""

"""The user's own model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ppl_models.core.errors import InputError

if TYPE_CHECKING:
    from ppl_models.models.custom.problem import CustomProblem


@dataclass(frozen=True)
class Custom:
    """A model of continuous variables, declared in Pyro, in PyMC or in both under the same names.

    `pyro` is a Pyro model, and `pymc` a `pm.Model` or a function that returns one. A function is called with
    the data given to `fit` or `compare`: as its arguments if they are a tuple or a mapping of those, and else whole.
    """

    pyro: Callable[..., Any] | None = None
    pymc: Any = None

    def __post_init__(self) -> None:
        if self.pyro is None and self.pymc is None:
            raise InputError("Give the model as `pyro`, as `pymc` or as both.")

    def bind(self, data: Any = None, candidates: Any = None, wanted: Sequence[str] = ()) -> CustomProblem:
        from ppl_models.models.custom.problem import CustomProblem

        if candidates is not None:
            raise InputError("Candidates belong to the logistic model. Declare a deterministic quantity instead.")
        return CustomProblem(self, data)

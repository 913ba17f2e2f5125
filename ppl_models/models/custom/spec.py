"""The user's own model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from ppl_models.core import InputError, unknown
from ppl_models.problem import Problem


@dataclass(frozen=True)
class Custom:
    """A model of continuous variables, declared in Pyro, in PyMC or in both under the same names.

    `pyro` is a Pyro model, and `pymc` a `pm.Model` or a function that returns one. A function is called with
    the data given to `fit` or `compare`: as its arguments if they are a tuple or a mapping of those, and else whole.
    `keep` names large deterministic variables, such as a mean for each row, which are otherwise left out.
    """

    pyro: Callable[..., object] | None = None
    pymc: object = None
    keep: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.pyro is None and self.pymc is None:
            raise InputError("Give the model as `pyro`, as `pymc` or as both.")

    def bind(self, data: object = None, candidates: object = None, wanted: Sequence[str] = ()) -> Problem:
        """Only the libraries that the model is written in are loaded."""
        if candidates is not None:
            raise InputError("Candidates belong to the logistic model. Declare a deterministic quantity instead.")
        from ppl_models.models.custom.problem import CustomProblem

        in_pyro = in_pymc = None
        if self.pyro is not None:
            from ppl_models.models.custom.pyro_side import PyroSide

            in_pyro = PyroSide(self.pyro, data)
        if self.pymc is not None:
            from ppl_models.models.custom.pymc_side import PymcSide

            in_pymc = PymcSide(self.pymc, data)
            if data is not None and self.pyro is None and in_pymc.model is self.pymc:
                raise InputError("A pm.Model holds its own data. Use `pm.set_data`, or give a function of the data.")
        kept = [self.keep] if isinstance(self.keep, str) else self.keep
        for name in kept:
            if name not in (known := (in_pyro or in_pymc).derived):  # type: ignore[union-attr]
                raise unknown("deterministic variable to keep:", name, known)
        return CustomProblem(in_pyro, in_pymc, data, [*kept, *wanted], partial(self.bind, data, None, wanted))

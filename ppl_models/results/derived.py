"""Quantities that the user derives from draws."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from ppl_models.core.elements import as_scalars, by_stem, shape_of
from ppl_models.core.errors import InputError, unknown
from ppl_models.results.matching import Kind

Derived = Mapping[str, Callable[[Mapping[str, np.ndarray]], object]]


class Arrays(Mapping[str, np.ndarray]):
    """Copies of draws by name: `theta[0]` as (chain, draw), and the whole of `theta` as (chain, draw, ...)."""

    def __init__(self, draws: Mapping[str, np.ndarray]) -> None:
        self._draws, self._vectors = draws, by_stem(draws)

    def __getitem__(self, name: str) -> np.ndarray:
        if name in self._draws:
            return self._draws[name].copy()
        elements = self._vectors[name]
        stacked = np.stack([self._draws[element] for element in elements], -1)
        return stacked.reshape(*stacked.shape[:2], *shape_of(elements))

    def __iter__(self) -> Iterator[str]:
        return iter(self._draws)

    def __len__(self) -> int:
        return len(self._draws)


def derive(functions: Derived, draws: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each function's result as scalar quantities. A function may use those before it."""
    if not (isinstance(functions, Mapping) and all(map(callable, functions.values()))):
        raise InputError("`derived` maps each new name to a function of the draws, such as lambda d: d['a'] + d['b'].")
    found: dict[str, np.ndarray] = {}
    shape = next(iter(draws.values())).shape
    for name, function in functions.items():
        if name in draws or name in by_stem(draws):
            raise InputError(f"The derived quantity {name!r} has the name of one that exists. Give it another.")
        try:
            with np.errstate(all="ignore"):
                values = np.asarray(function(Arrays({**draws, **found})), float)
        except KeyError as error:
            raise unknown(f"quantity in the derived {name!r}:", error.args[0], draws) from None
        except Exception as error:
            raise InputError(f"The derived quantity {name!r} raised {type(error).__name__}: {error}") from error
        if values.shape[:2] != shape:
            raise InputError(
                f"The derived quantity {name!r} has shape {values.shape}, but it needs a value for each draw: "
                "(chain, draw), or (chain, draw, ...). A vector's elements lie along its last axis."
            )
        found |= {element: each.copy() for element, each in as_scalars(str(name), values).items()}
    return found


def with_derived(fit: Kind, functions: Derived | None) -> Kind:
    return replace(fit, draws=fit.draws.changed(derive(functions, fit.draws))) if functions else fit

"""Draws by name, what is measured on each, and what the user derives from them."""

from collections import UserDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch

from ppl_models.backends.threads import one_thread
from ppl_models.checks import diagnostics
from ppl_models.checks.margins import RARE, Margin, made_finite
from ppl_models.core import InputError, Scale, listed, summarise, unknown
from ppl_models.core.elements import as_scalars, by_stem, shape_of
from ppl_models.problem import Problem

MARGINS_KEPT = 2**23  # draws of all quantities together, up to which their margins are cached
Derived = Mapping[str, Callable[[Mapping[str, np.ndarray]], object]]


@dataclass(eq=False, repr=False)
class Quantities(Mapping[str, np.ndarray]):
    """Each is an array (chain, draw)."""

    known: dict[str, np.ndarray]
    stated_scales: Mapping[str, Scale] = field(default_factory=dict)
    declared: Sequence[str] | None = None  # which of them are parameters, if that is known
    pending: Problem | None = None  # whose derived quantities are computed when one is first asked for
    aliases: Mapping[str, str] = field(default_factory=dict)  # such as theta[Choate] for theta[0]
    _mixing: dict[str, dict[str, float]] = field(default_factory=dict, init=False)
    _margins: dict[str, Margin] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, problem: Problem, values: np.ndarray) -> Self:
        outline = problem.outline
        known = dict(zip(outline.parameters, values, strict=True))
        return cls(known, outline.scales, outline.moving, problem, outline.aliases)

    def complete(self) -> dict[str, np.ndarray]:
        if self.pending:
            values = torch.as_tensor(np.stack(list(self.known.values())))
            with one_thread():
                found = self.pending.quantities(values.flatten(1)[None])
            self.known = {name: found[name].reshape(values.shape[1:]).numpy() for name in self.stated_scales}
            self.pending = None
        return self.known

    def __getitem__(self, name: str) -> np.ndarray:
        name = self.aliases.get(name, name)
        return self.known[name] if name in self.known and name in self.scales else self.complete()[name]

    def __contains__(self, name: object) -> bool:
        return name in self.scales or name in self.aliases

    def __iter__(self) -> Iterator[str]:
        return iter(self.scales)

    def __len__(self) -> int:
        return len(self.scales)

    def __repr__(self) -> str:
        return f"Draws of shape {self.shape}: {listed(self, 30)}"

    @property
    def shape(self) -> tuple[int, ...]:
        return next(iter(self.known.values())).shape

    @cached_property
    def scales(self) -> dict[str, Scale]:
        names = self.stated_scales if self.pending else self.known
        return {name: self.stated_scales.get(name, "linear") for name in names}

    @cached_property
    def parameters(self) -> list[str]:
        """The quantities on which convergence is judged: a constant or a rare event is no failure to move."""
        if self.declared:
            return list(self.declared)

        def should_move(values: np.ndarray) -> bool:
            rare = np.isin(values, (0, 1)).all() and not RARE < values.mean() < 1 - RARE
            return not rare and np.ptp(made_finite(values, values)) > 0

        return [name for name, values in self.items() if should_move(values)] or list(self)

    @cached_property
    def figures(self) -> dict[str, dict[str, float]]:
        return {name: summarise(values) for name, values in self.items()}

    def mixing(self, name: str) -> dict[str, float]:
        if name not in self._mixing:
            values = self[name]  # what may be a generated quantity is judged despite a NaN
            self._mixing[name] = diagnostics.mixing(values if self.declared else made_finite(values, values))
        return self._mixing[name]

    def margin(self, name: str) -> Margin:
        """A quantity on its scale of comparison."""
        if name in self._margins:
            return self._margins[name]
        margin = Margin(diagnostics.on_scale(self[name], self.scales[name]), self.scales[name] or "linear", name)
        if len(self) * margin.values.size <= MARGINS_KEPT:
            self._margins[name] = margin
        return margin

    def changed(self, more: Mapping[str, np.ndarray], scales: Mapping[str, Scale] | None = None) -> Self:
        """With further quantities, and perhaps on other scales."""
        known = {**self.complete(), **more}
        return replace(self, known=known, stated_scales=self.stated_scales if scales is None else scales)

    def renamed(self, new: Mapping[str, str]) -> Self:
        known = {new[name]: values for name, values in self.items()}
        scales = {new[name]: scale for name, scale in self.stated_scales.items() if name in new}
        return type(self)(known, scales, self.declared and [new[name] for name in self.declared])


class Arrays(UserDict[str, np.ndarray]):
    """Copies of draws by name: `theta[0]` as (chain, draw), and the whole of `theta` as (chain, draw, ...)."""

    def __getitem__(self, name: str) -> np.ndarray:
        if name in self.data:
            return self.data[name].copy()
        elements = by_stem(self.data)[name]
        stacked = np.stack([self.data[element] for element in elements], -1)
        return stacked.reshape(*stacked.shape[:2], *shape_of(elements))

    def __contains__(self, name: object) -> bool:
        return name in self.data or name in by_stem(self.data)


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

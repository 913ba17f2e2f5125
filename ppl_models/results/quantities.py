"""Draws by name, and what is measured on each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch

from ppl_models.backends.threads import one_thread
from ppl_models.checks import diagnostics
from ppl_models.checks.margins import RARE, Margin, made_finite
from ppl_models.core.errors import listed
from ppl_models.core.records import Scale
from ppl_models.core.summaries import summarise
from ppl_models.problem import Problem

MARGINS_KEPT = 2**23  # draws of all quantities together, up to which their margins are cached


@dataclass(eq=False, repr=False)
class Quantities(Mapping[str, np.ndarray]):
    """Each is an array (chain, draw)."""

    known: dict[str, np.ndarray]
    stated_scales: Mapping[str, Scale] = field(default_factory=dict)
    declared: Sequence[str] | None = None  # which of them are parameters, if that is known
    pending: Problem | None = None  # whose derived quantities are computed when one is first asked for
    _mixing: dict[str, dict[str, float]] = field(default_factory=dict, init=False)
    _margins: dict[str, Margin] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, problem: Problem, values: np.ndarray) -> Self:
        outline = problem.outline
        moving = [name for name in outline.parameters if name not in outline.constants]
        return cls(dict(zip(outline.parameters, values, strict=True)), outline.scales, moving, problem)

    def complete(self) -> dict[str, np.ndarray]:
        if self.pending:
            values = torch.as_tensor(np.stack(list(self.known.values())))
            with one_thread():
                found = self.pending.quantities(values.flatten(1)[None])
            self.known = {name: each.reshape(values.shape[1:]).numpy() for name, each in found.items()}
            self.pending = None
        return self.known

    def __getitem__(self, name: str) -> np.ndarray:
        return self.known[name] if name in self.known else self.complete()[name]

    def __contains__(self, name: object) -> bool:
        return name in self.scales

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

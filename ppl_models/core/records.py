"""Plain records: of a model without its declarations, of what an engine returned, and of a classical fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from ppl_models.core.elements import NUMBERED, element_names

# The scale on which a quantity is compared. A weight is 0 or 1, and only its mean counts; None leaves it out.
Scale = Literal["linear", "log", "logit", "weight"] | None
Fault = Literal["wild row", "unequal scatter", "overdispersion", "shape"]  # of a model, that a check can find
NEGLIGIBLE = 0.001  # a shape's weight
Candidates = Mapping[str, Mapping[str, float | str]]  # each one's value of each predictor


@dataclass(frozen=True)
class Note:
    """A reason to doubt a conclusion, however well it was computed."""

    kind: str
    message: str


@dataclass(frozen=True, eq=False)
class Outline:
    title: str
    parameters: list[str]  # the free ones, in the order in which engines return them
    sites: dict[str, list[str]]  # the variables in Pyro and PyMC, each with the parameters that it holds
    scales: dict[str, Scale]  # of every reported quantity
    candidates: Candidates = field(default_factory=dict)
    benefit: str | None = None  # the quantity whose sign says whether the compound helps
    potencies: Mapping[str, str] = field(default_factory=dict)  # each measure of potency, with its own benefit
    target_direction: str | None = None
    backends: Sequence[str] = ("torch", "pyro", "pymc")  # in which it is declared
    constants: Sequence[str] = ()  # parameters that a constraint holds still, as on a correlation's diagonal
    cautions: Sequence[Note] = ()  # that hold whatever the draws
    axes: Mapping[str, Mapping[str, Sequence[object]]] = field(default_factory=dict)  # a variable's dims and coords
    omitted: Sequence[str] = ()  # deterministic variables that are too large to report unasked
    # A parameter that a user's method may give in other terms: a constant, and the weight of each of those.
    sums: Mapping[str, tuple[float, Mapping[str, float]]] = field(default_factory=dict)
    unreported: Sequence[str] = ()  # parameters whose draws mean nothing alone
    synonyms: Mapping[str, str] = field(default_factory=dict)  # further names, each with the quantity's own

    @cached_property
    def moving(self) -> list[str]:
        """The parameters on which convergence is judged."""
        left_out = {*self.constants, *self.unreported}
        return [name for name in self.parameters if name not in left_out]

    @cached_property
    def labels(self) -> dict[str, str]:
        """Each numbered element under its coords. Those that are numbers too would be mistaken for positions."""
        found = dict[str, str]()
        for name, axes in self.axes.items():
            numbered = element_names(name, [range(len(labels)) for labels in axes.values()])
            labelled = element_names(name, list(axes.values()))
            if len(set(labelled)) == len(labelled) and not any(map(NUMBERED.fullmatch, labelled)):
                found |= zip(numbered, labelled, strict=True)
        return found

    @cached_property
    def aliases(self) -> dict[str, str]:
        return {label: name for name, label in self.labels.items()} | dict(self.synonyms)

    def site_order(self) -> list[int]:
        """Where each parameter stands once the sites are joined end to end."""
        joined = [name for names in self.sites.values() for name in names]
        position = {name: at for at, name in enumerate(joined)}
        return [position[name] for name in self.parameters]


@dataclass(frozen=True, eq=False)
class Record:
    values: np.ndarray  # (parameter, chain, draw)
    diagnostics: Mapping[str, float] = field(default_factory=dict)  # the engine's own, such as its acceptance
    settings: Mapping[str, float] = field(default_factory=dict)  # that it chose
    diverging: np.ndarray | None = None  # (chain, draw)
    log_ratios: np.ndarray | None = None  # of an approximation: log p - log q at its first draws
    elbo_trace: Sequence[float] = ()
    sampler: bool = True  # or else the draws are independent
    shapes: Mapping[str, Weighed] = field(default_factory=dict)  # of which it is the average
    flat: Weighed | None = None  # the same data with no effect of the dose

    @property
    def weighty(self) -> dict[str, Weighed]:
        """The shapes whose fits must be trusted for their average to be."""
        return {name: each for name, each in self.shapes.items() if each.weight > NEGLIGIBLE}

    @property
    def log_evidence(self) -> float:
        """Of an average, whose shapes are all equally likely beforehand."""
        logs = [each.log_evidence for each in self.shapes.values()]
        return float(np.logaddexp.reduce(logs) - np.log(len(logs)))

    @property
    def divergences(self) -> int | None:
        of_shapes = [each.record.divergences for each in self.weighty.values()]
        if of_shapes and None not in of_shapes:
            return sum(filter(None, of_shapes))
        count = self.diagnostics.get("divergences") if self.diverging is None else self.diverging.sum()
        return None if count is None else int(count)

    @property
    def points(self) -> np.ndarray:
        """The draws as a batch of one data set: (1, parameter, draw)."""
        return self.values.reshape(1, len(self.values), -1)


@dataclass(frozen=True)
class Weighed:
    """The fit of one shape, with its log evidence. An approximation's is its ELBO."""

    record: Record
    log_evidence: float
    error: float
    weight: float = 0.0


@dataclass(frozen=True)
class Baseline:
    method: str
    table: pd.DataFrame  # estimate and se, a row a quantity
    deviance: float  # the residual sum of squares, for least squares
    separated: tuple[tuple[str, ...], ...] = ()  # sets of predictors that each separate the outcomes

"""A formula's terms as columns. It keeps the levels, knots and means of the table that it was fitted to."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from ppl_models.core import InputError, unknown
from ppl_models.data.columns import MAX_LEVELS, label
from ppl_models.data.formula import Formula, Term, term_name
from ppl_models.data.transforms import Factor, States


@dataclass(frozen=True, eq=False)
class Expansion:
    formula: Formula
    states: States
    labels: Mapping[Factor, tuple[str, ...]]  # a category's levels, a basis's numbers, or none
    categories: frozenset[Factor]

    @classmethod
    def of(cls, formula: Formula, values: Mapping[str, np.ndarray], levels: Mapping[str, tuple[str, ...]]) -> Self:
        """`levels` are those of the columns that are categories."""
        states, labels, categories = States(), dict[Factor, tuple[str, ...]](), set[Factor]()
        for factor in formula.factors:
            found = factor.evaluate(values, states)
            if found.ndim == 1 and (found.dtype == object or factor.is_category):
                own = levels.get(factor.sole_column or "") or np.unique(found).tolist()
                if not 1 < len(own) <= MAX_LEVELS:
                    raise InputError(f"{factor.text} has {len(own):,} level(s); it needs from 2 to {MAX_LEVELS}.")
                labels[factor] = tuple(map(label, own))
                categories.add(factor)
            else:
                labels[factor] = tuple(map(str, range(1, found.shape[1] + 1))) if found.ndim > 1 else ()
        return cls(formula, states, labels, frozenset(categories))

    def _places(self, term: Term) -> list[range]:
        """Of each factor's columns. A category loses its first level if the term without it is in the model too."""
        present = {frozenset(), *map(frozenset, self.formula.terms)}
        contrasted = [factor in self.categories and frozenset(term) - {factor} in present for factor in term]
        return [range(drop, len(self.labels[factor]) or 1) for factor, drop in zip(term, contrasted, strict=True)]

    def _cells(self, term: Term) -> list[tuple[int, ...]]:
        cells = list(itertools.product(*self._places(term)))
        is_intercept = set(term) <= self.categories and not any(cells[0])  # every cell together would repeat it
        return cells[1:] if is_intercept else cells

    @property
    def width(self) -> int:
        """About the number of columns, before any is made."""
        return sum(math.prod(map(len, self._places(term))) for term in self.formula.terms)

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """Each term, with the names of its columns."""

        def name(factor: Factor, place: int) -> str:
            return f"{factor.text}[{self.labels[factor][place]}]" if self.labels[factor] else factor.text

        terms = self.formula.terms
        return {
            term_name(term): [":".join(map(name, term, cell, strict=True)) for cell in self._cells(term)]
            for term in terms
        }

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether no category has a part in it."""
        return [not self.categories & set(term) for term in self.formula.terms for _ in self._cells(term)]

    @property
    def bases(self) -> list[str]:
        """The terms that hold a spline or a polynomial."""
        curved = {factor for factor, labels in self.labels.items() if labels} - self.categories
        return [term_name(term) for term in self.formula.terms if curved & set(term)]

    @property
    def families(self) -> list[list[str]]:
        """The columns of terms that are tied by the data's columns, as a, b and a:b are."""
        found: list[tuple[set[str], list[str]]] = []
        for term in self.formula.terms:
            columns, members = {column for factor in term for column in factor.columns}, [term_name(term)]
            for other in [each for each in found if each[0] & columns]:
                found.remove(other)
                columns, members = columns | other[0], other[1] + members
            found.append((columns, members))
        return [[name for term in terms for name in self.groups[term]] for _, terms in found if len(terms) > 1]

    def encode(self, values: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        bases = {factor: self._basis(factor, values) for factor in self.labels}
        columns = []
        with np.errstate(all="ignore"):
            for term in self.formula.terms:
                for cell in self._cells(term):
                    columns.append(np.prod([bases[each][:, at] for each, at in zip(term, cell, strict=True)], 0))
        return columns

    def _basis(self, factor: Factor, values: Mapping[str, np.ndarray]) -> np.ndarray:
        found = factor.evaluate(values, self.states)
        if factor not in self.categories:
            width = len(self.labels[factor]) or 1  # a transform hands back a value that it cannot take
            return np.broadcast_to(found.reshape(len(found), -1).astype(float), (len(found), width))
        codes, cells = pd.factorize(found, use_na_sentinel=False)
        spelled, levels = [*map(label, cells.tolist())], self.labels[factor]
        for cell in [cell for cell in spelled if cell not in levels]:
            raise unknown(f"level of {factor.text}:", cell, levels)
        return np.equal.outer(np.array(spelled), np.array(levels))[codes]

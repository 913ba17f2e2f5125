"""A model's data, encoded: one data set, or a batch of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ppl_models.core import InputError
from ppl_models.data.rows import Arrays, moments, own_shares, spread
from ppl_models.families.family import Family


@dataclass(frozen=True, eq=False)
class Observed:
    rows: Arrays
    family: Family
    population: Arrays | None = None  # the rows from which a new design samples

    @property
    def datasets(self) -> int:
        return self.rows["weight"].shape[0]

    @property
    def length(self) -> int:
        return self.rows["weight"].shape[1]

    @cached_property
    def arms(self) -> Arrays:
        """The family's reduction, so that the cost of a fit follows the number of arms and not of subjects."""
        return self.family.reduce(self.rows)

    @cached_property
    def term_means(self) -> np.ndarray:
        rows = self.population or self.rows
        return moments(rows["x"], rows["weight"][..., None])[0]

    def with_intercept(self, x: np.ndarray, centred: bool) -> np.ndarray:
        """Any rows of terms after a column of ones, which if `centred` stands for these data's means."""
        moved = x - self.term_means[:, None] if centred else x + np.zeros((self.datasets, 1, 1))
        return np.concatenate([np.ones((*moved.shape[:2], 1)), moved], axis=-1)

    @cached_property
    def _spreads(self) -> np.ndarray:
        sd = spread(self.rows["x"], (self.rows["subjects"] * self.rows["informative"])[..., None])
        if self.population:  # a simulated trial may happen to miss a rare level
            sd = np.where(sd > 0, sd, spread(self.population["x"], self.population["subjects"][..., None]))
        return sd

    def spreads(self, terms: Sequence[str], stated: Collection[str], families: Sequence[Sequence[str]] = ()) -> Arrays:
        """Of each term, in each data set. A constant term must have its prior stated.

        Within a formula's `families`, only that part of a term's spread counts which the others lack.
        """
        found = dict(zip(terms, self._spreads.T, strict=True))
        for term, sd in found.items():
            if not sd.all() and term not in stated:
                raise InputError(f"Column {term!r} is constant. Leave it out, or state its prior.")
        for family in families:
            rows = self.population or self.rows
            shares = own_shares(rows["x"][..., [*map(terms.index, family)]], rows["subjects"])
            found |= {term: found[term] * share for term, share in zip(family, shares.T, strict=True)}
        return {term: np.where(sd > 0, sd, 1) for term, sd in found.items()}

    def repeated(self, count: int, random: np.random.Generator) -> Self:
        """Copies of this data set's design. If it has a population, each one's subjects are a sample of that."""
        rows = {name: array.repeat(count, axis=0) for name, array in self.rows.items()}
        if self.population:
            x, weight = self.population["x"][0], self.population["weight"][0]
            rows["source"] = random.choice(len(x), (count, self.length), p=weight / weight.sum())
            rows["x"] = x[rows["source"]]
        return replace(self, rows=rows)

"""A model at given values of its parameters, which says what would be seen in any rows."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ppl_models.backends.torch_parts import TORCH
from ppl_models.core import NUMPY
from ppl_models.data.rows import Arrays
from ppl_models.families.family import Family, Observations
from ppl_models.models.dose_response.curve import Curve
from ppl_models.models.regression import Regression


class World:
    """`values` are (dataset, parameter, draw). A single data set's problem serves for any number of them."""

    def __init__(self, problem: Regression, values: Tensor) -> None:
        self.problem, self.in_torch = problem, problem.in_torch()
        self.blocks = self.in_torch.priors.blocks(values)

    def add_groups(self, rows: Arrays, random: np.random.Generator) -> None:
        """Draw the parameters of those of the rows' groups that are new, as the known ones are taken to be drawn."""
        if not (isinstance(self.problem.mean, Curve) and "group" in rows):
            return
        groups, blocks = self.problem.mean.groups, self.blocks
        for name in groups.varied:
            known = blocks[groups.block(name)]
            count = max(rows["group"].max() + 1 - known.shape[1], 0)
            new = torch.as_tensor(random.standard_normal((len(known), count, known.shape[2])))
            if name in groups.centred:
                new = groups.shared(TORCH, blocks.__getitem__, name) + blocks[f"{name}_sd"] * new
            blocks[groups.block(name)] = torch.cat([known, new], 1)

    def linear(self, rows: Arrays) -> np.ndarray:
        """The mean on the link's scale, as (dataset, row, draw)."""
        return self.in_torch.linear(self.blocks, rows).numpy()

    def true_means(self, rows: Arrays) -> dict[str, float]:
        """Of one data set's rows on the outcome's own scale, by dose if they have one, averaged over the draws."""
        means = self.problem.family.link.inverse(NUMPY, self.linear(rows)[0]).mean(-1)
        if not isinstance(self.problem.mean, Curve):
            return {f"P({self.problem.family.outcome.name})": float(means.mean())}
        comparator = np.where(rows.get("control", 0 * rows["dose"])[0], np.inf, rows["dose"][0])
        by_dose = pd.Series(means).groupby(comparator).mean()
        names = [
            f"dose {dose:g}" if dose < np.inf else self.problem.mean.quantities.comparator for dose in by_dose.index
        ]
        return dict(zip(map(str, names), by_dose.tolist(), strict=True))

    def observations(self, rows: Arrays, family: Family | None = None, fixed: Mapping[str, float] = {}) -> Observations:
        """By default in the model's own family. `fixed` are parameters of another that this model lacks."""

        def parameter(name: str) -> np.ndarray:
            return self.blocks[name].numpy() if name in self.blocks else np.full((1, 1, 1), fixed[name])

        by_draw = {name: array[:, :, None] for name, array in rows.items()}
        return (family or self.problem.family).observations(self.linear(rows), by_draw, parameter)

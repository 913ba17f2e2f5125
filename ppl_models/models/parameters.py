"""A model's parameters, and their priors."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppl_models.core import Block, InputError, Prior, Scale, Stated
from ppl_models.core.priors import Range
from ppl_models.data.columns import find, fold
from ppl_models.data.encoder import Encoder

Resolved = dict[str, Prior | float]  # a number fixes its parameter


@dataclass(frozen=True, eq=False)
class Layout:
    blocks: dict[str, list[str]]  # the names in each block
    encoder: Encoder
    positive: Collection[str] = ()
    hidden: Collection[str] = ()  # coordinates whose priors follow from the model's form

    @cached_property
    def names(self) -> list[str]:
        return [name for block in self.blocks.values() for name in block]

    def resolve(self, given: Mapping[str, Stated]) -> Resolved:
        """The user's priors, checked and by the parameters' own names."""
        categories = {fold(each.column): each.terms for each in self.encoder.predictors if each.levels}
        # A prior on a category holds for each of its levels that has none of its own, so it comes first.
        in_order = sorted(given, key=lambda key: fold(key) not in categories)
        resolved: Resolved = {}
        for key in in_order:
            for name in categories.get(fold(key)) or [find(key, self.names, "parameter in the priors:")]:
                resolved[name] = self._checked(name, given[key])
        return resolved

    def _checked(self, name: str, stated: Stated) -> Prior | float:
        positive = name in self.positive and name not in self.encoder.terms
        try:
            prior = stated.prior(positive) if isinstance(stated, Range) else stated
        except InputError as error:
            raise InputError(f"The prior of {name!r}: {error}") from None
        if positive and not (prior.positive if isinstance(prior, Prior) else prior > 0):
            raise InputError(
                f"{name!r} is positive, so it cannot be {stated}. "
                "Use a lognormal, a halfnormal, a range or a positive number."
            )
        return prior


class Priors(Resolved):
    """Every parameter's prior, defaults included."""

    def __init__(self, layout: Layout, stated: Resolved, known: Mapping[str, Prior | float]) -> None:
        super().__init__({name: known[name] for name in layout.names})
        self.layout, self.stated = layout, stated
        self.free = {name: prior for name, prior in self.items() if isinstance(prior, Prior)}
        self.explicit = {name: prior for name, prior in self.items() if name not in layout.hidden}

    @cached_property
    def blocks(self) -> dict[str, Block]:
        terms, blocks = self.layout.encoder.terms, self.layout.blocks.items()
        return {key: Block(key, {name: self[name] for name in names}, vector=names == terms) for key, names in blocks}

    @property
    def sites(self) -> dict[str, list[str]]:
        return {site: list(priors) for block in self.blocks.values() for site, priors in block.sites.items()}

    @property
    def scales(self) -> dict[str, Scale]:
        return {name: "log" if prior.positive else "linear" for name, prior in self.free.items()}

    def default_texts(self) -> dict[str, str]:
        """The priors that the user could have stated, and did not."""
        return {name: str(prior) for name, prior in self.explicit.items() if name not in self.stated}

    def log_density(self, values: np.ndarray) -> np.ndarray:
        """Of draws (parameter, draw), without the hidden coordinates' terms, which no stated prior changes."""
        drawn = zip(self.free.items(), values, strict=True)
        return np.sum([prior.distribution().logpdf(row) for (name, prior), row in drawn if name in self.explicit], 0)

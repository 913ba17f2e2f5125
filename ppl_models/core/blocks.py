"""Parameters in the blocks that the declarations use."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from ppl_models.core.priors import Prior


@dataclass(frozen=True)
class Block:
    """A vector in a model's formula, such as the coefficients. A number in place of a prior fixes an entry."""

    name: str
    priors: Mapping[str, Prior | float]
    vector: bool = False  # even if its one entry, which the user named, has the block's own name

    @property
    def scalar(self) -> bool:
        return not self.vector and list(self.priors) == [self.name]

    @cached_property
    def sites(self) -> dict[str, dict[str, Prior]]:
        """The free entries by family: one vector variable is far faster than many scalar ones."""
        families: dict[str, dict[str, Prior]] = {}
        for name, prior in self.priors.items():
            if isinstance(prior, Prior):
                families.setdefault(prior.family, {})[name] = prior
        if len(families) == 1:
            return {self.name: families.popitem()[1]}
        return {f"{self.name}_{family}": priors for family, priors in families.items()}

    @cached_property
    def fixed(self) -> dict[str, float]:
        return {name: value for name, value in self.priors.items() if not isinstance(value, Prior)}

    @cached_property
    def order(self) -> list[int]:
        """Where each entry stands once the sites, and then the fixed values, are joined end to end."""
        joined = [name for priors in self.sites.values() for name in priors] + list(self.fixed)
        return [joined.index(name) for name in self.priors]


def arguments(priors: Mapping[str, Prior]) -> list[list[float]]:
    """The arguments of priors of one family, a list for each argument."""
    rows = [[float(value) for value in vars(prior).values()] for prior in priors.values()]
    return [list(column) for column in zip(*rows, strict=True)]

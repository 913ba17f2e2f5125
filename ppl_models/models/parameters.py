"""A model's parameters, and their priors."""

from collections.abc import Collection, Mapping
from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np

from ppl_models.core import NUMPY, Block, InputError, Prior, Scale, Stated, quietly
from ppl_models.core.priors import Range
from ppl_models.core.shared_priors import Dependence, MetaAnalytic, MetaAnalyticHill, OnLink
from ppl_models.data.columns import find, fold
from ppl_models.data.encoder import Encoder
from ppl_models.families.family import LOGIT, Link

Resolved = dict[str, Prior | float]  # a number fixes its parameter
RATE = "placebo_rate"


@dataclass(frozen=True, eq=False)
class Layout:
    blocks: dict[str, list[str]]  # the names in each block
    encoder: Encoder
    positive: Collection[str] = ()
    hidden: Collection[str] = ()  # coordinates whose priors follow from the model's form
    rate_link: Link | None = None  # by which e0 follows from the placebo rate, if there is one

    @cached_property
    def names(self) -> list[str]:
        return [name for block in self.blocks.values() for name in block]

    def resolve(self, given: Mapping[str, Stated]) -> Resolved:
        """The user's priors, checked and by the parameters' own names."""
        several = {"sigma": self.blocks["sigma"]} if len(self.blocks.get("sigma", ())) > 1 else {}
        several |= {fold(name): terms for name, terms in self.encoder.groups.items() if terms != [name]}
        # A prior on a category holds for each of its levels that has none of its own, so it comes first.
        in_order = sorted(given, key=lambda key: key.rstrip().endswith("]") and fold(key) not in several)
        known, resolved = [*self.names, *([RATE] if self.rate_link else [])], Resolved()
        transformed = [name for name in (*self.encoder.groups, *known) if self.encoder.expansion and "(" in name]
        unspaced = {fold(name).replace(" ", ""): name for name in transformed}  # as a user may type I(a/2)
        for key in in_order:
            spelled = unspaced.get(fold(key).replace(" ", "").replace("^", "**"), key)
            for name in several.get(fold(spelled)) or [find(spelled, known, "parameter in the priors:")]:
                resolved[name] = self._of_rate(given[key]) if name == RATE else self._checked(name, given[key])
        if RATE in resolved:
            if "e0" in resolved:
                raise InputError(f"e0 follows from {RATE}, so state only one of them.")
            resolved["e0"] = resolved.pop(RATE)
        if isinstance(ed50 := resolved.get("ed50"), MetaAnalytic) and "hill" in self.names:
            resolved.setdefault("hill", MetaAnalyticHill(ed50.projection))
        return resolved

    def _of_rate(self, stated: Stated) -> Prior | float:
        """The prior of e0 that goes with this one of the placebo rate."""
        link = self.rate_link
        assert link
        if isinstance(stated, Prior):
            return self._checked("e0", stated) if isinstance(stated, OnLink) else OnLink(link.name, stated)
        rates = [each for each in (astuple(stated) if isinstance(stated, Range) else [stated]) if each is not None]
        if not np.isfinite(values := quietly(link.forward, NUMPY, np.array(rates))).all():
            raise InputError(f"{RATE} must lie {'between 0 and 1' if link is LOGIT else 'above 0'}, unlike {stated}.")
        return self._checked("e0", Range(*values.tolist())) if isinstance(stated, Range) else float(values[0])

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
        if name == "e0" and self.rate_link is LOGIT and isinstance(prior, Prior) and prior.bounds == (0, 1):
            raise InputError(f"e0 is a logit, and {prior} seems to be of a rate. Put it on {RATE}.")
        if isinstance(prior, OnLink) and not (name == "e0" and self.rate_link and self.rate_link.name == prior.link):
            raise InputError(f"The prior of {name!r} is of a rate's {prior.link}, which in this model {name} is not.")
        if isinstance(prior, MetaAnalytic) and name != "ed50":
            if name != "hill":
                raise InputError(f"{prior} is the prior of ed50 and hill, and not of {name!r}.")
            return MetaAnalyticHill(prior.projection)
        return prior


class Priors(Resolved):
    """Every parameter's prior, defaults included."""

    def __init__(self, layout: Layout, stated: Resolved, known: Mapping[str, Prior | float]) -> None:
        super().__init__({name: known[name] for name in layout.names})
        self.layout, self.stated = layout, stated
        self.free = {name: prior for name, prior in self.items() if isinstance(prior, Prior)}
        self.explicit = {name: prior for name, prior in self.items() if name not in layout.hidden}
        self.dependence = Dependence.among(self)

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
        drawn = {name: row for name, row in zip(self.free, values, strict=True) if name in self.explicit}
        apart = np.sum([self.free[name].distribution().logpdf(row) for name, row in drawn.items()], 0)
        return apart + (self.dependence.log_density(NUMPY, drawn.__getitem__) if self.dependence else 0)

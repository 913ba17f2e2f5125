"""What can be said of a model without running it: its quantities, and what a rule may ask of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

# The scale on which a quantity is compared; None leaves it out.
Scale = Literal["linear", "log", "logit"] | None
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

    def site_order(self) -> list[int]:
        """Where each parameter stands once the sites are joined end to end."""
        joined = [name for names in self.sites.values() for name in names]
        position = {name: at for at, name in enumerate(joined)}
        return [position[name] for name in self.parameters]

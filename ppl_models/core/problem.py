"""What engines and checks know of a model: a `Problem`, which is a model bound to its data."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self

if TYPE_CHECKING:
    from torch import Tensor

    from ppl_models.backends.pyro_target import PyroDensity
    from ppl_models.backends.target import Target

# The scale on which a quantity is compared; None leaves it out.
Scale = Literal["linear", "log", "logit"] | None


@dataclass(frozen=True)
class Note:
    """A reason to doubt a conclusion, however well it was computed."""

    kind: str
    message: str


class Model(Protocol):
    """A value that names columns and priors and holds no data."""

    def bind(self, data: Any, candidates: Any = None, wanted: Sequence[str] = ()) -> Problem:
        """Check the data and join them to the model. `wanted` names quantities that a rule needs."""


class Problem(ABC):
    """A posterior to compute, or a batch of them with the same parameters."""

    title: str
    datasets: int = 1
    backends: tuple[str, ...] = ("torch", "pyro", "pymc")
    candidates: Mapping[str, Mapping[str, Any]] = {}
    benefit: str | None = None  # the quantity whose sign says whether the compound helps
    potencies: Mapping[str, str] = {}  # each quantity that measures potency, with its own benefit
    target_direction: str | None = None
    constants: Sequence[str] = ()  # parameters that a constraint holds still, as on a correlation's diagonal
    cautions: Sequence[Note] = ()  # that hold whatever the draws

    @property
    @abstractmethod
    def sites(self) -> Mapping[str, Sequence[str]]:
        """The variables of the Pyro and PyMC declarations, each with the parameters that it holds."""

    @property
    @abstractmethod
    def parameters(self) -> list[str]:
        """The free parameters, in the order in which engines return them."""

    @property
    @abstractmethod
    def scales(self) -> dict[str, Scale]:
        """Every reported quantity, with its scale."""

    @abstractmethod
    def target(self, device: str = "cpu") -> Target:
        """The torch declaration."""

    @abstractmethod
    def pyro_model(self) -> Callable[[], Any]:
        """The Pyro declaration of a single data set."""

    @abstractmethod
    def pyro_density(self) -> PyroDensity:
        """That declaration as a log density."""

    @abstractmethod
    def pymc_model(self) -> Any:
        """The PyMC declaration of a single data set."""

    @property
    def size(self) -> int:
        """How many terms the likelihood has, which is what a draw costs."""
        return 1

    def validate(self) -> Self:
        """Raise an InputError if the problem cannot be fitted."""
        return self

    def validate_at(self, values: Tensor) -> None:  # noqa: B027
        """Raise an InputError if these draws (1, parameter, draw) show that the model is wrongly declared."""

    def site_order(self) -> list[int]:
        """Where each parameter stands once the sites are joined end to end."""
        position = {name: at for at, name in enumerate(name for names in self.sites.values() for name in names)}
        return [position[name] for name in self.parameters]

    def pymc_inputs(self) -> tuple[Any, dict[str, Any]]:
        """A key shared by problems that one compiled PyMC model can serve, and the data that set them apart."""
        return self, {}

    def quantities(self, values: Tensor) -> dict[str, Tensor]:
        """Each quantity as (dataset, draw), from parameters of shape (dataset, parameter, draw)."""
        return dict(zip(self.parameters, values.unbind(1), strict=True))

    def take(self, datasets: Sequence[int]) -> Self:
        """Some data sets of the batch."""
        return self

"""What a built-in model computes in torch. Parameters are (dataset, parameter, draw), or blocks of such."""

from abc import ABC, abstractmethod

from torch import Tensor

from ppl_models.backends.target import Target
from ppl_models.backends.torch_parts import Blocks, Device, TorchPriors
from ppl_models.data.rows import Arrays
from ppl_models.families.family import Observations
from ppl_models.models.observed import Observed
from ppl_models.models.parameters import Priors


class InTorch(ABC):
    def __init__(self, observed: Observed, priors: Priors, device: Device) -> None:
        self.observed, self.device = observed, device
        self.priors = TorchPriors(list(priors.blocks.values()), observed.datasets, device)

    @abstractmethod
    def log_likelihood(self, blocks: Blocks) -> Tensor:
        """Of all the rows, as (dataset, draw)."""

    @abstractmethod
    def target(self) -> Target: ...

    @abstractmethod
    def linear(self, blocks: Blocks, rows: Arrays) -> Tensor:
        """The mean of any encoded rows on the link's scale, as (dataset, row, draw)."""

    def log_likelihood_at(self, values: Tensor) -> Tensor:
        return self.target().in_blocks(lambda some: self.log_likelihood(self.priors.blocks(some)), values)

    def observations(self, values: Tensor, chosen: slice = slice(None)) -> Observations:
        blocks, rows = self.priors.blocks(values), {name: each[:, chosen] for name, each in self.observed.rows.items()}
        by_draw = {name: array[:, :, None] for name, array in rows.items()}
        linear = self.linear(blocks, rows).numpy()
        return self.observed.family.observations(linear, by_draw, lambda name: blocks[name].numpy())

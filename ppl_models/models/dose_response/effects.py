"""Effects on the outcome's own scale, and the doses that give them.

On the link's scale a dose adds the same for everyone. As a probability, its effect depends on where each subject
starts, so that of the reference subject would change with the name of a level. It is averaged over the subjects.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ppl_models.backends.torch_parts import TORCH, Blocks
from ppl_models.families.family import IDENTITY, Link
from ppl_models.models.dose_response.quantities import DoseQuantities
from ppl_models.shapes.shape import Doses, Shape

NODES = 96  # to which more kinds of subject than that are reduced, with an error in a probability below 0.001
EXTREME = 20  # on the link's scale
ELEMENTS = 2**21  # worked on at once


@dataclass(frozen=True)
class Subjects:
    """A rise is what a dose adds on the link's scale, and a gain what it adds to the mean: (dataset, dose, draw)."""

    link: Link
    x: Tensor | None  # (dataset, kind, term); None if all subjects gain alike
    counts: Tensor  # (dataset, kind, 1)

    def mean(self, blocks: Blocks, rises: Tensor) -> Tensor:
        if self.x is None:
            return self.link.inverse(TORCH, blocks["e0"] + rises)

        def of_each_rise(starts: Tensor, shares: Tensor, rises: Tensor) -> Tensor:
            return torch.cat([self._average(starts + rise, shares) for rise in rises.split(1, 1)], 1)

        return self._in_chunks(of_each_rise, self.x, blocks, rises)

    def gains(self, blocks: Blocks, rises: Tensor) -> Tensor:
        if self.link is IDENTITY:
            return rises
        means = self.mean(blocks, torch.cat([torch.zeros_like(rises[:, :1]), rises], 1))
        return means[:, 1:] - means[:, :1]

    def rise_for(self, blocks: Blocks, gain: float) -> Tensor:
        """It is NaN if no rise gives that gain."""
        e0 = blocks["e0"]
        if self.link is IDENTITY:
            return torch.full_like(e0, gain)
        if self.x is None:
            return self.link.forward(TORCH, self.link.inverse(TORCH, e0) + gain) - e0

        def bisect(starts: Tensor, shares: Tensor, rise: Tensor) -> Tensor:
            wanted = self._average(starts, shares) + gain
            for halving in range(24):
                too_low = self._average(starts + rise, shares) < wanted
                rise = rise + torch.where(too_low, EXTREME, -EXTREME) / 2**halving
            return rise.where(self.link.forward(TORCH, wanted).isfinite(), torch.nan)

        return self._in_chunks(bisect, self.x, blocks, torch.zeros_like(e0))

    def _average(self, linear: Tensor, shares: Tensor) -> Tensor:
        return TORCH.total(shares * self.link.inverse(TORCH, linear))

    def _in_chunks(self, function: Callable[..., Tensor], x: Tensor, blocks: Blocks, rises: Tensor) -> Tensor:
        shares, size = self.counts / TORCH.total(self.counts), max(ELEMENTS // self.counts.numel(), 1)
        chunks = zip(*(each.split(size, -1) for each in (blocks["e0"], blocks["covariates"], rises)), strict=True)
        return torch.cat([function(*_on_nodes(e0 + x @ slopes, shares), rise) for e0, slopes, rise in chunks], -1)


def _on_nodes(starts: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    """Each subject's share is split between the two nearest of some evenly spaced starts."""
    if starts.shape[1] <= NODES:
        return starts, shares
    low, high = (end.clamp(-EXTREME, EXTREME) for end in starts.aminmax(dim=1, keepdim=True))
    step = ((high - low) / (NODES - 1)).clamp(min=1e-9)
    nodes = low + step * torch.arange(NODES, device=starts.device)[:, None]
    place = ((starts - low) / step).clamp(0, NODES - 1 - 1e-9)
    below, to_above = place.long(), shares * place.frac()
    gathered = torch.zeros_like(nodes).scatter_add(1, below, shares - to_above)
    return nodes, gathered.scatter_add(1, below + 1, to_above)


def dose_quantities(asked: DoseQuantities, shape: Shape, subjects: Subjects, blocks: Blocks) -> dict[str, Tensor]:
    """Each as (dataset, draw)."""
    emax, value = blocks["emax"], blocks.__getitem__
    highest = emax.new_tensor(asked.top)
    top = Doses.of(TORCH, highest, highest)
    doses = Doses.of(TORCH, emax.new_tensor([*asked.effects.values()])[:, None], highest)
    gains = subjects.gains(blocks, emax * shape.fraction(TORCH, doses, value))
    found = dict(zip(asked.effects, gains.split(1, 1), strict=True))
    for name, share in asked.of_asymptote.items():
        found[name] = shape.dose_reaching(TORCH, emax.new_tensor(share), top, value)
    for name, share in asked.of_top.items():
        found[name] = shape.dose_for_share(TORCH, emax.new_tensor(share), top, value)
    if asked.target:
        dose = shape.dose_reaching(TORCH, subjects.rise_for(blocks, asked.target) / emax, top, value)
        reached = (dose >= 0) & (dose <= asked.top)
        found |= {"target_dose": dose.where(reached, torch.inf), "target_missed": (~reached).double()}
    return {name: each.expand_as(emax)[:, 0] for name, each in found.items()}

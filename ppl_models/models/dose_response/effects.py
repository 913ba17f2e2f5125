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
from ppl_models.models.dose_response.quantities import AIMS, COMPARATOR, DoseQuantities
from ppl_models.shapes.one_of import PICK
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

    def rise_for(self, blocks: Blocks, gain: float | Tensor) -> Tensor:
        """It is NaN if no rise gives that gain."""
        e0 = blocks["e0"]
        if self.link is IDENTITY:
            return torch.zeros_like(e0) + gain
        if self.x is None:
            return self.link.forward(TORCH, self.link.inverse(TORCH, e0) + gain) - e0

        def bisect(starts: Tensor, shares: Tensor, gains: Tensor) -> Tensor:
            wanted, rise = self._average(starts, shares) + gains, torch.zeros_like(gains)
            for halving in range(24):
                too_low = self._average(starts + rise, shares) < wanted
                rise = rise + torch.where(too_low, EXTREME, -EXTREME) / 2**halving
            return rise.where(self.link.forward(TORCH, wanted).isfinite(), torch.nan)

        return self._in_chunks(bisect, self.x, blocks, torch.zeros_like(e0) + gain)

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
    centre = starts.mean(1, keepdim=True)  # that of a log rate depends on the unit of exposure
    low, high = (end.clamp(centre - EXTREME, centre + EXTREME) for end in starts.aminmax(dim=1, keepdim=True))
    step = ((high - low) / (NODES - 1)).clamp(min=1e-9)
    nodes = low + step * torch.arange(NODES, device=starts.device)[:, None]
    place = ((starts - low) / step).clamp(0, NODES - 1 - 1e-9)
    below, to_above = place.long(), shares * place.frac()
    gathered = torch.zeros_like(nodes).scatter_add(1, below, shares - to_above)
    return nodes, gathered.scatter_add(1, below + 1, to_above)


def _best_dose(asked: DoseQuantities, shape: Shape, top: Doses, blocks: Blocks) -> Tensor:
    """Where the curve turns, unless it then crosses placebo and does better on the other side."""
    size, value = blocks[shape.height], blocks.__getitem__
    turn = Doses.of(TORCH, shape.turn(TORCH, top.amount, value).expand_as(size), top.amount)
    at_turn, at_top = (shape.fraction(TORCH, each, value) for each in (turn, top))
    if asked.aim not in AIMS.values():
        return top.amount.where(-at_top > at_turn, turn.amount)
    turns_for_the_worse = size < 0 if asked.aim == AIMS["higher"] else size > 0
    return top.amount.where(turns_for_the_worse & (at_top < 0), turn.amount)


def dose_quantities(
    asked: DoseQuantities, shape: Shape, subjects: Subjects, blocks: Blocks, doses: Tensor, highest: Tensor
) -> dict[str, Tensor]:
    """Each as (dataset, draw). `doses` are those of the effects, and `highest` is the top one."""
    height, value = blocks[shape.height], blocks.__getitem__
    top = Doses.of(TORCH, highest, highest)

    def gains_at(doses: Tensor) -> Tensor:
        return subjects.gains(blocks, height * shape.fraction(TORCH, Doses.of(TORCH, doses, highest), value))

    def dose_gaining(gain: float | Tensor) -> Tensor:
        dose = shape.dose_reaching(TORCH, subjects.rise_for(blocks, gain) / height, top, value)
        return dose.where((dose >= 0) & (dose <= highest), torch.inf)

    gains = gains_at(doses)
    found = dict(zip(asked.effects, gains.split(1, 1), strict=True))
    best = top if asked.has_asymptote else Doses.of(TORCH, _best_dose(asked, shape, top, blocks), highest)
    if not asked.has_asymptote:
        found |= {"best_dose": best.amount, "best_effect": gains_at(best.amount)}
    if asked.comparator:
        found[COMPARATOR] = subjects.gains(blocks, blocks["comparator"])
        found |= {name: found[effect] - found[COMPARATOR] for name, effect in asked.versus.items()}
    for name, share in asked.of_asymptote.items():
        found[name] = shape.dose_reaching(TORCH, height.new_tensor(share), top, value)
    for name, share in asked.of_top.items():
        found[name] = shape.dose_for_share(TORCH, height.new_tensor(share), best, value)
    if asked.target:
        found["target_dose"] = dose_gaining(asked.target)
        found["target_missed"] = found["target_dose"].isinf().double()
    if asked.rate_scale or asked.at_rates:
        found["placebo_rate"] = subjects.mean(blocks, torch.zeros_like(height))
        found |= {name: dose_gaining(rate - found["placebo_rate"]) for name, rate in asked.at_rates.items()}
    for place, name in enumerate(asked.shapes):
        found[f"weight[{name}]"] = (blocks[PICK].floor() == place).double()
    return {name: each.expand_as(height)[:, 0] for name, each in found.items()}

"""Averages over a trial's subjects.

On the logit scale a dose adds the same for everyone. As a probability, its effect depends on where each subject
starts, so that of the reference subject would change with the name of a level.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ppl_models.backends.torch_priors import Blocks

NODES = 96  # to which more kinds of subject than that are reduced, with an error in a probability below 0.001
EXTREME = 20  # a logit
ELEMENTS = 2**21  # worked on at once


@dataclass(frozen=True)
class Subjects:
    x: np.ndarray  # (dataset, kind, term)
    counts: np.ndarray  # (dataset, kind)

    def risk(self, blocks: Blocks, rises: Tensor) -> Tensor:
        """The mean probability when each rise (dataset, rise, draw) is added to every subject's placebo logit."""

        def at(logits: Tensor, shares: Tensor, rises: Tensor) -> Tensor:
            return torch.stack([_mean_risk(logits, shares, rise) for rise in rises.split(1, 1)], 1)

        return self._in_chunks(at, blocks, rises)

    def rise_for(self, blocks: Blocks, gain: float) -> Tensor:
        """The rise that adds `gain` to the mean probability, by bisection. It is NaN if none does."""

        def solve(logits: Tensor, shares: Tensor, zero: Tensor) -> Tensor:
            wanted, rise = _mean_risk(logits, shares, zero) + gain, zero
            for halving in range(24):
                too_low = (_mean_risk(logits, shares, rise) < wanted)[:, None]
                rise = rise + torch.where(too_low, EXTREME, -EXTREME) / 2**halving
            return rise.where(((wanted > 0) & (wanted < 1))[:, None], torch.nan)

        return self._in_chunks(solve, blocks, torch.zeros_like(blocks["e0"]))

    def _in_chunks(self, function: Callable[[Tensor, Tensor, Tensor], Tensor], blocks: Blocks, rises: Tensor) -> Tensor:
        x, counts = rises.new_tensor(self.x), rises.new_tensor(self.counts)
        shares, size = (counts / counts.sum(1, keepdim=True))[..., None], max(ELEMENTS // counts.numel(), 1)
        chunks = zip(*(each.split(size, -1) for each in (blocks["e0"], blocks["covariates"], rises)), strict=True)
        return torch.cat([function(*_reduced(e0 + x @ slopes, shares), rise) for e0, slopes, rise in chunks], -1)


def _mean_risk(logits: Tensor, shares: Tensor, rise: Tensor) -> Tensor:
    return (shares * (logits + rise).sigmoid()).sum(1)


def _reduced(logits: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    """Each subject's share is split between the two nearest of some evenly spaced logits."""
    if logits.shape[1] <= NODES:
        return logits, shares
    low, high = (end.clamp(-EXTREME, EXTREME) for end in logits.aminmax(dim=1, keepdim=True))
    step = ((high - low) / (NODES - 1)).clamp(min=1e-9)
    place = ((logits - low) / step).clamp(0, NODES - 1 - 1e-9)
    nodes = low + step * torch.arange(NODES, device=logits.device)[:, None]
    upper = shares * place.frac()
    return nodes, torch.zeros_like(nodes).scatter_add(1, place.long(), shares - upper).scatter_add(
        1, place.long() + 1, upper
    )

"""The logistic model in torch."""

from collections.abc import Callable

import torch
from torch import Tensor

from ppl_models.backends.binomial import binomial_log_likelihood
from ppl_models.backends.torch_priors import Blocks
from ppl_models.models.arrays import Arrays

TILE = 256  # rows at a time, so that their logits stay in the processor's cache


def log_likelihood(data: Arrays, device: str) -> Callable[[Blocks], Tensor]:
    x, events, trials = (torch.as_tensor(data[name], device=device) for name in ("x", "events", "trials"))
    constant = x.new_tensor(data["constant"])[:, None]
    tiles = [
        binomial_log_likelihood(*rows)
        for rows in zip(x.split(TILE, 1), events.split(TILE, 1), trials.split(TILE, 1), strict=True)
    ]

    def model(blocks: Blocks) -> Tensor:
        return sum((tile(blocks["coefficients"]) for tile in tiles), constant)

    return model

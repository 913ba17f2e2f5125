"""Simulated archives."""

from collections.abc import Sequence

import pandas as pd
import torch

from ppl_models.core.errors import InputError, whole_number
from ppl_models.data.columns import MAX_ROWS

FEATURES = ("efficacy", "mechanism", "toxicity")


def simulate_logistic(
    n: int = 250, *, coefficients: Sequence[float] = (1.5, 0.2, -2.8), intercept: float = 0.0, seed: int | None = None
) -> pd.DataFrame:
    """An archive of `n` programmes: standard normal `efficacy` and `toxicity`, a 0/1 `mechanism` and `success`."""
    if len(coefficients) != len(FEATURES):
        raise InputError(f"Give one coefficient for each of {', '.join(FEATURES)}.")
    generator = torch.Generator()
    generator.manual_seed(generator.seed() if seed is None else whole_number("seed", seed, 0, 2**63 - 1))
    x = torch.randn(whole_number("n", n, 1, MAX_ROWS), 3, generator=generator, dtype=torch.float32)
    x[:, 1] = x[:, 1] > 0
    probability = torch.sigmoid(intercept + x @ x.new_tensor(coefficients))
    success = probability > torch.rand(len(x), generator=generator, dtype=torch.float32)
    return pd.DataFrame(x.double().numpy(), columns=FEATURES).assign(success=success.long().numpy())

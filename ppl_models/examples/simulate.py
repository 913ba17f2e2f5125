"""Simulated archives and dose-response trials."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from ppl_models.core import NUMPY, InputError, whole_number
from ppl_models.data.columns import MAX_ROWS
from ppl_models.shapes.emax import EMAX
from ppl_models.shapes.shape import Doses

FEATURES = ("efficacy", "mechanism", "toxicity")
DOSES = (0, 0.5, 1, 2, 4, 8, 16, 32)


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


def simulate_emax(
    n: int = 24,
    *,
    doses: Sequence[float] = DOSES,
    e0: float = 0.0,
    emax: float = 1.0,
    ed50: float = 5.0,
    hill: float = 1.5,
    sigma: float = 0.08,
    seed: int | None = None,
) -> pd.DataFrame:
    """`n` subjects shared equally among the doses, with the columns `dose` and `response`."""
    if not (len(doses) and min(doses) >= 0 and ed50 > 0 and hill > 0 and sigma >= 0):
        raise InputError("Doses and sigma must not be negative, and ed50 and hill must be positive.")
    dose = np.sort(np.resize(np.asarray(doses, float), whole_number("n", n, 1, MAX_ROWS)))
    fraction = EMAX.fraction(NUMPY, Doses.of(NUMPY, dose, dose[-1]), {"ed50": ed50, "hill": hill}.__getitem__)
    return pd.DataFrame({"dose": dose, "response": np.random.default_rng(seed).normal(e0 + emax * fraction, sigma)})

"""When a stochastic optimiser has no more to gain."""

import math

import numpy as np

LEVEL = 0.005  # nats


def has_levelled(elbos: list[float] | np.ndarray) -> bool:
    """Whether the later half of some noisy ELBOs lies no higher than the earlier one, beyond chance, nor lower."""
    earlier, later = np.array_split(np.asarray(elbos), 2)
    with np.errstate(invalid="ignore"):
        error = np.diff(later).std() / math.sqrt(len(later))  # from differences, so that a trend is not taken for noise
        return bool(-LEVEL - 3 * error <= later.mean() - earlier.mean() <= LEVEL + error)

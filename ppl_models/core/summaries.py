"""The five figures by which draws are reported."""

import math
import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

INTERVAL = (0.025, 0.975)
STATISTICS = ("mean", "sd", "median", "lower", "upper")


def quietly[Result](function: Callable[..., Result], *arguments: object, **options: object) -> Result:
    """A constant or infinite chain gives NaN, which every check treats as a failure."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return function(*arguments, **options)


def positions(count: int, shares: ArrayLike) -> np.ndarray:
    """Where quantiles stand among sorted draws. They are not interpolated, since a draw may be infinite."""
    return np.rint(np.multiply(shares, count + 1)).clip(1, count).astype(int) - 1


def summarise(values: np.ndarray) -> dict[str, float]:
    if np.isnan(values).any():
        return dict.fromkeys(STATISTICS, math.nan)
    at = positions(values.size, (0.5, *INTERVAL))
    figures = quietly(values.mean), quietly(values.std, ddof=1), *np.partition(values.ravel(), at)[at]
    return dict(zip(STATISTICS, map(float, figures), strict=True))

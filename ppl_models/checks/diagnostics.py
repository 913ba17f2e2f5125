"""Summaries of draws, and whether they can be trusted. The numerics are ArviZ's."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import logit

from ppl_models.core.problem import Scale
from ppl_models.core.text import percent

INTERVAL = (0.025, 0.975)
STATISTICS = ("mean", "sd", "median", "lower", "upper")
MAX_R_HAT, MIN_ESS = 1.01, 400
BLOCKS = 1_000
EVEN_WEIGHTS, MAX_PARETO_K = 0.9, 0.7
MAX_WEIGHT_KL, LARGEST_WEIGHT = 0.05, 20  # in nats; in medians
KEYS = ("r_hat", "ess_bulk", "ess_tail", "acceptance", "divergences", "converged", "elbo", "pareto_k", "weight_ess")


def quietly(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """A constant or infinite chain gives NaN, which every check here treats as a failure."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return function(*arguments, **options)


def on_scale(values: np.ndarray, scale: Scale) -> np.ndarray:
    return quietly({"log": np.log, "logit": logit}.get(scale or "", np.asarray), values)


def positions(count: int, shares: Iterable[float]) -> list[int]:
    """Where quantiles stand among sorted draws. They are not interpolated, since a draw may be infinite."""
    return [min(max(round(share * (count + 1)) - 1, 0), count - 1) for share in shares]


def summarise(values: np.ndarray) -> dict[str, float]:
    if np.isnan(values).any():
        return dict.fromkeys(STATISTICS, math.nan)
    at = positions(values.size, (0.5, *INTERVAL))
    figures = quietly(values.mean), quietly(values.std, ddof=1), *np.partition(values.ravel(), at)[at]
    return dict(zip(STATISTICS, map(float, figures), strict=True))


def mcse(values: np.ndarray) -> float:
    """The standard error of the mean. ArviZ treats a range below 1e-15 as constant, so it is given sds."""
    sd = quietly(values.std)
    if not 0 < sd < math.inf:
        return 0.0 if sd == 0 else math.nan
    return sd * float(quietly(array_stats.mcse, (values - values.mean()) / sd, method="mean"))


def error_of_mean(series: np.ndarray) -> float:
    """`mcse` from the means of blocks of draws, which is many times quicker. Chains are laid end to end."""
    length = max(series.size // BLOCKS, 1)
    return mcse(series.ravel()[: series.size // length * length].reshape(1, -1, length).mean(-1))


def mixing(values: np.ndarray) -> dict[str, float]:
    """R-hat and the effective sample sizes of draws (chain, draw)."""
    if len(values) == 1:
        values = values[0, : values.size // 2 * 2].reshape(2, -1)
    if not np.isfinite(values).all() or not np.ptp(values, axis=1).all():  # a chain that never moved
        return dict.fromkeys(("r_hat", "ess_bulk", "ess_tail"), math.nan)
    values = (values - values.min()) / np.ptp(values)
    return {
        "r_hat": float(quietly(array_stats.rhat, values)),
        "ess_bulk": float(quietly(array_stats.ess, values, method="bulk")),
        "ess_tail": float(quietly(array_stats.ess, values, method="tail", prob=(0.05, 0.95))),
    }


def worst_mixing(each: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """The worst over the parameters, where NaN is worst of all."""
    r_hat, bulk, tail = np.array([list(figures.values()) for figures in each]).T
    return {"r_hat": float(r_hat.max()), "ess_bulk": float(bulk.min()), "ess_tail": float(tail.min())}


def smoothed_weights(log_ratios: np.ndarray) -> tuple[np.ndarray, float]:
    """Pareto-smoothed importance weights that sum to 1, and Pareto k, which is NaN if there is no tail to fit."""
    log_weights, k = log_ratios - log_ratios.max(), math.nan
    with suppress(ValueError):  # the largest weights are all equal
        log_weights, k = quietly(array_stats.psislw, -np.maximum(log_weights, -700))  # it takes them negated
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum(), float(k)


def weight_diagnostics(log_ratios: np.ndarray) -> dict[str, float]:
    if not np.isfinite(log_ratios.max()):
        return {"pareto_k": math.nan, "weight_ess": 0.0}
    weights, k = smoothed_weights(log_ratios)
    return {"pareto_k": k, "weight_ess": float(1 / (weights**2).sum() / len(weights))}


def sampler_doubts(diagnostics: Mapping[str, Any]) -> list[str]:
    """Why a sampler is not trusted. Every test is written so that NaN fails it."""
    if math.isnan(diagnostics["r_hat"]):
        return ["a chain is stuck or not finite"]
    doubts = [] if diagnostics["r_hat"] <= MAX_R_HAT else [f"R-hat is {diagnostics['r_hat']:.3f}, above {MAX_R_HAT}"]
    for part in ("bulk", "tail"):
        if not diagnostics[f"ess_{part}"] >= MIN_ESS:
            doubts.append(f"{part} ESS is {diagnostics[f'ess_{part}']:.0f}, below {MIN_ESS}")
    if diagnostics["divergences"]:
        doubts.append(f"{diagnostics['divergences']:,} of its transitions diverged")
    return doubts


def kl_bound(log_ratios: np.ndarray) -> np.ndarray:
    """KL(q || posterior) as the weights along the last axis show it, plus two Monte Carlo errors.

    The weights' ESS and Pareto k are ruled by the largest few, and change from seed to seed. This is a mean.
    """
    with np.errstate(all="ignore"):
        capped = np.minimum(log_ratios - np.median(log_ratios, -1, keepdims=True), math.log(LARGEST_WEIGHT))
        relative = capped - np.log(np.exp(capped).mean(-1, keepdims=True))
        terms = np.expm1(relative) - relative
        bound = terms.mean(-1) + 2 * terms.std(-1) / math.sqrt(terms.shape[-1])
    return np.nan_to_num(bound, nan=np.inf, posinf=np.inf)


def approximation_doubts(converged: bool, log_ratios: np.ndarray) -> list[str]:
    """Why a VI fit is not trusted."""
    doubts = [] if converged else ["its optimiser did not converge"]
    if outside := np.isneginf(log_ratios).mean():
        doubts.append(f"{percent(outside)} of its draws lie where the posterior has no density")
    elif (kl := kl_bound(log_ratios)) > MAX_WEIGHT_KL:
        doubts.append(f"its importance weights are uneven (a KL divergence of {kl:.2g} nats, above {MAX_WEIGHT_KL})")
    return doubts

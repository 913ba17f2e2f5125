"""How precise draws are, and whether they can be trusted. The numerics are ArviZ's."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from arviz_stats.base import array_stats
from scipy.special import logit, ndtri

from ppl_models.core import INTERVAL, STATISTICS, Array, percent, quietly

MAX_R_HAT, MIN_ESS = 1.01, 400
MAX_WEIGHT_ERROR, MAX_EVIDENCE_ERROR = 0.02, 0.2  # of a shape's weight, and of the log of a Bayes factor
BLOCKS = 1_000
EVEN_WEIGHTS, MAX_PARETO_K = 0.9, 0.7
MAX_WEIGHT_KL, LARGEST_WEIGHT = 0.05, 20  # in nats; in medians
ROUNDING = 1e-9  # in log weights, to which ArviZ would fit a tail of NaN
MOST_PREDICTIONS = 4_000_000  # rows × draws, held at once
DIVERGED = "{:,} of its transitions diverged"
MIXING = ("r_hat", "ess_bulk", "ess_tail")
KEYS = (*MIXING, "acceptance", "divergences", "converged", "elbo", "pareto_k", "weight_ess")
Figures = dict[str, Any]  # by those keys: a number, a flag, or None for what does not apply


@dataclass(frozen=True)
class Doubt:
    """A reason not to trust some draws: their own diagnostics, mass that they lack, or a run that disputes them."""

    kind: Literal["diagnostics", "lack", "dispute"]
    message: str
    share: float = 0.0  # of the posterior, that they lack


IMPOSSIBLE = Doubt("diagnostics", "some of its draws lie where the model has no density")
UNCONFIRMED = Doubt("dispute", "it has not been shown to agree with a trusted sampler")


def on_scale(values: np.ndarray, scale: str | None) -> np.ndarray:
    return quietly({"log": np.log, "logit": logit}.get(scale or "", np.asarray), values)


def spread_out(values: np.ndarray, most: int, rows: int = 1) -> torch.Tensor:
    """Evenly spaced draws along the last dimension: few enough to predict this many rows."""
    count = min(values.shape[-1], most, max(MOST_PREDICTIONS // rows, 8))
    return torch.as_tensor(values)[..., torch.linspace(0, values.shape[-1] - 1, count).long()]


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
        return dict.fromkeys(MIXING, math.nan)
    values = (values - values.min()) / np.ptp(values)
    used = np.delete(values, values.shape[1] // 2, 1) if values.shape[1] % 2 else values  # by halves of the chains
    scores, folded = _normal_scores(used), _normal_scores(np.abs(used - np.median(used)))
    r_hat = max(quietly(array_stats.rhat, each, method="split") for each in (scores, folded))
    bulk = quietly(array_stats.ess, scores, method="mean")
    tail = quietly(array_stats.ess, values, method="tail", prob=(0.05, 0.95))
    return {"r_hat": float(r_hat), "ess_bulk": float(bulk), "ess_tail": float(tail)}


def _normal_scores(values: np.ndarray) -> np.ndarray:
    """ArviZ's rank normalisation, which its own stable sort makes three times as slow. Ties share their mean rank."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = counts.cumsum() - (counts - 1) / 2
    return ndtri((ranks - 3 / 8) / (values.size + 1 / 4))[places].reshape(values.shape)


def worst_mixing(each: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """The worst over the parameters, where NaN is worst of all."""
    r_hat, bulk, tail = np.array([list(figures.values()) for figures in each]).T
    return {"r_hat": float(r_hat.max()), "ess_bulk": float(bulk.min()), "ess_tail": float(tail.min())}


def smoothed_weights(log_ratios: np.ndarray) -> tuple[np.ndarray, float]:
    """Pareto-smoothed importance weights that sum to 1, and Pareto k, which is NaN if there is no tail to fit."""
    log_weights, k = log_ratios - log_ratios.max(), math.nan
    with suppress(ValueError):  # the largest weights are all equal
        if np.ptp(log_weights) > ROUNDING:
            log_weights, k = quietly(array_stats.psislw, -np.maximum(log_weights, -700))  # it takes them negated
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum(), float(k)


def weight_diagnostics(log_ratios: np.ndarray) -> dict[str, float]:
    if not np.isfinite(log_ratios.max()):
        return {"pareto_k": math.nan, "weight_ess": 0.0}
    weights, k = smoothed_weights(log_ratios)
    return {"pareto_k": k, "weight_ess": float(1 / (weights**2).sum() / len(weights))}


def sampler_tests(figures: Mapping[str, Array]) -> dict[str, Array]:
    """Whether a sampler passes each test, on one data set or on each of many. NaN fails."""
    enough = {name: figures[name] >= MIN_ESS for name in ("ess_bulk", "ess_tail")}
    diverged = 0 if figures["divergences"] is None else figures["divergences"]
    return {"r_hat": figures["r_hat"] <= MAX_R_HAT, **enough, "divergences": diverged == 0}


def is_weighed(weight: Array, error: Array) -> Array:
    """Whether a shape's weight is precise, given the error of its log evidence. NaN is not."""
    return weight * (1 - weight) * error <= MAX_WEIGHT_ERROR


def sampler_doubts(figures: Figures) -> list[str]:
    if math.isnan(figures["r_hat"]):
        return [
            "a chain is stuck or not finite",
            *([DIVERGED.format(count)] if (count := figures["divergences"]) else []),
        ]
    words = {
        "r_hat": f"R-hat is {{:.3f}}, above {MAX_R_HAT}",
        "ess_bulk": f"bulk ESS is {{:.0f}}, below {MIN_ESS}",
        "ess_tail": f"tail ESS is {{:.0f}}, below {MIN_ESS}",
        "divergences": DIVERGED,
    }
    return [words[name].format(figures[name]) for name, passed in sampler_tests(figures).items() if not passed]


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


def drift(series: np.ndarray, kl: Array) -> Array:
    """How far the mean of draws (..., chain, draw) can move within a KL divergence, by Bernstein's inequality."""
    return np.sqrt(2 * kl) * series.std((-2, -1)) + kl * np.ptp(series, (-2, -1)) if np.any(kl) else 0


def approximation_tests(converged: Array, log_ratios: np.ndarray) -> dict[str, Array]:
    return {"converged": converged, "weights": kl_bound(log_ratios) <= MAX_WEIGHT_KL}


def approximation_doubts(converged: bool, log_ratios: np.ndarray) -> list[str]:
    uneven = f"a KL divergence of {kl_bound(log_ratios):.2g} nats, above {MAX_WEIGHT_KL}"
    words = {"converged": "its optimiser did not converge", "weights": f"its importance weights are uneven ({uneven})"}
    if outside := np.isneginf(log_ratios).mean():
        words["weights"] = f"{percent(outside)} of its draws lie where the posterior has no density"
    return [words[name] for name, passed in approximation_tests(converged, log_ratios).items() if not passed]


def reweighted_summary(draws: Mapping[str, np.ndarray], log_ratios: np.ndarray) -> pd.DataFrame:
    """`log_ratios` belong to the first draws."""
    weights, rows = smoothed_weights(log_ratios)[0], {}
    for name, everything in draws.items():
        values = everything.ravel()[: len(weights)]
        with np.errstate(all="ignore"):  # a draw may be infinite
            mean = weights @ values
            sd = np.sqrt(weights @ (values - mean) ** 2)
        rows[name] = [mean, sd, *np.quantile(values, [0.5, *INTERVAL], weights=weights, method="inverted_cdf")]
    return pd.DataFrame.from_dict(rows, orient="index", columns=list(STATISTICS)).rename_axis("quantity")

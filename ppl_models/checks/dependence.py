"""The gaps of the joint distribution: the combinations of quantities on which two sets of draws differ most.

The first half of every chain finds the combinations, and the second half measures them. So a gap is free of the
luck of the search, and has an ordinary Monte Carlo error.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from scipy.special import ndtr

from ppl_models.checks.agreement import Gap, Tolerances
from ppl_models.checks.margins import HEAVY, Margin, glaring_moments, moment_gaps
from ppl_models.core import in_words

MOST_TOGETHER = 500  # quantities; more are searched in blocks
DRAWS_PER_QUANTITY = 16
MOST_FOR_WAVES, MOST_FOR_PRODUCTS = 12, 8
# Noise, in sds, that is added to a combination, so that one which is constant but for rounding stays harmless.
LINEAR_BLUR, CURVED_BLUR = 1e-3, 0.05
MOST_NAMED = 3


@dataclass(frozen=True)
class Features:
    """Series of about unit sd on both sides, each (feature, chain, draw), and the quantities that make each."""

    ours: np.ndarray
    theirs: np.ndarray
    made_of: Sequence[tuple[str, ...]]
    blur: float

    def first_half(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The difference of the means, our covariance and theirs."""
        ours, theirs = (side[..., : side.shape[-1] // 2].reshape(len(side), -1) for side in (self.ours, self.theirs))
        noise = self.blur**2 * np.eye(len(ours))
        return ours.mean(1) - theirs.mean(1), np.cov(ours) + noise, np.cov(theirs) + noise

    def second_half(self, weights: np.ndarray) -> Iterator[Margin]:
        """The combination with these weights, on our side and on theirs."""
        random = np.random.default_rng(0)
        for side in (self.ours, self.theirs):
            values = np.tensordot(weights.astype(side.dtype), side, 1)[:, side.shape[-1] // 2 :]
            yield Margin(values + self.blur * np.linalg.norm(weights) * random.standard_normal(values.shape))


def joint_gaps(
    ours: Mapping[str, Margin], theirs: Mapping[str, Margin], scores: Mapping[str, Margin], tolerances: Tolerances
) -> list[Gap]:
    """Over the quantities in `scores`, which holds our draws in their normal scores."""
    names, gaps, allowed = list(scores), [], tolerances.of_gaps()
    if len(names) < 2:
        return []
    fewest = min(side[names[0]].values.size for side in (ours, theirs))
    blocks = math.ceil(len(names) / np.clip(fewest // DRAWS_PER_QUANTITY, 4, MOST_TOGETHER))

    def measure(features: Features, weights: np.ndarray, name: str, statistic: str) -> Gap:
        our_side, their_side = features.second_half(weights)
        mean, sd = moment_gaps(name, our_side, their_side, tolerances)
        return replace(mean if statistic == "joint mean" else sd, statistic=statistic, tolerance=allowed[statistic])

    for block in (each.tolist() for each in np.array_split(np.array(names, object), blocks)):
        linear = _linear(block, ours, theirs, scores)
        shift, our_covariance, their_covariance = linear.first_half()
        towards = np.linalg.solve(their_covariance, shift) if shift.any() else np.ones(len(block))
        gaps.append(measure(linear, *_as_sum(towards, block), "joint mean"))
        for weights in _extremes(our_covariance, their_covariance):
            gaps.append(measure(linear, *_as_sum(weights, block), "joint sd"))
        if any(theirs[name].kurtosis > HEAVY for name in block):
            drawn_in = _drawn_in(block, ours, theirs)
            for weights in _extremes(*drawn_in.first_half()[1:]):
                weights, words = _as_sum(weights, block)
                our_side, their_side = drawn_in.second_half(weights)
                found = glaring_moments(words, our_side, their_side, tolerances)
                gaps += [replace(gap, statistic="joint sd") for gap in found if gap.statistic == "sd"]
        curved = _curved(block, theirs, scores)
        for weights in _extremes(*curved.first_half()[1:]):
            gaps.append(measure(curved, weights, _as_curve(weights, curved.made_of), "curved sd"))
    return gaps


def _linear(
    names: Sequence[str], ours: Mapping[str, Margin], theirs: Mapping[str, Margin], scores: Mapping[str, Margin]
) -> Features:
    """Each quantity in the yardstick's sds or, where a few draws would rule a covariance, in its normal scores."""
    pairs = []
    for name in names:
        their = theirs[name]
        in_sds = ((ours[name].values - their.mean) / their.sd).clip(-1e3, 1e3)
        pairs.append((scores[name].values, their.scores.values) if their.kurtosis > HEAVY else (in_sds, their.standard))
    our_side, their_side = (np.array(side, np.float32) for side in zip(*pairs, strict=True))
    return Features(our_side, their_side, [(name,) for name in names], LINEAR_BLUR)


def _drawn_in(names: Sequence[str], ours: Mapping[str, Margin], theirs: Mapping[str, Margin]) -> Features:
    """Far draws are drawn in towards the centre. Unlike scores, that leaves a straight ridge straight."""
    quartiles = np.array([theirs[name].quantiles(np.array([0.25, 0.5, 0.75])) for name in names])
    spread = (quartiles[:, 2] - quartiles[:, 0]) / 1.35
    spread = np.where(spread > 0, spread, [theirs[name].sd for name in names])

    def of(side: Mapping[str, Margin]) -> np.ndarray:
        points = (np.array([side[name].values for name in names]) - quartiles[:, 1, None, None]) / spread[:, None, None]
        return points / np.maximum(np.sqrt(np.square(points).mean(0)) / 3, 1)

    return Features(of(ours), of(theirs), [(name,) for name in names], LINEAR_BLUR)


def _curved(names: Sequence[str], theirs: Mapping[str, Margin], scores: Mapping[str, Margin]) -> Features:
    """Cosines of each quantity's rank: a slope, a U and, of a few quantities, two waves and the slopes' products.

    They are bounded, so no tail can rule them.
    """
    waves = range(1, 5 if len(names) <= MOST_FOR_WAVES else 3)
    pairs = list(itertools.combinations(range(len(names)), 2)) if len(names) <= MOST_FOR_PRODUCTS else []

    def of(side: list[Margin]) -> np.ndarray:
        angles = math.pi * ndtr(np.array([each.values for each in side], np.float32))
        cosines = [math.sqrt(2) * np.cos(wave * angles) for wave in waves]
        return np.concatenate([*cosines, *(cosines[0][[a]] * cosines[0][[b]] for a, b in pairs)])

    made_of = [(name,) for _ in waves for name in names] + [(names[a], names[b]) for a, b in pairs]
    our_side, their_side = of([scores[name] for name in names]), of([theirs[name].scores for name in names])
    return Features(our_side, their_side, made_of, CURVED_BLUR)


def _extremes(ours: np.ndarray, theirs: np.ndarray) -> list[np.ndarray]:
    """The weights for which our variance is the smallest and the largest multiple of theirs.

    Among many features chance would drown a fault in just two, so the most suspect pair is tried alone as well.
    """
    axes = linalg.eigh(ours, theirs)[1]
    if len(ours) == 2:
        return [axes[:, 0], axes[:, -1]]
    apart = np.abs(_fisher_z(ours) - _fisher_z(theirs)) - np.eye(len(ours))
    pair = list(np.unravel_index(apart.argmax(), apart.shape))
    ratios, of_pair = linalg.eigh(ours[np.ix_(pair, pair)], theirs[np.ix_(pair, pair)])
    sparse = np.zeros(len(ours))
    sparse[pair] = of_pair[:, np.abs(np.log(ratios)).argmax()]
    return [axes[:, 0], axes[:, -1], sparse]


def _fisher_z(covariance: np.ndarray) -> np.ndarray:
    sd = np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(sd, sd)
    np.fill_diagonal(correlation, 0)
    return np.arctanh(correlation.clip(-1 + 1e-12, 1 - 1e-12))


def _as_sum(weights: np.ndarray, names: Sequence[str]) -> tuple[np.ndarray, str]:
    """The weights scaled so that the largest is 1, and the sum in words, such as `a − 0.8 b`."""
    weights = weights / weights[np.abs(weights).argmax()]
    order = [at for at in np.argsort(-np.abs(weights), kind="stable") if abs(weights[at]) >= 0.1]
    named = sorted(order[:MOST_NAMED])
    weights = weights * np.sign(weights[named[0]])
    terms = [f"{'+' if weights[at] > 0 else '−'} {_factor(abs(weights[at]))}{names[at]}" for at in named]
    if rest := order[MOST_NAMED:]:
        signs = "+" if (weights[rest] > 0).all() else "−" if (weights[rest] < 0).all() else "±"
        terms.append(f"{signs} {len(rest)} more")
    return weights, " ".join(terms).removeprefix("+ ")


def _factor(weight: float) -> str:
    return "" if weight >= 0.95 else f"{weight:.1g} "


def _as_curve(weights: np.ndarray, made_of: Sequence[tuple[str, ...]]) -> str:
    shares: dict[str, float] = {}
    for weight, names in zip(weights, made_of, strict=True):
        for name in names:
            shares[name] = shares.get(name, 0) + weight**2
    most = max(shares.values())
    order = [name for name in sorted(shares, key=lambda name: -shares[name]) if shares[name] >= most / 10]
    named = [name for name in shares if name in order[:MOST_NAMED]]
    rest = [f"{len(order) - MOST_NAMED} more"] if order[MOST_NAMED:] else []
    return f"a curved function of {in_words(named + rest)}"

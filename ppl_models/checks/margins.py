"""The gaps of one quantity: its centre, its spread, its interval and its tails.

Every statistic's error is that of the mean of some series, its influence function. So it is right for chains that
are sticky or antithetic, and assumes nothing of the distribution.
"""

import math
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from ppl_models.checks.agreement import Gap
from ppl_models.checks.diagnostics import INTERVAL, error_of_mean
from ppl_models.core.columns import MAX_MAGNITUDE
from ppl_models.core.tolerances import Tolerances

KNOTS = np.linspace(-3.5, 3.5, 71)  # the normal scores at which a quantity's quantiles are taken
TAIL = 0.01
HEAVY = 6  # kurtosis, from which a sample's sd is ruled by its few largest draws
GLARING = 5  # errors beyond its tolerance, from which a gap counts that is otherwise not judged
SCORES = "normal scores"
Measures = dict[str, tuple[float, float]]  # each statistic's value and standard error


class Margin:
    """A quantity's draws (chain, draw), on its scale of comparison."""

    def __init__(self, values: np.ndarray, scale: str = "linear") -> None:
        known = np.isfinite(values)
        self.finite, self.defined = bool(known.all()), not np.isnan(values).any()
        if not self.finite:  # an infinite draw counts as the most extreme finite one
            ends = values[known] if known.any() else np.array([MAX_MAGNITUDE])
            values = np.nan_to_num(values, nan=ends.max(), posinf=ends.max(), neginf=ends.min())
        self.values, self.scale = values.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE), scale
        self.mean = float(self.values.mean())
        moves = np.ptp(self.values) > 1e-14 * np.abs(self.values).max()
        self.sd = float(self.values.std(ddof=1)) if moves else 0.0

    @property
    def standard(self) -> np.ndarray:
        return (self.values - self.mean) / (self.sd or 1)

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        ordered = np.sort(self.values, axis=None)
        return ordered[np.rint(shares.clip(0, 1) * (len(ordered) - 1)).astype(int)]

    @cached_property
    def knots(self) -> np.ndarray:
        return self.quantiles(ndtr(KNOTS))

    @cached_property
    def kurtosis(self) -> float:
        return float(np.mean(np.square(np.square(self.standard))))

    @cached_property
    def lumpy(self) -> bool:
        """Whether a quantile can leap by chance: among tied values, or across a valley at the interval's end."""
        tied = not np.diff(self.knots[np.abs(KNOTS) < 2.35]).all()
        ends = ndtri(INTERVAL)
        spans = np.interp(ends + 0.15, KNOTS, self.knots) - np.interp(ends - 0.15, KNOTS, self.knots)
        return tied or bool(spans.max() > 1.2 * self.sd)  # four times a normal's

    @cached_property
    def _ruler(self) -> tuple[float, np.ndarray]:
        """How widely to scatter tied values so that they have ranks, and the knots after that."""
        if not self.lumpy:
            return 0.0, self.knots
        step = float(np.diff(np.unique(self.values)).min(initial=self.sd))
        step = max(step, 1e-9 * float(np.abs(self.knots).max()))
        return step, Margin(_scattered(self.values, step)).knots

    def in_scores(self, other: "Margin") -> "Margin":
        """Any draws on the scale on which these are standard normal."""
        step, knots = self._ruler
        return Margin(np.interp(_scattered(other.values, step), knots, KNOTS), SCORES)

    @cached_property
    def scores(self) -> "Margin":
        return self.in_scores(self)

    @cached_property
    def moments(self) -> Measures:
        standard = self.standard
        log_sd = math.log(self.sd) if self.sd else -math.inf
        return {"mean": (self.mean, self.sd * error_of_mean(standard)), "sd": (log_sd, error_of_mean(standard**2) / 2)}

    @cached_property
    def interval(self) -> Measures:
        """A quantile's error is that of the share below it, turned back into the quantity's units."""
        shares = np.array(INTERVAL)
        ends = self.quantiles(shares)
        errors = np.array([error_of_mean(self.values <= ends[0]), error_of_mean(self.values >= ends[1])])
        below, above = self.quantiles(np.array([shares - 2 * errors, shares + 2 * errors]))
        return dict(zip(("lower", "upper"), zip(ends, (above - below) / 4, strict=True), strict=True))

    @cached_property
    def tails(self) -> Measures:
        """Of normal scores: the share beyond each 1% point, and the sd over the mean absolute deviation."""
        bound, standard = -ndtri(TAIL), self.standard
        distance = np.abs(standard)
        deviation = distance.mean() or 1.0
        influence = standard**2 / 2 - (distance - standard * np.sign(standard).mean()) / deviation
        return {
            "lower tail": _root_share(self.values < -bound),
            "upper tail": _root_share(self.values > bound),
            "shape": (-math.log(deviation), error_of_mean(influence)),
        }

    def relative_error(self, tolerances: Tolerances) -> float:
        """The largest Monte Carlo error of the mean, the sd and the interval, in tolerances."""
        if not self.sd:
            return 0.0
        judged = self.scores if _needs_scores(self, self) else self
        measures = judged.moments | judged.interval
        gaps = _gaps("", measures, measures, judged, tolerances)
        return max(gap.error / gap.tolerance for gap in gaps) / math.sqrt(2)  # a gap has the errors of two sides


def _scattered(values: np.ndarray, step: float) -> np.ndarray:
    if not step:
        return values
    # Seeded by the draws, so that a verdict repeats and yet each quantity has noise of its own.
    random = np.random.default_rng(np.ascontiguousarray(values).view(np.uint32).ravel()[:1024])
    return values + step * random.uniform(-0.5, 0.5, values.shape)


def _root_share(beyond: np.ndarray) -> tuple[float, float]:
    """A share's square root has about the same error however small the share is, even if it is zero."""
    share, of_independent_draws = beyond.mean(), 1 / (2 * math.sqrt(beyond.size * TAIL))
    error = error_of_mean(beyond) / (2 * math.sqrt(share * TAIL)) if share else 0
    return math.sqrt(share / TAIL), max(error, of_independent_draws)


def _gaps(name: str, ours: Measures, theirs: Measures, yardstick: Margin, tolerances: Tolerances) -> list[Gap]:
    gaps, allowed = [], tolerances.of_gaps()
    for statistic, (value, error) in ours.items():
        unit = yardstick.sd if statistic in ("mean", "lower", "upper") else 1
        their_value, their_error = theirs[statistic]
        gap, error = float(value - their_value) / unit, math.hypot(error, their_error) / unit
        gaps.append(Gap(name, statistic, gap, error, allowed[statistic], yardstick.scale))
    return gaps


def _needs_scores(ours: Margin, theirs: Margin) -> bool:
    return theirs.lumpy or min(ours.kurtosis, theirs.kurtosis) > HEAVY


def moment_gaps(name: str, ours: Margin, theirs: Margin, tolerances: Tolerances) -> list[Gap]:
    """The mean and the sd alone."""
    if _needs_scores(ours, theirs):
        ours, theirs = theirs.in_scores(ours), theirs.scores
    return _gaps(name, ours.moments, theirs.moments, theirs, tolerances)


def marginal_gaps(name: str, ours: Margin, theirs: Margin, scores: Margin, tolerances: Tolerances) -> list[Gap]:
    """`scores` are our draws in their normal scores."""
    if not theirs.sd:  # a constant is left out, provided that it is the same one on both sides
        same = not ours.sd and math.isclose(ours.mean, theirs.mean, rel_tol=1e-3)  # files round their digits
        return [] if same else [Gap(name, "constant", math.inf, 0, tolerances.mean, theirs.scale)]
    tails = _gaps(name, scores.tails, theirs.scores.tails, theirs.scores, tolerances)
    if not _needs_scores(ours, theirs):
        return _gaps(name, ours.moments | ours.interval, theirs.moments | theirs.interval, theirs, tolerances) + tails
    # Scores cannot tell far from very far. The moments can, where enough draws stand behind them.
    distant = []
    if all(side.values.size > 20 * side.kurtosis for side in (ours, theirs)):
        distant = [gap for gap in _gaps(name, ours.moments, theirs.moments, theirs, tolerances) if gap.outside(GLARING)]
    ours, theirs = scores, theirs.scores
    central = _gaps(name, ours.moments | ours.interval, theirs.moments | theirs.interval, theirs, tolerances)
    return distant + central + tails


def glaring_gaps(name: str, ours: np.ndarray, theirs: np.ndarray, tolerances: Tolerances) -> list[Gap]:
    """Of a quantity that is not always finite, only differences beyond doubt. What is not finite counts as extreme."""
    known = theirs[np.isfinite(theirs)]
    low, high = np.quantile(known, [0.001, 0.999]) if known.size else (0, 0)
    our, their = (Margin(np.where(np.isnan(side), high, side).clip(low, high)) for side in (ours, theirs))
    gaps = marginal_gaps(name, our, their, their.in_scores(our), tolerances) if their.sd else []
    shares = [Margin(1.0 * ~np.isfinite(side)).moments["mean"] for side in (ours, theirs)]
    (our_share, our_error), (their_share, their_error) = shares
    error, allowed = math.hypot(our_error, their_error), tolerances.of_gaps()["not finite"]
    share = Gap(name, "not finite", our_share - their_share, error, allowed)
    return [share] if share.outside(GLARING) else [gap for gap in gaps if gap.outside(GLARING)]

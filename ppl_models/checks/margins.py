"""The gaps of one quantity: its centre, its spread, its interval and its tails.

Every statistic's error is that of the mean of some series, its influence function. So it is right for chains that
are sticky or antithetic, and assumes nothing of the distribution.
"""

import math
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from ppl_models.checks.agreement import Gap, Tolerances
from ppl_models.checks.diagnostics import error_of_mean
from ppl_models.core import INTERVAL, positions
from ppl_models.data.columns import MAX_MAGNITUDE

KNOTS = np.linspace(-3.5, 3.5, 71)  # the normal scores at which a quantity's quantiles are taken
TAIL = 0.01
HEAVY = 6  # kurtosis, from which a sample's sd is ruled by its few largest draws
FEW = 30  # an ESS at which errors are doubled, since they are estimates too
SCORES = "normal scores"
Measures = dict[str, tuple[float, float]]  # each statistic's value and standard error
RARE = 0.05
FAR = 30  # times the yardstick's range
ROUNDING = 1e-5  # relative, of single precision and of files with six digits


class Margin:
    """A quantity's draws (chain, draw), on its scale of comparison."""

    def __init__(self, values: np.ndarray, scale: str = "linear", name: str = "") -> None:
        self.finite = bool(np.isfinite(values).all())
        self.values = (values if self.finite else made_finite(values, values)).clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
        self.scale, self.name = scale, name
        self.mean = float(self.values.mean())
        moves = np.ptp(self.values) > 1e-14 * np.abs(self.values).max()
        self.sd = float(self.values.std(ddof=1)) if moves else 0.0

    @property
    def standard(self) -> np.ndarray:
        return (self.values - self.mean) / (self.sd or 1)

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        return np.sort(self.values, axis=None)[positions(self.values.size, shares)]

    @cached_property
    def knots(self) -> np.ndarray:
        return self.quantiles(ndtr(KNOTS))

    @cached_property
    def kurtosis(self) -> float:
        return float(np.mean(np.square(np.square(self.standard))))

    @property
    def has_moments(self) -> bool:
        """Whether enough draws stand behind the sd for its error to be believed."""
        return self.values.size > 20 * self.kurtosis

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
        return step, Margin(self._scattered(self.values, step)).knots

    def _scattered(self, values: np.ndarray, step: float) -> np.ndarray:
        """Seeded by the name, so that a verdict repeats and yet each quantity has noise of its own."""
        if not step:
            return values
        return values + step * np.random.default_rng([1, *self.name.encode()]).uniform(-0.5, 0.5, values.shape)

    def in_scores(self, other: Margin) -> Margin:
        """Any draws on the scale on which these are standard normal."""
        step, knots = self._ruler
        return Margin(np.interp(self._scattered(other.values, step), knots, KNOTS), SCORES)

    @cached_property
    def scores(self) -> Margin:
        return self.in_scores(self)

    @cached_property
    def _error(self) -> float:
        """Of the mean, in sds."""
        return error_of_mean(self.standard)

    @property
    def ess(self) -> float:
        return min(self._error**-2, self.values.size) if self._error else self.values.size

    def _widened(self, measures: Measures) -> Measures:
        return {name: (value, error * (1 + FEW / self.ess)) for name, (value, error) in measures.items()}

    @cached_property
    def moments(self) -> Measures:
        log_sd = math.log(self.sd) if self.sd else -math.inf
        of_sd = error_of_mean(self.standard**2) / 2
        return self._widened({"mean": (self.mean, self.sd * self._error), "sd": (log_sd, of_sd)})

    @cached_property
    def interval(self) -> Measures:
        """A quantile's error is that of the share below it, turned back into the quantity's units."""
        shares = np.array(INTERVAL)
        ends = self.quantiles(shares)
        errors = np.array([error_of_mean(self.values <= ends[0]), error_of_mean(self.values >= ends[1])])
        below, above = self.quantiles(np.array([shares - 2 * errors, shares + 2 * errors]))
        # A short run has not been far enough into the tails to show how they vary.
        errors = np.maximum((above - below) / 4, self.sd * self._error * min(2.7, 1_000 / self.ess))
        return self._widened({"lower": (ends[0], errors[0]), "upper": (ends[1], errors[1])})

    @cached_property
    def tails(self) -> Measures:
        """Of normal scores: the share beyond each 1% point, and the sd over the mean absolute deviation."""
        bound, standard = -ndtri(TAIL), self.standard
        distance = np.abs(standard)
        deviation = distance.mean() or 1.0
        influence = standard**2 / 2 - (distance - standard * np.sign(standard).mean()) / deviation
        # The few visits of a short run understate their own error, so it is at least that of this many draws.
        draws = min(self.ess * max(self.ess / 250, 1), self.values.size)
        lower, upper = root_share(self.values < -bound, TAIL, draws), root_share(self.values > bound, TAIL, draws)
        shape = -math.log(deviation), error_of_mean(influence)
        return self._widened({"lower tail": lower, "upper tail": upper, "shape": shape})

    def relative_error(self, tolerances: Tolerances) -> float:
        """The largest Monte Carlo error of the mean, the sd and the interval, in tolerances."""
        if not self.sd:
            return 0.0
        judged, allowed = self.scores if needs_scores(self, self) else self, tolerances.of_gaps()
        measures = judged.moments | judged.interval
        return max(error / judged.unit(name) / allowed[name] for name, (_, error) in measures.items())

    def unit(self, statistic: str) -> float:
        return self.sd if statistic in ("mean", "lower", "upper") else 1


def made_finite(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """What is not finite counts as the most extreme finite value that is known."""
    finite = known[np.isfinite(known)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    return np.nan_to_num(values, nan=high, posinf=high, neginf=low)


def root_share(happens: np.ndarray, unit: float, ess: float) -> tuple[float, float]:
    """A share's square root has about the same error however small the share is, even if it is zero."""
    share = happens.mean()
    error = error_of_mean(happens) / (2 * math.sqrt(share * unit)) if share else 0
    return math.sqrt(share / unit), max(error, 1 / (2 * math.sqrt(ess * unit)))


def gaps_between(name: str, ours: Measures, theirs: Measures, yardstick: Margin, tolerances: Tolerances) -> list[Gap]:
    gaps, allowed = [], tolerances.of_gaps()
    for statistic, (value, error) in ours.items():
        (their_value, their_error), unit = theirs[statistic], yardstick.unit(statistic)
        gap, error = float(value - their_value) / unit, math.hypot(error, their_error) / unit
        gaps.append(Gap(name, statistic, gap, error, allowed[statistic], yardstick.scale))
    return gaps


def needs_scores(ours: Margin, theirs: Margin) -> bool:
    return theirs.lumpy or min(ours.kurtosis, theirs.kurtosis) > HEAVY


def moment_gaps(name: str, ours: Margin, theirs: Margin, tolerances: Tolerances) -> list[Gap]:
    """The mean and the sd alone."""
    if needs_scores(ours, theirs):
        ours, theirs = theirs.in_scores(ours), theirs.scores
    return gaps_between(name, ours.moments, theirs.moments, theirs, tolerances)


def glaring_moments(name: str, ours: Margin, theirs: Margin, tolerances: Tolerances) -> list[Gap]:
    """Scores cannot tell far from very far. The moments can, where enough draws stand behind them."""
    if not (ours.has_moments and theirs.has_moments):
        return []
    return [gap for gap in gaps_between(name, ours.moments, theirs.moments, theirs, tolerances) if gap.glaring]


def marginal_gaps(name: str, ours: Margin, theirs: Margin, scores: Margin, tolerances: Tolerances) -> list[Gap]:
    """`scores` are our draws in their normal scores."""
    gaps = gaps_between(name, scores.tails, theirs.scores.tails, theirs.scores, tolerances)
    if needs_scores(ours, theirs):
        gaps += glaring_moments(name, ours, theirs, tolerances)
        ours, theirs = scores, theirs.scores
    return gaps + gaps_between(name, ours.moments | ours.interval, theirs.moments | theirs.interval, theirs, tolerances)


def is_same_constant(ours: Margin, theirs: Margin) -> bool:
    """But for rounding, as of a simplex's sum or of a sum that should be zero."""
    both = np.array([end(side.values) for side in (ours, theirs) for end in (np.min, np.max)])
    if not (both[:2].any() and both[2:].any()):
        return bool(np.abs(both).max() < (1e-14 if theirs.sd else 1e-6))
    return bool(np.ptp(both) <= ROUNDING * abs(theirs.mean)) and len(np.unique(theirs.values)) <= 16


def share_gap(name: str, statistic: str, ours: np.ndarray, theirs: np.ndarray, tolerances: Tolerances) -> Gap:
    """Of how often something happens: the square root of the shares' ratio, less 1."""
    unit = max(theirs.mean(), 1 / theirs.size)
    (our_root, our_error), (their_root, their_error) = (root_share(side, unit, side.size) for side in (ours, theirs))
    error = math.hypot(our_error, their_error)
    return Gap(name, statistic, our_root - their_root, error, tolerances.of_gaps()["share"])


def weight_gap(name: str, ours: np.ndarray, theirs: np.ndarray, tolerances: Tolerances) -> Gap:
    """Of how often a shape is the one that was drawn."""
    error = math.hypot(error_of_mean(ours), error_of_mean(theirs))
    return Gap(name, "weight", float(ours.mean() - theirs.mean()), error, tolerances.of_gaps()["weight"])


def rare_event_gaps(name: str, ours: Margin, theirs: Margin, tolerances: Tolerances) -> list[Gap]:
    """If the quantity is 0 or 1, and nearly always the same."""
    usual = round(theirs.mean)
    if usual not in (0, 1) or abs(theirs.mean - usual) > RARE:
        return []
    if not all(((side.values == 0) | (side.values == 1)).all() for side in (theirs, ours)):
        return []
    return [share_gap(name, "rare event", ours.values != usual, theirs.values != usual, tolerances)]


def stray_gaps(name: str, ours: Margin, theirs: Margin) -> list[Gap]:
    """Separate visits far beyond all of the yardstick's draws, if there are more than even a Cauchy would make."""
    far = np.abs(ours.values.ravel() - theirs.mean) > FAR * np.ptp(theirs.values)
    if not far.any():
        return []
    visits = int((np.diff(np.flatnonzero(far)) > 20).sum()) + 1
    chance = 1 / (1 + 10 * theirs.scores.ess / far.size)  # of one more visit
    most = math.log(1e-5) / math.log(chance)
    return [Gap(name, "strays", visits, 0, most, theirs.scale)] if visits > most else []

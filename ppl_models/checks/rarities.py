"""The gaps that a quantity's bulk cannot show: constants, rare events, stray draws and those that are not finite."""

import math

import numpy as np

from ppl_models.checks.agreement import Gap
from ppl_models.checks.margins import Margin, root_share
from ppl_models.core.tolerances import Tolerances

RARE = 0.05
FAR = 30  # times the yardstick's range
ROUNDING = 1e-5  # relative, of single precision and of files with six digits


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
    return Gap(
        name, statistic, our_root - their_root, math.hypot(our_error, their_error), tolerances.of_gaps()["share"]
    )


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

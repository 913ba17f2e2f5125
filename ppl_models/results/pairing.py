"""One fit against another: which quantities can be compared, and the verdict on them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

import numpy as np

from ppl_models.backends.threads import one_thread
from ppl_models.checks import margins
from ppl_models.checks.agreement import Agreement, Gap, Tolerances, judge
from ppl_models.checks.dependence import joint_gaps
from ppl_models.checks.diagnostics import on_scale
from ppl_models.checks.margins import Margin
from ppl_models.core import listed
from ppl_models.core.elements import by_stem
from ppl_models.results.quantities import Quantities
from ppl_models.results.sample import Sample

UNSHARED = "only one side has them"
NOT_FINITE = "some of their draws are not finite numbers"
CONSTANT = "they never move on either side, so they are fixed or stuck"


@dataclass
class Judge:
    """The terms of a comparison, and the verdicts that were reached on them."""

    tolerances: Tolerances = field(default_factory=Tolerances)
    quantities: list[str] | None = None  # those that the user chose to compare
    reached: dict[tuple[Sample, Sample], Agreement] = field(default_factory=dict)

    def between(self, ours: Sample, theirs: Sample) -> Agreement:
        if (ours, theirs) not in self.reached:
            with one_thread():
                self.reached[ours, theirs] = judge_pair(ours.draws, theirs.draws, self.quantities, self.tolerances)
        return self.reached[ours, theirs]

    def forget_all_but(self, fits: Collection[Sample]) -> None:
        self.reached = {pair: found for pair, found in self.reached.items() if set(pair) <= set(fits)}


def judge_pair(ours: Quantities, theirs: Quantities, chosen: Sequence[str] | None, tolerances: Tolerances) -> Agreement:
    """`theirs` is the yardstick. Unless quantities were `chosen`, agreement needs every parameter that it has."""
    names = chosen or list(dict.fromkeys([*theirs, *ours]))
    left_out = {name: UNSHARED for name in names if name not in ours or name not in theirs}
    together = set(chosen or theirs.declared or names)
    gaps: list[Gap] = []
    our_side: dict[str, Margin] = {}
    their_side: dict[str, Margin] = {}
    scores: dict[str, Margin] = {}
    for name in [name for name in names if name not in left_out and (theirs.scales[name] or chosen)]:
        if theirs.scales[name] == "weight":
            gaps.append(margins.weight_gap(name, ours[name], theirs[name], tolerances))
            continue
        our, their = ours.margin(name), theirs.margin(name)
        if not (our.finite and their.finite):  # it may still spoil the verdict, so that one NaN cannot hide a fault
            left_out[name] = NOT_FINITE
            our, their, glaring = _patched(name, ours, theirs, tolerances)
            gaps += glaring
        if margins.is_same_constant(our, their):
            left_out.setdefault(name, CONSTANT)
            continue
        gaps += (rare := margins.rare_event_gaps(name, our, their, tolerances))
        if their.sd:
            in_scores = their.in_scores(our)
            gaps += margins.marginal_gaps(name, our, their, in_scores, tolerances)
            gaps += margins.stray_gaps(name, our, their)
            if name in together:
                our_side[name], their_side[name], scores[name] = our, their, in_scores
        elif not rare:
            gaps.append(Gap(name, "constant", np.inf, 0, tolerances.mean, their.scale))

    agreement = judge(gaps + joint_gaps(our_side, their_side, scores, tolerances))
    if agreement.verdict != "differs" and (message := _incomplete(ours, theirs, chosen, left_out)):
        agreement = Agreement("inconclusive", agreement.gaps, message=message)
    if agreement.verdict == "agrees":
        several = len(scores.keys() - left_out.keys()) > 1
        shown = [gap for gap in agreement.gaps if (several if gap.joint else gap.quantity not in left_out)]
        agreement = replace(agreement, gaps=tuple(shown))
    elif agreement.culprits:
        left_out = {name: reason for name, reason in left_out.items() if reason != NOT_FINITE}
    return replace(agreement, left_out=left_out)


def _patched(
    name: str, ours: Quantities, theirs: Quantities, tolerances: Tolerances
) -> tuple[Margin, Margin, list[Gap]]:
    """Both sides made finite in the same way, and the gap in how often that was needed, if it is glaring."""
    scale = theirs.scales[name] or "linear"
    our, their = (on_scale(side[name], scale) for side in (ours, theirs))
    share = margins.share_gap(name, "not finite", ~np.isfinite(our), ~np.isfinite(their), tolerances)
    our_margin, their_margin = (Margin(margins.made_finite(side, their), scale, name) for side in (our, their))
    return our_margin, their_margin, [share] if share.glaring else []


def _incomplete(
    ours: Quantities, theirs: Quantities, chosen: Sequence[str] | None, left_out: dict[str, str]
) -> str | None:
    """Why the quantities that were compared are not enough for agreement, if they are not."""
    missing = [name for name in chosen or theirs.declared or theirs if left_out.get(name) == UNSHARED]
    spare = [name for name in ours if name not in theirs]
    if not (chosen or theirs.declared or spare):  # nothing is misnamed, and these would be left out anyway
        missing = [name for name in missing if not np.isnan(theirs[name]).any() and theirs.margin(name).sd]
    if missing:
        return (
            f"No difference was found, but it lacks the reference's {listed(missing, 4)}. Match the names with "
            f"{_likely_rename(missing, spare)}, or choose the `quantities` (--quantities)."
        )
    if undefined := [name for name in theirs.declared or () if left_out.get(name) == NOT_FINITE]:
        return f"No difference was found, but {listed(undefined, 4)} has draws that are not finite on its scale."
    return None


def _likely_rename(missing: list[str], spare: list[str]) -> str:
    """The spare vector of the right size whose name is nearest."""
    for new, elements in by_stem(missing).items():
        same_size = [old for old, others in by_stem(spare).items() if len(others) == len(elements) and old != new]
        if nearest := get_close_matches(new, same_size, n=1, cutoff=0):
            return f"`rename`, perhaps {{{nearest[0]!r}: {new!r}}} (--rename {nearest[0]}={new})"
    return "`rename` (--rename)"

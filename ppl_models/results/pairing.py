"""One fit against another: which quantities can be compared, and the verdict on them."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches

from ppl_models.checks.agreement import Agreement, Gap, judge
from ppl_models.checks.dependence import joint_gaps
from ppl_models.checks.diagnostics import on_scale
from ppl_models.checks.margins import Margin, glaring_gaps, marginal_gaps
from ppl_models.core.elements import by_stem
from ppl_models.core.errors import listed
from ppl_models.core.tolerances import Tolerances
from ppl_models.results.fit import Fit

UNSHARED = "only one side has them"
NOT_FINITE = "some of their draws are not finite numbers"
CONSTANT = "they never move on either side, so they are fixed or stuck"


def judge_pair(ours: Fit, theirs: Fit, chosen: Sequence[str] | None, tolerances: Tolerances) -> Agreement:
    """`theirs` is the yardstick. Unless quantities were `chosen`, agreement needs every parameter that it has."""
    names = chosen or list(dict.fromkeys([*theirs.draws, *ours.draws]))
    left_out = {name: UNSHARED for name in names if name not in ours.draws or name not in theirs.draws}
    together = set(chosen or theirs.declared or names)
    gaps: list[Gap] = []
    our_side: dict[str, Margin] = {}
    their_side: dict[str, Margin] = {}
    scores: dict[str, Margin] = {}
    for name in names:
        if name in left_out or not (theirs.scales[name] or chosen):
            continue
        our, their = ours.margin(name), theirs.margin(name)
        if not (their.finite and our.defined):
            left_out[name] = NOT_FINITE
            sides = (on_scale(fit.draws[name], theirs.scales[name]) for fit in (ours, theirs))
            gaps += glaring_gaps(name, next(sides), next(sides), tolerances)
            continue
        in_scores = their.in_scores(our) if their.sd else our
        found = marginal_gaps(name, our, their, in_scores, tolerances)
        gaps += found
        if not found:
            left_out[name] = CONSTANT
        elif their.sd and name in together:
            our_side[name], their_side[name], scores[name] = our, their, in_scores

    agreement = judge(gaps + joint_gaps(our_side, their_side, scores, tolerances))
    if agreement.verdict != "differs" and (message := _incomplete(ours, theirs, chosen, left_out)):
        agreement = Agreement("inconclusive", agreement.gaps, message=message)
    return replace(agreement, left_out=left_out)


def _incomplete(ours: Fit, theirs: Fit, chosen: Sequence[str] | None, left_out: dict[str, str]) -> str | None:
    """Why the quantities that were compared are not enough for agreement, if they are not."""
    if missing := [name for name in chosen or theirs.parameters if left_out.get(name) == UNSHARED]:
        return (
            f"No difference was found, but it lacks the reference's {listed(missing, 4)}. Match the names with "
            f"{_likely_rename(missing, [name for name in ours.draws if name not in theirs.draws])}, or choose the "
            "`quantities` (--quantities)."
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

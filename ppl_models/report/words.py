"""Verdicts in plain words."""

import math

from ppl_models.checks.diagnostics import UNCONFIRMED
from ppl_models.checks.words import describe_difference, describe_gap
from ppl_models.core import in_words, listed
from ppl_models.results.verdicts import Verdicts


def not_compared(comparison: Verdicts) -> list[str]:
    """A sentence for each set of quantities that was left out for one reason."""
    engines: dict[tuple[str, str], list[str]] = {}
    for name, agreement in comparison.agreements.items():
        for reason in dict.fromkeys(agreement.left_out.values()):
            quantities = listed((each for each, why in agreement.left_out.items() if why == reason), 30)
            engines.setdefault((reason, quantities), []).append(name)
    asked = comparison.judge.quantities
    chosen = [f"Only these were compared, as asked: {listed(asked, 30)}."] if asked else []
    lines = [f"Not compared for {in_words(names)}, since {why}: {what}." for (why, what), names in engines.items()]
    return chosen + lines


def draws_to_settle(comparison: Verdicts, name: str) -> dict[str, int] | None:
    """About how many draws of each side would settle an inconclusive verdict."""
    growth = comparison.agreements[name].growth
    if not (growth and math.isfinite(growth) and comparison.reference):
        return None
    # Half as many again, since new draws will move the gap too.
    needed = {side: 1.5 * growth * comparison.fits[side].size for side in (name, comparison.reference)}
    return {side: int(float(f"{count:.2g}")) for side, count in needed.items()}


def explain(comparison: Verdicts, name: str) -> str:
    """Why an engine got its verdict, and what that does to the decision."""
    agreement = comparison.agreements[name]
    if agreement.message:
        return agreement.message
    if agreement.verdict == "reference":
        if len(comparison.fits) > 1:
            return "The others are measured against it."
        return "It gave the answer." if comparison.engines is None else "Nothing was compared with it."
    if agreement.verdict == "agrees":
        found = "Every gap is within tolerance."
    elif agreement.verdict == "differs":
        found = describe_difference(agreement)
    else:
        gap = describe_gap(agreement.culprits[0])
        found = f"Monte Carlo error leaves it open: {gap}, which may be within tolerance or not."
        if needed := draws_to_settle(comparison, name):
            more = {side: count - comparison.fits[side].size for side, count in needed.items()}
            sides = (f"{count:,} draws of {side} ({more[side]:,} more)" for side, count in needed.items())
            found += f" About {in_words(sides)} would settle it."
    fit = comparison.fits[name]
    worth_saying = fit.doubts and (fit.sampler or fit.doubted("lack")) and fit.doubted() != [UNCONFIRMED]
    doubts = f" It cannot be trusted: {'; '.join(fit.doubts)}." if worth_saying else ""
    if fit.diagnostics["converged"] is False and not doubts:
        doubts = " Its optimiser did not converge."
    return found + doubts + _effect_on_decision(comparison, name)


def _effect_on_decision(comparison: Verdicts, name: str) -> str:
    calls, decisions = comparison.fits[name].calls, comparison.decisions
    if comparison.dissenters or not (comparison.leading and comparison.leading.trusted):
        return ""  # there is no decision to change
    if comparison.reference and comparison.leading.sampler:  # a failed check is no fault of this engine's
        decisions = comparison.leading.calls
    changes = [
        f"{'it' if subject == 'compound' else subject} would be {call.decision}, not {decisions[subject].decision}"
        for subject, call in calls.items()
        if subject in decisions and call.decision != decisions[subject].decision
    ]
    if changes:
        return f" The decision changes: {listed(changes, 3)}."
    return " The decision is the same." if calls and decisions else ""

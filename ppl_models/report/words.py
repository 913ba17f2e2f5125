"""Verdicts in plain words."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ppl_models.checks.agreement import Agreement, Gap
from ppl_models.core.errors import listed
from ppl_models.core.text import in_words

if TYPE_CHECKING:
    from ppl_models.results.comparison import Comparison

PARTS = {"mean": "mean", "lower": "lower 95% limit", "upper": "upper 95% limit"}


def describe_gap(gap: Gap) -> str:
    if gap.statistic == "sd":
        return f"the sd of {gap.quantity} is {abs(math.expm1(gap.gap)):.0%} too {'large' if gap.gap > 0 else 'small'}"
    return (
        f"the {PARTS[gap.statistic]} of {gap.quantity} is {abs(gap.gap):.2f} sd too {'high' if gap.gap > 0 else 'low'}"
    )


def describe_difference(agreement: Agreement) -> str:
    """The worst gap of each of the worst quantities."""
    worst: dict[str, Gap] = {}
    for gap in agreement.culprits:
        worst.setdefault(gap.quantity, gap)
    gaps = list(worst.values())
    rest = f" It also differs on {listed((gap.quantity for gap in gaps[2:]), 4)}." if gaps[2:] else ""
    return f"T{in_words(map(describe_gap, gaps[:2]))[1:]}.{rest}"


def draws_to_settle(comparison: Comparison, name: str) -> dict[str, int] | None:
    """About how many draws of each side would settle an inconclusive verdict."""
    growth = comparison.agreements[name].growth
    if not (growth and math.isfinite(growth) and comparison.reference):
        return None
    # Half as many again, since new draws will move the gap too.
    return {
        side: int(float(f"{1.5 * growth * comparison.fits[side].size:.2g}")) for side in (name, comparison.reference)
    }


def explain(comparison: Comparison, name: str) -> str:
    """Why an engine got its verdict, and what that does to the decision."""
    agreement = comparison.agreements[name]
    if agreement.message:
        return agreement.message
    if agreement.verdict == "reference":
        return "The others are measured against it." if len(comparison.verdicts) > 1 else "It gave the answer."
    if agreement.verdict == "agrees":
        found = "Every gap is within tolerance."
    elif agreement.verdict == "differs":
        found = describe_difference(agreement)
    else:
        found = (
            f"Monte Carlo error leaves it open: {describe_gap(agreement.culprits[0])}, which may be "
            "within tolerance or not."
        )
        if needed := draws_to_settle(comparison, name):
            sides = (
                f"{count:,} draws of {side} ({count - comparison.fits[side].size:,} more)"
                for side, count in needed.items()
            )
            found += f" About {in_words(sides)} would settle it."
    fit = comparison.fits[name]
    doubts = f" It cannot be trusted: {'; '.join(fit.doubts)}." if fit.sampler and fit.doubts else ""
    return found + doubts + _effect_on_decision(comparison, name)


def _effect_on_decision(comparison: Comparison, name: str) -> str:
    calls, decisions = comparison.fits[name].calls, comparison.decisions
    changes = [
        f"{subject} would be {call.decision}, not {decisions[subject].decision}"
        for subject, call in calls.items()
        if subject in decisions and call.decision != decisions[subject].decision
    ]
    if changes:
        return f" The decision changes: {listed(changes, 3)}."
    return " The decision is the same." if calls and decisions else ""

"""Verdicts in plain words."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from ppl_models.checks.agreement import Agreement, Gap
from ppl_models.checks.margins import SCORES, TAIL
from ppl_models.checks.rarities import FAR
from ppl_models.core.errors import listed
from ppl_models.core.text import in_words, number, percent

if TYPE_CHECKING:
    from ppl_models.results.comparison import Comparison

PARTS = {"mean": "mean", "joint mean": "mean", "lower": "lower 95% limit", "upper": "upper 95% limit"}


def describe_gap(gap: Gap) -> str:
    name, above = gap.quantity, gap.gap > 0
    match gap.statistic:
        case "constant":
            return f"{name} never moves in the reference, where it is stuck or fixed, and here it takes other values"
        case "not finite" | "rare event":
            event = "is not finite" if gap.statistic == "not finite" else "takes its rare value"
            return f"{name} {event} too {'often' if above else 'seldom'}"
        case "strays":
            return f"{name} strays {gap.gap:.0f} times to over {FAR} times the range of the reference's draws"
        case "sd" if gap.gap == -math.inf:
            return f"{name} never moves"
        case "shape":
            return f"the tails of {name} are too {'heavy' if above else 'light'} for its centre"
        case "lower tail" | "upper tail":
            share = percent(TAIL * max(1 + gap.gap, 0) ** 2)
            weight = "heavy" if above else "light"
            return f"the {gap.statistic} of {name} is too {weight} ({share} of draws where {TAIL:.0%} belong)"
    scale = f" in {SCORES}" if gap.scale == SCORES and not gap.joint else ""
    if gap.statistic in PARTS:
        amount = f"{abs(gap.gap):.2f}" if abs(gap.gap) < 10 else number(abs(gap.gap))
        return f"the {PARTS[gap.statistic]} of {name} is {amount} sd too {'high' if above else 'low'}{scale}"
    ratio = math.exp(min(max(gap.gap, -700), 700))
    amount = f"{number(max(ratio, 1 / ratio), digits=2)} times" if not 0.02 < ratio < 2 else f"{abs(ratio - 1):.0%}"
    return f"the sd of {name} is {amount} too {'large' if above else 'small'}{scale}"


def describe_difference(agreement: Agreement) -> str:
    """The worst gap of each of the worst quantities, and then that of the worst combination."""
    worst: dict[str, Gap] = {}
    # A mean or an sd that is wrong explains a tail or a combination that is, and is easier to read.
    for gap in sorted(agreement.culprits, key=lambda gap: (gap.joint, gap.of_tails, gap.statistic == "curved sd")):
        worst.setdefault(gap.quantity, gap)
    single, joint = ([gap for gap in worst.values() if gap.joint == kind] for kind in (False, True))
    sentences = []
    if single:
        found = in_words(map(describe_gap, single[:2]))
        sentences.append(f"T{found[1:]}." if found.startswith("the ") else f"{found}.")
    if single[2:]:
        sentences.append(f"It also differs on {listed((gap.quantity for gap in single[2:]), 4)}.")
    if joint:
        units = "" if joint[0].statistic == "curved sd" else " (each in its own sds)"
        sentences.append(f"Jointly, {describe_gap(replace(joint[0], quantity=joint[0].quantity + units))}.")
    return " ".join(sentences)


def not_compared(comparison: Comparison) -> list[str]:
    """A sentence for each set of quantities that was left out for one reason."""
    engines: dict[tuple[str, str], list[str]] = {}
    for name, agreement in comparison.agreements.items():
        for reason in dict.fromkeys(agreement.left_out.values()):
            quantities = listed((each for each, why in agreement.left_out.items() if why == reason), 30)
            engines.setdefault((reason, quantities), []).append(name)
    chosen = (
        [f"Only these were compared, as asked: {listed(comparison.quantities, 30)}."] if comparison.quantities else []
    )
    return chosen + [
        f"Not compared for {in_words(names)}, since {reason}: {quantities}."
        for (reason, quantities), names in engines.items()
    ]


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
        if len(comparison.fits) > 1:
            return "The others are measured against it."
        return "It gave the answer." if comparison.engines is None else "Nothing was compared with it."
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
    doubts = f" It cannot be trusted: {'; '.join(fit.doubts)}." if fit.doubts and (fit.sampler or fit.lack) else ""
    return found + doubts + _effect_on_decision(comparison, name)


def _effect_on_decision(comparison: Comparison, name: str) -> str:
    calls, decisions = comparison.fits[name].calls, comparison.decisions
    if comparison.dissenters or not (comparison.leading and comparison.leading.trusted):
        return ""  # there is no decision to change
    changes = [
        f"{'it' if subject == 'compound' else subject} would be {call.decision}, not {decisions[subject].decision}"
        for subject, call in calls.items()
        if subject in decisions and call.decision != decisions[subject].decision
    ]
    if changes:
        return f" The decision changes: {listed(changes, 3)}."
    return " The decision is the same." if calls and decisions else ""

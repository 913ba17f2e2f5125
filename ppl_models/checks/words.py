"""Gaps in plain words."""

import math
from dataclasses import replace

from ppl_models.checks.agreement import Agreement, Gap
from ppl_models.checks.margins import FAR, SCORES, TAIL
from ppl_models.core import in_words, listed, number, percent

PARTS = {"mean": "mean", "joint mean": "mean", "lower": "lower 95% limit", "upper": "upper 95% limit"}


def describe_gap(gap: Gap) -> str:
    name, above = gap.quantity, gap.gap > 0
    match gap.statistic:
        case "constant":
            return f"{name} never moves in the reference, where it is stuck or fixed, and here it takes other values"
        case "not finite" | "rare event":
            event = "is not finite" if gap.statistic == "not finite" else "takes its rare value"
            return f"{name} {event} too {'often' if above else 'seldom'}"
        case "weight":
            return f"{name} is {abs(gap.gap):.2f} too {'high' if above else 'low'}"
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

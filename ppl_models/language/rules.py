"""A rule: conditions on the posterior, joined by `and` and `or`."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import numpy as np

from ppl_models.core import InputError
from ppl_models.core.prior_text import parse_number
from ppl_models.language import events
from ppl_models.language.events import COMPARISON, COMPARISONS, LOGIC, Expression, Lookup

CLEAR = 3.0  # Monte Carlo standard errors between a statistic and its threshold
HOLDS, TOO_CLOSE, FAILS = 1, 0, -1  # in this order, `and` takes the least and `or` the greatest
MAX_BRACKETS = 50

# Draws have shape (..., chain, draw), and `Error` gives the Monte Carlo standard error of their mean.
Error = Callable[[np.ndarray], np.ndarray | float]


@dataclass(frozen=True)
class Condition:
    """`statistic(inside) < bound`, or the like. What is inside can be read only once the model's names are known."""

    statistic: str
    inside: str
    comparison: str
    bound: float

    @property
    def label(self) -> str:
        return f"{self.statistic}({self.inside})"

    def expression(self, known: Collection[str]) -> Expression:
        return events.parse(self.inside, known, self.statistic == "P", "quantity in a rule:")

    def measure(self, expression: Expression, lookup: Lookup, error: Error) -> tuple[np.ndarray, np.ndarray]:
        """The statistic, NaN if there is none, and whether the condition holds, fails or is too close to call."""
        series, threshold, passes = events.evaluate(expression, lookup), self.bound, COMPARISONS[self.comparison]
        with np.errstate(invalid="ignore"):
            value = series.mean((-2, -1))
            if self.statistic == "mean":
                value = np.where(events.has_mean(expression, lookup), value, np.nan)
            if self.statistic == "median":  # it passes a bound when half of the draws do
                value = np.quantile(series, 0.5, axis=(-2, -1), method="lower")
                series, threshold = passes(series, self.bound).astype(float), 0.5
            close = np.abs(series.mean((-2, -1)) - threshold) < CLEAR * error(series)
        return value, np.where(close | np.isnan(value), TOO_CLOSE, np.where(passes(value, self.bound), HOLDS, FAILS))


@dataclass(frozen=True)
class Joined:
    word: str
    parts: tuple[Rule, ...]


Rule = Joined | Condition


def conditions(rule: Rule) -> Iterator[Condition]:
    if isinstance(rule, Condition):
        yield rule
    else:
        for part in rule.parts:
            yield from conditions(part)


def outcome(rule: Rule, of_condition: Callable[[Condition], np.ndarray]) -> np.ndarray:
    """Whether it holds, fails or is too close to call."""
    if isinstance(rule, Condition):
        return of_condition(rule)
    return LOGIC[rule.word].reduce([outcome(part, of_condition) for part in rule.parts])


def parse_rule(text: str) -> Rule:
    reader = _Reader(text)
    rule = reader.joined("or")
    if reader.rest:
        raise reader.unreadable()
    return rule


class _Reader:
    def __init__(self, text: str) -> None:
        self.text, self.rest, self.brackets = text, events.plain(text), 0

    def take(self, pattern: str) -> str | None:
        match = re.match(rf"\s*({pattern})\s*", self.rest, re.IGNORECASE)
        self.rest = self.rest[match.end() :] if match else self.rest
        return match[1] if match else None

    def joined(self, word: str) -> Rule:
        parts: list[Rule] = []
        while not parts or self.take(rf"{word}\b"):
            parts.append(self.part() if word == "and" else self.joined("and"))
        return Joined(word, tuple(parts)) if len(parts) > 1 else parts[0]

    def part(self) -> Rule:
        if start := self.take(r"(?:mean|median|P)\s*\("):
            return self.condition(start.rstrip("( ").lower().replace("p", "P"))
        self.brackets += 1
        if self.brackets <= MAX_BRACKETS and self.take(r"\("):
            inner = self.joined("or")
            if self.take(r"\)"):
                return inner
        raise self.unreadable()

    def condition(self, statistic: str) -> Condition:
        """It ends where its bracket closes, unless a name has a lone bracket of its own."""
        ends = list(re.finditer(rf"\){COMPARISON}(?=\)|and\b|or\b|$)", self.rest, re.IGNORECASE))
        closing = [end for end in ends if _is_balanced(self.rest[: end.start()])]
        if not ends or not (inside := self.rest[: (end := (closing or ends)[0]).start()].strip()):
            raise self.unreadable()
        self.rest, bound = self.rest[end.end() :], parse_number(end[2])
        if statistic == "P" and not 0 <= bound <= 1:
            raise InputError(f"In the rule {self.text!r}, {end[2]} is not a probability between 0 and 1.")
        return Condition(statistic, inside, end[1], bound)

    def unreadable(self) -> InputError:
        return InputError(
            f"The rule {self.text!r} cannot be read. Write mean(q) >= x, median(q) < x or P(q < x) >= y, "
            "with any of <, <=, > and >=, and join rules with 'and', 'or' and brackets."
        )


def _is_balanced(text: str) -> bool:
    text = re.sub(r"`[^`]*`|\[[^\]]*\]", "", text)
    return text.count("(") == text.count(")")

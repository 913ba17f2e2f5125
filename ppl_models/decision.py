"""Decision rules. They are parsed, never evaluated as Python."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from ppl_models.core import NUMBER, InputError, Outline, Settings
from ppl_models.core.prior_text import parse_number
from ppl_models.core.priors import Range
from ppl_models.data.columns import find

OPERATORS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
COMPARISON = rf"\s*(<=|>=|<|>)\s*({NUMBER})\s*"
END = r"(?:and\s+(?=\S)|$)"
SUMMARY = re.compile(rf"\s*(mean|median)\s*\(\s*(.+?)\s*\){COMPARISON}{END}", re.IGNORECASE)
PROBABILITY = re.compile(rf"\s*P\s*\(\s*(.+?){COMPARISON}\){COMPARISON}{END}", re.IGNORECASE)
MAX_LENGTH = 2_000

DEFAULT_RULE = "mean(p) >= 0.5"
SURE_OF_DIRECTION = 0.975
CLEAR = 3.0  # Monte Carlo standard errors between a statistic and its threshold
HOLDS, TOO_CLOSE, FAILS = 1, 0, -1

# Draws have shape (..., chain, draw), and `Error` gives the Monte Carlo standard error of their mean.
Quantities = Mapping[str, np.ndarray]
Error = Callable[[np.ndarray], np.ndarray | float]


@dataclass(frozen=True)
class Event:
    """`quantity < bound`, or the like."""

    quantity: str
    comparison: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> "Event":
        match = re.fullmatch(rf"\s*(.+?){COMPARISON}", _plain(text))
        if not match or re.match(rf"{NUMBER}\s*[<>]", match[1]):
            raise InputError(f"{text!r} is not an event such as 'ed50 < 10', with one bound.")
        return cls(match[1], match[2], parse_number(match[3]))

    def happens(self, values: np.ndarray) -> np.ndarray:
        return OPERATORS[self.comparison](values, self.bound)


@dataclass(frozen=True)
class Condition:
    """One part of a rule. For `P`, the event is what `P` is the probability of."""

    statistic: str
    test: Event
    event: Event | None = None

    @property
    def quantity(self) -> str:
        return self.test.quantity

    def label(self, name: str) -> str:
        inside = f"{name} {self.event.comparison} {self.event.bound:g}" if self.event else name
        return f"{self.statistic}({inside})"

    def measure(self, draws: np.ndarray, error: Error) -> tuple[np.ndarray, np.ndarray]:
        """The statistic, and whether the condition holds, fails or is too close to call."""
        series, threshold = draws, self.test.bound
        if self.event:
            series = self.event.happens(draws).astype(float)
        value = series.mean((-2, -1))
        if self.statistic == "median":  # it passes a bound when half of the draws do
            series, threshold = self.test.happens(draws).astype(float), 0.5
            value = np.quantile(draws, 0.5, axis=(-2, -1), method="lower")
        with np.errstate(invalid="ignore"):
            close = np.abs(series.mean((-2, -1)) - threshold) < CLEAR * error(series)
        return value, np.where(close, TOO_CLOSE, np.where(self.test.happens(value), HOLDS, FAILS))


def _plain(text: str) -> str:
    if len(text) > MAX_LENGTH:
        raise InputError(f"A rule has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    return " ".join(text.replace("≥", ">=").replace("≤", "<=").replace("−", "-").split())


def parse_rule(text: str) -> list[Condition]:
    rest, conditions = _plain(text), list[Condition]()
    while rest or not conditions:
        if match := SUMMARY.match(rest):
            conditions.append(Condition(match[1].lower(), Event(match[2], match[3], parse_number(match[4]))))
        elif match := PROBABILITY.match(rest):
            if not 0 <= float(match[5]) <= 1:
                raise InputError(f"In the rule {text!r}, {match[5]} is not a probability between 0 and 1.")
            event = Event(match[1], match[2], parse_number(match[3]))
            conditions.append(Condition("P", Event(match[1], match[4], float(match[5])), event))
        if not match or re.search(r"\)\s*[<>].*\bor\b", match[0], re.IGNORECASE):
            raise InputError(
                f"The rule {text!r} cannot be read. Write mean(q) >= x, median(q) < x or P(q < x) >= y, "
                "with any of <, <=, > and >=, and join rules with 'and'."
            )
        rest = rest[match.end() :]
    return conditions


@dataclass(frozen=True)
class Call:
    """What a rule says of one subject. `value` is the first statistic of the go rule."""

    decision: str
    value: float | None
    reason: str | None = None
    statistic: str = ""

    @property
    def too_close(self) -> bool:
        return self.reason == CASES["too close"][1]

    def undecided(self, reason: str) -> Self:
        return replace(self, decision="undecided", reason=reason)


CASES: dict[str, tuple[str, str | None]] = {
    "harm": ("no-go", "The largest effect within the doses is clearly in the wrong direction."),
    "both": ("undecided", "The go rule and the stop rule both hold, so they contradict each other here."),
    "stop": ("no-go", None),
    "direction": (
        "undecided",
        "The rule on potency holds, but the data do not show that the compound helps: an inactive "
        "compound can seem potent too.",
    ),
    "go": ("go", None),
    "consider": ("consider", None),
    "too close": ("undecided", "A statistic lies too close to its threshold for the simulation to tell its side."),
}


class Decision(Settings):
    """When to go, and optionally when to stop. `better` is the direction in which the response improves."""

    go: str = DEFAULT_RULE
    stop: str | None = None
    better: Literal["higher", "lower"] | None = None

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        self.conditions()
        return self

    def conditions(self) -> list[Condition]:
        return parse_rule(self.go) + ([] if self.stop is None else parse_rule(self.stop))

    def subjects(self, outline: Outline) -> dict[str, dict[str, str]]:
        """What is decided on, each with the quantity that every name in the rules stands for."""
        names = {condition.quantity for condition in self.conditions()}
        each_candidate = "p" in names and bool(outline.candidates)
        if "p" in names and not each_candidate and "p" not in outline.scales:
            raise InputError("The go rule is on `p`, a candidate's probability, but there is no candidate.")
        named = names - {"p"} if each_candidate else names
        fixed = {name: outline.aliases.get(name, name) for name in named}
        fixed |= {
            name: find(name, outline.scales, "quantity in a rule:")
            for name in named
            if fixed[name] not in outline.scales
        }
        if each_candidate:
            return {name: fixed | {"p": f"p[{name}]"} for name in outline.candidates}
        return {"compound": fixed}

    def quantities(self, outline: Outline) -> list[str]:
        """The quantities that the decision reads. Refuses rules that do not fit the outline."""
        names = sorted({name for subject in self.subjects(outline).values() for name in subject.values()})
        if self.better is None and (potency := set(names) & set(outline.potencies)):
            raise InputError(
                f"The rule names {min(potency)}, but a harmful compound can be potent too. Say which way the "
                "response improves: `better` (--better) is 'higher' or 'lower'."
            )
        if self.better and not outline.benefit:
            raise InputError("`better` belongs to a dose-response model. Leave it out.")
        if self.better and outline.target_direction not in (None, self.better):
            raise InputError(
                f"`target_effect` asks for a {outline.target_direction} response, but {self.better} is better. "
                "An effect is the response less placebo's, so a fall is negative."
            )
        return list(dict.fromkeys([*names, *self._benefits(outline, names)]))

    def _benefits(self, outline: Outline, names: Iterable[str]) -> list[str]:
        """The quantities whose sign must show that the compound helps: each potency has its own."""
        own = [outline.potencies[name] for name in names if name in outline.potencies]
        return (own or [outline.benefit]) if self.better and outline.benefit else []

    def cases(self, outline: Outline, draws: Quantities, error: Error) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each subject, its position in `CASES` and the go rule's first statistic."""
        sure = Condition("P", Event("gain", ">=", SURE_OF_DIRECTION), Event("gain", ">", 0))
        cases, go_rule = {}, parse_rule(self.go)
        for subject, names in self.subjects(outline).items():
            measured = [each.measure(draws[names[each.quantity]], error) for each in self.conditions()]
            signs = [sign for _, sign in measured]
            go = np.min(signs[: len(go_rule)], axis=0)
            stop = np.min(signs[len(go_rule) :], axis=0) if self.stop else -go
            benefit, harms = np.array(HOLDS), np.array(FAILS)
            for name in self._benefits(outline, names.values()):
                gain = draws[name] * (1 if self.better == "higher" else -1)
                harms = np.maximum(harms, sure.measure(-gain, error)[1])
                if set(names.values()) & set(outline.potencies):
                    benefit = np.minimum(benefit, sure.measure(gain, error)[1])
            only_go, not_harm = (go == HOLDS) & (stop == FAILS), harms == FAILS
            when = {
                "harm": harms == HOLDS,
                "both": (go == HOLDS) & (stop == HOLDS),
                "stop": (go == FAILS) & (stop == HOLDS),
                "direction": only_go & not_harm & (benefit == FAILS),
                "go": only_go & not_harm & (benefit == HOLDS),
                "consider": (go == FAILS) & (stop == FAILS) & not_harm,
                "too close": np.ones_like(go, bool),
            }
            first_that_holds = np.argmax(np.broadcast_arrays(*(when[case] for case in CASES)), axis=0)
            cases[subject] = first_that_holds, measured[0][0]
        return cases

    def decide(self, outline: Outline, draws: Quantities, error: Error) -> dict[str, Call]:
        first, outcomes = self.conditions()[0], list(CASES.values())
        cases, label = self.cases(outline, draws, error), first.label(first.quantity)
        return {
            name: Call(outcomes[at][0], float(value), outcomes[at][1], label) for name, (at, value) in cases.items()
        }


def as_decision(given: object, has_candidates: bool) -> Decision | None:
    """A `Decision`, its keys or its go rule alone. Candidates have a default."""
    if given is None or isinstance(given, Decision):
        return given or (Decision() if has_candidates else None)
    if not isinstance(given, str | Mapping):
        raise InputError(f"`decision` must be a rule such as {DEFAULT_RULE!r} or a Decision, not {given!r}.")
    return Decision(go=given) if isinstance(given, str) else Decision(**given)


def probability_from_interval(event: str, median: float, lower: float, upper: float, positive: bool = True) -> float:
    """The probability of an event such as "ed50 < 6" from a reported median and 95% interval alone.

    It takes the posterior to be lognormal, or normal if not `positive`, and refuses figures that are not.
    """
    if positive and lower <= 0:
        raise InputError(f"A lognormal posterior cannot reach {lower:g}. For a normal one, give `positive=False`.")
    asked, posterior = Event.parse(event), Range(lower, upper, median).prior(positive)
    below = float(posterior.distribution().cdf(asked.bound))
    return below if "<" in asked.comparison else 1 - below

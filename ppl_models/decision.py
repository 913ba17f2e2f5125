"""What a go rule and a stop rule make of a posterior."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from ppl_models.core import NUMBER, InputError, Outline, Settings
from ppl_models.core.priors import Range
from ppl_models.language import events, rules
from ppl_models.language.events import Expression, Name, Operation
from ppl_models.language.rules import FAILS, HOLDS, Condition, Error, parse_rule

DEFAULT_RULE = "mean(p) >= 0.5"
SURE_OF_DIRECTION = Condition("P", "gain > 0", ">=", 0.975)

Quantities = Mapping[str, np.ndarray]  # each of shape (..., chain, draw)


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
    "undefined": (
        "undecided",
        "A statistic does not exist: some draws give it no value, or it is the mean of a ratio whose denominator may "
        "be zero. For a ratio, use a median or a probability.",
    ),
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
        texts = [self.go] if self.stop is None else [self.go, self.stop]
        return [condition for text in texts for condition in rules.conditions(parse_rule(text))]

    def mentioned(self) -> list[str]:
        return [name for condition in self.conditions() for name in events.mentioned(condition.inside)]

    def _expressions(self, outline: Outline) -> dict[Condition, Expression]:
        known = dict.fromkeys([*outline.scales, *outline.aliases, *(["p"] if "p" in self.mentioned() else [])])
        return {condition: condition.expression(known) for condition in self.conditions()}

    def subjects(self, outline: Outline) -> dict[str, dict[str, str]]:
        """What is decided on, each with the quantity that every name in the rules stands for."""
        names = [name for each in self._expressions(outline).values() for name in events.names(each)]
        fixed = {name: outline.aliases.get(name, name) for name in names}
        if "p" in names and outline.candidates:
            return {name: fixed | {"p": f"p[{name}]"} for name in outline.candidates}
        if "p" in names and "p" not in outline.scales:
            raise InputError("The go rule is on `p`, a candidate's probability, but there is no candidate.")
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
        cases, expressions, go_rule = {}, self._expressions(outline), parse_rule(self.go)
        for subject, names in self.subjects(outline).items():
            named = {name: draws[quantity] for name, quantity in names.items()}
            values, signs = {}, {}
            for condition, expression in expressions.items():
                values[condition], signs[condition] = condition.measure(expression, named.__getitem__, error)
            go = rules.outcome(go_rule, signs.__getitem__)
            stop = rules.outcome(parse_rule(self.stop), signs.__getitem__) if self.stop else -go
            benefit, harms = np.array(HOLDS), np.array(FAILS)
            for name in self._benefits(outline, names.values()):
                gain = draws[name] * (1 if self.better == "higher" else -1)
                harms = np.maximum(harms, _is_surely_positive(-gain, error))
                if set(names.values()) & set(outline.potencies):
                    benefit = np.minimum(benefit, _is_surely_positive(gain, error))
            only_go, not_harm = (go == HOLDS) & (stop == FAILS), harms == FAILS
            when = {
                "harm": harms == HOLDS,
                "both": (go == HOLDS) & (stop == HOLDS),
                "stop": (go == FAILS) & (stop == HOLDS),
                "direction": only_go & not_harm & (benefit == FAILS),
                "go": only_go & not_harm & (benefit == HOLDS),
                "consider": (go == FAILS) & (stop == FAILS) & not_harm,
                "undefined": np.isnan(list(values.values())).any(0),
                "too close": np.ones_like(go, bool),
            }
            first_that_holds = np.argmax(np.broadcast_arrays(*(when[case] for case in CASES)), axis=0)
            cases[subject] = first_that_holds, next(iter(values.values()))
        return cases

    def decide(self, outline: Outline, draws: Quantities, error: Error) -> dict[str, Call]:
        first, outcomes = self.conditions()[0], list(CASES.values())
        cases, label = self.cases(outline, draws, error), first.label
        return {
            name: Call(outcomes[at][0], float(value), outcomes[at][1], label) for name, (at, value) in cases.items()
        }


def _is_surely_positive(gain: np.ndarray, error: Error) -> np.ndarray:
    return SURE_OF_DIRECTION.measure(Operation(">", Name("gain"), 0.0), lambda _: gain, error)[1]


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
    asked = events.one_bound(events.plain(event))
    if not asked or re.match(rf"{NUMBER}\s*[<>]", asked[0]) or re.search(r"[<>].*\b(and|or)\b", asked[0]):
        raise InputError(f"{event!r} is not an event such as 'ed50 < 10', with one bound.")
    _, comparison, bound = asked
    below = float(Range(lower, upper, median).prior(positive).distribution().cdf(bound))
    return below if "<" in comparison else 1 - below

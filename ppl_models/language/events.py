"""Expressions of quantities, such as `effect[75] - effect[25]`, and events that compare them."""

import operator
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ppl_models.core import NUMBER, InputError
from ppl_models.core.prior_text import parse_number
from ppl_models.data.columns import find, fold

COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
LOGIC = {"and": np.minimum, "or": np.maximum}
UNDEFINED = 0.5  # between false and true, so that `and` and `or` may still settle an event

COMPARISON = rf"\s*(<=|>=|<|>)\s*({NUMBER})\s*"
NAME = r"[^\W\d][\w.]*(?:\[[^\]]*\])?"
SYMBOL = r"<=|>=|[-+*/()<>]|(?:and|or)\b"
PLACEBO = r"effect\[0+(\.0*)?\]"
MAX_LENGTH, MAX_TOKENS = 2_000, 200


@dataclass(frozen=True)
class Operation:
    symbol: str
    left: Expression
    right: Expression


@dataclass(frozen=True)
class Name:
    text: str


Expression = Operation | Name | float
Lookup = Callable[[str], np.ndarray]  # a quantity's draws


def plain(text: object) -> str:
    if not isinstance(text, str):
        raise InputError(f"An event or a rule is a text, such as 'ed50 < 10', not {text!r}.")
    if len(text) > MAX_LENGTH:
        raise InputError(f"A rule has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    return " ".join(text.translate(str.maketrans({"≥": ">=", "≤": "<=", "−": "-", "×": "*"})).split())


def one_bound(text: str) -> tuple[str, str, float] | None:
    """The parts of `something < number`."""
    match = re.fullmatch(rf"(.+?){COMPARISON}", text)
    return (match[1], match[2], parse_number(match[3])) if match else None


def mentioned(text: str) -> list[str]:
    """All that may be a name, so that a model can compute what it does not report unasked."""
    whole = bounded[0] if (bounded := one_bound(text)) else text
    return [whole, *re.findall(r"`([^`]*)`", text), *re.findall(NAME, text)]


def parse(text: str, known: Collection[str], event: bool, what: str = "quantity") -> Expression:
    """An event, or else an amount. A known name may hold any characters."""
    bounded = one_bound(text) if event else None
    if fold(whole := bounded[0] if bounded else text) in map(fold, known) and bool(bounded) == event:
        name = Name(find(whole, known, what))
        return Operation(bounded[1], name, bounded[2]) if bounded else name
    reader = _Reader(text, list(_tokens(text, known, what)))
    found = reader.joined("or")
    if reader.tokens or is_event(found) != event:
        need = "an event such as 'effect[75] - effect[25] > 0.1'" if event else "an amount such as 'emax / ed50'"
        raise InputError(f"{text!r} is not {need}.")
    if not names(found):
        raise InputError(f"{text!r} names no quantity that can vary.")
    return found


def _tokens(text: str, known: Collection[str], what: str) -> Iterator[str | Name | float]:
    """At each place the longest known name comes first, since it may look like arithmetic, as `CD4/CD8` does."""
    present = [name for name in known if fold(name).replace(" ", "") in fold(text).replace(" ", "")]
    present = [name for name in present if not re.fullmatch(f"{NUMBER}|and|or", name)]
    present = [name for name in present if not (" - " in name and _has_known_parts(name, known))]
    patterns = {name: re.escape(name).replace(r"\ ", " ?") for name in sorted(present, key=len, reverse=True)}
    while text := text.lstrip():
        matches = {name: re.match(rf"{each}(?!(?<=\w)[\w.\[])", text, re.IGNORECASE) for name, each in patterns.items()}
        name = next((name for name, match in matches.items() if match), None)
        if name and (match := matches[name]):
            if _has_known_parts(name, known):
                raise InputError(f"{name} may be one name or arithmetic. Write `{name}`, or else add spaces.")
            yield Name(match[0] if match[0] in known else name)
        elif match := re.match(SYMBOL, text, re.IGNORECASE):
            yield match[0].lower()
        elif match := re.match(NUMBER, text):
            yield parse_number(match[0])
        elif (match := re.match(PLACEBO, text)) and any(name.startswith("effect[") for name in known):
            yield 0.0
        elif match := re.match(rf"`([^`]*)`|{NAME}", text):
            yield Name(find(match[1] or match[0], known, what))
        else:
            raise InputError(f"{text!r} cannot be read. Use quantities, numbers, + - * /, < <= > >=, and, or, ( ).")
        text = text[match.end() :]


def _has_known_parts(name: str, known: Collection[str]) -> bool:
    parts = re.split(r"\s*[-+*/](?![^\[]*\])\s*", name)
    return len(parts) > 1 and all(part in known for part in parts)


class _Reader:
    """Recursive descent, from the operator that binds least to the one that binds most."""

    def __init__(self, text: str, tokens: list[str | Name | float]) -> None:
        if len(tokens) > MAX_TOKENS:
            raise InputError(f"An event has {len(tokens):,} names, numbers and signs; the limit is {MAX_TOKENS}.")
        self.text, self.tokens = text, tokens

    def take(self, symbols: Collection[str]) -> str | None:
        return str(self.tokens.pop(0)) if self.tokens and self.tokens[0] in symbols else None

    def operation(self, symbol: str, left: Expression, right: Expression) -> Operation:
        if not is_event(left) == is_event(right) == (symbol in LOGIC):
            sides = "comparisons" if symbol in LOGIC else "amounts"
            raise InputError(f"{self.text!r} cannot be read: {symbol!r} stands between two {sides}.")
        return Operation(symbol, left, right)

    def chain(self, symbols: Collection[str], part: Callable[[], Expression]) -> Expression:
        found = part()
        while symbol := self.take(symbols):
            found = self.operation(symbol, found, part())
        return found

    def joined(self, word: str) -> Expression:
        return self.chain([word], self.comparison if word == "and" else lambda: self.joined("and"))

    def comparison(self) -> Expression:
        left = self.sum()
        if not (symbol := self.take(COMPARISONS)):
            return left
        found = self.operation(symbol, left, middle := self.sum())
        if symbol := self.take([symbol[0], f"{symbol[0]}="]):  # 2 < ed50 < 10
            return Operation("and", found, self.operation(symbol, middle, self.sum()))
        return found

    def sum(self) -> Expression:
        return self.chain(["+", "-"], lambda: self.chain(["*", "/"], self.atom))

    def atom(self) -> Expression:
        if sign := self.take(["+", "-"]):
            return self.operation(sign, 0.0, self.atom())
        if self.take(["("]):
            found = self.joined("or")
            if self.take([")"]):
                return found
        elif self.tokens and not isinstance(token := self.tokens.pop(0), str):
            return token
        raise InputError(f"{self.text!r} cannot be read: a quantity, a number or a bracket is missing.")


def is_event(expression: Expression) -> bool:
    return isinstance(expression, Operation) and expression.symbol not in ARITHMETIC


def names(expression: Expression) -> list[str]:
    if isinstance(expression, Operation):
        return [*names(expression.left), *names(expression.right)]
    return [expression.text] if isinstance(expression, Name) else []


def evaluate(expression: Expression, lookup: Lookup) -> np.ndarray:
    """For each draw. An event is 1 or 0. Either is NaN where it is undefined, as infinity less infinity is."""
    with np.errstate(all="ignore"):
        values = _values(expression, lookup)
    return np.where(values == UNDEFINED, np.nan, values) if is_event(expression) else values


def _values(expression: Expression, lookup: Lookup) -> np.ndarray:
    if not isinstance(expression, Operation):
        return lookup(expression.text) if isinstance(expression, Name) else np.array(expression)
    left, right = _values(expression.left, lookup), _values(expression.right, lookup)
    if compare := COMPARISONS.get(expression.symbol):
        return np.where(np.isnan(left) | np.isnan(right), UNDEFINED, compare(left, right))
    operations: Mapping[str, np.ufunc] = {**ARITHMETIC, **LOGIC}
    return operations[expression.symbol](left, right)


def has_mean(expression: Expression, lookup: Lookup) -> np.ndarray:
    """A ratio has none if its denominator takes either sign. Draws are (..., chain, draw)."""
    if not isinstance(expression, Operation):
        return np.array(True)
    found = has_mean(expression.left, lookup) & has_mean(expression.right, lookup)
    if expression.symbol == "/" and names(expression.right):
        below = evaluate(expression.right, lookup)
        return found & ((below > 0).all((-2, -1)) | (below < 0).all((-2, -1)))
    return found

"""What the package raises and warns."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral
from typing import cast


class InputError(ValueError):
    """The data or the settings cannot be used. The message names the cause."""


class UntrustedFitWarning(UserWarning):
    """A fit failed its diagnostics."""


class ExtrapolationWarning(UserWarning):
    """An answer is for a dose that the data do not cover."""


class MisfitWarning(UserWarning):
    """An answer comes from a model that fails a predictive check."""


def unknown(what: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that is not among the known ones, with the nearest as a suggestion."""
    names = [str(each) for each in known]
    folded = {each.casefold(): each for each in names}
    nearest = get_close_matches(str(name).casefold(), folded, n=1)
    hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
    return InputError(f"Unknown {what} {name!r}.{hint} Known: {listed(map(repr, names), 15) or 'none'}.")


def described(error: Exception) -> str:
    """What an engine raised, without the table of shapes that Pyro appends."""
    message = " ".join(str(error).partition("Trace Shapes:")[0].split())
    return message if isinstance(error, InputError) else f"{type(error).__name__}: {message}"


def listed(items: Iterable[object], most: int = 8) -> str:
    """Items joined by commas, cut short when there are many."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def require_probability(name: str, value: float) -> None:
    if not 0 < value < 1:
        raise InputError(f"{name} must lie between 0 and 1, not {value!r}.")


def whole_number(name: str, value: object, least: int, most: int) -> int:
    """An integer argument, checked against its limits."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not (whole and least <= (number := int(cast(float, value))) <= most):
        raise InputError(f"{name} must be a whole number from {least:,} to {most:,}, not {value!r}.")
    return number

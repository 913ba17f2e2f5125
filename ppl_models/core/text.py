"""Numbers and names as people read them."""

import math
from collections.abc import Iterable


def number(value: float | None, spread: float | None = None, digits: int = 3) -> str:
    """Significant digits, and more where they are needed to show a spread that is small beside the value."""
    if value is None or value != value:
        return "–"
    if not math.isfinite(value) or value == 0:
        return f"{value:g}"
    if spread and 0 < spread < abs(value):
        digits = min(max(digits, math.floor(math.log10(abs(value))) - math.floor(math.log10(spread)) + 2), 15)
    magnitude = math.floor(math.log10(abs(float(f"{value:.{digits}g}"))))
    if -5 < magnitude < max(digits, 5):
        return f"{value:.{max(digits - 1 - magnitude, 0)}f}"
    return f"{value:.{digits - 1}e}"


def percent(share: float) -> str:
    """A share that is never rounded to none or all."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}" if 0 < min(share, 1 - share) < 0.1 else f"{share:.0%}"


def printable(text: object) -> str:
    """Text that cannot move the cursor or recolour a terminal."""
    plain = str(text).replace("\u00a0", " ")
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in plain)


def in_words(items: Iterable[object]) -> str:
    """a, b and c."""
    *most, last = map(str, items)
    return f"{', '.join(most)} and {last}" if most else last

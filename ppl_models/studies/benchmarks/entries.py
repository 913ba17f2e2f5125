"""What a benchmark compares: engines, each perhaps at several budgets."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ppl_models.core import InputError, whole_number
from ppl_models.engines import DEFAULT_ENGINES, Chosen, Guide, Method, engine_named
from ppl_models.engines.engine import Engine


class Budget:
    """An engine with fixed `draws`, or with other options of its own, such as `steps`.

    For a built-in engine, the text "pyro-svi@steps=100" says the same.
    """

    def __init__(self, engine: Chosen, **options: float) -> None:
        self.engine, self.options = engine, options


@dataclass(frozen=True)
class Entry:
    engine: Engine
    options: Mapping[str, float]

    @property
    def label(self) -> str:
        return "@".join([self.engine.name, *(f"{name}={value}" for name, value in self.options.items())])


def entries_of(engines: object) -> list[Entry]:
    """Checked, and without repeats."""
    given = [engine.name for engine in DEFAULT_ENGINES] if engines is None else engines
    given = given.split(",") if isinstance(given, str) else given
    given = [given] if isinstance(given, Guide | Method | Budget) else given
    if not isinstance(given, Collection) or not given:
        raise InputError(f"`engines` must list at least one engine, not be {engines!r}.")
    found: dict[str, Entry] = {}
    for entry in map(_entry, given):
        if found.setdefault(entry.label, entry).engine.settings != entry.engine.settings:
            raise InputError(f"Two of the engines are named {entry.label!r}.")
    return list(found.values())


def _entry(given: object) -> Entry:
    chosen = given.engine if isinstance(given, Budget) else given
    options: dict[str, float | str] = dict(given.options) if isinstance(given, Budget) else {}
    if isinstance(chosen, str):
        chosen, *stated = (part.strip() for part in chosen.split("@"))
        for name, _, value in (each.partition("=") for each in stated):
            if name.strip() in options:
                raise InputError(f"A budget of {chosen} states {name.strip()!r} twice.")
            options[name.strip()] = value
    engine = engine_named(chosen)
    engine.require_installed()
    numbers = {name: _number(name, options[name]) for name in sorted(options)}
    if "draws" in numbers:
        whole_number("draws", numbers["draws"], 16, 10**8)
    if engine.is_method and numbers.keys() - {"draws"}:
        raise InputError(
            f"A Method's budget is its `draws`. For another setting of {engine.name}, make another Method."
        )
    engine.require_options(numbers.keys() - {"draws"})
    return Entry(engine, numbers)


def _number(name: str, value: float | str) -> float:
    try:
        number = float(value)
    except TypeError, ValueError:
        raise InputError(f"A budget's {name!r} must be a number, as in pyro-svi@steps=100, not {value!r}.") from None
    return int(number) if number.is_integer() else number

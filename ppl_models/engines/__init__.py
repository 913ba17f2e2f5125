"""The engines by name. An engine is one file here, and one line below. Its file loads when it is first used."""

from collections.abc import Collection

from ppl_models.core import InputError, unknown
from ppl_models.engines.engine import Engine, in_file

DEFAULT_ENGINES = (
    METROPOLIS := Engine("torch-metropolis", in_file("torch_metropolis")),
    NUTS := Engine("pymc-nuts", in_file("pymc_nuts"), backend="pymc"),
    Engine("torch-vi", in_file("torch_vi"), family="full-rank"),
    Engine("pyro-svi", in_file("pyro_svi"), family="full-rank", backend="pyro"),
    Engine("torch-vi:mean-field", in_file("torch_vi"), "mean-field", settings={"mean_field": True}),
    Engine("pyro-svi:mean-field", in_file("pyro_svi"), "mean-field", "pyro", settings={"mean_field": True}),
)
FURTHER_ENGINES = [
    Engine("torch-metropolis:random-walk", in_file("torch_metropolis"), settings={"jumps": 0}),
]
ENGINES = {engine.name: engine for engine in (*DEFAULT_ENGINES, *FURTHER_ENGINES)}
YARDSTICKS = METROPOLIS, NUTS


def yardsticks_for(backends: Collection[str]) -> list[Engine]:
    """In the order in which they are tried. A model that is written in PyMC alone starts with PyMC's sampler."""
    in_order = (METROPOLIS, NUTS) if "pyro" in backends else (NUTS, METROPOLIS)
    return [engine for engine in in_order if engine.backend in backends]


def engine_named(name: object) -> Engine:
    if not isinstance(name, str) or name not in ENGINES:
        raise unknown("engine", name, ENGINES)
    return ENGINES[name]


def engines_named(names: object) -> list[Engine]:
    """A list of names, or names joined by commas, checked and without repeats."""
    names = [name.strip() for name in names.split(",")] if isinstance(names, str) else names
    if not isinstance(names, Collection) or not names:
        raise InputError(f"`engines` must list at least one engine, not be {names!r}.")
    return list(dict.fromkeys(map(engine_named, names)))

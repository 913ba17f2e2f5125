"""The engines by name. An engine is one file here, and one line below. Its file loads when it is first used."""

from collections.abc import Collection

from ppl_models.core import InputError, unknown
from ppl_models.engines.engine import Engine, in_file
from ppl_models.engines.own import Guide, Method

DEFAULT_ENGINES = (
    METROPOLIS := Engine("torch-metropolis", in_file("torch_metropolis")),
    NUTS := Engine("pymc-nuts", in_file("pymc_nuts"), backend="pymc"),
    Engine("torch-vi", in_file("torch_vi"), family="full-rank"),
    Engine("pyro-svi", in_file("pyro_svi"), family="full-rank", backend="pyro"),
    Engine("torch-vi:mean-field", in_file("torch_vi"), "mean-field", settings={"mean_field": True}),
    Engine("pyro-svi:mean-field", in_file("pyro_svi"), "mean-field", "pyro", settings={"mean_field": True}),
)
FURTHER_ENGINES = [
    HMC := Engine("torch-hmc", in_file("torch_hmc")),
    Engine("torch-metropolis:random-walk", in_file("torch_metropolis"), settings={"jumps": 0}),
    Engine("laplace", in_file("laplace"), family="Laplace"),
    Engine("pyro-svi:low-rank", in_file("pyro_svi"), "low-rank", "pyro", settings={"rank": "auto"}),
    Engine("pyro-svi:flow", in_file("pyro_flow"), "flow", "pyro"),
    Engine("pymc-advi", in_file("pymc_advi"), "PyMC's full-rank", "pymc"),
    Engine("pymc-advi:mean-field", in_file("pymc_advi"), "PyMC's mean-field", "pymc", settings={"mean_field": True}),
    Engine("pymc-pathfinder", in_file("pymc_pathfinder"), "Pathfinder", "pymc", extra=("pathfinder", "pymc_extras")),
]
ENGINES = {engine.name: engine for engine in (*DEFAULT_ENGINES, *FURTHER_ENGINES)}
YARDSTICKS = METROPOLIS, HMC, NUTS
Chosen = str | Guide | Method


def yardsticks_for(backends: Collection[str]) -> list[Engine]:
    """In the order in which they are tried. A model that is written in PyMC alone starts with PyMC's sampler."""
    in_order = YARDSTICKS if "pyro" in backends else (NUTS, METROPOLIS, HMC)
    return [engine for engine in in_order if engine.backend in backends]


def engine_named(name: object) -> Engine:
    if isinstance(name, Guide | Method):
        if name.name in (*ENGINES, "reference"):
            raise InputError(f"The name {name.name!r} is taken. Give your {type(name).__name__} another.")
        return name.engine()
    if callable(name):
        raise InputError("A function is no engine. Give it a name, with `ppl.Method` or `ppl.Guide`.")
    if not isinstance(name, str) or name not in ENGINES:
        raise unknown("engine", name, ENGINES)
    return ENGINES[name]


def engines_named(names: object) -> list[Engine]:
    """A list of names, or names joined by commas, checked and without repeats."""
    names = [name.strip() for name in names.split(",")] if isinstance(names, str) else names
    names = [names] if isinstance(names, Guide | Method) else names
    if not isinstance(names, Collection) or not names:
        raise InputError(f"`engines` must list at least one engine, not be {names!r}.")
    found: dict[str, Engine] = {}
    for engine in map(engine_named, names):
        if found.setdefault(engine.name, engine).settings != engine.settings:
            raise InputError(f"Two of the engines are named {engine.name!r}.")
    return list(found.values())

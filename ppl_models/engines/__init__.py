"""The engines by name. Each module is imported when it is first used."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl_models.core.errors import InputError, unknown

if TYPE_CHECKING:
    from ppl_models.core.draws import Draws
    from ppl_models.core.problem import Problem

# Takes about this many draws of each data set. A second call gives a new, complete set.
Source = Callable[[int], "Draws"]


@dataclass(frozen=True)
class Engine:
    name: str
    backend: str
    module: str
    sampler: bool
    settings: dict[str, Any] = field(default_factory=dict)

    def require(self, problem: Problem) -> None:
        if self.backend not in problem.backends:
            raise InputError(f"{self.name} needs a declaration of the model that was not given.")

    def require_device(self, device: str) -> None:
        import torch

        found = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
        found += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
        if device not in found:
            raise InputError(f"The device {device!r} is not available. Torch finds {', '.join(map(repr, found))}.")
        if device != "cpu" and self.backend != "torch":
            raise InputError(f"{self.name} runs on the CPU only.")

    def start(
        self,
        problem: Problem,
        seed: Any,
        aids: Mapping[str, Any] | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> Source:
        """Do what is needed only once, such as compiling or optimising.

        `options` are the user's. `aids` are ours, and fill the engine's keyword-only arguments.
        """
        self.require(problem)
        start = import_module(f"ppl_models.engines.{self.module}").start
        arguments = list(inspect.signature(start).parameters.values())[2:]
        known = [each.name for each in arguments if each.kind != each.KEYWORD_ONLY]
        for option in options or ():
            if option not in known:
                raise unknown(f"option of {self.name}:", option, known)
        random = np.random.default_rng([*np.ravel(seed), *self.name.encode()])
        return start(problem, random, **{**self.settings, **(options or {}), **(aids or {})})


ENGINES = {
    engine.name: engine
    for engine in (
        Engine("torch-metropolis", "torch", "torch_metropolis", sampler=True),
        Engine("pymc-nuts", "pymc", "pymc_nuts", sampler=True),
        Engine("torch-vi", "torch", "torch_vi", sampler=False),
        Engine("pyro-svi", "pyro", "pyro_svi", sampler=False),
        Engine("torch-vi:mean-field", "torch", "torch_vi", sampler=False, settings={"mean_field": True}),
        Engine("pyro-svi:mean-field", "pyro", "pyro_svi", sampler=False, settings={"mean_field": True}),
        Engine("torch-metropolis:random-walk", "torch", "torch_metropolis", sampler=True, settings={"jumps": 0}),
    )
}
DEFAULT_ENGINES = tuple(ENGINES)[:6]
YARDSTICKS = ("torch-metropolis", "pymc-nuts")


def yardsticks_for(problem: Problem) -> list[str]:
    """In the order in which they are tried. A model that is written in PyMC alone starts with PyMC's sampler."""
    names = YARDSTICKS if "pyro" in problem.backends else YARDSTICKS[::-1]
    return [name for name in names if ENGINES[name].backend in problem.backends]


def engine_named(name: str) -> Engine:
    if not isinstance(name, str) or name not in ENGINES:
        raise unknown("engine", name, ENGINES)
    return ENGINES[name]


def engines_named(names: str | Any) -> list[str]:
    """A list of engines, or their names joined by commas, checked and without repeats."""
    names = [name.strip() for name in names.split(",")] if isinstance(names, str) else names
    if not isinstance(names, Collection) or not names:
        raise InputError(f"`engines` must list at least one engine, not be {names!r}.")
    return list(dict.fromkeys(engine_named(name).name for name in names))

"""What an engine is given, and what it returns: chains, an approximation, or bare draws."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from ppl_models.core import InputError, Record, unknown
from ppl_models.problem import Problem

if TYPE_CHECKING:
    from torch import Tensor

    from ppl_models.numerics.modes import Laplace, SharedSearch


@dataclass(frozen=True, eq=False)
class Chains:
    """Each tensor leads with the data set."""

    values: Tensor  # (dataset, parameter, chain, draw)
    acceptance: Tensor
    diverging: Tensor | None = None  # (dataset, chain, draw)
    settings: Mapping[str, float] = field(default_factory=dict)

    def record(self) -> Record:
        """Of the first data set."""
        diverging = None if self.diverging is None else _first(self.diverging)
        return Record(_first(self.values), {"acceptance": self.acceptance[0].item()}, self.settings, diverging)


@dataclass(frozen=True, eq=False)
class Approximation:
    """Independent draws, laid out as chains are, with what is needed to judge them."""

    values: Tensor
    converged: Tensor
    elbo: Tensor
    log_ratios: Tensor  # log p - log q at the first draws
    elbo_trace: Sequence[float] = ()  # of the first data set
    settings: Mapping[str, float] = field(default_factory=dict)

    def record(self) -> Record:
        found = {"converged": self.converged[0].item(), "elbo": self.elbo[0].item()}
        return Record(_first(self.values), found, self.settings, None, _first(self.log_ratios), self.elbo_trace, False)


@dataclass(frozen=True, eq=False)
class BareDraws:
    """Of a method that has no density, or keeps it to itself. Only a comparison can judge them."""

    values: Tensor
    sampler: bool = False
    divergences: int | None = None

    def record(self) -> Record:
        found = {} if self.divergences is None else {"divergences": self.divergences}
        return Record(_first(self.values), found, sampler=self.sampler)


def _first(batch: Tensor) -> np.ndarray:
    return batch[0].detach().cpu().numpy()


Draws = Chains | Approximation | BareDraws
Source = Callable[[int], Draws]  # takes about this many draws of each data set. A second call gives a new set


@dataclass(frozen=True)
class Job:
    """A problem, and what may help with it."""

    problem: Problem
    device: str = "cpu"
    search: SharedSearch | None = None  # for modes, which other engines may have made already
    modes: Laplace | None = None  # to start from, in the coordinates of the problem's plain target
    modes_by_shape: Mapping[str, Laplace] = field(default_factory=dict)  # the same, if it averages shapes
    shown: np.ndarray | None = None  # another sampler's draws (1, parameter, draw), to shape Metropolis's jumps on
    thorough: bool = False  # whether Metropolis is to take pains over its jumps, having failed once
    worker: Executor | None = None  # another process, in which PyMC's model is being compiled
    data: object = None  # in the user's own form, for their own method


@dataclass(frozen=True)
class Engine:
    """Its module has `start(job, random, **options)`, which does what is needed only once and returns a `Source`.

    In the torch backend, it fits all of a batch's data sets at once.
    """

    name: str
    module: Callable[[], ModuleType] = field(compare=False)
    family: str | None = None  # of an approximation; a sampler has none
    backend: str | None = "torch"  # whose declaration it needs
    settings: Mapping[str, object] = field(default_factory=dict, compare=False)
    own: bool = False  # the user's, whose code is in its settings
    extra: tuple[str, str] | None = None  # of ours that it needs, and the package which that installs

    @property
    def sampler(self) -> bool:
        return self.family is None

    @property
    def is_method(self) -> bool:
        """A user's function of the data, which needs no declaration, and may give chains or independent draws."""
        return self.backend is None

    def require(self, problem: Problem) -> None:
        if self.backend and self.backend not in problem.outline.backends:
            raise InputError(f"{self.name} needs a declaration of the model that was not given: `{self.backend}`.")
        self.require_installed()

    def require_installed(self) -> None:
        if self.extra and not find_spec(self.extra[1]):
            raise InputError(f"{self.name} needs {self.extra[1]}. Install ppl-models with its `{self.extra[0]}` extra.")

    def require_options(self, options: Iterable[str]) -> None:
        for option in options:
            _, _, *known = inspect.signature(self.module().start).parameters
            if option not in known:
                raise unknown(f"option of {self.name}:", option, [*known, "device"])

    def start(self, job: Job, seed: Sequence[int], options: Mapping[str, object]) -> Source:
        self.require(job.problem)
        if job.device != "cpu" and self.backend != "torch":
            raise InputError(f"{self.name} runs on the CPU only.")
        self.require_options(options)
        random = np.random.default_rng([*seed, *self.name.encode(errors="replace")])
        return self.module().start(job, random, **{**self.settings, **options})


def in_file(name: str) -> Callable[[], ModuleType]:
    return partial(import_module, f"ppl_models.engines.{name}")

"""Compiling and sampling with nutpie, here or in a process of its own. Only arrays come back."""

import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Hashable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Protocol

import numpy as np

from ppl_models.core import Outline

if TYPE_CHECKING:
    import pymc as pm
    from nutpie.compile_pymc import CompiledPyMCModel

MODELS_KEPT = 8
_compiled: dict[Hashable, "CompiledPyMCModel"] = {}
_density_turn = threading.Lock()  # a compiled function has one set of buffers


class Compilable(Protocol):
    @property
    def outline(self) -> Outline: ...

    def pymc_model(self) -> "pm.Model":
        """The declaration of a single data set."""

    def pymc_inputs(self) -> tuple[Hashable, dict[str, np.ndarray]]:
        """A key shared by problems that one compiled model can serve, and the data that set them apart."""


def _for_key(problem: Compilable, key: Hashable) -> "CompiledPyMCModel":
    """Compiling takes seconds, so a compiled model is kept and given each new data set."""
    if key not in _compiled:
        with warnings.catch_warnings(action="ignore"):  # numba and PyTensor remark on their own speed
            import nutpie

            _compiled[key] = nutpie.compile_pymc_model(problem.pymc_model(), var_names=list(problem.outline.sites))
        if len(_compiled) > MODELS_KEPT:
            del _compiled[next(iter(_compiled))]
    return _compiled[key]


def compile_model(problem: Compilable) -> None:
    _for_key(problem, problem.pymc_inputs()[0])


def compiled_density(problem: Compilable, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log density and its gradient at each row of transformed values. A point that raises has no density."""
    function = _for_key(problem, problem.pymc_inputs()[0]).logp_func
    values, gradients = np.full(len(rows), -np.inf), np.zeros(rows.shape)
    with _density_turn:
        for at, row in enumerate(rows):
            with suppress(ValueError, ArithmeticError, AssertionError):  # NumPy's LinAlgError is a ValueError
                values[at], gradients[at] = function(row)
    return values, gradients


def sample(problem: Compilable, **settings: float) -> tuple[np.ndarray, np.ndarray, float]:
    """The parameters as (parameter, chain, draw), which transitions diverged, and the mean acceptance."""
    key, inputs = problem.pymc_inputs()
    model = _for_key(problem, key).with_data(**inputs)
    with warnings.catch_warnings(action="ignore"):  # later nutpies remark on the name of an option
        import nutpie

        # Left to block, nutpie would answer Ctrl-C with part of a trace, as if nothing had happened.
        options = {"progress_bar": False, "save_warmup": False, "blocking": False}
        sampler = nutpie.sample(model, low_rank_modified_mass_matrix=True, **options, **settings)
        try:
            trace = sampler.wait()
        except KeyboardInterrupt:
            sampler.cancel()
            raise
        except RuntimeError as error:  # without Rust's backtrace
            raise RuntimeError(str(error).partition("\n")[0]) from None
    diverging = trace["sample_stats"]["diverging"].values
    sites = [trace["posterior"][site].values.reshape(*diverging.shape, -1) for site in problem.outline.sites]
    values = np.moveaxis(np.concatenate(sites, axis=-1, dtype=float), -1, 0)[problem.outline.site_order()]
    return values, diverging, float(trace["sample_stats"]["mean_tree_accept"].values.mean())


@contextmanager
def compiling_worker(problem: Compilable) -> Iterator[Executor]:
    """A process that starts compiling at once, so that other engines can run meanwhile."""
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _follow_parent) as worker:
        worker.submit(compile_model, problem)
        process = set(multiprocessing.active_children()) - others
        try:
            yield worker
        finally:
            for each in process:
                each.terminate()


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it does."""

    def watch() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()

"""Compiling and sampling with nutpie, here or in a process of its own. Only arrays come back."""

import multiprocessing
import os
import signal
import threading
import time
import warnings
from collections.abc import Hashable, Iterator, Mapping
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol

import numpy as np

from ppl_models.backends.blas import one_blas_thread
from ppl_models.core import Outline

if TYPE_CHECKING:
    import pymc as pm
    from nutpie.compile_pymc import CompiledPyMCModel
    from xarray import Dataset

MODELS_KEPT = 8
_compiled: dict[Hashable, tuple[CompiledPyMCModel, float]] = {}  # each with the seconds that it took
_compiling = threading.Lock()


class Compilable(Protocol):
    @property
    def outline(self) -> Outline: ...

    def pymc_model(self, plain: bool = False) -> pm.Model:
        """The declaration of a single data set. A `plain` one has no change of variables for a sampler's sake."""

    def pymc_inputs(self) -> tuple[Hashable, dict[str, np.ndarray]]:
        """A key shared by problems that one compiled model can serve, and the data that set them apart."""


def compiled(problem: Compilable) -> CompiledPyMCModel:
    """Compiling takes seconds, so a compiled model is kept and given each new data set."""
    key, inputs = problem.pymc_inputs()
    with _compiling:
        if key not in _compiled:
            with warnings.catch_warnings(action="ignore"):  # numba and PyTensor remark on their own speed
                import nutpie

                began = time.perf_counter()
                model = nutpie.compile_pymc_model(problem.pymc_model(), var_names=list(problem.outline.sites))
                _compiled[key] = model, time.perf_counter() - began
            if len(_compiled) > MODELS_KEPT:
                del _compiled[next(iter(_compiled))]
        return _compiled[key][0].with_data(**inputs)


def seconds_to_compile(problem: Compilable) -> float:
    """What it took, whether now or for an earlier run."""
    compiled(problem)
    return _compiled[problem.pymc_inputs()[0]][1]


def _compile_only(problem: Compilable) -> None:
    compiled(problem)


def sample(problem: Compilable, **settings: float) -> tuple[np.ndarray, np.ndarray, float, int]:
    """The parameters as (parameter, chain, draw), which transitions diverged, the mean acceptance and all the leaps."""
    model = compiled(problem)
    with one_blas_thread():
        import nutpie

        # Left to block, nutpie would answer Ctrl-C with part of a trace, as if nothing had happened.
        options = {"progress_bar": False, "save_warmup": True, "blocking": False}
        sampler = nutpie.sample(model, adaptation="low_rank", **options, **settings)
        try:
            trace = sampler.wait()
        except KeyboardInterrupt:
            sampler.cancel()
            raise
        except RuntimeError as error:  # without Rust's backtrace
            raise RuntimeError(str(error).partition("\n")[0]) from None
    statistics, values = trace["sample_stats"], parameters_of(trace, problem.outline)
    leaps = sum(int(trace[group]["n_steps"].values.sum()) for group in ("warmup_sample_stats", "sample_stats"))
    return values, statistics["diverging"].values, float(statistics["mean_tree_accept"].values.mean()), leaps


def parameters_of(trace: Mapping[str, Dataset], outline: Outline) -> np.ndarray:
    """From ArviZ's groups, as (parameter, chain, draw)."""
    sites = [trace["posterior"][site].values for site in outline.sites]
    joined = np.concatenate([each.reshape(*each.shape[:2], -1) for each in sites], axis=-1, dtype=float)
    return np.moveaxis(joined, -1, 0)[outline.site_order()]


@contextmanager
def compiling_worker(problem: Compilable) -> Iterator[Executor]:
    """A process that starts compiling at once, so that other engines can run meanwhile."""
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _follow_parent) as worker:
        worker.submit(_compile_only, problem)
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

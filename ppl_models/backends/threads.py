"""Using the cores and the device. Torch's own threads gain nothing on small tensors and spin on a busy machine,
so each core gets whole blocks of work instead.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import torch
from torch import Tensor

from ppl_models.core import InputError

Result = TypeVar("Result")
MOST_CORES = 4  # beyond that, threads wait for Python's lock
GLOBAL_STATE = threading.RLock()  # Pyro's, PyMC's and that of torch's tracer, with which threads take turns
_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


def require_device(device: object) -> str:
    found = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
    found += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if str(device) not in found:
        raise InputError(f"The device {str(device)!r} is not available. Torch finds {', '.join(map(repr, found))}.")
    return str(device)


@contextmanager
def one_thread() -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def own_threads(most: int = MOST_CORES) -> Iterator[ThreadPoolExecutor]:
    """A pool with as many threads as torch was allowed, in place of torch's. `in_parallel` uses it."""
    cores = min(torch.get_num_threads(), most)
    with one_thread():
        pool = ThreadPoolExecutor(cores, initializer=torch.set_num_threads, initargs=(1,))
        token = _pool.set(pool if cores > 1 else None)
        try:
            yield pool
        finally:
            _pool.reset(token)
            pool.shutdown(cancel_futures=True)


def in_parallel(function: Callable[[Tensor], Result], blocks: Sequence[Tensor]) -> list[Result]:
    """Without gradients. The pool's own threads see no pool, and so work through their blocks alone."""
    pool = _pool.get() if len(blocks) > 1 else None
    return list((pool.map if pool else map)(torch.inference_mode()(function), blocks))

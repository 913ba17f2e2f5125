"""Using the cores and the device. Torch's own threads gain nothing on small tensors and spin on a busy machine,
so each core gets whole blocks of work instead.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context

import torch

from ppl_models.backends.blas import one_blas_thread
from ppl_models.core import InputError

WORTH_SHARING = 3e-4  # seconds of work, from which threads gain more than it costs to wake them
MOST_CORES = 4  # beyond that, threads wait for Python's lock
GLOBAL_STATE = threading.RLock()  # Pyro's, PyMC's and that of torch's tracer, with which threads take turns


class Pool(ThreadPoolExecutor):
    def __init__(self, cores: int) -> None:
        super().__init__(cores, initializer=torch.set_num_threads, initargs=(1,))
        self.cores = cores


_pool: ContextVar[Pool | None] = ContextVar("pool", default=None)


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
        with one_blas_thread():
            yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def own_threads(most: int = MOST_CORES) -> Iterator[ThreadPoolExecutor]:
    """A pool with as many threads as torch was allowed, in place of torch's. `in_parallel` uses it."""
    pool = Pool(min(torch.get_num_threads(), most))
    with one_thread():
        token = _pool.set(pool if pool.cores > 1 else None)
        try:
            yield pool
        finally:
            _pool.reset(token)
            pool.shutdown(cancel_futures=True)


def cores() -> int:
    """Among which `in_parallel` shares its work."""
    pool = _pool.get()
    return pool.cores if pool else 1


def in_parallel[Block, Result](function: Callable[[Block], Result], blocks: Sequence[Block]) -> list[Result]:
    """Without gradients. The pool's own threads see no pool, and so work through their blocks alone."""
    pool, work = _pool.get(), torch.inference_mode()(function)
    if not pool or len(blocks) < 2:
        return list(map(work, blocks))
    if len(blocks) > pool.cores:
        return list(pool.map(work, blocks))
    others = pool.map(work, blocks[1:])  # a thread is slow to wake, so this one does not sleep
    return [copy_context().run(_alone, work, blocks[0]), *others]


def _alone[Block, Result](work: Callable[[Block], Result], block: Block) -> Result:
    _pool.set(None)
    return work(block)

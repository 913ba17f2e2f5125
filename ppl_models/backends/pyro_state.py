"""Pyro keeps its handlers, parameters and random numbers in globals. Use them in turn, and leave them as they were."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import pyro
import torch
from pyro import poutine

_turn = threading.RLock()


@contextmanager
def plain_pyro() -> Iterator[None]:
    """In double precision, without validation, and unseen by any handler that is active."""
    with _turn, poutine.block(), pyro.validation_enabled(False):
        dtype = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)
        try:
            yield
        finally:
            torch.set_default_dtype(dtype)


@contextmanager
def private_pyro(seed: int) -> Iterator[None]:
    """Also with parameters and random numbers of its own."""
    with plain_pyro(), torch.random.fork_rng(devices=[]), pyro.get_param_store().scope():
        torch.default_generator.manual_seed(seed)
        yield

"""What a run costs beside its time: the points at which a density is evaluated, and the wait for compilers."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class Tally:
    evaluations: int = 0
    gradients: int = 0  # those of the evaluations that took the gradient too
    compiling: float = 0.0  # seconds

    @contextmanager
    def counting(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[Tally | None] = ContextVar("tally", default=None)


def count(points: int, with_gradient: bool) -> None:
    if tally := _current.get():
        tally.evaluations += points
        tally.gradients += points if with_gradient else 0


@contextmanager
def compiling() -> Iterator[None]:
    """One compiler may call another, and that time counts once."""
    token, began = _current.set(None), time.perf_counter()
    try:
        yield
    finally:
        _current.reset(token)
        waited(time.perf_counter() - began)


def waited(seconds: float) -> None:
    if tally := _current.get():
        tally.compiling += seconds

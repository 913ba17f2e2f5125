"""Counting the points at which a density is evaluated, which is a cost that does not depend on the machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class Tally:
    evaluations: int = 0
    gradients: int = 0  # those of the evaluations that took the gradient too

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

"""The names of an array's elements, such as `theta[0]` or `effect[placebo,2]`."""

import itertools
import math
import re
from collections.abc import Iterable, Sequence

NUMBERED = re.compile(r"[^\[]*\[(\d+(?:, ?\d+)*)\]")


def element_names(name: str, labels: Sequence[Iterable[object]]) -> list[str]:
    """A name for each element of an array, given the labels along each of its dimensions."""
    return [f"{name}[{','.join(map(str, index))}]" if index else name for index in itertools.product(*labels)]


def stem(name: str) -> str:
    return name.partition("[")[0]


def by_stem(names: Iterable[str]) -> dict[str, list[str]]:
    arrays: dict[str, list[str]] = {}
    for name in names:
        arrays.setdefault(stem(name), []).append(name)
    return arrays


def index_of(name: str) -> tuple[int, ...] | None:
    """None if the element has a label in place of a number."""
    if match := NUMBERED.fullmatch(name):
        return tuple(map(int, match[1].split(",")))
    return None if "[" in name else ()


def as_array(names: Sequence[str]) -> tuple[list[str], tuple[int, ...] | None]:
    """One array's elements row by row, and its shape if they are all there and numbered from 0 or from 1."""
    indices = {name: index for name in names if (index := index_of(name)) is not None}
    if len(indices) == len(names) and len(set(map(len, indices.values()))) == 1:
        axes = [set(axis) for axis in zip(*indices.values(), strict=True)]
        shape = tuple(map(len, axes))
        if math.prod(shape) == len(names) and all(min(axis) < 2 and max(axis) - min(axis) < len(axis) for axis in axes):
            return sorted(names, key=indices.__getitem__), shape
    return list(names), None

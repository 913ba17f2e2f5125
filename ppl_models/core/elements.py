"""The names of an array's elements, such as `theta[0]` or `effect[placebo,2]`."""

import itertools
import math
import re
from collections.abc import Iterable, Sequence

import numpy as np

from ppl_models.core.errors import InputError

NUMBERED = re.compile(r"[^\[]*\[(\d+(?:, ?\d+)*)\]")


def element_names(name: str, labels: Sequence[Iterable[object]]) -> list[str]:
    """A name for each element of an array, given the labels along each of its dimensions."""
    return [f"{name}[{','.join(map(str, index))}]" if index else name for index in itertools.product(*labels)]


def as_scalars(name: str, array: np.ndarray, labels: Sequence[Iterable[object]] = ()) -> dict[str, np.ndarray]:
    """An array (chain, draw, ...) element by element. Without labels, they are numbered."""
    names = element_names(name, labels or [range(size) for size in array.shape[2:]])
    if len(set(names)) < len(names):
        raise InputError(f"two elements of {name!r} have the same label.")
    return dict(zip(names, np.moveaxis(array.reshape(*array.shape[:2], len(names)), -1, 0), strict=True))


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


def in_order(names: Iterable[str]) -> list[str]:
    """Each numbered array row by row, as Stan's and a shuffled table's are not."""

    def position(name: str) -> tuple[int, ...]:
        return index_of(name) or ()

    return [name for elements in by_stem(names).values() for name in sorted(elements, key=position)]


def labels_of(elements: Sequence[str]) -> list[list[int] | list[str]]:
    """Along each dimension of one array."""
    indices = [name.partition("[")[2][:-1].split(",") if "[" in name else [] for name in elements]
    axes = [list(dict.fromkeys(axis)) for axis in zip(*indices, strict=False)]
    is_count = re.compile(r"0|[1-9][0-9]{0,17}").fullmatch
    return [[*map(int, axis)] if all(map(is_count, axis)) else axis for axis in axes]


def shape_of(elements: Sequence[str]) -> tuple[int, ...]:
    """Of one array's elements, which count as a vector unless they fill a grid."""
    shape = tuple(map(len, labels_of(elements))) or (1,)
    return shape if math.prod(shape) == len(elements) else (len(elements),)


def matching_names(ours: Iterable[str], theirs: Iterable[str]) -> dict[str, str]:
    """Their name for each element of a vector that has the same name and size, if either side only numbers them."""
    vectors, changes = by_stem(theirs), dict[str, str]()
    for vector, elements in by_stem(ours).items():
        others = vectors.get(vector, [])
        if others and set(others) != set(elements) and (is_numbered(elements) or is_numbered(others)):
            our_sizes, their_sizes = ([size for size in shape_of(side) if size > 1] for side in (elements, others))
            if our_sizes == their_sizes:
                changes |= zip(elements, others, strict=True)
    return changes


def is_numbered(elements: Sequence[str]) -> bool:
    """Whether the elements are only counted, in order, from 0 or from 1."""
    indices = [index_of(name) for name in elements]
    grids = (itertools.product(*(range(first, first + size) for size in shape_of(elements))) for first in (0, 1))
    return indices == [()] or any(indices == list(grid) for grid in grids)

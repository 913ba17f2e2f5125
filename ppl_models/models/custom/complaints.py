"""What is said of a user's model, whichever library it is written in."""

from collections.abc import Sequence

import numpy as np

from ppl_models.core.errors import InputError


def discrete(name: str) -> InputError:
    return InputError(
        f"Variable {name!r} is discrete and not observed. The engines need continuous ones, so sum it out."
    )


def repeated(name: str, observed: Sequence[int], expected: Sequence[int]) -> InputError:
    return InputError(
        f"Variable {name!r} is observed with shape {tuple(observed)}, but its distribution has shape "
        f"{tuple(expected)}, so broadcasting would count each observation many times. Give both the same shape."
    )


def first_bad(values: np.ndarray, good: np.ndarray) -> str:
    """The first value that is not good and its place, in words. `good` may lack the trailing dimensions."""
    if good.shape != values.shape[: good.ndim]:
        values, good = np.broadcast_arrays(values, good)
    place = tuple(np.argwhere(~np.atleast_1d(good))[0].tolist())[: good.ndim]
    value = np.array2string(values[place], separator=", ", threshold=8, formatter={"float_kind": "{:g}".format})
    return f"{value} at index {', '.join(map(str, place))}" if place else value


def impossible(name: str, observed: np.ndarray | None, possible: np.ndarray) -> InputError:
    if observed is None:
        return InputError(f"Variable {name!r} has no density at any point that was tried. Check its arguments.")
    return InputError(
        f"Variable {name!r} is observed as {first_bad(observed, possible)}, which has no density at any point that "
        "was tried. Check that value, and the predictors and arguments that go with it."
    )

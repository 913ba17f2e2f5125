"""Calling the user's function with the user's data, and what is said of it in either library if that goes wrong."""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Self

import numpy as np

from ppl_models.core import InputError, listed

Point = dict[str, np.ndarray]  # each variable's value


@dataclass(frozen=True)
class Call:
    function: Callable[..., object]
    arguments: inspect.BoundArguments

    @classmethod
    def of(cls, function: object, data: object) -> Self:
        """A tuple or a mapping that fits the function's arguments is spread over them. Other data come whole."""
        if not callable(function):
            raise InputError(f"A model must be a function, not {type(function).__name__}.")
        signature = inspect.signature(getattr(function, "forward", function))  # a PyroModule has its own
        try:
            return cls(function, _bind(signature, data))
        except TypeError as error:
            given = f"a mapping of {listed(data)}" if isinstance(data, Mapping) else f"a {type(data).__name__}"
            raise InputError(
                f"The model takes ({listed(signature.parameters)}), but the data are "
                f"{'missing' if data is None else given}: {error}. Give its arguments as a tuple or a mapping."
            ) from None

    def __call__(self) -> object:
        return self.function(*self.arguments.args, **self.arguments.kwargs)

    def require_data(self, observes: bool, latent: Collection[str]) -> None:
        """`model(x, y=None)` without y would take the outcomes for parameters."""
        given, parameters = self.arguments.arguments, self.arguments.signature.parameters
        unfilled = [name for name, each in parameters.items() if given.get(name, each.default) is None]
        if suspects := [name for name in unfilled if name in latent or not observes]:
            finding = f"Variable {suspects[0]!r} is not observed" if observes else "The model has no observed variable"
            raise InputError(
                f"{finding}, since no data were given for {listed(suspects)}. Give all of the model's arguments as a "
                "tuple or a mapping."
            )


def _bind(signature: inspect.Signature, data: object) -> inspect.BoundArguments:
    if data is None:
        return signature.bind()
    names, parameters = list(signature.parameters), list(signature.parameters.values())
    if isinstance(data, Mapping) and names and names[0] in data and (len(names) > 1 or len(data) == 1):
        takes_any = parameters[-1].kind == inspect.Parameter.VAR_KEYWORD
        return signature.bind(**{name: value for name, value in data.items() if takes_any or name in names})
    if isinstance(data, tuple | list) and len(names) > 1 and names[0] != "data":
        second = parameters[1]  # `model(pair, sd=1.0)` takes a tuple whole, and `model(x, y=None)` does not
        if second.kind <= second.POSITIONAL_OR_KEYWORD and any(second.default is each for each in (None, second.empty)):
            with suppress(TypeError):
                return signature.bind(*data)
    return signature.bind(data)


@contextmanager
def running(library: str) -> Iterator[None]:
    """What the user's code raises while it is first looked at is a fault of the input."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        raise InputError(f"The {library} model raised {type(error).__name__}: {first_line}") from error


def stacked(points: Sequence[Point]) -> Point:
    """Each variable as (draw, ...)."""
    return {name: np.stack([point[name] for point in points]) for name in points[0]} if points else {}


def cannot_simulate(cause: str) -> InputError:
    return InputError(f"Calibration draws truths and data from the model, and cannot here: {cause}.")


def improper(name: str, observed: bool) -> InputError:
    if observed:
        return cannot_simulate(f"the distribution of {name!r} has no way to draw")
    return cannot_simulate(f"{name!r} has an improper prior, or one that has no way to draw. Give it a proper one")


def discrete(name: str) -> InputError:
    advice = "The engines need continuous ones, so sum it out."
    return InputError(f"Variable {name!r} is discrete and not observed. {advice}")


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

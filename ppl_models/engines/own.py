"""The user's own methods, which go wherever an engine's name does."""

from collections.abc import Callable
from dataclasses import dataclass

from ppl_models.core import InputError
from ppl_models.engines.engine import Engine, in_file


@dataclass(frozen=True)
class Guide:
    """A Pyro guide under a `name`: `factory(model)` returns it, as an autoguide's class does.

    It is called with the model's arguments and trained until its ELBO levels off, and gets its weights and its KL.
    """

    name: str
    factory: Callable[..., Callable[..., object]]

    def __post_init__(self) -> None:
        _check(self.name, self.factory, "A Guide takes a name and a function that makes the guide from the model")

    def engine(self) -> Engine:
        return Engine(self.name, in_file("users_guide"), self.name, "pyro", {"factory": self.factory}, own=True)


@dataclass(frozen=True)
class Method:
    """Any way to get draws, under a `name`: `function(data, draws, seed)` returns anything that `agree` reads.

    It must give every parameter of the model, and about `draws` of each.
    """

    name: str
    function: Callable[[object, int, int], object]

    def __post_init__(self) -> None:
        _check(self.name, self.function, "A Method takes a name and a function of the data, the draws and a seed")

    def engine(self) -> Engine:
        return Engine(self.name, in_file("users_method"), self.name, None, {"function": self.function}, own=True)


def _check(name: object, function: object, usage: str) -> None:
    if not (isinstance(name, str) and name.strip() and callable(function)):
        raise InputError(f"{usage}, not {name!r} and a {type(function).__name__}.")

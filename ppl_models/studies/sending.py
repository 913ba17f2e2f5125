"""Sending the user's code to another process as it stands, since a fresh import would lack what they have set since."""

import functools
import io
import os
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import cloudpickle

import ppl_models
from ppl_models.core import described

INSTALLED = ("site-packages", "dist-packages", os.path.dirname(os.__file__), os.path.dirname(ppl_models.__file__))
CACHED = type(functools.cache(int))
_turn = threading.Lock()


class CannotTravel(Exception):
    """The call holds something that cannot be sent to another process, such as an open connection."""


def users_modules() -> dict[str, ModuleType]:
    def is_users(name: str, module: object) -> bool:
        if type(module) is not ModuleType or module.__name__ != name:
            return False
        file = str(vars(module).get("__file__"))
        return file.endswith(".py") and not any(place in file for place in INSTALLED)

    return {name: module for name, module in [*sys.modules.items()] if is_users(name, module)}


def _cached(function: Callable[..., object], options: dict[str, Any]) -> object:
    return functools.lru_cache(**options)(function)


class Packer(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> object:
        """A cached function would go by its name alone."""
        if isinstance(value, CACHED) and value.__module__ in ("__main__", *users_modules()):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def packed(value: object) -> bytes:
    with _turn:
        registered = cloudpickle.list_registry_pickle_by_value()
        theirs = [module for name, module in users_modules().items() if name not in registered]
        try:
            for module in theirs:
                cloudpickle.register_pickle_by_value(module)
            Packer(content := io.BytesIO()).dump(value)
            return content.getvalue()
        except Exception as error:
            raise CannotTravel(described(error)) from None
        finally:
            for module in theirs:
                cloudpickle.unregister_pickle_by_value(module)


class Borrower:
    """An importer of some modules, which asks the user's process for them."""

    def __init__(self, names: Collection[str], borrow: Callable[[str], object]) -> None:
        self.names, self.borrow = {*names} - {"__main__"}, borrow

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in self.names else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(vars(self.borrow(module.__name__)))


@contextmanager
def borrowing(names: Collection[str], borrow: Callable[[str], object]) -> Iterator[None]:
    """For an import inside one of the user's functions. The next call gets its own copies."""
    borrower: Any = Borrower(names, borrow)
    sys.meta_path.insert(0, borrower)
    try:
        yield
    finally:
        sys.meta_path.remove(borrower)
        for name in borrower.names:
            sys.modules.pop(name, None)

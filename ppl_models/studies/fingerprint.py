"""A digest of the user's code and of all that it reads, so that a study never resumes from another's chunks.

Where in doubt it changes: that costs a rerun, while a digest that wrongly stays would give a wrong answer.
"""

import functools
import hashlib
import secrets
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from importlib.metadata import packages_distributions, version
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

import ppl_models

LIBRARIES = [*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), str(Path(ppl_models.__file__).parent)]
UNREAD = ("__dict__", "__weakref__", "__module__", "__doc__", "__annotations__", "_abc_impl", "__dataclass_fields__")


def fingerprint(*values: object) -> str:
    try:
        return _digest(values, {})
    except (TypeError, RecursionError):  # something that cannot be looked into, such as an open connection
        return f"unknown {secrets.token_hex(8)}"


def _digest(value: object, within: dict[int, int]) -> str:
    """`within` has the depth of each object that is being digested, since one may refer to itself."""
    if value is None or isinstance(value, bool | int | float | complex | str | bytes | type(...)):
        return repr(value)
    if id(value) in within:
        return f"up {within[id(value)]}"
    within[id(value)] = len(within)
    parts = [_digest(part, within) for part in _parts(value)]
    del within[id(value)]
    parts = sorted(parts) if isinstance(value, set | frozenset) else parts
    return hashlib.sha256(repr((type(value).__qualname__, parts)).encode()).hexdigest()


def _parts(value: Any) -> Iterator[object]:
    home = value if isinstance(value, ModuleType) else sys.modules.get(getattr(value, "__module__", None) or "")
    if isinstance(value, np.ndarray) and value.dtype != object:
        yield from (str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest())
    elif isinstance(value, sys.modules["torch"].Tensor):
        yield value.detach().cpu().numpy()
    elif "pymc" in sys.modules and isinstance(value, sys.modules["pymc"].Model):
        yield from _of_pymc_model(value)
    elif "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame | sys.modules["pandas"].Series):
        yield value.to_csv()
    elif isinstance(value, Mapping):
        yield from value.items()
    elif isinstance(value, list | tuple | set | frozenset):
        yield from value
    elif isinstance(value, CodeType):
        yield from (value.co_code, value.co_consts, value.co_names, value.co_varnames)
    elif isinstance(value, MethodType):
        yield from (value.__func__, value.__self__)
    elif isinstance(value, property | staticmethod | classmethod | functools.cached_property):
        yield from (getattr(value, name, None) for name in ("fget", "__func__", "func"))
    elif isinstance(value, FunctionType):
        yield from _of_function(value)
    elif isinstance(value, ModuleType | type) and _is_library(home):
        yield from (value.__name__, _version(home))
    elif isinstance(value, ModuleType):
        yield from ((name, each) for name, each in vars(value).items() if not name.startswith("__"))
    elif isinstance(value, type):
        yield from (value.__bases__, [(name, each) for name, each in vars(value).items() if name not in UNREAD])
    elif hasattr(value, "__wrapped__") or hasattr(value, "py_func"):  # cached, or compiled by JAX or numba
        yield getattr(value, "py_func", None) or value.__wrapped__
    elif callable(value) and hasattr(value, "__name__") and type(value).__module__ in ("builtins", "numpy"):
        yield from (value.__name__, getattr(value, "__self__", None))
    else:  # the state by which it would be copied
        state = value.__reduce_ex__(4)
        yield from (list(each) if isinstance(each, Iterator) else each for each in state)


def _of_function(function: FunctionType) -> Iterator[object]:
    code = function.__code__
    cells = [cell.cell_contents for cell in function.__closure__ or () if "empty" not in repr(cell)]
    if _is_library(home := sys.modules.get(function.__globals__.get("__name__", ""))):
        # A library's wrapper may hold the user's function.
        yield from (function.__qualname__, _version(home), [cell for cell in cells if not isinstance(cell, type)])
        return
    yield from (code, function.__defaults__, function.__kwdefaults__, cells, vars(function))
    for name in _names(code):
        if name in function.__globals__:
            yield name, function.__globals__[name]
        elif name in sys.modules:  # imported inside it
            yield name, sys.modules[name]


def _names(code: CodeType) -> list[str]:
    inner = [name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant)]
    return [*code.co_names, *inner]


def _of_pymc_model(model: Any) -> Iterator[object]:
    from pytensor.graph.traversal import ancestors

    for variable in ancestors([model.logp(), *model.deterministics]):
        data = variable.get_value() if hasattr(variable, "get_value") else getattr(variable, "data", None)
        yield str(variable.owner and variable.owner.op), variable.name, data if isinstance(data, np.ndarray) else None


def _is_library(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return False
    file = getattr(module, "__file__", None)
    return module.__name__ in sys.builtin_module_names if file is None else file.startswith(tuple(LIBRARIES))


def _version(module: ModuleType | None) -> list[str]:
    return _versions(module.__name__.partition(".")[0]) if module else []


@functools.cache
def _versions(package: str) -> list[str]:
    return [version(name) for name in _distributions().get(package, ())]


_distributions = functools.cache(packages_distributions)

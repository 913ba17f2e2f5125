"""A digest of the user's code and of all that it reads, so that a study never resumes from another's chunks.

Where in doubt it changes: that costs a rerun, while a digest that wrongly stays would give a wrong answer.
"""

import dis
import functools
import hashlib
import os
import secrets
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.metadata import distribution, packages_distributions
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
    except Exception:  # something that cannot be looked into, such as an open connection
        return f"unknown {secrets.token_hex(8)}"


def _digest(value: object, seen: dict[int, tuple[int, object]]) -> str:
    """An object that comes again goes by its number. It is kept, so that its id stays its own."""
    if value is None or isinstance(value, bool | int | float | complex | str | bytes | type(...)):
        return repr(value)
    if id(value) in seen:
        return f"number {seen[id(value)][0]}"
    if not isinstance(value, tuple | frozenset):  # whether equal ones are one object is Python's choice
        seen[id(value)] = len(seen), value
    parts = [_digest(part, seen) for part in _parts(value)]
    parts = sorted(parts) if isinstance(value, set | frozenset) else parts
    return hashlib.sha256(repr((type(value).__qualname__, parts)).encode()).hexdigest()


def _parts(value: Any) -> Iterator[object]:
    home = value if isinstance(value, ModuleType) else sys.modules.get(getattr(value, "__module__", None) or "")
    of_a_library = _is_library(sys.modules.get(type(value).__module__))
    if isinstance(value, np.ndarray) and value.dtype != object:
        yield from (str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest())
    elif isinstance(value, sys.modules["torch"].Tensor):
        yield value.detach().cpu().numpy()
    elif "pymc" in sys.modules and isinstance(value, sys.modules["pymc"].Model):
        yield from _of_pymc_model(value)
    elif "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame | sys.modules["pandas"].Series):
        yield from (value.to_csv(), _kinds(value))
    elif isinstance(value, Mapping | list | tuple | set | frozenset):
        yield from value.items() if isinstance(value, Mapping) else value
        if not of_a_library:
            yield from (type(value), getattr(value, "__dict__", None))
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
    elif of_a_library and hasattr(value, "__wrapped__"):  # cached, or compiled by JAX or numba
        yield value.__wrapped__
    elif callable(value) and hasattr(value, "__name__") and type(value).__module__ in ("builtins", "numpy"):
        yield from (value.__name__, getattr(value, "__self__", None))
    else:  # the state by which it would be copied
        state = value.__reduce_ex__(4)
        yield from (list(each) if isinstance(each, Iterator) else each for each in state)


def _kinds(table: Any) -> list[list[str]]:
    """Each column's type, with the order of its categories."""
    kinds = table.dtypes if table.ndim > 1 else [table.dtype]
    return [[*map(repr, [kind, *getattr(kind, "categories", ())])] for kind in kinds]


def _of_function(function: FunctionType) -> Iterator[object]:
    code = function.__code__
    cells = [cell.cell_contents for cell in function.__closure__ or () if not repr(cell).endswith(": empty>")]
    if _is_library(home := sys.modules.get(function.__globals__.get("__name__", ""))):
        # A library's wrapper may hold the user's function.
        yield from (function.__qualname__, _version(home), [cell for cell in cells if not isinstance(cell, type)])
        return
    yield from (code, function.__defaults__, function.__kwdefaults__, cells, vars(function))
    steps = _instructions(code)
    for at, step in enumerate(steps):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield function.__globals__.get(step.argval)
        elif step.opname == "LOAD_CONST" and isinstance(step.argval, str) and step.argval.isidentifier():
            yield os.environ.get(step.argval)
        elif step.opname == "IMPORT_NAME":
            level, names = (each.argval for each in steps[at - 2 : at])
            with suppress(ImportError):
                yield __import__(step.argval, function.__globals__, None, names, level)


def _instructions(code: CodeType) -> list[dis.Instruction]:
    """With those of its inner functions and comprehensions."""
    inner = [step for constant in code.co_consts if isinstance(constant, CodeType) for step in _instructions(constant)]
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"] + inner


def _of_pymc_model(model: Any) -> Iterator[object]:
    from pytensor.graph.traversal import ancestors

    somewhere = {name: value + np.array(0.3, value.dtype) for name, value in model.initial_point(0).items()}
    yield float(model.compile_logp(mode="FAST_COMPILE")(somewhere))  # it sees inside a scan, which the rest does not
    for variable in ancestors([model.logp(), *model.deterministics]):
        data = variable.get_value() if hasattr(variable, "get_value") else getattr(variable, "data", None)
        yield str(variable.owner and variable.owner.op), variable.name, data if isinstance(data, np.ndarray) else None


def _is_library(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return False
    file = getattr(module, "__file__", None)
    return module.__name__ in sys.builtin_module_names if file is None else str(file).startswith(tuple(LIBRARIES))


def _version(module: ModuleType | None) -> list[str]:
    return _versions(module.__name__.partition(".")[0]) if module else []


@functools.cache
def _versions(package: str) -> list[str]:
    """Each installation's list of files and their hashes, since one's own package seldom gets a new version."""
    return [_digest([distribution(name).read_text("RECORD")], {}) for name in _distributions().get(package, ())]


_distributions = functools.cache(packages_distributions)

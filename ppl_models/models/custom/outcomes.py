"""Putting simulated outcomes in the place of the observed ones, in the user's own data."""

import copy
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch

from ppl_models.core import InputError
from ppl_models.data.rows import Arrays


def key_of(name: str, observed: np.ndarray, entries: Mapping[Any, object]) -> Hashable:
    """Of the entry that holds an observed variable: the one with its values, and if several have those, its name."""
    keys = [key for key, entry in entries.items() if _holds(entry, observed)]
    if name in keys or len(keys) == 1:
        return name if name in keys else keys[0]
    raise InputError(
        f"{'Several entries' if keys else 'No entry'} of the data {'have' if keys else 'has'} the values of the "
        f"observed variable {name!r}, so simulated ones cannot take their place. Observe an entry of that name as it "
        "stands, with any transformation made beforehand."
    )


def _holds(entry: object, observed: np.ndarray) -> bool:
    try:
        values = np.asarray(entry, float)
    except TypeError, ValueError:
        return False
    return values.size == observed.size and np.allclose(values.ravel(), observed.ravel(), 1e-6, 0, equal_nan=True)


def replaced(data: object, observed: Arrays, outcomes: Arrays) -> object:
    """A copy of the data in their own form. A model that took none gets its outcomes by name."""
    if data is None:
        return copy.deepcopy(outcomes)
    if len(observed) == 1 and not isinstance(data, pd.DataFrame | Mapping) and _holds(data, *observed.values()):
        return _like(data, *outcomes.values())
    given: Any = data
    entries: dict[Any, Any]
    if isinstance(data, tuple | list):
        entries = dict(enumerate(data))
    else:
        entries = dict(given) if isinstance(data, pd.DataFrame | Mapping) else getattr(data, "__dict__", {})
    keys = {name: key_of(name, values, entries) for name, values in observed.items()}
    entries = copy.deepcopy(entries) | {key: _like(entries[key], outcomes[name]) for name, key in keys.items()}
    if isinstance(data, tuple | list):
        return getattr(data, "_make", type(data))(entries.values())
    if isinstance(data, pd.DataFrame | Mapping):
        return pd.DataFrame(entries) if isinstance(data, pd.DataFrame) else entries
    vars(twin := copy.copy(data)).update(entries)
    return twin


def _like(entry: Any, values: np.ndarray) -> object:
    """In the entry's container and type, unless those are whole numbers and these are not."""
    old = np.asarray(entry)
    new = values.reshape(old.shape).astype(old.dtype)
    if old.dtype.kind != "f" and not np.array_equal(new.ravel(), values.ravel()):
        new = values.reshape(old.shape).copy()
    if isinstance(entry, pd.Series):
        return pd.Series(new, entry.index, name=entry.name)
    if isinstance(entry, torch.Tensor):
        return torch.as_tensor(new)
    return new.tolist() if isinstance(entry, list | tuple | float | int) else new

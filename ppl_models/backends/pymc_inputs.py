"""Every number of a PyMC model, priors included, in two `pm.Data`.

As data rather than constants, they let one compiled model serve every data set, in this process and through
PyTensor's cache in later ones. There are only two because nutpie spends about half a second compiling each.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ppl_models.core.blocks import Block, arguments


class Inputs:
    def __init__(self, blocks: Iterable[Block], data: Mapping[str, np.ndarray], per_row: Iterable[str]) -> None:
        self.columns = {name: data[name].T for name in per_row if name in data}
        self.constants = {name: array.T for name, array in data.items() if name not in self.columns}
        self.families: tuple[Any, ...] = ()
        for block in blocks:
            numbers = {f"{site}_prior": np.array(arguments(each)) for site, each in block.sites.items()}
            if block.fixed:
                numbers[f"{block.name}_fixed"] = np.array(list(block.fixed.values()), float)
            self.constants |= {name: array[..., 0] if block.scalar else array for name, array in numbers.items()}
            self.families += (block.name, *(getattr(prior, "family", None) for prior in block.priors.values()))

    @property
    def structure(self) -> tuple[Any, ...]:
        """Equal for inputs that one compiled model can take."""
        shapes = [(name, array.shape) for name, array in self.constants.items()]
        return *self.families, *shapes, *((name, array.shape[:-1]) for name, array in self.columns.items())

    def packed(self) -> dict[str, np.ndarray]:
        constants = np.concatenate([np.ravel(array) for array in self.constants.values()])
        return {"table": np.ascontiguousarray(np.vstack(list(self.columns.values()))), "constants": constants}

    def declare(self) -> dict[str, Any]:
        """Each input as a variable of the current model."""
        import pymc as pm

        table, constants = (pm.Data(name, array) for name, array in self.packed().items())
        found, at = {}, 0
        for name, array in self.columns.items():
            found[name] = (table[at] if array.ndim == 1 else table[at : at + len(array)].T).astype(array.dtype.name)
            at += 1 if array.ndim == 1 else len(array)
        at = 0
        for name, array in self.constants.items():
            found[name] = _piece(constants, at, array.shape)
            at += array.size
        return found


def _piece(vector: Any, start: int, shape: tuple[int, ...]) -> Any:
    """A matrix comes as a list of vectors, which makes a smaller graph than reshaping."""
    import pytensor.tensor as pt

    if len(shape) == 2:
        return [_piece(vector, start + row * shape[1], shape[1:]) for row in range(shape[0])]
    return pt.specify_shape(vector[start : start + shape[0]], shape) if shape else vector[start]

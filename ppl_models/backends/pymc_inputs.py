"""Every number of a PyMC model, priors included, packed for two `pm.Data`.

As data rather than constants, they let one compiled model serve every data set, in this process and through
PyTensor's cache in later ones. There are only two because nutpie spends about half a second compiling each.
"""

from collections.abc import Hashable, Iterable

import numpy as np

from ppl_models.core import Block
from ppl_models.core.priors import arguments
from ppl_models.core.shared_priors import Shared
from ppl_models.data.rows import Arrays


class Inputs:
    def __init__(self, form: Hashable, blocks: Iterable[Block], data: Arrays, per_row: Iterable[str]) -> None:
        """`form` is what else sets the model's graph apart, such as its curve's shape."""
        self.columns = {name: data[name].T for name in per_row if name in data}
        self.constants = {name: array.T for name, array in data.items() if name not in self.columns}
        self.form = [form]
        for block in blocks:
            shared = [prior for prior in block.priors.values() if isinstance(prior, Shared)]  # which stay in the graph
            sites = {site: each for site, each in block.sites.items() if next(iter(each.values())) not in shared}
            numbers = {f"{site}_prior": np.array(arguments(each)) for site, each in sites.items()}
            if block.fixed:
                numbers[f"{block.name}_fixed"] = np.array(list(block.fixed.values()), float)
            self.constants |= {name: array[..., 0] if block.scalar else array for name, array in numbers.items()}
            self.form += [block.name, *map(type, block.priors.values()), *shared]

    @property
    def structure(self) -> Hashable:
        """Equal for inputs that one compiled model can take."""
        shapes = [(name, array.shape) for name, array in self.constants.items()]
        widths = [(name, array.shape[:-1]) for name, array in self.columns.items()]
        return *self.form, *shapes, *widths

    def packed(self) -> Arrays:
        constants = np.concatenate([np.ravel(array) for array in self.constants.values()])
        return {"table": np.ascontiguousarray(np.vstack(list(self.columns.values()))), "constants": constants}

"""nutpie's compiled density at many points, without a call from Python for each."""

import ctypes
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numba
import numpy as np

from ppl_models.backends import tally
from ppl_models.backends.threads import WORTH_SHARING, cores, in_parallel

if TYPE_CHECKING:
    from nutpie.compile_pymc import CompiledPyMCModel

# Its arguments are the dimension, and the addresses of the point, the gradient, the log density and the data.
Density = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)
RAISED = 1  # its status at a point where the model raised, and which therefore has no density


@numba.njit(nogil=True)
def _loop(density, datasets, rows, values, gradients):  # type: ignore[no-untyped-def]
    for set_, data in enumerate(datasets):
        for at in range(rows.shape[1]):
            point, gradient, value = rows[set_, at].ctypes, gradients[set_, at].ctypes, values[set_, at:].ctypes
            if density(rows.shape[2], point, gradient, value, data) == RAISED:
                values[set_, at] = -np.inf


class CompiledLoop:
    """Over one compiled model, with the data of each of a batch's data sets."""

    def __init__(self, models: Sequence[CompiledPyMCModel]) -> None:
        self.models = models  # which own the memory at these addresses
        self.density = Density(models[0].compiled_logp_func.address)
        self.datasets = np.array([model.user_data.ctypes.data for model in models], np.intp)
        with tally.compiling():
            self._in_this_thread(np.zeros((len(models), 0, models[0].n_dim)))
        self.seconds_per_point = 0.0

    def __call__(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density and its gradient at transformed values (dataset, point, coordinate)."""
        assert rows.shape[::2] == (len(self.models), self.models[0].n_dim)
        if rows.shape[0] * rows.shape[1] * self.seconds_per_point < WORTH_SHARING:
            return self._in_this_thread(rows)
        values, gradients = zip(*in_parallel(self._in_this_thread, np.array_split(rows, cores(), 1)), strict=True)
        return np.concatenate(values, 1), np.concatenate(gradients, 1)

    def _in_this_thread(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, gradients, began = np.full(rows.shape[:2], -np.inf), np.zeros(rows.shape), time.thread_time()
        _loop(self.density, self.datasets, np.ascontiguousarray(rows, float), values, gradients)
        self.seconds_per_point = (time.thread_time() - began) / max(values.size, 1)
        return values, gradients

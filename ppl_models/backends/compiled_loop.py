"""nutpie's compiled density at many points, without a call from Python for each."""

import ctypes
from typing import TYPE_CHECKING

import numba
import numpy as np

if TYPE_CHECKING:
    from nutpie.compile_pymc import CompiledPyMCModel

# Its arguments are the dimension, and the addresses of the point, the gradient, the log density and the data.
Density = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)
RAISED = 1


@numba.njit(nogil=True)
def _loop(density, data, rows, values, gradients):  # type: ignore[no-untyped-def]
    for at in range(len(rows)):
        if density(rows.shape[1], rows[at].ctypes, gradients[at].ctypes, values[at:].ctypes, data) == RAISED:
            values[at] = -np.inf


def at_rows(model: "CompiledPyMCModel", rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log density and its gradient at each row of transformed values. A point that raises has no density."""
    values, gradients = np.full(len(rows), -np.inf), np.zeros(rows.shape)
    density, data = Density(model.compiled_logp_func.address), model.user_data.ctypes.data
    _loop(density, data, np.ascontiguousarray(rows, float), values, gradients)
    return values, gradients

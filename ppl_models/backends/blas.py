"""BLAS's own threads, which make a small Cholesky factor four times slower when two chains ask for one at once."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # its BLAS is the one that compiled models call, and only loaded ones are found

    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager:
    return _libraries().limit(limits=1, user_api="blas")

"""BLAS on one thread. On more, the order of its sums, and so their rounding, depends on the machine's cores."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """OpenBLAS has one limit for the process, so whoever starts threads that use this must hold it too."""
    with _libraries(len(sys.modules)).limit(limits=1, user_api="blas"):
        yield


@lru_cache(1)
def _libraries(modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, and only an import can bring another."""
    return ThreadpoolController()

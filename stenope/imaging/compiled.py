"""How hot loops are compiled and spread over threads.

Kernels release the GIL and run on plain threads, not on Numba's own pool: that compiles several
times faster, is safe to call from a server's threads, and leaves the split of the work, and so the
result, independent of the thread count.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS_VARIABLE = "STENOPE_THREADS"

# Every fast-math licence but those that assume away NaN and infinity, which mark missing values.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function on first use, and keep the machine code on disk."""
    import numba

    options = {"nogil": True, "cache": True, "error_model": "numpy"}
    return numba.njit(fastmath=_FAST_MATH, **options)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a small helper into the kernels that call it. Python cannot call it."""
    import numba

    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    return numba.njit(fastmath=_FAST_MATH, forceinline=True, **options)(function)


def thread_count() -> int:
    """``STENOPE_THREADS`` if it is set, else the cores that this process may use."""
    if chosen := os.environ.get(THREADS_VARIABLE):
        return max(int(chosen), 1)
    import numba

    return int(numba.config.NUMBA_DEFAULT_NUM_THREADS)


def thread_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return ``function`` of each item, in order. A failure drops the items not yet started."""
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(function, items))

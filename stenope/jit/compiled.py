"""How hot loops are compiled and spread over threads.

Kernels release the GIL and run on plain threads, not on Numba's own pool: that compiles several
times faster, is safe to call from a server's threads, and leaves the split of the work, and so the
result, independent of the thread count.
"""

import math
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS_VARIABLE = "STENOPE_THREADS"

SCRATCH_BYTES = 400 * 10**6
"""What the threads of a ``thread_map`` may hold together, unless two of them need more."""

# Every fast-math licence but those that assume away NaN and infinity, which mark missing values.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


_IMPORT = re.compile(r"^ *(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)


@cache
def _source(path: Path) -> tuple[int, frozenset[Path]]:
    """A file's checksum, and the files of this package or of its own folder that it imports."""
    text, names = path.read_text(encoding="utf-8"), []
    for module, members, whole in _IMPORT.findall(text):
        names += [module or whole, *(f"{module}.{name}" for name in re.findall(r"\w+", members))]
    package = Path(__file__).parents[1]
    ours, beside = package.parent, path.parent
    files = (
        _module_file(ours if name.startswith(package.name) else beside, name) for name in names
    )
    return zlib.crc32(text.encode()), frozenset(filter(None, files))


@cache
def _module_file(folder: Path, name: str) -> Path | None:
    stem = f"{folder}/{name.replace('.', '/')}"
    return next(map(Path, filter(os.path.isfile, (f"{stem}.py", f"{stem}/__init__.py"))), None)


@cache
def _checksum(path: Path) -> int:
    """Of a file and of all that it imports, however indirectly."""
    files, waiting = {path}, [path]
    while waiting:
        imported = _source(waiting.pop())[1] - files
        files |= imported
        waiting += imported
    return zlib.crc32(str(sorted(_source(file)[0] for file in files)).encode())


def _compile(function: Callable[..., Any], *, cached: bool = False, **options: Any) -> Any:
    import numba

    from stenope.jit.cache import keep_on_disk
    from stenope.jit.linking import SelfContained

    if cached:
        # Numba renews cached code only when the kernel's own file changes, but files it by name.
        # Its helpers and constants may come from any file that its own imports.
        checksum = _checksum(Path(function.__code__.co_filename))
        function.__qualname__ += f"_{checksum:08x}"
    options |= {"fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = numba.njit(pipeline_class=SelfContained, **options)(function)
    if cached:
        keep_on_disk(compiled)
    return compiled


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function on first use, and keep the machine code on disk."""
    return _compile(function, cached=True, nogil=True)


def lean_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that makes no array, and so is spared counting references to those it is given.

    The counts are atomic, and cost more than the arithmetic where a hot loop passes arrays on.
    """
    return _compile(function, cached=True, nogil=True, _nrt=False)


def subroutine(function: Callable[..., Any]) -> Any:
    """Compile a part of a kernel that is too large to inline. Python cannot call it."""
    return _compile(function, no_cpython_wrapper=True)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a small helper into the kernels that call it. Python cannot call it."""
    return _compile(function, no_cpython_wrapper=True, forceinline=True)


def aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """Float32 zeros that start on a cache line, so that whole vectors do not straddle two."""
    count = math.prod(shape)
    flat = np.zeros(count + 16, np.float32)
    first = -flat.ctypes.data % 64 // 4
    return flat[first : first + count].reshape(shape)


def thread_count() -> int:
    """``STENOPE_THREADS`` if it is set, else the cores that this process may use."""
    if chosen := os.environ.get(THREADS_VARIABLE):
        return max(int(chosen), 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_sharers: list[None] = []


@contextmanager
def sharing_threads() -> Iterator[None]:
    """Run beside other such blocks: while they overlap, ``thread_map`` divides the threads."""
    _sharers.append(None)
    try:
        yield
    finally:
        _sharers.pop()


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], bytes_each: int = 1
) -> list[Result]:
    """Return ``function`` of each item, in order. A failure drops the items not yet started.

    ``bytes_each`` is what a call holds while it runs, so that many cores do not multiply it.
    """
    items = list(items)
    share = math.ceil(thread_count() / (len(_sharers) or 1))
    threads = min(share, max(SCRATCH_BYTES // bytes_each, 2), len(items))
    if threads <= 1:
        return list(map(function, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))

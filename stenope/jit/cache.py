"""Kernels' machine code on disk, which processes share so that only one compiles each."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

listeners: list[Callable[[bool], None]] = []
"""Called with True before any kernel of this process is compiled, and with False after."""

_PATIENCE_S = 120  # for another process that is compiling the same kernel


class _KernelCache(FunctionCache):
    """Numba's cache, without the import of its whole compiler and of SciPy to load a kernel."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)
        return None

    def holds(self, sig: Any, target_context: Any) -> bool:
        with suppress(OSError):
            return self._index_key(sig, target_context.codegen()) in self._cache_file._load_index()
        return False


def keep_on_disk(kernel: Any) -> None:
    """Do for a Numba function what ``cache=True`` would."""
    cache = kernel._cache = _KernelCache(kernel.py_func)
    load_or_compile: Callable[[Any], Any] = kernel.compile

    @global_compiler_lock
    def in_turn(sig: Any) -> Any:
        if sig in kernel.overloads or cache.holds(sig, kernel.targetctx):
            return load_or_compile(sig)
        from filelock import FileLock

        path = Path(cache.cache_path, f"{kernel.__module__}.{kernel.__name__}.lock")
        with ExitStack() as held:
            for listen in listeners[:]:
                listen(True)
                held.callback(listen, False)
            with suppress(OSError, NotImplementedError):  # Without a lock, work is only repeated.
                held.enter_context(FileLock(path, timeout=_PATIENCE_S))
            return load_or_compile(sig)

    kernel.compile = in_turn

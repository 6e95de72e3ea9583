"""The one place that limits the threads of BLAS and OpenCV."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import cv2
from threadpoolctl import ThreadpoolController

from stenope.jit.compiled import thread_count


class _Limits:
    """Both libraries keep one count for the whole process, so overlapping users share it."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._users = 0
        self._restorers: dict[str, Callable[[], object]] = {}

    def enter(self) -> None:
        threads = thread_count()
        with self._guard:
            self._users += 1
            self._restorers.setdefault("opencv", partial(cv2.setNumThreads, cv2.getNumThreads()))
            if cv2.getNumThreads() != threads:
                cv2.setNumThreads(threads)
            # Looked up each time, because SciPy brings its own BLAS when it is first imported.
            for blas in ThreadpoolController().select(user_api="blas").lib_controllers:
                restore = partial(blas.set_num_threads, blas.num_threads)
                self._restorers.setdefault(blas.filepath, restore)
                if blas.num_threads != 1:
                    blas.set_num_threads(1)

    def leave(self) -> None:
        with self._guard:
            self._users -= 1
            while self._restorers and not self._users:
                self._restorers.popitem()[1]()


_limits = _Limits()


@contextmanager
def library_limits() -> Iterator[None]:
    """Hold OpenCV at ``thread_count`` threads and BLAS at one, until the last user leaves.

    Jobs spread over their own threads, and the sums of BLAS depend on how many it uses.
    """
    _limits.enter()
    try:
        yield
    finally:
        _limits.leave()

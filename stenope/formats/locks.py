"""One writer at a time. The system frees the lock of a process that dies."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from stenope.model.errors import InputError


@contextmanager
def exclusive(path: Path, busy_message: str, wait_s: float = 0) -> Iterator[None]:
    """Hold the lock file ``path``, or refuse with ``busy_message`` after ``wait_s``."""
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(timeout=wait_s)
    except Timeout as error:
        raise InputError(busy_message) from error
    try:
        yield
    finally:
        # Windows cannot remove an open file, but there the release removes it.
        with suppress(OSError):
            path.unlink()
        lock.release()

"""Shorten the first run's wait for the compiler, and say what the wait is for.

Numba compiles one kernel at a time in a process. So other processes *rehearse* the later stages of
a job on tiny pictures, and the job finds their kernels on disk when it gets there.
"""

import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from stenope.jit.cache import listeners
from stenope.jit.compiled import thread_count
from stenope.model.errors import CancelledError
from stenope.model.progress import Progress

Rehearsal = Callable[[], object]
"""A function at the top of a module, which calls the kernels that are wanted."""

COMPILING = "Compiling for this processor (first run only)"


@contextmanager
def rehearsing(*rehearsals: Rehearsal) -> Iterator[None]:
    """Run rehearsals in turn in another process, which ends with the block if not before."""
    calls = (f"from {one.__module__} import {one.__name__} as run; run()" for one in rehearsals)
    program = "; ".join(["import os, sys; sys.path[:] = sys.argv[1:]", *calls, "os._exit(0)"])
    nothing = subprocess.DEVNULL
    command = [sys.executable, "-c", program, *sys.path]
    # If it fails, the job compiles those kernels itself, and reports what is wrong.
    with subprocess.Popen(command, stdin=nothing, stdout=nothing, stderr=nothing) as process:
        try:
            yield
        finally:
            process.kill()


@contextmanager
def compiling_ahead(progress: Progress, rehearsals: Sequence[Rehearsal] = ()) -> Iterator[Progress]:
    """Yield a ``progress`` that also says when kernels are compiled.

    The first kernel that is missing starts the rehearsals, on all threads but the job's own.
    """
    helpers = min(thread_count() - 1, len(rehearsals))
    waiting = [rehearsals[first::helpers] for first in range(helpers)]
    done, compiling = 0.0, False

    def report(step: str, share: float) -> None:
        nonlocal done
        done = share
        progress(COMPILING if compiling else step, share)

    def listen(begins: bool) -> None:
        nonlocal compiling
        compiling = begins
        while waiting:
            with suppress(OSError):  # With no room for a process, the job compiles it all.
                running.enter_context(rehearsing(*waiting.pop()))
        # A job that was cancelled stops at its own next step, not in another job's thread.
        with suppress(CancelledError):
            if begins:
                progress(COMPILING, done)

    with ExitStack() as running:
        listeners.append(listen)
        running.callback(listeners.remove, listen)
        yield report

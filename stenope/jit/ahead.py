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

_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; from {0} import {1}; {1}()"


@contextmanager
def rehearsing(rehearsal: Rehearsal) -> Iterator[None]:
    """Run a rehearsal in a process of its own, which ends with the block if not before."""
    program, nothing = _PROGRAM.format(rehearsal.__module__, rehearsal.__name__), subprocess.DEVNULL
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

    The first kernel that is missing starts the rehearsals, if there is more than one thread.
    """
    waiting = list(rehearsals) if thread_count() > 1 else []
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
                running.enter_context(rehearsing(waiting.pop()))
        # A job that was cancelled stops at its own next step, not in another job's thread.
        with suppress(CancelledError):
            if begins:
                progress(COMPILING, done)

    with ExitStack() as running:
        listeners.append(listen)
        running.callback(listeners.remove, listen)
        yield report

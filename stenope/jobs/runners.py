"""Where tasks run: on threads of this process, or on Dask."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from stenope.formats.outputs import OutputFolder
from stenope.jit.compiled import thread_count
from stenope.jit.threads import library_limits
from stenope.jobs.resources import (
    PROCESS_BYTES,
    Needs,
    Resources,
    announce,
    check_space,
    release_freed_memory,
)
from stenope.jobs.tasks import BaseTask, Journal, Receipt, Runner, run_tasks
from stenope.model.errors import CancelledError, MissingExtraError
from stenope.model.progress import Progress

# A task spreads over several threads by itself; past this many, a second task uses them better.
_THREADS_PER_TASK = 8
_REUSED_BYTES = 100e6  # Smaller tasks do better to reuse the memory that the last one freed.


class ThreadRunner:
    """Computes as many tasks as the cores and the budget allow, while one more reads or writes."""

    def __init__(self, needs: Needs, budget_bytes: float, task_count: int) -> None:
        self.cores = thread_count()
        free_bytes = budget_bytes - PROCESS_BYTES
        wanted = min(-(-self.cores // _THREADS_PER_TASK), task_count)
        computing = max(min(wanted, int(free_bytes // needs.task_bytes)), 1)
        room_bytes = free_bytes - computing * needs.task_bytes
        overlapping = int(room_bytes >= needs.waiting_bytes and task_count > computing)
        self.memory_bytes = (
            PROCESS_BYTES + computing * needs.task_bytes + overlapping * needs.waiting_bytes
        )
        self._trims = task_count > 1 and needs.task_bytes > _REUSED_BYTES
        self._lanes = computing + overlapping
        self._turn = threading.Semaphore(computing)
        self._stopping = threading.Event()
        self._pool = ThreadPoolExecutor(self._lanes)

    def lanes(self) -> int:
        return self._lanes

    def submit(self, task: BaseTask, store: Path, progress: Progress) -> "Future[Receipt]":
        def report(step: str, share: float) -> None:
            if self._stopping.is_set():
                raise CancelledError("The job was stopped.")
            progress(step, share)

        if self._trims:
            release_freed_memory()
        return self._pool.submit(task.run_checked, store, self._turn, report)

    def close(self) -> None:
        """Stop the running tasks at their next report, and wait for them."""
        self._stopping.set()
        self._pool.shutdown(cancel_futures=True)


@contextmanager
def open_runner(
    resources: Resources, needs: Needs, task_count: int, out: OutputFolder, inputs: Sequence[Path]
) -> Iterator[Runner]:
    """Yield the runner that ``resources`` asks for, once it is known that it can do the job.

    ``inputs`` are the absolute paths that tasks read, which a cluster's workers must see.
    """
    if resources.is_local:
        resources.check_fits(PROCESS_BYTES + needs.task_bytes, "Each part of this job")
        runner = ThreadRunner(needs, resources.budget_bytes, task_count)
        try:
            yield runner
        finally:
            runner.close()
        return
    try:
        from stenope.jobs.cluster import open_cluster
    except ImportError as error:
        raise MissingExtraError("Running on a cluster", "cluster") from error
    with open_cluster(resources, needs, out, inputs) as cluster:
        yield cluster


def run_job(
    tasks: Sequence[BaseTask],
    needs: Needs,
    resources: Resources,
    out: OutputFolder,
    inputs: Sequence[Path],
    progress: Progress,
) -> dict[str, Receipt]:
    """Check that a job fits, say what it will take, and run what is left of it.

    For a later run to go on from this one, ``out`` needs a fingerprint.
    """
    journal = Journal(out)
    pending = journal.pending(tasks)
    share = len(pending) / len(tasks)
    check_space(out, needs.disk_bytes * share)
    with library_limits(), open_runner(resources, needs, len(tasks), out, inputs) as runner:
        announce(
            tasks=len(pending),
            seconds=needs.cpu_s * share / runner.cores,
            memory_bytes=runner.memory_bytes,
            disk_bytes=needs.disk_bytes * share,
        )
        return run_tasks(tasks, pending, journal, runner, progress)

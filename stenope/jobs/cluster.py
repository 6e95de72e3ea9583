"""Tasks on Dask. Workers read and write shared storage; only receipts pass the scheduler."""

import logging
import os
import signal
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import distributed

from stenope.formats.outputs import OutputFolder, deciding_versions
from stenope.jit.compiled import THREADS_VARIABLE, thread_count
from stenope.jit.threads import library_limits
from stenope.jobs.resources import (
    PROCESS_BYTES,
    Needs,
    Resources,
    describe_bytes,
    release_freed_memory,
)
from stenope.jobs.tasks import BaseTask, Receipt
from stenope.model.errors import InputError, StenopeError
from stenope.model.progress import Progress, silent

CONNECT_TIMEOUT_S = 10
WORKER_TIMEOUT_S = 120
_LOOPBACK = "127.0.0.1"
_GONE = (
    "The Dask cluster has no worker, or its scheduler has gone. "
    "Start them, and run the same command to go on."
)

_one_task_at_a_time = threading.Lock()

logger = logging.getLogger(__name__)


class ClusterRunner:
    """Gives each worker one task at a time, which spreads over that worker's threads."""

    def __init__(self, client: distributed.Client, memory_bytes: float) -> None:
        self.cores = sum(client.nthreads().values())
        self.memory_bytes = memory_bytes
        self._client = client

    def lanes(self) -> int:
        """Workers may join and leave in mid-run."""
        return len(_workers(self._client))

    def submit(self, task: BaseTask, store: Path, progress: Progress) -> "Future[Receipt]":
        outcome: Future[Receipt] = Future()

        def settle(remote: distributed.Future) -> None:
            try:
                outcome.set_result(remote.result())
            except BaseException as error:
                outcome.set_exception(_explained(error, task))

        key = f"stenope-{uuid.uuid4().hex}"
        remote = self._client.submit(_run, task, store, deciding_versions(), key=key)
        remote.add_done_callback(settle)
        return outcome


@contextmanager
def open_cluster(
    resources: Resources, needs: Needs, out: OutputFolder, inputs: Sequence[Path]
) -> Iterator[ClusterRunner]:
    """Join the scheduler, or start a cluster on loopback, and check every worker."""
    worker_bytes = PROCESS_BYTES + needs.task_bytes
    with ExitStack() as stack:
        # Dask logs a traceback for each failure that we explain in a sentence.
        stack.enter_context(distributed.utils.silence_logging_cmgr(logging.CRITICAL))
        if resources.workers is None:
            client = stack.enter_context(_connect(str(resources.scheduler)))
            memory_bytes = worker_bytes
        else:
            resources.check_fits(PROCESS_BYTES + worker_bytes, "One worker, with this process,")
            room = int((resources.budget_bytes - PROCESS_BYTES) // worker_bytes)
            count = min(resources.workers, room)
            if count < resources.workers:
                logger.warning("The memory budget has room for only %d of the workers.", count)
            cluster = stack.enter_context(_local_cluster(count))
            client = stack.enter_context(distributed.Client(cluster, set_as_default=False))
            client.run(_ignore_interrupts)
            memory_bytes = PROCESS_BYTES + count * worker_bytes
        _check_workers(client, worker_bytes, out, inputs)
        yield ClusterRunner(client, memory_bytes)


def _explained(error: BaseException, task: BaseTask) -> BaseException:
    """Return the cluster's own failures as ones that a user can mend, and others as they are."""
    if isinstance(error, distributed.KilledWorker):
        return StenopeError(
            f"Several workers died on the task '{task.name}', most likely for want of memory. "
            "Give them more, and run the same command to go on."
        )
    if isinstance(error, ImportError):
        return InputError(f"A worker cannot import Stenope ({error}). Install it there.")
    return StenopeError(_GONE) if isinstance(error, CancelledError) else error


def _connect(address: str) -> distributed.Client:
    try:
        return distributed.Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). "
            "Start one with `dask scheduler`, and give the address that it prints."
        ) from error


def _local_cluster(count: int) -> distributed.LocalCluster:
    return distributed.LocalCluster(
        n_workers=count,
        threads_per_worker=max(thread_count() // count, 1),
        host=_LOOPBACK,
        dashboard_address=f"{_LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    )


def _ignore_interrupts() -> None:
    """Ctrl-C reaches every process of a terminal. The one that started the workers ends them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _workers(client: distributed.Client) -> list[str]:
    """Return the workers' addresses, waiting a while if there are none."""
    try:
        if not (workers := client.nthreads()):
            logger.info("Waiting for a worker to join the cluster.")
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_S)
            workers = client.nthreads()
    except (OSError, TimeoutError, distributed.TimeoutError) as error:
        raise StenopeError(_GONE) from error
    return list(workers)


def _check_workers(
    client: distributed.Client, worker_bytes: float, out: OutputFolder, inputs: Sequence[Path]
) -> None:
    workers = _workers(client)
    # The output is marked with a file of this run, since a worker's own disk may have the path too.
    with out.marker() as marker:
        paths = [str(path) for path in (marker, *inputs)]
        found = client.run(_probe(), paths, workers=workers)
    faults = defaultdict(list)
    if client.run_on_scheduler(_probe(), [])["versions"] is None:
        faults["cannot import Stenope. Install it there."].append("The scheduler")
    for address, state in found.items():
        for fault in _faults(state, worker_bytes, str(marker)):
            faults[fault].append(f"Worker {address}")
    if faults:
        lines = (
            f"{who[0]}{f' (and {len(who) - 1} more)' if who[1:] else ''} {fault}"
            for fault, who in faults.items()
        )
        raise InputError("\n".join(lines))


def _probe() -> Callable[..., dict[str, Any]]:
    # A nested function travels by value, so it also runs where Stenope is not installed.
    def probe(paths: list[str], dask_worker: Any = None) -> dict[str, Any]:
        try:
            from stenope.formats.outputs import deciding_versions

            versions = deciding_versions()
        except ImportError:
            versions = None
        return {
            "versions": versions,
            "unseen": [path for path in paths if not Path(path).exists()][:2],
            "memory_bytes": dask_worker.memory_manager.memory_limit if paths else None,
        }

    return probe


def _faults(state: dict[str, Any], worker_bytes: float, marker: str) -> Iterator[str]:
    if state["versions"] is None:
        yield "cannot import Stenope. Install it there."
    elif difference := _difference(state["versions"], deciding_versions()):
        yield difference
    for path in state["unseen"]:
        shown = Path(path).parent if path == marker else path
        yield f"cannot see {shown}. Use storage that every worker mounts under the same path."
    if 0 < (state["memory_bytes"] or 0) < worker_bytes:
        yield (
            f"may use {describe_bytes(state['memory_bytes'])} of memory, and a task needs about "
            f"{describe_bytes(worker_bytes)}. Raise its --memory-limit."
        )


def _difference(theirs: dict[str, str], ours: dict[str, str]) -> str | None:
    differing = [
        f"{name} {theirs.get(name)} where this machine has {version}"
        for name, version in ours.items()
        if theirs.get(name) != version
    ]
    return f"has {', and '.join(differing)}. Install the same versions." if differing else None


def _run(task: BaseTask, store: Path, versions: dict[str, str]) -> Receipt:
    worker = distributed.get_worker()
    # A worker that joined late has not been checked.
    if difference := _difference(deciding_versions(), versions):
        raise InputError(f"Worker {worker.address} {difference}")
    os.environ[THREADS_VARIABLE] = str(worker.state.nthreads)
    with _one_task_at_a_time, library_limits():
        release_freed_memory()
        return task.run_checked(store, nullcontext(), silent)

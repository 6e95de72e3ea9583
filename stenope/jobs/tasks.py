"""A long job as tasks that run alike in one process, after an interruption, or on a cluster.

A task writes into a hidden store, and returns a receipt. Only the process that holds the output's
lock moves finished files into place and notes the receipt, so a worker that outlives its run
cannot spoil the next one.
"""

import json
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from stenope.formats.files import file_checksum, plain
from stenope.formats.outputs import OutputFolder
from stenope.model.progress import Progress, silent

_POLL_S = 0.2

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Receipt:
    """What a task has made. Names are relative to the store.

    Attributes:
        files: results, which move to the same names in the output folder.
        pieces: files for later tasks, which stay in the store.
        figures: whatever the job wants to know, as plain JSON values.
        seconds: the time spent in each of read, compute and write.
        checksums: of each file and piece, by name.
    """

    files: Sequence[str] = ()
    pieces: Sequence[str] = ()
    figures: dict[str, Any] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    checksums: dict[str, str] = field(default_factory=dict)


class BaseTask(ABC):
    """A share of a job: small to pickle, and with the same result whenever it runs."""

    @property
    @abstractmethod
    def name(self) -> str:
        """Unique in the job, and the same in every run of it."""

    @property
    def needs(self) -> Sequence[str]:
        """The names of earlier tasks, whose pieces this one alone uses up."""
        return ()

    @abstractmethod
    def run(self, store: Path, turn: AbstractContextManager, progress: Progress) -> Receipt:
        """Write whole files under ``store``, holding ``turn`` for any heavy work."""

    def run_checked(self, store: Path, turn: AbstractContextManager, progress: Progress) -> Receipt:
        """Run, and note the files' checksums on the machine that wrote them."""
        receipt = self.run(store, turn, progress)
        names = (*receipt.files, *receipt.pieces)
        return replace(receipt, checksums={name: file_checksum(store / name) for name in names})


class Task(BaseTask):
    """A task in three steps. Only computing waits for its turn, so the others overlap with it."""

    @abstractmethod
    def read(self, store: Path) -> Any:
        """Load what ``compute`` takes."""

    @abstractmethod
    def compute(self, data: Any, progress: Progress) -> Any:
        """Return what ``write`` takes."""

    @abstractmethod
    def write(self, result: Any, store: Path) -> Receipt:
        """Write whole files under ``store``. They need not be forced to the disk."""

    def run(self, store: Path, turn: AbstractContextManager, progress: Progress) -> Receipt:
        started = time.perf_counter()
        data = self.read(store)
        seconds = {"read": time.perf_counter() - started}
        with turn:
            started = time.perf_counter()
            data = self.compute(data, progress)
            seconds["compute"] = time.perf_counter() - started
        started = time.perf_counter()
        receipt = self.write(data, store)
        return replace(receipt, seconds={**seconds, "write": time.perf_counter() - started})


class Runner(Protocol):
    """Runs tasks somewhere.

    Attributes:
        cores: how many work on the job.
        memory_bytes: what it expects to hold on this machine, or on each of a cluster's workers.
    """

    cores: int
    memory_bytes: float

    def lanes(self) -> int:
        """How many tasks may be under way now."""

    def submit(self, task: BaseTask, store: Path, progress: Progress) -> "Future[Receipt]":
        """Start a task."""


class Journal:
    """The receipts of the finished tasks, which outlive the process."""

    def __init__(self, out: OutputFolder) -> None:
        self._out, self.store = out, out.store
        self._entries: dict[str, Any] = {}
        if out.resumed:
            with suppress(FileNotFoundError):
                for line in self._path.read_bytes().splitlines():
                    with suppress(ValueError):  # A line that the interruption cut short.
                        self._entries.update(json.loads(line))

    @property
    def _path(self) -> Path:
        return self._out.work / "receipts.jsonl"

    def pending(self, tasks: Sequence[BaseTask]) -> list[BaseTask]:
        """Return the tasks whose files are still needed, and not all as they were written."""
        intact = {task.name for task in tasks if self._is_intact(task.name)}
        # A power cut may have spoilt a task's receipt and spared that of the task that needs it.
        intact -= {task.name for task in tasks if not self._entries.keys() >= set(task.needs)}
        used_up = {name for task in tasks if task.name in intact for name in task.needs}
        return [task for task in tasks if task.name not in intact and task.name not in used_up]

    def receipt(self, name: str) -> Receipt:
        """Return the receipt of a finished task."""
        return Receipt(**self._entries[name])

    def add(self, task: BaseTask, receipt: Receipt) -> None:
        """Move a task's results into place, note it as finished, and drop what it used up."""
        store = self.store
        for name, path in zip(receipt.files, self._out.paths(receipt.files), strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            (store / name).replace(path)
        self._out.sync_soon(receipt.files)
        entry = {task.name: plain(receipt)}
        with self._path.open("a", encoding="utf-8") as file:
            file.write(f"\n{json.dumps(entry)}")
        self._entries.update(entry)
        for name in task.needs:
            for piece in self.receipt(name).pieces:
                (store / piece).unlink(missing_ok=True)

    def _is_intact(self, name: str) -> bool:
        with suppress(KeyError, TypeError, FileNotFoundError):
            receipt = self.receipt(name)
            # This lists them again: a power cut may have cost the list its last lines.
            paths = dict(zip(receipt.files, self._out.paths(receipt.files), strict=True))
            paths |= {piece: self.store / piece for piece in receipt.pieces}
            return {name: file_checksum(path) for name, path in paths.items()} == receipt.checksums
        return False


def run_tasks(
    tasks: Sequence[BaseTask],
    pending: Sequence[BaseTask],
    journal: Journal,
    runner: Runner,
    progress: Progress = silent,
) -> dict[str, Receipt]:
    """Run, in their order, those of the tasks that are ``pending``; return every receipt."""
    waiting = list(pending)
    if len(waiting) < len(tasks):
        logger.info("Resuming: %d of %d tasks are done.", len(tasks) - len(waiting), len(tasks))
    unfinished = {task.name for task in waiting}
    meter = _Meter(tasks, unfinished)
    running: dict[Future[Receipt], BaseTask] = {}
    while waiting or running:
        ready = (task for task in waiting if unfinished.isdisjoint(task.needs))
        if len(running) < runner.lanes() and (task := next(ready, None)):
            waiting.remove(task)
            running[runner.submit(task, journal.store, meter.listener(task))] = task
            continue
        done = wait(running, _POLL_S, FIRST_COMPLETED).done
        # Finished work is kept even when another task has failed.
        for future in sorted(done, key=lambda future: future.exception() is not None):
            task = running.pop(future)
            journal.add(task, future.result())
            unfinished.remove(task.name)
            meter.listener(task)(meter.step, 1.0)
        progress(meter.step, meter.share)
    return {task.name: journal.receipt(task.name) for task in tasks}


class _Meter:
    """Sums the progress of tasks. Those that only join others' pieces count for nothing."""

    def __init__(self, tasks: Sequence[BaseTask], unfinished: set[str]) -> None:
        self.step = "Denoising"
        self._shares = {
            task.name: float(task.name not in unfinished) for task in tasks if not task.needs
        }

    @property
    def share(self) -> float:
        return sum(self._shares.values()) / len(self._shares)

    def listener(self, task: BaseTask) -> Callable[[str, float], None]:
        def listen(step: str, share: float) -> None:
            if task.name in self._shares:
                self.step, self._shares[task.name] = step, share

        return listen

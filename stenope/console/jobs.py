"""Jobs that run on threads of their own, so that they outlive whoever asked for them."""

import itertools
import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

from stenope.console.wording import all_for_page, explain, for_page
from stenope.model.errors import CancelledError, InputError

Lane = Literal["rig", "computer"]
"""What a job needs to itself. One job runs in each lane at a time."""

_MOST_WARNINGS = 50


class Job:
    """One piece of work, and how it stands.

    Attributes:
        stop: set from any thread to end it.
        outcome: ``running``, ``done``, ``stopped`` or ``failed``.
        message: what it achieved, or the cause of its failure and the remedy.
        about: the name of its ``take`` or ``result``, or a check's ``findings``.
    """

    def __init__(self, number: int, kind: str, title: str, lane: Lane) -> None:
        self.number, self.kind, self.title, self.lane = number, kind, title, lane
        self.stop, self.ended = threading.Event(), threading.Event()
        self.outcome, self.message = "running", ""
        self.step, self.share = "Starting", 0.0
        self.warnings: list[str] = []
        self.about: dict[str, Any] = {}
        self._started_s = time.monotonic()
        self._seconds: float | None = None

    def progress(self, step: str, share: float) -> None:
        """Note where the work stands, or end it if it has been told to stop."""
        if self.stop.is_set():
            raise CancelledError("Stopped.")
        self.step, self.share = step, share

    def drop_warnings(self, stored: Iterable[str]) -> None:
        """Leave out the warnings that the page shows from the session."""
        known = set(stored)
        self.warnings[:] = [warning for warning in self.warnings if warning not in known]

    def summary(self, cameras: Sequence[str] = ()) -> dict[str, Any]:
        """Return plain values. A fault that some of the ``cameras`` share is told once."""
        keys = ("number", "kind", "title", "lane", "outcome", "step", "share")
        seconds = self._seconds or time.monotonic() - self._started_s
        return {key: getattr(self, key) for key in keys} | {
            "message": for_page(self.message, cameras),
            "warnings": all_for_page(self.warnings, cameras),
            "seconds": seconds,
            **self.about,
        }

    def run(self, work: Callable[["Job"], str]) -> None:
        """Do the work, which returns what it achieved, and keep whatever it raises or logs."""
        handler = _Warnings(self.warnings)
        logging.getLogger("stenope").addHandler(handler)
        try:
            outcome, self.message = "done", work(self)
        except CancelledError as error:
            outcome, self.message = "stopped", str(error)
        except Exception as error:
            outcome, self.message = "failed", explain(error)
        logging.getLogger("stenope").removeHandler(handler)
        self._seconds = time.monotonic() - self._started_s
        self.outcome = outcome
        self.ended.set()


class Jobs:
    """The running jobs, and the latest of each kind."""

    def __init__(self) -> None:
        self._latest: dict[str, Job] = {}
        self._numbers = itertools.count(1)
        self._starting = threading.Lock()

    def start(self, kind: str, title: str, lane: Lane, work: Callable[[Job], str]) -> Job:
        """Begin a job, or refuse if its lane is taken."""
        with self._starting:
            if busy := self.running(lane):
                raise InputError(f"'{busy.title}' is still under way. Wait for it, or stop it.")
            self.forget_failures()
            job = self._latest[kind] = Job(next(self._numbers), kind, title, lane)
        threading.Thread(target=job.run, args=(work,), name=title, daemon=True).start()
        return job

    def forget_failures(self) -> None:
        """Drop what earlier tries said: the operator has acted since. A check's findings stay."""
        for job in self.all():
            if job.outcome in ("failed", "stopped") and job.kind != "check":
                self.forget(job)

    def forget(self, job: Job) -> None:
        """Drop a job whose outcome no longer holds."""
        if self._latest.get(job.kind) is job:
            self._latest.pop(job.kind, None)

    def all(self) -> list[Job]:
        """Return the latest job of each kind, the oldest first."""
        return sorted(self._latest.copy().values(), key=lambda job: job.number)

    def running(self, lane: Lane) -> Job | None:
        """Return the job that has a lane, if any has."""
        return next((j for j in self.all() if j.lane == lane and j.outcome == "running"), None)


class _Warnings(logging.Handler):
    """Keeps the warnings that the present thread logs."""

    def __init__(self, kept: list[str]) -> None:
        super().__init__(logging.WARNING)
        self._kept, self._thread = kept, threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        mine = record.thread == self._thread and record.levelno == logging.WARNING
        if mine and len(self._kept) < _MOST_WARNINGS:
            self._kept.append(record.getMessage())

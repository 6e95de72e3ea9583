"""Jobs that run on threads of their own, so that they outlive whoever asked for them."""

import itertools
import logging
import re
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, Literal

from stenope.model.errors import CancelledError, InputError, StenopeError

Lane = Literal["rig", "computer"]
"""What a job needs to itself. One job runs in each lane at a time."""

_MOST_WARNINGS = 50
_OPTION = re.compile(r"(?<=[ (])--[a-z][a-z0-9-]*")

logger = logging.getLogger(__name__)


class Job:
    """One piece of work, and how it stands.

    Attributes:
        command: the one that does the same work in a terminal, if it has more options there.
        stop: set from any thread to end it.
        outcome: ``running``, ``done``, ``stopped`` or ``failed``.
        message: what it achieved, or the cause of its failure and the remedy.
        result: what the work left for the front end to show.
    """

    def __init__(self, number: int, kind: str, title: str, lane: Lane, command: str = "") -> None:
        self.number, self.kind, self.title, self.lane = number, kind, title, lane
        self.command = command
        self.stop, self.ended = threading.Event(), threading.Event()
        self.outcome, self.message = "running", ""
        self.step, self.share = "Starting", 0.0
        self.warnings: list[str] = []
        self.result: Mapping[str, Any] = {}
        self._started_s = time.monotonic()
        self._seconds: float | None = None

    def progress(self, step: str, share: float) -> None:
        """Note where the work stands, or end it if it has been told to stop."""
        if self.stop.is_set():
            raise CancelledError("Stopped.")
        self.step, self.share = step, share

    def summary(self) -> dict[str, Any]:
        """Return all but the result, as plain values."""
        keys = ("number", "kind", "title", "lane", "outcome", "step", "share")
        seconds = self._seconds or time.monotonic() - self._started_s
        return {key: getattr(self, key) for key in keys} | {
            "message": self._for_the_page(self.message),
            "warnings": [self._for_the_page(warning) for warning in self.warnings],
            "seconds": seconds,
        }

    def run(self, work: Callable[["Job"], str]) -> None:
        """Do the work, which returns what it achieved, and keep whatever it raises or logs."""
        handler = _Warnings(self.warnings)
        logging.getLogger("stenope").addHandler(handler)
        try:
            ending = "done", work(self)
        except CancelledError as error:
            ending = "stopped", str(error)
        except Exception as error:
            ending = "failed", explain(error)
        logging.getLogger("stenope").removeHandler(handler)
        self._seconds = time.monotonic() - self._started_s
        self.outcome, self.message = ending
        self.ended.set()

    def _for_the_page(self, text: str) -> str:
        """Say where to find the options that a remedy names, since the page has none of them."""
        options = dict.fromkeys(_OPTION.findall(text))
        if not (options and self.command):
            return text
        return (
            f"{text} For {' or '.join(options)}, run 'stenope {self.command}' on the session's "
            "folder, in a terminal."
        )


class Jobs:
    """The running jobs, and the latest of each kind."""

    def __init__(self) -> None:
        self._latest: dict[str, Job] = {}
        self._numbers = itertools.count(1)
        self._starting = threading.Lock()

    def start(
        self, kind: str, title: str, lane: Lane, work: Callable[[Job], str], command: str = ""
    ) -> Job:
        """Begin a job, or refuse if its lane is taken."""
        with self._starting:
            if busy := self.running(lane):
                raise InputError(f"'{busy.title}' is still under way. Wait for it, or stop it.")
            job = self._latest[kind] = Job(next(self._numbers), kind, title, lane, command)
        threading.Thread(target=job.run, args=(work,), name=title, daemon=True).start()
        return job

    def all(self) -> list[Job]:
        """Return the latest job of each kind, the oldest first."""
        return sorted(self._latest.copy().values(), key=lambda job: job.number)

    def running(self, lane: Lane) -> Job | None:
        """Return the job that has a lane, if any has."""
        return next((j for j in self.all() if j.lane == lane and j.outcome == "running"), None)


def explain(error: Exception) -> str:
    """Return a failure's cause and remedy. One that nobody foresaw is logged with its trace."""
    if isinstance(error, StenopeError):
        return str(error)
    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        return f"{where}{error.strerror or error}. Mend that and try again."
    logger.error("Unexpected failure", exc_info=error)
    return (
        f"Stenope failed unexpectedly ({type(error).__name__}: {error}). "
        "The terminal shows where; please report it."
    )


class _Warnings(logging.Handler):
    """Keeps the warnings that the present thread logs."""

    def __init__(self, kept: list[str]) -> None:
        super().__init__(logging.WARNING)
        self._kept, self._thread = kept, threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        mine = record.thread == self._thread and record.levelno == logging.WARNING
        if mine and len(self._kept) < _MOST_WARNINGS:
            self._kept.append(record.getMessage())

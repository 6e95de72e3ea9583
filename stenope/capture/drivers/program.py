"""One run of a lab's own program, with no shell, which is given a time and then ended."""

import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

_SHOWN_BYTES = 2000


class ProgramRun:
    """Starts at once, or raises ``OSError``. ``close`` must follow."""

    def __init__(self, arguments: Sequence[str], folder: Path, timeout_s: float) -> None:
        self._timeout_s, self._deadline_s = timeout_s, time.monotonic() + timeout_s
        self._timed_out = False
        # A file, since a pipe that nobody reads would fill up and hold the program.
        self._said = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            # In a group of its own, so that Ctrl-C stops the take and not the picture under way.
            self._process = psutil.Popen(
                arguments,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=self._said,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        except OSError:
            self._said.close()
            raise

    def running(self) -> bool:
        """Return whether it still runs, having ended it if its time is up."""
        if self._process.poll() is None and time.monotonic() > self._deadline_s:
            self._timed_out = True
            self._kill()
        return self._process.poll() is None

    def failure(self) -> str | None:
        """Return how it failed, once it has ended; ``None`` if it did not."""
        if self._timed_out:
            return f"did not finish in {self._timeout_s:.3g} s (trigger.timeout_s)"
        status = self._process.poll()
        return f"ended with status {status}" if status else None

    def last_words(self) -> str:
        """Return the end of its output and error output."""
        self._said.seek(max(self._said.seek(0, 2) - _SHOWN_BYTES, 0))
        return self._said.read().decode(errors="replace").strip()

    def close(self) -> None:
        """End it, if need be."""
        if self._process.poll() is None:
            self._kill()
        self._said.close()

    def _kill(self) -> None:
        """Its children go too: a script's child would go on holding the camera."""
        family: list[psutil.Process] = [self._process]
        with suppress(psutil.Error):
            family += self._process.children(recursive=True)
        for process in family:
            with suppress(psutil.Error):
                process.kill()
        self._process.wait()

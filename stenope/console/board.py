"""Where the cameras see the board, and how much of each picture the recorded poses cover."""

import threading
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from stenope.calibration.poses.detection import glance
from stenope.capture.devices import IMAGE, Frame
from stenope.formats.session import DamageError, FrameRecord, Session, Take
from stenope.formats.session.layout import SESSION_FILE
from stenope.model.board import Board

CELLS = (6, 8)
"""The rows and columns that a picture's coverage is counted in."""

_SEARCH_S = 0.08


class BoardCoverage:
    """Corners are (corner, 2), as shares of their picture's width and height."""

    def __init__(self, session: Path) -> None:
        self._session = session
        self._seen: dict[str, tuple[Frame, np.ndarray | None]] = {}
        self._covered: dict[str, np.ndarray] = {}
        self._listed_ns = 0
        self._takes: list[str] = []
        self._unsearched: deque[tuple[Take, FrameRecord]] = deque()
        self._searching = threading.Lock()

    def begin_take(self, adds: bool) -> None:
        """Make way for a new board take, unless it ``adds`` to the earlier ones, as on a rail."""
        with self._searching:
            if not adds:
                self._covered, self._unsearched, self._takes = {}, deque(), []

    def catch_up(self) -> None:
        """Search more of the session's board takes, for as long as a preview can spare."""
        deadline_s = time.monotonic() + _SEARCH_S
        with self._searching:
            self._follow_session()
            while self._unsearched and time.monotonic() < deadline_s:
                take, frame = self._unsearched.popleft()
                with suppress(DamageError):
                    self._cover(
                        frame.device, _corners(take.read(frame), Board.parse(take.board or ""))
                    )

    def look(self, frames: Mapping[str, Frame], board: Board, recorded: bool) -> None:
        """Search the cameras that have waited longest, for as long as a preview can spare."""
        deadline_s = time.monotonic() + _SEARCH_S
        waited = {name: seen[0].arrived_ns for name, seen in self._seen.copy().items()}
        for name in sorted(frames, key=lambda name: waited.get(name, 0)):
            if waited.get(name) != frames[name].arrived_ns and time.monotonic() < deadline_s:
                corners = _corners(frames[name].parts[IMAGE], board)
                self._seen[name] = (frames[name], corners)
                if recorded:
                    self._cover(name, corners)

    def is_behind(self, frames: Mapping[str, Frame]) -> bool:
        """Return whether some of these frames have not been searched."""
        return any(self._seen.get(name, (None,))[0] is not frame for name, frame in frames.items())

    def summary(self, name: str, shown: Frame | None) -> dict[str, Any]:
        """Return whether a camera saw the board when last searched, and its covered cells.

        The corners come only with the frame that they were found in: the board may have moved.
        """
        searched, corners = self._seen.get(name, (None, None))
        return {
            "seen": corners is not None,
            "corners": corners.round(4) if corners is not None and searched is shown else None,
            "covered": self._covered.get(name, np.zeros(CELLS, np.uint8)),
        }

    def _follow_session(self) -> None:
        """Begin afresh when other takes would go into a calibration, as after one is set aside."""
        record = self._session / SESSION_FILE
        if not record.exists() or (listed_ns := record.stat().st_mtime_ns) == self._listed_ns:
            return
        self._listed_ns = listed_ns
        takes = [take for take in Session(self._session).takes() if take.board]
        # Only on a rail do several takes make one calibration.
        takes = takes if takes and takes[-1].kind == "rail" else takes[-1:]
        if (names := [take.name for take in takes]) == self._takes and self._covered:
            return
        if names[: len(self._takes)] != self._takes or not names:
            self._covered = {}
        self._takes = names
        frames = ((take, frame) for take in takes for frame in take.log.frames)
        self._unsearched = deque(one for one in frames if one[1].checksums)

    def _cover(self, name: str, corners: np.ndarray | None) -> None:
        if corners is not None:
            column, row = (corners.clip(0, 0.999) * CELLS[::-1]).astype(int).T
            self._covered.setdefault(name, np.zeros(CELLS, np.uint8))[row, column] = 1


def _corners(image: np.ndarray, board: Board) -> np.ndarray | None:
    pixels = glance(np.atleast_3d(image), board)
    return None if pixels is None else (pixels + 0.5) / image.shape[1::-1]

"""Where the cameras see the board, and how much of each picture the recorded poses cover."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from stenope.calibration.poses.detection import glance
from stenope.capture.devices import IMAGE, Frame
from stenope.formats.session import Take
from stenope.jit.compiled import thread_map
from stenope.model.board import Board
from stenope.model.progress import Progress

CELLS = (6, 8)
"""The rows and columns that a picture's coverage is counted in."""

_SEARCH_S = 0.08


class BoardCoverage:
    """Corners are (corner, 2), as shares of their picture's width and height."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[Frame, np.ndarray | None]] = {}
        self._covered: dict[str, np.ndarray] = {}

    def forget(self) -> None:
        """Begin the coverage afresh."""
        self._covered = {}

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

    def add(self, take: Take, board: Board, progress: Progress) -> None:
        """Add a take to the coverage."""
        for done, views in enumerate(take.instants.values()):
            progress("Looking for the board", done / len(take.instants))
            frames = list(views.values())
            corners = thread_map(lambda frame: _corners(take.read(frame), board), frames)
            for frame, points in zip(frames, corners, strict=True):
                self._cover(frame.device, points)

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

    def _cover(self, name: str, corners: np.ndarray | None) -> None:
        if corners is not None:
            column, row = (corners.clip(0, 0.999) * CELLS[::-1]).astype(int).T
            self._covered.setdefault(name, np.zeros(CELLS, np.uint8))[row, column] = 1


def _corners(image: np.ndarray, board: Board) -> np.ndarray | None:
    pixels = glance(np.atleast_3d(image), board)
    return None if pixels is None else (pixels + 0.5) / image.shape[1::-1]

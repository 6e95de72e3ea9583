"""Working a rig from a script."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from stenope.capture.assembly import assemble_rig
from stenope.capture.devices import IMAGE, RANGE, CameraState
from stenope.capture.rail import Ask
from stenope.capture.recorder import Recording
from stenope.capture.rig import Rig
from stenope.capture.rig_file import read_rig_file
from stenope.capture.takes import TakeMonitor, TakePlan, TakeRun
from stenope.formats.files import plain
from stenope.formats.session import FrameRecord
from stenope.model.errors import CancelledError, DeviceError, InputError
from stenope.model.progress import Progress, silent
from stenope.workflows import capture
from stenope.workflows.api.calls import file_errors_explained

logger = logging.getLogger(__name__)


class OpenRig:
    """The cameras and rail of a rig file, for as long as ``open_rig`` holds them."""

    def __init__(self, rig: Rig) -> None:
        self._held: Rig | None = rig

    @property
    def _rig(self) -> Rig:
        if self._held is None:
            raise DeviceError("The rig is closed. Use it inside 'with open_rig(...) as rig:'.")
        return self._held

    @property
    def cameras(self) -> dict[str, CameraState]:
        """What each camera reads back, such as ``exposure_us`` and ``gain_db``, by its name."""
        return dict(self._rig.states)

    def set_exposure(self, exposure_us: float) -> None:
        """Set every camera's exposure. If one refuses, none changes."""
        self._rig.adjust(exposure_us=exposure_us)

    def set_gain(self, gain_db: float) -> None:
        """Set every camera's gain. If one refuses, none changes."""
        self._rig.adjust(gain_db=gain_db)

    def move_rail(self, position_mm: float) -> float:
        """Go to a position, homing first if need be, and return the one read back once settled."""
        if (rail := self._rig.rail) is None:
            raise InputError("This rig has no rail. Add a 'rail' section to its file.")
        rail.check_within_limits(position_mm)
        if not rail.homed():
            rail.home()
        return rail.move_to(position_mm)

    def grab(self) -> dict[str, np.ndarray]:
        """Trigger once, and return each camera's picture by its name. Nothing is stored.

        A picture is (H, W) or (H, W, 3) counts; a ToF camera's is (H, W) metres, NaN if invalid.
        """
        pictures = {}
        for name, parts in self.grab_parts().items():
            encoding = self._rig.states[name].range_encoding
            pictures[name] = encoding.metres(parts[RANGE]) if encoding else parts[IMAGE]
        return pictures

    def grab_parts(self) -> dict[str, dict[str, np.ndarray]]:
        """As ``grab``, with all the parts of each frame in the camera's counts, by their names."""
        rig, frames = self._rig, {}

        def keep(record: FrameRecord, parts: Mapping[str, np.ndarray]) -> None:
            frames[record.device] = dict(parts)

        rig.announce_take("scene")
        run = TakeRun(rig, TakePlan(1), keep, TakeMonitor())
        run.run()
        if run.stopped:
            raise KeyboardInterrupt
        if not run.tally.complete_sets:
            raise DeviceError(" ".join(run.tally.faults()))
        return {name: frames[name] for name in rig.cameras}


@contextmanager
def open_rig(rig_file: Path | str, *, ask: Ask | None = None) -> Iterator[OpenRig]:
    """Open and set up the devices of a rig file, and let go of them however the block ends.

    ``ask`` puts a manual rail's question to the operator and returns the answer; by default
    that is done in the terminal.
    """
    with ExitStack() as held:
        with file_errors_explained():
            rig = held.enter_context(assemble_rig(read_rig_file(rig_file), ask))
        for warning in rig.warnings():
            logger.warning("%s", warning)
        opened = OpenRig(rig)
        try:
            yield opened
        finally:
            opened._held = None


def record_take(
    rig: OpenRig | Path | str,
    session: Path | str,
    *,
    take: str | None = None,
    purpose: str | None = None,
    frames: int | None = None,
    board: str | None = None,
    in_place: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Add a take to a session, as ``stenope capture`` does, and return its counts of frames.

    Args:
        rig: an open rig, or a rig file, which is then opened for this take alone.
        session: its folder, which is begun if need be.
        take: a new name; by default the purpose and a number.
        purpose: ``scene``, ``still``, ``dark``, ``flat`` or ``board``; by default what the name
            begins with, or else ``scene``.
        frames: triggers, at each stop of a rail; by default the rig file's.
        board: the one that a board take shows, such as ``chessboard:9x6:25mm``.
        in_place: leave a rail's carriage where it stands, as darks and flats always do.
    """
    options: dict[str, Any] = {"take": take, "purpose": purpose, "frames": frames, "board": board}
    options |= {"in_place": in_place, "watch": TakeMonitor(progress)}
    with file_errors_explained():
        if isinstance(rig, OpenRig):
            return summary_of(capture.record_take(rig._rig, Path(session), **options))
        return summary_of(capture.capture(Path(rig), Path(session), **options))


def summary_of(recording: Recording) -> dict[str, Any]:
    """Return a take's counts. After Ctrl-C raise instead, or a script would start its next move."""
    if recording.stopped:
        raise CancelledError(f"The take was stopped. Its frames so far are in {recording.folder}.")
    return plain(recording.summary())

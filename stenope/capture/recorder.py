"""Record a take into a session: frames go through a bounded queue to threads that write them."""

import errno
import logging
import queue
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from stenope.capture.rig import Rig
from stenope.capture.takes import TakeMonitor, TakePlan, TakeRun
from stenope.capture.tally import Tally
from stenope.formats.session import DeviceRecord, FrameRecord, Session, TakeRecord, TofRecord
from stenope.formats.session.writer import TakeWriter
from stenope.model.errors import DeviceError

_WRITERS = 2
_QUEUED_FRAMES = 16
_SAFE_WITHIN_S = 1.0

_Job = tuple[FrameRecord, Mapping[str, np.ndarray]]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recording:
    """A take that has been recorded. ``stopped`` says that the operator ended it early."""

    folder: Path
    purpose: str
    tally: Tally
    stopped: bool

    def summary(self) -> dict[str, object]:
        """Return what ``capture --json`` prints."""
        about = {"take": self.folder.name, "folder": self.folder, "purpose": self.purpose}
        return about | {"stopped": self.stopped} | self.tally.summary()


def describe_devices(rig: Rig) -> tuple[DeviceRecord, ...]:
    """Return an open rig's cameras as a session stores them."""
    layout = rig.config.layout
    return tuple(
        _describe(rig, name, divmod(index, layout.columns) if layout else None)
        for index, name in enumerate(rig.cameras)
    )


def record(
    rig: Rig,
    plan: TakePlan,
    session: Session,
    name: str,
    about: TakeRecord,
    watch: TakeMonitor,
    kept: Sequence[FrameRecord] | None = None,
) -> Recording:
    """Record a take. Every frame is on the disk when this returns or raises, so before teardown.

    A take that fails or is stopped before its first frame leaves nothing, so its name is free for
    the next try. ``kept`` goes on with an interrupted take, as for ``TakeWriter``.
    """
    # Pulses from outside do not wait, so to wait for the disk would be to lose their frames.
    may_wait = rig.config.trigger.mode != "external"
    writer = TakeWriter(session, name, about, may_wait=may_wait, kept=kept)
    backlog = _Backlog(writer)
    run = TakeRun(rig, plan, backlog.add, watch)
    try:
        try:
            run.run()
        finally:
            backlog.finish()
        if run.stopped and not writer.frames_written:
            writer.discard()
        else:
            whole = not run.stopped and run.tally.triggers == about.triggers
            writer.close("finished" if whole else "stopped")
    except BaseException as error:
        cause = _explain(error)
        # On a full disk, the take is left looking as if it had been killed.
        with suppress(OSError):
            if writer.frames_written:
                writer.close(f"failed: {cause}")
            else:
                writer.discard()
        if writer.frames_written:
            cause += f" The frames so far are kept in {writer.folder}."
        if isinstance(error, OSError | DeviceError):
            raise DeviceError(cause) from error
        raise
    if writer.longest_wait_s > _SAFE_WITHIN_S and not may_wait:
        logger.warning(
            "The disk fell up to %.1f s behind the cameras. Nothing is lost, but a power cut would "
            "have cost that much. Record to a faster disk, or lower the rate.",
            writer.longest_wait_s,
        )
    return Recording(writer.folder, about.purpose, run.tally, run.stopped)


def _explain(error: BaseException) -> str:
    if not isinstance(error, OSError):
        return str(error) or type(error).__name__
    remedy = "Make room" if error.errno == errno.ENOSPC else "Check the disk"
    return f"{error.filename}: {error.strerror}. {remedy}, then record another take."


class _Backlog:
    """Frames on their way to the disk. Adding waits while it is full."""

    def __init__(self, writer: TakeWriter) -> None:
        self._writer = writer
        self._jobs: queue.Queue[_Job | None] = queue.Queue(_QUEUED_FRAMES)
        self._failure: Exception | None = None
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(_WRITERS)]
        for thread in self._threads:
            thread.start()

    def add(self, frame: FrameRecord, parts: Mapping[str, np.ndarray]) -> None:
        self._raise_failure()
        self._jobs.put((frame, parts))

    def finish(self) -> None:
        """Wait until everything is on the disk."""
        for _ in self._threads:
            self._jobs.put(None)
        for thread in self._threads:
            thread.join()
        self._writer.flush()
        self._raise_failure()

    def _work(self) -> None:
        while job := self._jobs.get():
            try:
                self._writer.write(*job)
            except Exception as error:
                self._failure = self._failure or error

    def _raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure


def _describe(rig: Rig, name: str, grid_position: tuple[int, int] | None) -> DeviceRecord:
    state = rig.states[name]
    region = state.region
    further = {"temperature_c": state.temperature_c, "warnings": list(state.warnings)}
    return DeviceRecord(
        name=name,
        serial=state.serial,
        model=state.model,
        pixel_format=state.pixel_format,
        bit_depth=state.bit_depth,
        region=(region.x, region.y, region.width, region.height),
        bayer=state.bayer,
        black_level=state.black_level,
        white_level=state.white_level or 2.0**state.bit_depth - 1,
        exposure_us=state.exposure_us,
        gain_db=state.gain_db,
        frame_id_bits=state.frame_id_bits,
        grid_position=grid_position,
        tof=TofRecord(*astuple(state.range_encoding)) if state.range_encoding else None,
        asked=rig.asked[name].model_dump(mode="json", exclude_defaults=True),
        read_back=further | dict(state.details),
    )

"""Read one take: its views, its instants and its verified frames."""

import io
import json
import logging
import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import xxhash

from stenope.formats.depth_values import decode_depth
from stenope.formats.session.damage import (
    DamageError,
    read_record,
    record_advice,
    recorded_damage,
    repair_advice,
)
from stenope.formats.session.layout import LOG_FILE, TAKE_FILE
from stenope.formats.session.records import (
    IMAGE,
    DeviceRecord,
    FrameRecord,
    TakeRecord,
    view_name,
)
from stenope.model.errors import MALFORMED, InputError
from stenope.model.views import View

_FRAME_FILE = re.compile(r"([0-9]{6})(?:\.(\w+))?\.tiff")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TakeView:
    """A camera at a place.

    Attributes:
        name: the device's, followed on a rail by ``_stop`` and the stop's number.
        grid_position: (row, column) in steps, from the layout or from the rail's readings.
        rail_position_m: as read back.
    """

    name: str
    device: DeviceRecord
    stop: int | None = None
    grid_position: tuple[float, float] | None = None
    rail_position_m: float | None = None


@dataclass(frozen=True, eq=False)
class TofFrame:
    """(row, column) float32 metres, NaN where invalid, and the other parts in their own counts."""

    range_m: np.ndarray
    amplitude: np.ndarray | None
    confidence: np.ndarray | None


@dataclass(frozen=True)
class FrameLog:
    """The records of ``frames.jsonl`` by trigger, and its faults, in words to follow its name."""

    frames: list[FrameRecord]
    faults: list[str]


class Take:
    """One take of a session. Its log is read when first needed, and only once."""

    def __init__(self, folder: Path) -> None:
        remedy = record_advice(folder)
        document = read_record(folder / TAKE_FILE, remedy)
        try:
            self.record = TakeRecord.from_plain(document.data)
        except MALFORMED as error:
            cause = f"is damaged ({type(error).__name__}: {error})"
            raise DamageError(document.path, cause, remedy) from error
        self.folder = folder
        self.name = folder.name
        self.purpose = self.record.purpose
        self.kind = self.record.kind
        self.board = self.record.board
        self.devices = {device.name: device for device in self.record.devices}

    @property
    def finished(self) -> bool:
        """Whether it ran to its last trigger."""
        return self.record.ending == "finished"

    @cached_property
    def log(self) -> FrameLog:
        """Every line of the log, also those of frames that never came."""
        path = self.folder / LOG_FILE
        frames, bad_lines = self.read_lines(path) if path.exists() else ([], [])
        faults = [f"is unreadable at line {number}" for number in bad_lines]
        # A take that finished has a line for every camera and trigger.
        planned = self.record.triggers * len(self.devices) if self.finished else self.record.lines
        if not path.exists():
            faults.append("is gone")
        elif (
            self.record.ending
            and planned
            and (lacking := planned - len(frames) - len(bad_lines)) > 0
        ):
            faults.append(f"lacks {lacking} of its {planned} lines")
        return FrameLog(frames, faults)

    def read_lines(self, path: Path) -> tuple[list[FrameRecord], list[int]]:
        """Return a log's records of this take by trigger, and the numbers of its other lines."""
        frames, bad_lines = {}, []
        with path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    frame = FrameRecord.from_plain(json.loads(line))
                    if frame.device not in self.devices or not self.record.has_place_for(frame):
                        raise ValueError("the take has no such frame")
                    frames[frame.trigger, frame.device] = frame
                except MALFORMED:
                    # A last line that breaks off was never written whole, and stands for nothing.
                    if line.strip() and line.endswith(b"\n"):
                        bad_lines.append(number)
        return [frames[key] for key in sorted(frames)], bad_lines

    def stored_parts(self) -> dict[tuple[int, str], list[str]]:
        """Return the parts that have a file, by trigger and device, whatever the log says."""
        parts: dict[tuple[int, str], list[str]] = {}
        for device in self.devices:
            for path in sorted((self.folder / device).glob("*.tiff")):
                if (named := _FRAME_FILE.fullmatch(path.name)) and (
                    trigger := int(named[1])
                ) < self.record.triggers:
                    parts.setdefault((trigger, device), []).append(named[2] or IMAGE)
        return parts

    def evident_damage(self) -> DamageError | None:
        """Return the first damage that shows in the log or in a file's size."""
        if self.log.faults:
            return self._damage(self.folder / LOG_FILE, self.log.faults[0])
        for frame in self.log.frames:
            for part in frame.checksums:
                path = self.path(frame, part)
                if not path.is_file():
                    return self._damage(path, "is gone")
                _, _, width, height = self.devices[frame.device].region
                if path.stat().st_size < width * height:
                    return self._damage(path, "is empty or cut short")
        return None

    def stamp(self) -> str:
        """Return a digest of its files' names, sizes and dates, which any write or copy changes."""
        digest = xxhash.xxh3_64()
        for folder in filter(Path.is_dir, (self.folder / name for name in ("", *self.devices))):
            for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
                if entry.is_file() and not entry.name.startswith("."):
                    status = entry.stat()
                    digest.update(ascii((entry.name, status.st_size, status.st_mtime_ns)).encode())
        return digest.hexdigest()

    def announce(self) -> None:
        """Tell the user that a job reads this take."""
        logger.info("Using the take %s (%s).", self.name, self.purpose)

    @cached_property
    def instants(self) -> dict[str, dict[str, FrameRecord]]:
        """The frames that have pixels, by instant and view. On a rail an instant is a repeat."""
        if self.log.faults:
            cause = f"{self.log.faults[0]}, so frames are left out"
            logger.warning("%s", self._damage(self.folder / LOG_FILE, cause))
        order = {name: index for index, name in enumerate(self.devices)}
        kept = (frame for frame in self.log.frames if frame.checksums)
        instants: dict[str, dict[str, FrameRecord]] = {}
        for frame in sorted(kept, key=lambda f: (f.repeat, order[f.device], f.trigger)):
            instants.setdefault(f"{frame.repeat:06d}", {})[self.view_name(frame)] = frame
        return instants

    @cached_property
    def views(self) -> dict[str, TakeView]:
        """The views that have at least one frame, by device and then by stop."""
        frames = {name: frame for views in self.instants.values() for name, frame in views.items()}
        order = {name: index for index, name in enumerate(self.devices)}
        return {
            name: TakeView(
                name,
                self.devices[frame.device],
                frame.stop,
                self._grid_position(frame),
                frame.rail_position_m,
            )
            for name, frame in sorted(
                frames.items(), key=lambda i: (order[i[1].device], i[1].trigger)
            )
        }

    def view_name(self, frame: FrameRecord) -> str:
        """Return the name of the view that a frame shows."""
        return view_name(frame.device, frame.stop)

    def path(self, frame: FrameRecord, part: str | None = None) -> Path:
        """Return the file of a part; by default the image, or a ToF frame's range."""
        return self.folder / frame.file_name(_part(frame, part))

    def damage(self, frame: FrameRecord, part: str | None = None) -> str | None:
        """Return what is wrong with a part's file, if anything is."""
        try:
            self._verified_bytes(frame, part)
        except DamageError as error:
            return error.cause
        return None

    def read(self, frame: FrameRecord, part: str | None = None) -> np.ndarray:
        """Return a part's (row, column) or (row, column, 3) counts, if its checksum holds."""
        import tifffile

        try:
            return tifffile.imread(io.BytesIO(self._verified_bytes(frame, part)))
        except DamageError as error:
            raise recorded_damage(error.path, error.cause) or error from None

    def read_view(self, frame: FrameRecord) -> View:
        """Return a frame as the denoiser takes it, with no calibration."""
        view = self.views[self.view_name(frame)]
        image = np.atleast_3d(self.read(frame))
        return View(view.name, image, grid_position=view.grid_position, bayer=view.device.bayer)

    def read_tof(self, frame: FrameRecord) -> TofFrame:
        """Return a time-of-flight frame, with its range in metres."""
        tof = self.devices[frame.device].tof
        if tof is None:
            raise InputError(
                f"{self.folder}: {frame.device} is no time-of-flight camera. Choose another take."
            )
        counts = self.read(frame, "range")
        range_m = decode_depth(counts, tof.scale_m, tof.offset_m, [tof.invalid_value])
        range_m = np.where(range_m > 0, range_m, np.nan).astype(np.float32)
        amplitude, confidence = (
            self.read(frame, part) if part in frame.checksums else None
            for part in ("amplitude", "confidence")
        )
        return TofFrame(range_m, amplitude, confidence)

    def _verified_bytes(self, frame: FrameRecord, part: str | None) -> bytes:
        path = self.path(frame, part)
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            raise self._damage(path, "is gone") from None
        except OSError as error:
            raise self._damage(path, f"cannot be read ({error.strerror})") from error
        if xxhash.xxh3_64_hexdigest(content) != frame.checksums.get(_part(frame, part)):
            raise self._damage(path, "has changed since it was recorded")
        return content

    def _damage(self, path: Path, cause: str) -> DamageError:
        return DamageError(path, cause, repair_advice(self.folder.parent.parent))

    def _grid_position(self, frame: FrameRecord) -> tuple[float, float] | None:
        place = self.devices[frame.device].grid_position
        if frame.rail_position_m is None or self._rail_step_m is None:
            return place
        # Cameras side by side on one carriage are no whole number of its steps apart.
        in_a_column = all(
            one.grid_position and not one.grid_position[1] for one in self.devices.values()
        )
        if len(self.devices) > 1 and not in_a_column:
            return None
        steps = (frame.rail_position_m - min(self.record.stops_m)) / self._rail_step_m
        return (place[0] if place else 0, round(steps, 4))

    @cached_property
    def _rail_step_m(self) -> float | None:
        stops_m = np.unique(self.record.stops_m)
        return float(np.median(np.diff(stops_m))) if len(stops_m) > 1 else None


def _part(frame: FrameRecord, part: str | None) -> str:
    return part or ("range" if "range" in frame.checksums else IMAGE)

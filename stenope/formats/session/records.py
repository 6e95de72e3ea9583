"""What a session stores of its takes, devices and frames, and where.

Keys that a record does not know are passed over, so that later releases may add some.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, TypeVar

Record = TypeVar("Record")

FORMAT_VERSION = 1
PURPOSES = ("scene", "dark", "still", "flat", "board")
IMAGE = "image"
"""An ordinary frame's one part. A ToF frame has ``range``, ``amplitude`` and ``confidence``."""

_FILE_NAME = re.compile(r"\w[\w\- ]*")


def purpose_of(take_name: str) -> str:
    """Return the purpose that a name such as ``dark``, ``darks`` or ``dark-24db`` begins with."""
    named = re.match(rf"({'|'.join(PURPOSES)})s?(?![a-z])", take_name.lower())
    return named[1] if named else "scene"


def view_name(device: str, stop: int | None) -> str:
    """Return the name of a camera at a rail's stop, or with None of one that stands still."""
    return device if stop is None else f"{device}_stop{stop:02d}"


class Status(str, Enum):
    """What became of one camera's answer to one trigger."""

    OK = "ok"
    LATE = "late"
    """Whole and rightly paired, but it came after the time allowed."""
    INCOMPLETE = "incomplete"
    """It came without its pixels."""
    MISSING = "missing"
    """It never came."""
    UNTRIGGERED = "untriggered"
    """The camera's counter shows that it never exposed."""
    UNDECIDED = "undecided"
    """A frame came that may answer this trigger or another, and was not kept."""

    @property
    def kept(self) -> bool:
        """Whether the frame's pixels are stored."""
        return self in (Status.OK, Status.LATE)


@dataclass(frozen=True)
class FrameRecord:
    """One line of ``frames.jsonl``.

    Attributes:
        trigger: counts from 0 in each take, the same for every device.
        stop: the rail's, if there is one.
        repeat: counts the triggers at one stop, or all of them without a rail.
        time_s: when the trigger was sent, from the take's first.
        frame_id, timestamp_ns: the camera's own counter and clock.
        metadata_from_frame: whether exposure and gain came with the frame, or from the settings.
        checksums: XXH3-64 of each part's whole file. Empty if no pixels were kept.
        rebuilt: whether a repair wrote the line from the frame's files, without the camera's data.
    """

    device: str
    trigger: int
    repeat: int
    status: Status
    stop: int | None = None
    time_s: float = 0.0
    frame_id: int | None = None
    timestamp_ns: int | None = None
    exposure_us: float | None = None
    gain_db: float | None = None
    metadata_from_frame: bool = False
    rail_position_m: float | None = None
    temperature_c: float | None = None
    checksums: Mapping[str, str] = field(default_factory=dict)
    rebuilt: bool = False

    def file_name(self, part: str = IMAGE) -> str:
        """Return a part's path inside its take."""
        suffix = "" if part == IMAGE else f".{part}"
        return f"{self.device}/{self.trigger:06d}{suffix}.tiff"

    @classmethod
    def from_plain(cls, data: Mapping[str, Any]) -> "FrameRecord":
        """Return the record of a parsed line; raise ``ValueError`` or the like for a bad one."""
        checksums = {_file_name(part): str(value) for part, value in data["checksums"].items()}
        numbers = _converted(data, int, "trigger", "repeat", "stop", "frame_id", "timestamp_ns")
        numbers |= _converted(data, float, "time_s", "exposure_us", "gain_db", "rail_position_m")
        status = Status(data["status"])
        if status.kept != bool(checksums):
            raise ValueError("kept frames, and no others, have checksums")
        return _build(cls, data, status=status, checksums=checksums, **numbers)


@dataclass(frozen=True)
class TofRecord:
    """How to read a range part: mask ``invalid_value``, then metres = counts × scale + offset.

    Attributes:
        radial: whether it is the distance from the pinhole, not z.
        wrap_m: the distance at which the phase wraps, where known.
        intrinsics: (fx, fy, cx, cy) in pixels, where known.
    """

    scale_m: float
    offset_m: float = 0.0
    invalid_value: float | None = None
    radial: bool = False
    wrap_m: float | None = None
    intrinsics: tuple[float, ...] | None = None

    @classmethod
    def from_plain(cls, data: Mapping[str, Any]) -> "TofRecord":
        """Return the record of parsed YAML."""
        numbers = _converted(data, float, "scale_m", "offset_m", "invalid_value", "wrap_m")
        return _build(cls, data, **numbers, **_converted(data, _floats, "intrinsics"))


@dataclass(frozen=True)
class DeviceRecord:
    """One camera, as it was read back at the start of a take.

    Attributes:
        region: (x, y, width, height) on the sensor.
        bayer: the colours of the stored frames' top-left 2×2 samples.
        black_level: in counts, if the device knows it.
        white_level: the count at which it clips.
        grid_position: (row, column) in the rig's layout, if it has one.
        asked: the settings in the rig file.
        read_back: further things that the device said of itself.
    """

    name: str
    serial: str
    model: str
    pixel_format: str
    bit_depth: int
    region: tuple[int, int, int, int]
    bayer: str | None = None
    black_level: float | None = None
    white_level: float | None = None
    exposure_us: float | None = None
    gain_db: float | None = None
    frame_id_bits: int | None = None
    grid_position: tuple[float, float] | None = None
    tof: TofRecord | None = None
    asked: Mapping[str, Any] = field(default_factory=dict)
    read_back: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_plain(cls, data: Mapping[str, Any]) -> "DeviceRecord":
        """Return the record of parsed YAML."""
        x, y, width, height = map(int, data["region"])
        return _build(
            cls,
            data,
            name=_file_name(data["name"]),
            region=(x, y, width, height),
            **_converted(data, TofRecord.from_plain, "tof"),
            **_converted(data, str, "serial"),
            **_converted(data, int, "bit_depth"),
            **_converted(data, float, "black_level", "white_level", "exposure_us", "gain_db"),
            **_converted(data, tuple, "grid_position"),
        )


@dataclass(frozen=True)
class TakeRecord:
    """The whole of ``take.yaml``.

    Attributes:
        number: orders a session's takes, from 1.
        kind: ``array``, ``rail`` or ``tof``.
        started: in ISO 8601.
        repeats: the triggers asked for, at each stop if there are stops.
        stops_m: where the rail was sent.
        board: the one shown, where known, written as for ``calibrate poses --board``.
        ending: ``finished``, ``stopped`` or ``failed: <why>``; None while it is being recorded,
            and if the process was killed.
        lines: how many the log had when the take ended, where that is known.
        rig: the rig file, with its defaults filled in.
    """

    number: int
    purpose: str
    kind: str
    started: str
    repeats: int
    devices: tuple[DeviceRecord, ...]
    stops_m: tuple[float, ...] = ()
    board: str | None = None
    ending: str | None = None
    lines: int | None = None
    rig: Mapping[str, Any] = field(default_factory=dict)

    @property
    def triggers(self) -> int:
        """How many a finished take has."""
        return self.repeats * (len(self.stops_m) or 1)

    def has_place_for(self, frame: FrameRecord) -> bool:
        """Return whether a frame's trigger is one of the take's, at that stop and repeat."""
        if not 0 <= frame.trigger < self.triggers:
            return False
        stop, repeat = divmod(frame.trigger, self.repeats)
        return (frame.stop, frame.repeat) == (stop if self.stops_m else None, repeat)

    @classmethod
    def from_plain(cls, data: Mapping[str, Any]) -> "TakeRecord":
        """Return the record of parsed YAML."""
        return _build(
            cls,
            data,
            devices=tuple(DeviceRecord.from_plain(device) for device in data["devices"]),
            **_converted(data, _floats, "stops_m"),
            **_converted(data, str, "purpose", "kind", "started", "board", "ending"),
            **_converted(data, int, "number", "repeats", "lines"),
        )


@dataclass(frozen=True)
class Verification:
    """The last comparison of a take's frames with their checksums.

    Attributes:
        time: in ISO 8601.
        stamp: the take's, when the comparison began. It holds only while that stays the same.
        damaged_frames: how many it found.
    """

    time: str
    stamp: str
    damaged_frames: int

    @classmethod
    def from_plain(cls, data: Mapping[str, Any]) -> "Verification":
        """Return the record of parsed YAML."""
        return cls(str(data["time"]), str(data["stamp"]), int(data["damaged_frames"]))


@dataclass(frozen=True)
class TakeEntry:
    """One item of ``takes`` in ``session.yaml``: what is known of a take even when it is gone.

    Attributes:
        name: None where only a gap in the numbers shows that there was a take.
        number, purpose, kind, started: as in its ``take.yaml``; None if that was never read.
        set_aside: whether the commands pass over it, unless they are given its name.
        faults: what was found wrong with it when it ended; None if it was not judged then.
    """

    name: str | None = None
    number: int | None = None
    purpose: str | None = None
    kind: str | None = None
    started: str | None = None
    set_aside: bool = False
    faults: tuple[str, ...] | None = None
    verification: Verification | None = None

    @classmethod
    def of(cls, name: str, record: TakeRecord) -> "TakeEntry":
        """Return the entry of a take."""
        return cls(name, record.number, record.purpose, record.kind, record.started)

    @classmethod
    def from_plain(cls, data: Mapping[str, Any]) -> "TakeEntry":
        """Return the entry of parsed YAML."""
        texts = _converted(data, str, "name", "purpose", "kind", "started")
        return _build(
            cls,
            data,
            **texts,
            **_converted(data, int, "number"),
            **_converted(data, lambda faults: tuple(map(str, faults)), "faults"),
            **_converted(data, Verification.from_plain, "verification"),
        )


def _build(kind: type[Record], data: Mapping[str, Any], /, **replacements: Any) -> Record:
    known = kind.__annotations__
    given = {key: value for key, value in data.items() if key in known and value is not None}
    return kind(**(given | replacements))


def _converted(data: Mapping[str, Any], convert: Callable, *keys: str) -> dict[str, Any]:
    return {key: convert(data[key]) for key in keys if data.get(key) is not None}


def _floats(values: Iterable[Any]) -> tuple[float, ...]:
    return tuple(map(float, values))


def _file_name(name: object) -> str:
    """Names become paths, so those in a session from elsewhere must not lead out of it."""
    if not _FILE_NAME.fullmatch(str(name)):
        raise ValueError(f"{name!r} cannot be a file's name")
    return str(name)

"""What every camera does, real or simulated, and the values that it hands over."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from stenope.capture.settings import CameraEntry, CameraSettings, Region

IMAGE, RANGE, AMPLITUDE, CONFIDENCE = "image", "range", "amplitude", "confidence"


@dataclass(frozen=True, eq=False)
class Frame:
    """One exposure as a camera delivered it. It does not know which trigger it answers.

    Attributes:
        parts: (H, W) arrays of the sensor's own counts, unpacked, that belong to the receiver:
            ``IMAGE``, or ``RANGE`` and perhaps ``AMPLITUDE`` and ``CONFIDENCE``. Empty if the
            frame arrived incomplete.
        frame_id: the camera's counter, which may start anywhere and wrap.
        timestamp_ns: on the camera's own clock, which has any offset and may drift.
        metadata_from_frame: whether exposure and gain came with the frame, not from the settings.
        arrived_ns: ``time.perf_counter_ns()`` when the host received it.
    """

    parts: Mapping[str, np.ndarray]
    frame_id: int | None = None
    timestamp_ns: int | None = None
    exposure_us: float | None = None
    gain_db: float | None = None
    temperature_c: float | None = None
    metadata_from_frame: bool = False
    arrived_ns: int = field(default_factory=time.perf_counter_ns)

    @property
    def complete(self) -> bool:
        return bool(self.parts)


@dataclass(frozen=True)
class FoundCamera:
    """A camera that a driver lists, whether or not it can be opened."""

    serial: str
    model: str


@dataclass(frozen=True)
class RangeEncoding:
    """How to read a ``RANGE`` part: mask ``invalid``, then metres = counts × scale + offset.

    Attributes:
        radial: whether it is the distance from the pinhole, not z.
        wrap_m: the distance at which the phase wraps, where known.
        intrinsics_px: (fx, fy, cx, cy), where known.
    """

    scale_m: float
    offset_m: float = 0.0
    invalid: float | None = None
    radial: bool = False
    wrap_m: float | None = None
    intrinsics_px: tuple[float, float, float, float] | None = None

    def metres(self, counts: np.ndarray) -> np.ndarray:
        """Return (H, W) float32 range, NaN where the camera measured nothing."""
        range_m = (counts * np.float64(self.scale_m) + self.offset_m).astype(np.float32)
        valid = (counts != self.invalid) & np.isfinite(range_m) & (range_m > 0)
        return np.where(valid, range_m, np.float32(np.nan))


@dataclass(frozen=True)
class CameraState:
    """What a camera says of itself once it is configured.

    Attributes:
        bit_depth: the format's bits per sample; ``2**bit_depth - 1`` is the largest count.
        bayer: the mosaic as delivered, such as ``RGGB``.
        black_level: in counts, where the device knows it in that unit.
        white_level: the count of a clipped pixel, where it is below the format's largest.
        frame_id_bits: the width of the frame counter, where known.
        frame_bytes: the size of one frame on the link.
        buffer_count: the frames that the host holds for it.
        link_mb_s: the most that it may send, in 10⁶ bytes a second.
        faults: settings that did not hold and processing still on, each as a whole message.
        warnings: what could not be confirmed.
        details: versions and further nodes read back, for the record.
    """

    serial: str
    model: str
    pixel_format: str
    bit_depth: int
    region: Region
    exposure_us: float | None = None
    gain_db: float | None = None
    bayer: str | None = None
    black_level: float | None = None
    white_level: float | None = None
    range_encoding: RangeEncoding | None = None
    temperature_c: float | None = None
    frame_id_bits: int | None = None
    frame_bytes: int = 0
    buffer_count: int = 0
    transport: Literal["usb", "gige", "other"] = "other"
    link_mb_s: float | None = None
    faults: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    details: Mapping[str, str | float | bool] = field(default_factory=dict)


@dataclass(frozen=True)
class TriggerWiring:
    """How one camera is tied into its rig.

    Attributes:
        source: what starts its exposures: ``fire``, a line, an action command, or (``free``) its
            own clock, in which case ``fire`` asks for the next frame.
        output_line: carries its exposure signal to the secondaries, if it is a primary.
        link_share_mb_s: its share of a link that it has in common with others.
    """

    source: Literal["software", "line", "action", "free"] = "software"
    input_line: str | None = None
    edge: Literal["rising", "falling"] = "rising"
    output_line: str | None = None
    power_line: str | None = None
    link_share_mb_s: float | None = None


class CameraDevice(ABC):
    """A camera: ``open``, ``configure``, any number of ``start`` … ``stop``, then ``close``.

    One thread may wait in ``grab`` while another calls ``fire`` or ``adjust``; it must have left
    ``grab`` before ``stop``. Every failure is a ``DeviceError`` that names the camera.
    """

    def __init__(self, entry: CameraEntry) -> None:
        self.name = entry.label
        self.serial = entry.serial

    def __str__(self) -> str:
        serial = "" if self.name == self.serial else f" (serial {self.serial})"
        return f"Camera {self.name}{serial}"

    @abstractmethod
    def open(self) -> None:
        """Take hold of the device."""

    @abstractmethod
    def configure(self, settings: CameraSettings, hookup: TriggerWiring) -> CameraState:
        """While stopped, turn processing off, apply everything and read it back.

        A setting that does not hold is listed in the state's ``faults``, not raised.
        """

    @abstractmethod
    def adjust(self, exposure_us: float | None, gain_db: float | None) -> CameraState:
        """Change exposure or gain, started or not, and read back. ``None`` keeps a value."""

    def announce_take(self, purpose: str, number: int) -> None:  # noqa: B027
        """Learn what the coming frames are for, such as ``dark``. Few cameras need to know."""

    @abstractmethod
    def start(self) -> None:
        """Begin to accept triggers, with no frame left over from before."""

    @abstractmethod
    def fire(self) -> None:
        """Send a software trigger, without waiting for its frame."""

    def await_common_clock(self, group: Sequence["CameraDevice"]) -> None:  # noqa: B027
        """Wait until ``group``, this camera included, can take action commands together."""

    def fire_action(self, group: Sequence["CameraDevice"]) -> None:
        """Make ``group``, this camera included, expose at one time on their common clock."""
        raise NotImplementedError(f"{self} takes no action commands")

    @abstractmethod
    def grab(self, timeout_s: float) -> Frame | None:
        """Return the oldest frame not yet taken, or ``None`` if none comes in time."""

    @abstractmethod
    def stop(self) -> None:
        """Stop accepting triggers. Does nothing if not started."""

    @abstractmethod
    def close(self) -> None:
        """Stop and let go, from any state, even of a device that is gone. Never raises."""

    def diagnostics(self) -> Mapping[str, object]:
        """Return all that the open device says of itself, as plain values, for a fault report."""
        return {}

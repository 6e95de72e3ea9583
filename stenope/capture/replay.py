"""Devices that hand over a recorded take again, gaps included."""

import queue
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from stenope.capture.devices import CameraDevice, CameraState, Frame, TriggerWiring
from stenope.capture.rail import PassiveRail
from stenope.capture.recorder import Recording, record
from stenope.capture.rig import Rig
from stenope.capture.rig_config import RigConfig
from stenope.capture.settings import CameraEntry, CameraSettings, RailConfig, Region, TriggerConfig
from stenope.capture.takes import TakeMonitor, TakePlan
from stenope.formats.session import FrameRecord, Session, Status, Take

# Every request is answered at once, so only a stalled computer could wait this long.
_TIMEOUT_S = 600.0

_Frames = Mapping[tuple[str, int], FrameRecord]


def replay_take(
    take: Take,
    session: Session,
    recorded_speed: bool,
    watch: TakeMonitor,
    earlier: Take | None = None,
) -> Recording:
    """Record a take again, through replaying devices, as a take of the same name in ``session``.

    ``earlier`` is an interrupted replay of it there. Its frames that are intact stay.
    """
    frames = {(frame.device, frame.trigger): frame for frame in take.log.frames}
    kept = intact_frames(earlier) if earlier else None
    stored = {(frame.device, frame.trigger) for frame in kept or ()}
    due = {key: frame for key, frame in frames.items() if key not in stored}
    sent_s = {frame.trigger: frame.time_s for frame in take.log.frames}
    triggers = max(sent_s, default=-1) + 1
    resumed_s = max((frame.time_s for frame in kept or ()), default=0.0)
    times_s = [sent_s.get(trigger, 0.0) - resumed_s for trigger in range(triggers)]
    stops_mm = _stops_mm(take)
    amend = partial(_as_recorded, frames, due)
    plan = TakePlan(
        take.record.repeats, stops_mm, triggers, times_s if recorded_speed else [], amend
    )
    number = earlier.record.number if earlier else session.next_take_number()
    with _rig(take, due, stops_mm) as rig:
        about = replace(take.record, number=number)
        return record(rig, plan, session, take.name, about, watch, kept)


def intact_frames(take: Take) -> list[FrameRecord]:
    """Return a take's frames that have pixels, and match their checksums."""
    kept = (frame for frame in take.log.frames if frame.checksums)
    return [one for one in kept if not any(take.damage(one, part) for part in one.checksums)]


def _as_recorded(frames: _Frames, due: _Frames, frame: FrameRecord) -> FrameRecord:
    """When a frame came, and why one did not, is the recording's to say."""
    first = frames.get((frame.device, frame.trigger))
    if first is None:
        return replace(frame, status=Status.MISSING)
    if not first.checksums or (frame.device, frame.trigger) not in due:
        return first
    if not frame.status.kept:
        return frame
    return replace(frame, time_s=first.time_s, status=first.status, rebuilt=first.rebuilt)


def _stops_mm(take: Take) -> list[float]:
    """Return the stops as they were read back, or as planned where the take never got there."""
    read_m = {frame.stop: frame.rail_position_m for frame in take.log.frames}
    stops_m = (read_m.get(stop, asked_m) for stop, asked_m in enumerate(take.record.stops_m))
    return [1000 * (stop_m or 0.0) for stop_m in stops_m]


def _rig(take: Take, frames: _Frames, stops_mm: list[float]) -> Rig:
    entries = tuple(CameraEntry(serial=one.serial, name=one.name) for one in take.devices.values())
    trigger = TriggerConfig(mode="free", timeout_s=_TIMEOUT_S)
    config = RigConfig(kind="array", driver="simulated", cameras=entries, trigger=trigger)
    rail = PassiveRail(RailConfig(driver="simulated", settle_s=0))
    cameras = [_ReplayCamera(entry, take, frames) for entry in entries]
    return Rig(config, cameras, rail if stops_mm else None)


class _ReplayCamera(CameraDevice):
    """Answers a gap with an empty frame, so that no outcome hangs on how long anyone waits."""

    def __init__(self, entry: CameraEntry, take: Take, frames: _Frames) -> None:
        super().__init__(entry)
        self._take, self._frames = take, frames
        self._triggers = 0
        self._buffer: queue.Queue[Frame] = queue.Queue()

    def open(self) -> None:
        """The take is open already, and its frames come only when asked for."""

    start = stop = close = open

    def configure(self, settings: CameraSettings, hookup: TriggerWiring) -> CameraState:
        return self.adjust(None, None)

    def adjust(self, exposure_us: float | None, gain_db: float | None) -> CameraState:
        device = self._take.devices[self.name]
        x, y, width, height = device.region
        region = Region(x=x, y=y, width=width, height=height)
        return CameraState(
            device.serial, device.model, device.pixel_format, device.bit_depth, region
        )

    def fire(self) -> None:
        frame = self._frames.get((self.name, self._triggers))
        self._triggers += 1
        self._buffer.put(self._delivered(frame) if frame and frame.checksums else Frame({}))

    def _delivered(self, frame: FrameRecord) -> Frame:
        return Frame(
            {part: self._take.read(frame, part) for part in frame.checksums},
            frame.frame_id,
            frame.timestamp_ns,
            frame.exposure_us,
            frame.gain_db,
            frame.temperature_c,
            frame.metadata_from_frame,
        )

    def grab(self, timeout_s: float) -> Frame | None:
        try:
            return self._buffer.get(timeout=timeout_s)
        except queue.Empty:
            return None

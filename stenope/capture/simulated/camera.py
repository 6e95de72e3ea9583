"""What simulated cameras share: triggers, a frame buffer, and a cable that can be pulled."""

import bisect
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from stenope.capture.devices import CameraDevice, CameraState, Frame, TriggerWiring
from stenope.capture.settings import CameraSettings, Region
from stenope.capture.simulated.link import Link
from stenope.capture.simulated.settings import Faults
from stenope.capture.simulated.stage import Shot, Stage
from stenope.jit.compiled import thread_map
from stenope.model.errors import DeviceError

EXPOSURE_RANGE_US = (10.0, 30e6)
LARGEST_SIZE_PX = (2048, 1536)
_DEFAULT_SIZE_PX = (320, 240)
_BUFFERS = 64
_TEMPERATURE_C = 38.5
_EXTERNAL_RATE_HZ = 5.0


class Cable:
    """The trigger line that joins a rig's cameras, and the lab's pulse source on it."""

    def __init__(self, stage: Stage, position_mm: Callable[[], float | None]) -> None:
        self.stage, self.position_mm = stage, position_mm
        self.cameras: list[SimulatedCamera] = []
        self._source: threading.Thread | None = None
        self._source_off = threading.Event()

    def pulse(self) -> None:
        """Make every camera expose at one moment."""
        now_ns = time.perf_counter_ns()
        thread_map(lambda camera: camera.trigger(now_ns), self.cameras)

    def update_source(self) -> None:
        """Run the lab's source while an externally triggered rig is listening."""
        trigger = self.stage.config.trigger
        listening = trigger.mode == "external" and all(one.started for one in self.cameras)
        if listening and self._source is None:
            # Slow first pictures would be frames that take unequally long to arrive.
            thread_map(SimulatedCamera.look, self.cameras)
            self._source_off.clear()
            self._source = threading.Thread(target=self._send_pulses, daemon=True)
            self._source.start()
        elif self._source is not None and not listening:
            self._source_off.set()
            self._source.join()
            self._source = None

    def _send_pulses(self) -> None:
        period_ns = round(1e9 / (self.stage.config.trigger.rate_hz or _EXTERNAL_RATE_HZ))
        due_ns = time.perf_counter_ns() + round(self.stage.settings.first_pulse_s * 1e9)
        while not self._source_off.wait(max(due_ns - time.perf_counter_ns(), 0) / 1e9):
            for camera in self.cameras:
                camera.trigger(due_ns, ready_ns=due_ns + period_ns // 10)
            due_ns += period_ns


class SimulatedCamera(CameraDevice):
    """A frame is made while its trigger is being sent, so a busy computer makes none late.

    Attributes:
        stage: what it looks at.
        state: as last read back.
    """

    gain_range_db = (0.0, 36.0)
    state: CameraState

    def __init__(self, index: int, cable: Cable) -> None:
        self.stage, self.index = cable.stage, index
        super().__init__(self.stage.config.cameras[index])
        faults = self.stage.settings.faults
        self.faults = faults if self.name in (faults.cameras or [self.name]) else Faults()
        self.started = False
        self._cable = cable
        self._link = Link(self.faults, np.random.default_rng([self.stage.settings.seed, index, 2]))
        self._hookup = TriggerWiring()
        self._buffer: list[Frame] = []
        self._changed = threading.Condition()
        self._seen: tuple[Shot, np.ndarray] | None = None
        self._place: tuple[int, float | None] = (0, None)
        self._take_began_at = self._stop_began_at = 0

    @abstractmethod
    def _describe(self, settings: CameraSettings, region: Region) -> CameraState:
        """Set the sensor up, and return what it reads back but for exposure and gain."""

    @abstractmethod
    def _light(self, shot: Shot) -> np.ndarray:
        """Return what falls on the sensor."""

    @abstractmethod
    def _expose(self, light: np.ndarray, shot: Shot, number: int) -> Mapping[str, np.ndarray]:
        """Return the parts of a frame, whose noise ``number`` chooses."""

    @property
    def size_px(self) -> tuple[int, int]:
        return self.state.region.width, self.state.region.height

    def open(self) -> None:
        self._check_cable()

    def configure(self, settings: CameraSettings, hookup: TriggerWiring) -> CameraState:
        width, height = self.stage.view_size_px(self.index) or _DEFAULT_SIZE_PX
        region = settings.region or Region(width=width, height=height)
        if region.width * region.height > np.prod(LARGEST_SIZE_PX):
            raise DeviceError(
                f"{self} is simulated, and has at most {LARGEST_SIZE_PX[0]}×{LARGEST_SIZE_PX[1]} "
                f"pixels, not {region.width}×{region.height}. Choose a smaller region."
            )
        self._hookup, self._seen = hookup, None
        self.state = replace(
            self._describe(settings, region),
            temperature_c=_TEMPERATURE_C,
            frame_id_bits=self._link.counter_bits,
            buffer_count=_BUFFERS,
        )
        return self.adjust(settings.exposure_us, settings.gain_db)

    def adjust(self, exposure_us: float | None, gain_db: float | None) -> CameraState:
        faults = []

        def held(key: str, asked: float, low: float, high: float) -> float:
            value = min(max(asked, low), high)
            if value != asked:
                faults.append(
                    f"{self}: {key} was set to {asked:g} but reads {value:g}. "
                    f"Choose a value from {low:g} to {high:g}."
                )
            return value

        state = self.state
        if exposure_us is not None:
            state = replace(state, exposure_us=held("exposure_us", exposure_us, *EXPOSURE_RANGE_US))
        if gain_db is not None:
            state = replace(state, gain_db=held("gain_db", gain_db, *self.gain_range_db))
        self.state = replace(state, faults=tuple(faults))
        return self.state

    def announce_take(self, purpose: str, number: int) -> None:
        self.stage.show(purpose, number)

    def start(self) -> None:
        self._check_cable()
        with self._changed:
            self._buffer.clear()
        self.started = True
        self._cable.update_source()

    def fire(self) -> None:
        self._check_cable()
        if self._hookup.output_line:
            self._cable.pulse()
        else:
            self.trigger(time.perf_counter_ns())

    def fire_action(self, group: Sequence[CameraDevice]) -> None:
        self._cable.pulse()

    def trigger(self, at_ns: int, ready_ns: int | None = None) -> None:
        """Expose at a time on the host's clock. The frame arrives at ``ready_ns``, or at once."""
        if not self.started:
            return
        shot, light = self.look()
        number = (self._place[0] << 32) + self._link.triggers - self._take_began_at
        parts, state = self._expose(light, shot, number), self.state
        frames = self._link.carry(at_ns, ready_ns or time.perf_counter_ns(), parts)
        with self._changed:
            for frame in frames[: _BUFFERS - len(self._buffer)]:
                frame = replace(
                    frame,
                    exposure_us=state.exposure_us,
                    gain_db=state.gain_db,
                    temperature_c=_TEMPERATURE_C,
                    metadata_from_frame=True,
                )
                bisect.insort(self._buffer, frame, key=lambda one: one.arrived_ns)
            self._changed.notify()

    def look(self) -> tuple[Shot, np.ndarray]:
        """Return the next exposure's shot and light, which is worked out only when it changes."""
        take_number, position_mm = self.stage.take_number, self._cable.position_mm()
        if take_number != self._place[0]:
            self._take_began_at = self._link.triggers
        if (take_number, position_mm) != self._place:
            self._place, self._stop_began_at = (take_number, position_mm), self._link.triggers
        purpose = "dark" if self.faults.covered else self.stage.purpose
        # The board moves between the repeats at a stop, and is the same at every stop.
        pose = (take_number, self._link.triggers - self._stop_began_at)
        moves = self.stage.settings.moves and purpose == "scene"
        instant = self._link.triggers - self._take_began_at if moves else 0
        shot = Shot(purpose, position_mm, pose if purpose == "board" else (0, 0), instant)
        if self._seen is None or self._seen[0] != shot:
            self._seen = (shot, self._light(shot))
        return self._seen

    def grab(self, timeout_s: float) -> Frame | None:
        deadline_ns = time.perf_counter_ns() + timeout_s * 1e9
        with self._changed:
            while True:
                now_ns = time.perf_counter_ns()
                due_ns = self._buffer[0].arrived_ns if self._buffer else np.inf
                if due_ns <= now_ns:
                    return self._buffer.pop(0)
                self._check_cable()
                if now_ns >= deadline_ns:
                    return None
                self._changed.wait((min(due_ns, deadline_ns) - now_ns) / 1e9)

    def stop(self) -> None:
        self.started = False
        self._cable.update_source()

    def close(self) -> None:
        self.stop()

    def _check_cable(self) -> None:
        if self._link.unplugged:
            raise DeviceError(f"{self} is gone. Check its cable, and open the rig again.")

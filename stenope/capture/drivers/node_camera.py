"""What cameras that are set through GenICam nodes have in common, whichever library is used."""

import re
import threading
import time
import traceback
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

import numpy as np

from stenope.capture.devices import CameraDevice, CameraState, Frame, TriggerWiring
from stenope.capture.drivers.gain import GAIN_NODES
from stenope.capture.drivers.hookup_setup import hook_up, release_trigger
from stenope.capture.drivers.library import Library, quietly
from stenope.capture.drivers.nodes import Nodes, NodeWriter
from stenope.capture.drivers.sensor_setup import EXPOSURE_NODES, Payload, SensorSetup, read_region
from stenope.capture.settings import CameraEntry, CameraSettings
from stenope.model.errors import DeviceError

Transport = Literal["usb", "gige", "other"]
BUFFER_COUNT = 10
_POLL_S = 0.003
_LEFTOVER_S = 0.6
ARMING_TIMEOUT_S = 2.0
# Over GigE, the original Blackfly and the Flea3 ignore triggers for a second after TriggerMode=On.
_SLOW_TO_LISTEN = re.compile(r"BFLY|FL3|Flea3|Blackfly(?! S)")
SLOW_LISTENER_S = 1.0


class NodeCamera(CameraDevice):
    """The sequence of calls; a subclass supplies its library's side of each.

    Libraries are polled, never waited in: genicam holds the GIL while it waits, and a wait
    cannot be interrupted. So one lock can cover every call, from whichever thread.
    """

    def __init__(self, entry: CameraEntry, library: Library, sensor: SensorSetup) -> None:
        super().__init__(entry)
        self._library = library
        self._sensor = sensor
        self._lock = threading.RLock()
        self._nodes: Nodes | None = None
        self._configured: tuple[NodeWriter, CameraState] | None = None
        self._hookup = TriggerWiring()
        self._started = False
        self._frames_wanted = 0
        self._skip_next = False
        self._listens_from_s = 0.0

    @abstractmethod
    def _connect(self) -> Nodes: ...

    @abstractmethod
    def _disconnect(self) -> None: ...

    @abstractmethod
    def _prepare_stream(self, ledger: NodeWriter, settings: CameraSettings) -> Transport:
        """Set up buffers and chunks, and return how the camera is connected."""

    @abstractmethod
    def _begin(self) -> None:
        """Start the stream. If this raises, ``_end`` is not called."""

    @abstractmethod
    def _end(self) -> None: ...

    @abstractmethod
    def _poll(self) -> Frame | None:
        """Return the next frame if it has arrived, without waiting."""

    def open(self) -> None:
        with self._calling("be opened", "Close any program that holds it, or replug it."):
            self._library.join(self)
            serials = [camera.serial for camera in self._library.found()]
            if self.serial not in serials:
                remedy = "Check its cable, its power and the serial in the rig file."
                raise DeviceError(
                    f"{self} was not found; connected: {', '.join(serials) or 'none'}. "
                    + " ".join([*self._library.obstacles, remedy])
                )
            self._nodes = self._connect()

    def configure(self, settings: CameraSettings, hookup: TriggerWiring) -> CameraState:
        with self._calling("be configured"):
            if self._nodes is None or self._started:
                raise DeviceError(f"{self} must be open and stopped to be configured.")
            ledger, self._hookup = NodeWriter(str(self), self._nodes), hookup
            _forget_earlier_settings(ledger)
            release_trigger(ledger)
            self._sensor.apply(ledger, settings)
            transport = self._prepare_stream(ledger, settings)
            hook_up(ledger, hookup)
            self._sensor.expose(ledger, settings.exposure_us, settings.gain_db)
            state = self._sensor.describe(ledger, self._first_state(ledger, transport))
            if transport == "gige" and _SLOW_TO_LISTEN.search(state.model):
                self._listens_from_s = time.monotonic() + SLOW_LISTENER_S
            return self._read_back(ledger, state)

    def adjust(self, exposure_us: float | None, gain_db: float | None) -> CameraState:
        with self._calling("be adjusted"):
            ledger, state = self._setup()
            for name in (*EXPOSURE_NODES, *GAIN_NODES, "ExposureTimeSelector"):
                ledger.faults.pop(name, None)
            self._sensor.expose(ledger, exposure_us, gain_db)
            return self._read_back(ledger, state)

    def start(self) -> None:
        with self._calling("start", "Check its link, and run 'stenope rig check'."):
            self._setup()
            time.sleep(max(self._listens_from_s - time.monotonic(), 0))
            self._begin()
            self._started = True
            # Some cameras keep a trigger that they had not answered when they were stopped.
            if self._frames_wanted and self._hookup.source == "software":
                self.grab(_LEFTOVER_S)
            self._frames_wanted = 0
        self._await_arming()

    def fire(self) -> None:
        self._await_arming()
        with self._calling("be triggered"):
            if not self._started:
                raise DeviceError(f"{self} must be started to be triggered.")
            if self._hookup.source == "free":
                self._drop_earlier_frames()
            else:
                self._setup()[0].nodes.execute("TriggerSoftware")
            self._frames_wanted += 1

    def grab(self, timeout_s: float) -> Frame | None:
        deadline = time.monotonic() + timeout_s
        while True:
            with self._calling("deliver a frame"):
                frame = self._poll() if self._started else None
                if frame is not None and self._is_wanted():
                    self._frames_wanted = max(self._frames_wanted - 1, 0)
                    return frame
            if time.monotonic() >= deadline:
                return None
            time.sleep(_POLL_S)

    def stop(self) -> None:
        with self._lock:
            if self._started:
                self._started = False
                quietly(self._end)

    def close(self) -> None:
        with self._lock:
            self.stop()
            self._nodes = self._configured = None
            self._disconnect()
            self._library.leave(self)

    def diagnostics(self) -> dict[str, dict[str, object]]:
        with self._calling("list its nodes"):
            return self._nodes.dump() if self._nodes else {}

    def _await_arming(self) -> None:
        """LUCID's cameras ignore a trigger until ``TriggerArmed``. One that stays so is tried."""
        deadline_s = time.monotonic() + ARMING_TIMEOUT_S
        while self._started and self._hookup.source != "free" and time.monotonic() < deadline_s:
            with self._calling("be triggered"):
                if self._setup()[0].nodes.read("TriggerArmed") is not False:
                    return
            time.sleep(_POLL_S)

    def _frame(
        self,
        payloads: Sequence[Payload],
        frame_id: int | None,
        timestamp_ns: int | None,
        exposed: tuple[float, float] | None,
    ) -> Frame:
        """Return a delivered buffer as a frame; ``exposed`` is its own exposure and gain."""
        # Pairing reads the delay of a frame's link from this, so unpacking must not count.
        arrived_ns = time.perf_counter_ns()
        ledger, state = self._setup()
        parts: dict[str, np.ndarray]
        try:
            parts = self._sensor.decode(payloads, state)
        except ValueError:
            parts = {}
        except DeviceError as error:
            raise DeviceError(f"{self}: {error}") from None
        exposure_us, gain_db = exposed or (state.exposure_us, state.gain_db)
        return Frame(
            parts,
            frame_id,
            timestamp_ns,
            exposure_us,
            gain_db,
            temperature_c=ledger.nodes.number("DeviceTemperature"),
            metadata_from_frame=exposed is not None,
            arrived_ns=arrived_ns,
        )

    def _setup(self) -> tuple[NodeWriter, CameraState]:
        if self._configured is None:
            raise DeviceError(f"{self} must be opened and configured first.")
        return self._configured

    def _first_state(self, ledger: NodeWriter, transport: Transport) -> CameraState:
        nodes = ledger.nodes
        ledger.note("DeviceFirmwareVersion", "BlackLevel", "AdcBitDepth", "GevSCPSPacketSize")
        rate = nodes.number("DeviceLinkThroughputLimit", "DeviceLinkSpeed")
        model = next(one.model for one in self._library.found() if one.serial == self.serial)
        return CameraState(
            serial=self.serial,
            model=model,
            pixel_format=str(nodes.read("PixelFormat")),
            bit_depth=0,
            region=read_region(nodes),
            frame_bytes=int(nodes.number("PayloadSize") or 0),
            buffer_count=BUFFER_COUNT,
            transport=transport,
            link_mb_s=rate / 1e6 if rate else None,
        )

    def _read_back(self, ledger: NodeWriter, state: CameraState) -> CameraState:
        state = replace(
            state,
            exposure_us=self._sensor.exposure_us(ledger.nodes),
            gain_db=self._sensor.gain_db(ledger),
            temperature_c=ledger.nodes.number("DeviceTemperature"),
            faults=tuple(ledger.faults.values()),
            warnings=tuple(ledger.warnings.values()),
            details={
                name: value for name, value in ledger.held.items() if not name.startswith("Chunk")
            },
        )
        self._configured = ledger, state
        return state

    def _drop_earlier_frames(self) -> None:
        """Of a running stream, drop what is queued and the frame whose exposure has begun."""
        if not self._frames_wanted:
            for _ in range(BUFFER_COUNT):
                self._poll()
            self._skip_next = True

    def _is_wanted(self) -> bool:
        skipped, self._skip_next = self._skip_next, False
        return self._hookup.source != "free" or (self._frames_wanted > 0 and not skipped)

    @contextmanager
    def _calling(self, doing: str, remedy: str = "Check its cable and power.") -> Iterator[None]:
        with self._lock:
            try:
                yield
            except BaseException as error:
                # A traceback keeps the library's handles alive, and it refuses to unload then.
                traceback.clear_frames(error.__traceback__)
                if isinstance(error, self._library.errors):
                    raise DeviceError(f"{self} could not {doing} ({error}). {remedy}") from None
                raise


def enable_chunks(ledger: NodeWriter, *names: str) -> set[str]:
    """Ask for metadata to be sent with each frame, and return the names that will be."""
    if not ledger.attempt("ChunkModeActive", True):
        return set()
    return {
        name
        for name in names
        if ledger.attempt("ChunkSelector", name) and ledger.attempt("ChunkEnable", True)
    }


def _forget_earlier_settings(ledger: NodeWriter) -> None:
    """Load the factory's settings, since a camera keeps whatever the last program left."""
    if ledger.attempt("UserSetSelector", "Default") and ledger.nodes.writable("UserSetLoad"):
        ledger.nodes.execute("UserSetLoad")

"""GenICam cameras, 2D and ToF, through harvesters and a maker's GenTL producer."""

import logging
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from stenope.capture.devices import Frame
from stenope.capture.drivers.node_camera import (
    BUFFER_COUNT,
    FoundCamera,
    Library,
    NodeCamera,
    Transport,
    enable_chunks,
    quietly,
)
from stenope.capture.drivers.nodes import Bounds, Ledger, Nodes, Value
from stenope.capture.drivers.sensor_setup import Payload, SensorSetup
from stenope.capture.settings import CameraEntry, CameraSettings
from stenope.model.errors import DeviceError, MissingExtraError

PATH_VARIABLE = "GENICAM_GENTL64_PATH"
_TRANSPORTS: dict[str, Transport] = {"U3V": "usb", "GEV": "gige"}
_ONE_LOOK_S = 2e-4  # harvesters takes a timeout of 0 to mean for ever.

# harvesters would print a traceback for each fault that we report in our own words.
_log = logging.getLogger("harvesters.under_stenope")
_log.addHandler(logging.NullHandler())


def installed_producers() -> list[Path]:
    """Return the producers that makers' installers have registered."""
    folders = filter(None, os.environ.get(PATH_VARIABLE, "").split(os.pathsep))
    return [path for folder in folders for path in sorted(Path(folder).glob("*.cti"))]


class GenApiNodes(Nodes):
    """A node map of the genicam package."""

    def __init__(self, node_map: Any) -> None:
        from genicam import genapi, gentl

        self.errors = (genapi.GenericException, gentl.GenericException)
        self._api = genapi
        self._map = node_map

    def _readable(self, name: str) -> Any:
        node = self._map.get_node(name) if self._map.has_node(name) else None
        return node if node is not None and self._api.is_readable(node) else None

    def read(self, name: str) -> Value | None:
        return getattr(self._readable(name), "value", None)

    def writable(self, name: str) -> bool:
        return self._map.has_node(name) and self._api.is_writable(self._map.get_node(name))

    def write(self, name: str, value: Value) -> None:
        self._map.get_node(name).value = value

    def execute(self, name: str) -> None:
        self._map.get_node(name).execute()

    def choices(self, name: str) -> dict[str, int]:
        node = self._readable(name)
        if not isinstance(node, self._api.IEnumeration):
            return {}
        return {entry: node.get_entry_by_name(entry).value for entry in node.symbolics}

    def bounds(self, name: str) -> Bounds | None:
        node = self._readable(name)
        if isinstance(node, self._api.IInteger):
            return Bounds(node.min, node.max, node.inc)
        return Bounds(node.min, node.max) if isinstance(node, self._api.IFloat) else None


class Producers(Library):
    """One harvester for a rig, with the ``.cti`` files given, or else all that are installed."""

    def __init__(self, paths: Sequence[Path] = ()) -> None:
        super().__init__()
        self._paths = paths
        self.harvester: Any = None

    def found(self) -> list[FoundCamera]:
        listed = (FoundCamera(d.serial_number, d.model) for d in self.harvester.device_info_list)
        return list(dict.fromkeys(listed))  # Several producers may see one camera.

    def _load(self) -> None:
        if self.harvester is not None:
            return
        try:
            from genicam import genapi, gentl
            from harvesters.core import Harvester, ParameterKey, ParameterSet
        except ImportError:
            raise MissingExtraError("A GenICam camera", "genicam") from None
        self.errors = (genapi.GenericException, gentl.GenericException)
        paths = self._paths or installed_producers()
        if not paths:
            raise DeviceError(
                f"No GenTL producer is registered in {PATH_VARIABLE}. Install the camera "
                "maker's SDK, or name its .cti file under 'producers' in the rig file."
            )
        harvester = Harvester(config=ParameterSet({ParameterKey.LOGGER: _log}))
        for path in paths:
            self._add(harvester, path)
        self.harvester = harvester
        harvester.update()

    def _add(self, harvester: Any, path: Path) -> None:
        try:
            harvester.add_file(str(path), check_validity=True)
        except OSError as error:
            if self._paths:  # Another maker's broken installation is no fault of this rig.
                harvester.reset()
                raise DeviceError(
                    f"The producer {path} cannot be loaded ({error}). Install its SDK again."
                ) from None

    def _unload(self) -> None:
        if self.harvester is not None:
            quietly(self.harvester.reset)
        self.harvester = None


class GenTLCamera(NodeCamera):
    """One camera behind a producer, opened once however many frames it takes."""

    def __init__(self, entry: CameraEntry, producers: Producers, sensor: SensorSetup) -> None:
        super().__init__(entry, producers, sensor)
        self._producers = producers
        self._acquirer: Any = None
        self._format_names: dict[int, str] = {}
        self._has_chunks = False
        self._incomplete = threading.Event()

    def _connect(self) -> Nodes:
        from harvesters.core import Callback

        incomplete = self._incomplete

        class NoteIncomplete(Callback):
            def emit(self, context: object = None) -> None:
                incomplete.set()

        harvester = self._producers.harvester
        info = next(d for d in harvester.device_info_list if d.serial_number == self.serial)
        with _keeping_ctrl_c():
            self._acquirer = acquirer = harvester.create(info)
        if (streams := len(acquirer.data_streams)) != 1:
            raise DeviceError(
                f"{self} has {streams} data streams. Set it to one in its maker's tool."
            )
        acquirer.add_callback(acquirer.Events.INCOMPLETE_BUFFER, NoteIncomplete())
        acquirer.timeout_period_on_update_event_data_call = 0
        return GenApiNodes(acquirer.remote_device.node_map)

    def _disconnect(self) -> None:
        acquirer, self._acquirer = self._acquirer, None
        if acquirer is None:
            return
        # If destroying fails, the harvester's reset must not try it again and give up too.
        self._producers.harvester.image_acquirers.remove(acquirer)
        device = acquirer.device
        quietly(lambda: acquirer.__exit__(None, None, None))  # Unlike destroy(), frees it too.
        quietly(lambda: device.is_open() and device.close())

    def _prepare_stream(self, ledger: Ledger, settings: CameraSettings) -> Transport:
        from harvesters.util.pfnc import dict_by_ints

        self._acquirer.num_buffers = max(BUFFER_COUNT, self._acquirer.min_num_buffers)
        ledger.attempt("GenDCStreamingMode", "Off")  # harvesters decodes such buffers wrongly.
        # Chunks break the first fetch with some producers, so the rig file must ask for them.
        if "ChunkModeActive" not in settings.features:
            ledger.attempt("ChunkModeActive", False)
        self._has_chunks = ledger.nodes.read("ChunkModeActive") is True and (
            len(enable_chunks(ledger, "ExposureTime", "Gain")) == 2
        )
        makers_own = {code: name for name, code in ledger.nodes.choices("PixelFormat").items()}
        self._format_names = dict_by_ints | makers_own
        ledger.held |= {name: metadata.version(name) for name in ("harvesters", "genicam")}
        return _TRANSPORTS.get(self._acquirer.device.tl_type, "other")

    def _begin(self) -> None:
        self._incomplete.clear()
        self._acquirer.start()

    def _end(self) -> None:
        self._acquirer.stop()

    def _poll(self) -> Frame | None:
        # Raw, since harvesters' own decoding fails on makers' formats and keeps row padding.
        buffer = self._acquirer.try_fetch(timeout=_ONE_LOOK_S, is_raw=True)
        if buffer is None:
            discarded = self._incomplete.is_set()
            self._incomplete.clear()
            return Frame({}) if discarded else None
        try:
            frame_id, timestamp_ns = self._ask(buffer, "frame_id"), self._timestamp_ns(buffer)
            return self._frame(self._payloads(buffer), frame_id, timestamp_ns, self._exposed())
        finally:
            buffer.parent.queue_buffer(buffer)

    def _payloads(self, buffer: Any) -> list[Payload]:
        data, state = np.frombuffer(buffer.raw_buffer, np.uint8), self._setup()[1]
        if parts := self._ask(buffer, "parts"):
            return [
                Payload(
                    data[part.data_offset : part.data_offset + part.data_size],
                    self._format_name(part.data_format),
                    self._ask(part, "width") or state.region.width,
                    self._ask(part, "height") or state.region.height,
                    self._ask(part, "x_padding") or 0,
                )
                for part in parts
            ]
        code = self._ask(buffer, "pixel_format")
        return [
            Payload(
                data[
                    self._ask(buffer, "image_offset") or 0 : self._ask(buffer, "size_filled")
                    or None
                ],
                self._format_name(code) if code else state.pixel_format,
                self._ask(buffer, "width") or state.region.width,
                self._ask(buffer, "height") or state.region.height,
                self._ask(buffer, "padding_x") or 0,
            )
        ]

    def _format_name(self, code: int) -> str:
        return self._format_names.get(code, f"format {code:#010x}")

    def _timestamp_ns(self, buffer: Any) -> int | None:
        if (timestamp_ns := self._ask(buffer, "timestamp_ns")) is not None:
            return timestamp_ns
        ticks = self._ask(buffer, "timestamp")
        tick_hz = self._ask(self._acquirer.device.module, "timestamp_frequency")
        return ticks * 10**9 // tick_hz if ticks is not None and tick_hz else None

    def _exposed(self) -> tuple[float, float] | None:
        if not self._has_chunks:
            return None
        nodes = self._setup()[0].nodes
        exposure_us, gain_db = nodes.number("ChunkExposureTime"), nodes.number("ChunkGain")
        return None if exposure_us is None or gain_db is None else (exposure_us, gain_db)

    def _ask(self, module: Any, name: str) -> Any:
        """Return what a producer says of a buffer or device; each leaves some questions open."""
        with suppress(*self._producers.errors):
            return getattr(module, name)
        return None


@contextmanager
def _keeping_ctrl_c() -> Iterator[None]:
    """Undo harvesters' signal handler, which destroys the camera and lets the rail run on."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread() and handler is not None:
            signal.signal(signal.SIGINT, handler)

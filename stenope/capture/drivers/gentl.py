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

from stenope.capture.devices import FoundCamera, Frame
from stenope.capture.drivers.library import Library, quietly
from stenope.capture.drivers.node_camera import BUFFER_COUNT, NodeCamera, Transport, enable_chunks
from stenope.capture.drivers.nodes import Bounds, Nodes, NodeWriter, Value
from stenope.capture.drivers.sensor_setup import ImageSetup, Payload, SensorSetup
from stenope.capture.drivers.tof_setup import TofSetup
from stenope.capture.rail import Rail
from stenope.capture.registry import CameraDriver, Faults
from stenope.capture.rig_config import RigConfig
from stenope.capture.settings import CameraEntry, CameraSettings
from stenope.model.errors import DeviceError, MissingExtraError

PATH_VARIABLE = "GENICAM_GENTL64_PATH"
_TRANSPORTS: dict[str, Transport] = {"U3V": "usb", "GEV": "gige"}
_PACKET_SIZE_NODES = {"GevSCPSPacketSize", "DeviceStreamChannelPacketSize"}
_ONE_LOOK_S = 2e-4  # harvesters takes a timeout of 0 to mean for ever.

# harvesters would print a traceback for each fault that we report in our own words.
_log = logging.getLogger("harvesters.under_stenope")
_log.addHandler(logging.NullHandler())


class GenICamConfig(RigConfig):
    """``producers`` are the GenTL ``.cti`` files to use; the installed ones if not given."""

    producers: tuple[Path, ...] = ()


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

    def members(self, name: str) -> list[str]:
        node = self._readable(name)
        is_category = isinstance(node, self._api.ICategory)
        return [member.node.name for member in node.features] if is_category else []


class Producers(Library):
    """The ``.cti`` files given, or else all that are installed.

    Each has a harvester of its own, since one gives up on all its producers when any fails.
    """

    def __init__(self, paths: Sequence[Path] = ()) -> None:
        super().__init__()
        self._paths = paths
        self._harvesters: list[Any] | None = None

    def found(self) -> list[FoundCamera]:
        listed = (FoundCamera(info.serial_number, info.model) for _, info in self._devices())
        return list(dict.fromkeys(listed))  # Several producers may see one camera.

    def device(self, serial: str) -> tuple[Any, Any]:
        """Return the first harvester that lists a camera, and its entry for it."""
        return next(pair for pair in self._devices() if pair[1].serial_number == serial)

    def _devices(self) -> Iterator[tuple[Any, Any]]:
        for harvester in self._harvesters or ():
            yield from ((harvester, info) for info in harvester.device_info_list)

    def _load(self) -> None:
        if self._harvesters is not None:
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
        self._harvesters, self.obstacles = [], []
        for path in dict.fromkeys(path.resolve() for path in paths):
            self._harvesters.append(Harvester(config=ParameterSet({ParameterKey.LOGGER: _log})))
            self._list(self._harvesters[-1], path)

    def _list(self, harvester: Any, path: Path) -> None:
        try:
            harvester.add_file(str(path), check_validity=True)
        except OSError as error:
            cause = f"The producer {path} cannot be loaded ({error}). Install its SDK again."
            if self._paths:  # Another maker's broken installation is no fault of this rig.
                self._unload()
                raise DeviceError(cause) from None
            self.obstacles.append(cause)
            return
        harvester.update()
        if not harvester.has_revised_device_info_list:
            self.obstacles.append(f"The producer {path} failed while it listed its cameras.")

    def _unload(self) -> None:
        for harvester in self._harvesters or ():
            quietly(harvester.reset)
        self._harvesters = None


class GenTLCamera(NodeCamera):
    """One camera behind a producer, opened once however many frames it takes."""

    def __init__(self, entry: CameraEntry, producers: Producers, sensor: SensorSetup) -> None:
        super().__init__(entry, producers, sensor)
        self._producers = producers
        self._harvester: Any = None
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

        self._harvester, info = self._producers.device(self.serial)
        with _keeping_ctrl_c():
            self._acquirer = acquirer = self._harvester.create(info)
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
        self._harvester.image_acquirers.remove(acquirer)
        device = acquirer.device
        quietly(lambda: acquirer.__exit__(None, None, None))  # Unlike destroy(), frees it too.
        quietly(lambda: device.is_open() and device.close())

    def _prepare_stream(self, ledger: NodeWriter, settings: CameraSettings) -> Transport:
        from harvesters.util.pfnc import dict_by_ints

        self._acquirer.num_buffers = max(BUFFER_COUNT, self._acquirer.min_num_buffers)
        ledger.attempt("GenDCStreamingMode", "Off")  # harvesters decodes such buffers wrongly.
        # Chunks break the first fetch with some producers, so the rig file must ask for them.
        if "ChunkModeActive" not in settings.features:
            ledger.attempt("ChunkModeActive", False)
        self._has_chunks = ledger.nodes.read("ChunkModeActive") is True and (
            len(enable_chunks(ledger, "ExposureTime", "Gain")) == 2
        )
        self._prepare_transport(ledger, settings)
        makers_own = {code: name for name, code in ledger.nodes.choices("PixelFormat").items()}
        self._format_names = dict_by_ints | makers_own
        ledger.held |= {name: metadata.version(name) for name in ("harvesters", "genicam")}
        return _TRANSPORTS.get(self._acquirer.device.tl_type, "other")

    def _prepare_transport(self, ledger: NodeWriter, settings: CameraSettings) -> None:
        """Where the producer offers it: lost packets sent again, and the largest that pass."""
        if (node_map := self._acquirer.data_streams[0].node_map) is None:
            return
        stream = NodeWriter(str(self), GenApiNodes(node_map))
        stream.attempt("StreamBufferHandlingMode", "OldestFirst")
        stream.attempt("StreamPacketResendEnable", True)
        size_is_free = not _PACKET_SIZE_NODES & settings.features.keys()
        stream.attempt("StreamAutoNegotiatePacketSize", size_is_free)
        ledger.held |= stream.held

    def _begin(self) -> None:
        self._incomplete.clear()
        try:
            self._acquirer.start()
        except BaseException:
            quietly(self._acquirer.stop)  # It may be half started.
            raise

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


def _cameras(config: GenICamConfig, rail: Rail | None) -> list[GenTLCamera]:
    producers = Producers(config.producers)
    return [
        GenTLCamera(
            entry, producers, TofSetup(config.profile) if config.kind == "tof" else ImageSetup()
        )
        for entry in config.cameras
    ]


def _producers_exist(config: GenICamConfig) -> Faults:
    for index, path in enumerate(config.producers):
        if not path.is_file():
            yield ("producers", index), f"there is no file {path}"


DRIVER = CameraDriver(
    _cameras,
    GenICamConfig,
    rules=(_producers_exist,),
    kinds=("array", "rail", "tof"),
    trigger_modes=("software", "wired", "external", "free"),
    discover=lambda: Producers().discover(),
    preference=1,
    template=f"# producers: [/path/to/maker.cti]   # by default, all in {PATH_VARIABLE}",
)

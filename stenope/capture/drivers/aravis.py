"""GigE Vision and USB3 Vision cameras of any maker, through the open-source Aravis 0.8."""

from typing import Any

import numpy as np

from stenope.capture.devices import FoundCamera, Frame
from stenope.capture.drivers.library import Library, quietly
from stenope.capture.drivers.node_camera import BUFFER_COUNT, NodeCamera, Transport
from stenope.capture.drivers.nodes import Bounds, Nodes, NodeWriter, Value
from stenope.capture.drivers.sensor_setup import ImageSetup, Payload
from stenope.capture.rail import Rail
from stenope.capture.registry import CameraDriver
from stenope.capture.rig_config import RigConfig
from stenope.capture.settings import CameraEntry, CameraSettings
from stenope.model.errors import DeviceError, MissingExtraError

_NO_FRAME_ID = 0  # GigE Vision's counter skips it.
_INSTALL = "Install Aravis 0.8.23 or later with its typelib: on Debian, gir1.2-aravis-0.8."


def _import_aravis() -> tuple[Any, type[Exception]]:
    """Return the library, and what it raises."""
    try:
        import gi
    except ImportError:
        raise MissingExtraError("An Aravis camera", "aravis") from None
    try:
        gi.require_version("Aravis", "0.8")
        from gi.repository import Aravis, GLib
    except (ImportError, ValueError) as error:
        raise DeviceError(f"Aravis cannot be loaded ({error}). {_INSTALL}") from None
    if not hasattr(Aravis.Buffer, "get_image_padding"):
        raise DeviceError(f"The Aravis that is installed is too old. {_INSTALL}")
    return Aravis, GLib.Error


class AravisNodes(Nodes):
    """A device's features. To Aravis an enumeration is also an integer and a string."""

    def __init__(self, library: "AravisLibrary", device: Any) -> None:
        self.errors = library.errors
        self._api = library.api
        self._device = device

    def _usable(self, name: str, barred: Any) -> Any:
        node = self._device.get_feature(name)
        if not isinstance(node, self._api.GcFeatureNode):
            return None
        if not (node.is_implemented() and node.is_available()):
            return None
        return None if node.get_actual_access_mode() == barred else node

    def _readable(self, name: str) -> Any:
        return self._usable(name, self._api.GcAccessMode.WO)

    def _interface(self, node: Any) -> Any:
        api = self._api
        kinds = (api.GcString, api.GcBoolean, api.GcInteger, api.GcFloat)
        return next((kind for kind in kinds if isinstance(node, kind)), None)

    def read(self, name: str) -> Value | None:
        node = self._readable(name)
        kind = self._interface(node)
        return None if kind is None else kind.get_value(node)

    def writable(self, name: str) -> bool:
        node = self._usable(name, self._api.GcAccessMode.RO)
        return node is not None and not node.is_locked()

    def write(self, name: str, value: Value) -> None:
        node = self._device.get_feature(name)
        self._interface(node).set_value(node, value)

    def execute(self, name: str) -> None:
        self._device.execute_command(name)

    def choices(self, name: str) -> dict[str, int]:
        node = self._readable(name)
        if not isinstance(node, self._api.GcEnumeration):
            return {}
        offered = node.dup_available_string_values()
        return dict(zip(offered, node.dup_available_int_values(), strict=True))

    def bounds(self, name: str) -> Bounds | None:
        node = self._readable(name)
        kind = self._interface(node)
        if kind is self._api.GcInteger:
            return Bounds(node.get_min(), node.get_max(), node.get_inc())
        return Bounds(node.get_min(), node.get_max()) if kind is self._api.GcFloat else None

    def members(self, name: str) -> list[str]:
        node = self._device.get_feature(name)
        return node.get_features() if isinstance(node, self._api.GcCategory) else []


class AravisLibrary(Library):
    """The library, with the cameras that answered when it was loaded.

    Attributes:
        device_ids: what Aravis opens each camera by, for its serial.
    """

    def __init__(self) -> None:
        super().__init__()
        self.api: Any = None
        self.device_ids: dict[str, str] = {}
        self._found: list[FoundCamera] = []

    def found(self) -> list[FoundCamera]:
        return self._found

    def _load(self) -> None:
        if self.api is not None:
            return
        api, error = _import_aravis()
        self.api, self.errors = api, (error,)
        api.update_device_list()
        serials = {api.get_device_serial_nbr(index): index for index in range(api.get_n_devices())}
        self.device_ids = {serial: api.get_device_id(index) for serial, index in serials.items()}
        self._found = [
            FoundCamera(serial, api.get_device_model(i)) for serial, i in serials.items()
        ]

    def _unload(self) -> None:
        self.api = None


class AravisCamera(NodeCamera):
    """One camera. Aravis lets go of it, and of its stream, when the last reference goes."""

    def __init__(self, entry: CameraEntry, library: AravisLibrary) -> None:
        super().__init__(entry, library, ImageSetup())
        self._aravis = library
        self._camera: Any = None
        self._stream: Any = None
        self._format_names: dict[int, str] = {}

    def _connect(self) -> Nodes:
        self._camera = self._aravis.api.Camera.new(self._aravis.device_ids[self.serial])
        if not self._in_control():
            raise DeviceError(f"{self} is held by another program. Close that, or replug it.")
        return AravisNodes(self._aravis, self._camera.get_device())

    def _in_control(self) -> bool:
        """A GigE camera is ours for as long as it answers the library's heartbeat."""
        return not self._camera.is_gv_device() or self._camera.get_device().is_controller()

    def _disconnect(self) -> None:
        self._stream = self._camera = None

    def _prepare_stream(self, ledger: NodeWriter, settings: CameraSettings) -> Transport:
        ledger.attempt("ChunkModeActive", False)
        ledger.attempt("GenDCStreamingMode", "Off")
        offered = ledger.nodes.choices("PixelFormat")
        self._format_names = {code: name for name, code in offered.items()}
        return "gige" if self._camera.is_gv_device() else "usb"

    def _begin(self) -> None:
        api, size = self._aravis.api, self._camera.get_payload()
        self._stream = self._camera.create_stream(None, None)
        if self._camera.is_gv_device():
            # A frame comes in one burst, and the system's usual socket buffer holds less.
            self._stream.set_property("socket-buffer", api.GvStreamSocketBuffer.AUTO)
        for _ in range(BUFFER_COUNT):
            self._stream.push_buffer(api.Buffer.new_allocate(size))
        try:
            self._camera.start_acquisition()
        except BaseException:
            self._stream = None
            raise

    def _end(self) -> None:
        if self._in_control():
            quietly(self._camera.stop_acquisition)
        self._stream = None

    def _poll(self) -> Frame | None:
        buffer = self._stream.try_pop_buffer()
        if buffer is None:
            if not self._in_control():
                raise DeviceError(f"{self} has stopped answering. Check its cable and power.")
            return None
        try:
            if buffer.get_status() != self._aravis.api.BufferStatus.SUCCESS:
                return Frame({}, buffer.get_frame_id() or None)
            payload = self._payload(buffer)
            return self._frame([payload], buffer.get_frame_id(), buffer.get_timestamp(), None)
        finally:
            # A frame whose first packet is lost would keep the id of this one.
            buffer.set_frame_id(_NO_FRAME_ID)
            self._stream.push_buffer(buffer)

    def _payload(self, buffer: Any) -> Payload:
        code = buffer.get_image_pixel_format()
        return Payload(
            np.frombuffer(buffer.get_data(), np.uint8),
            self._format_names.get(code, f"format {code:#010x}"),
            buffer.get_image_width(),
            buffer.get_image_height(),
            buffer.get_image_padding()[0],
        )


def _cameras(config: RigConfig, rail: Rail | None) -> list[AravisCamera]:
    library = AravisLibrary()
    return [AravisCamera(entry, library) for entry in config.cameras]


DRIVER = CameraDriver(
    _cameras,
    trigger_modes=("software", "wired", "external", "free"),
    discover=lambda: AravisLibrary().discover(),
)

"""FLIR and Point Grey cameras, through the PySpin of Teledyne's Spinnaker SDK."""

import importlib
import time
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from stenope.capture.devices import CameraDevice, FoundCamera, Frame
from stenope.capture.drivers import ptp
from stenope.capture.drivers.library import Library, quietly
from stenope.capture.drivers.node_camera import BUFFER_COUNT, NodeCamera, Transport, enable_chunks
from stenope.capture.drivers.nodes import Bounds, Nodes, NodeWriter, Value
from stenope.capture.drivers.sensor_setup import ImageSetup, Payload
from stenope.capture.rail import Rail
from stenope.capture.registry import CameraDriver, Faults
from stenope.capture.rig_config import RigConfig
from stenope.capture.settings import CameraEntry, CameraSettings
from stenope.model.errors import DeviceError

_BLACK_LEVEL_PERCENT = 2.0
_TRANSPORTS: dict[Value | None, Transport] = {
    "USB3Vision": "usb",
    "U3V": "usb",
    "GigEVision": "gige",
    "GEV": "gige",
}
_INSTALL = (
    "Install Teledyne's Spinnaker SDK, then its Python wheel of the same version "
    "(for Python 3.10 or 3.12). The 'pyspin' on PyPI is something else."
)


def _import_pyspin() -> Any:
    try:
        module = importlib.import_module("PySpin")
    except (ImportError, AttributeError) as error:
        if "numpy" in str(error).lower() or "_ARRAY_API" in str(error):
            raise DeviceError(
                f"This PySpin does not work with numpy {np.__version__} ({error}). "
                "Run: pip install numpy==1.26.4"
            ) from None
        raise DeviceError(f"FLIR cameras need PySpin ({error}). {_INSTALL}") from None
    if not hasattr(module, "System"):
        raise DeviceError(f"The PySpin that is installed is not Spinnaker's. {_INSTALL}")
    return module


class SpinnakerNodes(Nodes):
    """Nodes are found by name, since several of the older ones are no attributes of a camera."""

    def __init__(self, pyspin: Any, node_map: Any) -> None:
        self.errors = (pyspin.SpinnakerException,)
        self._spin = pyspin
        self._map = node_map
        self._pointers = {
            pyspin.intfIBoolean: pyspin.CBooleanPtr,
            pyspin.intfIInteger: pyspin.CIntegerPtr,
            pyspin.intfIFloat: pyspin.CFloatPtr,
            pyspin.intfIString: pyspin.CStringPtr,
            pyspin.intfIEnumeration: pyspin.CEnumerationPtr,
        }

    def _readable(self, name: str) -> tuple[int | None, Any]:
        """Return a readable node's type and a pointer of that type, else two ``None``."""
        node = self._map.GetNode(name)
        return (
            self._typed(node) if node is not None and self._spin.IsReadable(node) else (None, None)
        )

    def _typed(self, node: Any) -> tuple[int | None, Any]:
        kind = node.GetPrincipalInterfaceType()
        return (kind, self._pointers[kind](node)) if kind in self._pointers else (None, None)

    def read(self, name: str) -> Value | None:
        kind, node = self._readable(name)
        if kind == self._spin.intfIEnumeration:
            return node.GetCurrentEntry().GetSymbolic()
        return None if node is None else node.GetValue()

    def writable(self, name: str) -> bool:
        node = self._map.GetNode(name)
        return node is not None and self._spin.IsWritable(node)

    def write(self, name: str, value: Value) -> None:
        kind, node = self._typed(self._map.GetNode(name))
        if kind == self._spin.intfIEnumeration:
            node.SetIntValue(node.GetEntryByName(value).GetValue())
        else:
            node.SetValue(value)

    def execute(self, name: str) -> None:
        self._spin.CCommandPtr(self._map.GetNode(name)).Execute()

    def choices(self, name: str) -> dict[str, int]:
        kind, node = self._readable(name)
        if kind != self._spin.intfIEnumeration:
            return {}
        entries = filter(self._spin.IsReadable, map(self._spin.CEnumEntryPtr, node.GetEntries()))
        return {entry.GetSymbolic(): entry.GetValue() for entry in entries}

    def bounds(self, name: str) -> Bounds | None:
        kind, node = self._readable(name)
        if kind == self._spin.intfIInteger:
            return Bounds(node.GetMin(), node.GetMax(), node.GetInc())
        return Bounds(node.GetMin(), node.GetMax()) if kind == self._spin.intfIFloat else None

    def members(self, name: str) -> list[str]:
        node = self._map.GetNode(name)
        if node is None or node.GetPrincipalInterfaceType() != self._spin.intfICategory:
            return []
        return [member.GetName() for member in self._spin.CCategoryPtr(node).GetFeatures()]


class Spinnaker(Library):
    """The SDK's system and camera list, for the rig of the cameras with ``serials``.

    Attributes:
        action_key: differs between rigs, so that one does not trigger another on its network.
    """

    def __init__(self, serials: Sequence[str] = ()) -> None:
        super().__init__()
        self.action_key = zlib.crc32(" ".join(sorted(serials)).encode()) >> 1
        self.pyspin: Any = None
        self.system: Any = None
        self.cameras: Any = None
        self._serials = set(serials)
        self._found: list[FoundCamera] = []
        self._interfaces: Any = None
        self._rig_interfaces: list[Any] = []

    def found(self) -> list[FoundCamera]:
        return self._found

    def version(self) -> str:
        """Return the SDK's version."""
        version = self.system.GetLibraryVersion()
        return f"{version.major}.{version.minor}.{version.type}.{version.build}"

    def find_interfaces(self) -> None:
        """Find the host's interfaces that reach the rig's cameras, unless they are known."""
        if self._interfaces is not None:
            return
        self._interfaces = self.system.GetInterfaces()
        for index in range(self._interfaces.GetSize()):
            interface = self._interfaces.GetByIndex(index)
            cameras = interface.GetCameras()
            try:
                if any(camera.serial in self._serials for camera in self._identify(cameras)):
                    self._rig_interfaces.append(interface)
            finally:
                cameras.Clear()

    def send_action(self, time_ns: int) -> None:
        """Use the interfaces' nodes: PySpin 2.4 refuses its own SendActionCommand's defaults."""
        for interface in self._rig_interfaces:
            nodes = SpinnakerNodes(self.pyspin, interface.GetTLNodeMap())
            ptp.send_action(nodes, self.action_key, time_ns)

    def _load(self) -> None:
        if self.system is None:
            self.pyspin = _import_pyspin()
            self.errors = (self.pyspin.SpinnakerException,)
            self.system = self.pyspin.System.GetInstance()
        if self.cameras is None:
            self.cameras = self.system.GetCameras()
            self._found = self._identify(self.cameras)

    def _identify(self, cameras: Any) -> list[FoundCamera]:
        found = []
        for index in range(cameras.GetSize()):
            camera = cameras.GetByIndex(index)
            nodes = SpinnakerNodes(self.pyspin, camera.GetTLDeviceNodeMap())
            serial, model = nodes.read("DeviceSerialNumber"), nodes.read("DeviceModelName")
            found.append(FoundCamera(str(serial), str(model)))
        return found

    def _unload(self) -> None:
        self._rig_interfaces.clear()
        if self._interfaces is not None:
            quietly(self._interfaces.Clear)
        self._interfaces = None
        if self.cameras is not None:
            quietly(self.cameras.Clear)
        self.cameras = None
        if self.system is not None:
            quietly(self.system.ReleaseInstance)
        self.system = None


class SpinnakerCamera(NodeCamera):
    """One FLIR camera. Its handle lives in one attribute: any other would outlive ``close``."""

    def __init__(self, entry: CameraEntry, sdk: Spinnaker) -> None:
        super().__init__(entry, sdk, ImageSetup(_BLACK_LEVEL_PERCENT))
        self._sdk = sdk
        self._handle: Any = None
        self._chunks: set[str] = set()

    def await_common_clock(self, group: Sequence[CameraDevice]) -> None:
        cameras = [one for one in group if isinstance(one, SpinnakerCamera)]
        ptp.await_one_clock({camera.name: camera._clock_status for camera in cameras})

    def _clock_status(self) -> ptp.ClockStatus:
        with self._calling("report its clock"):
            return ptp.clock_status(self._setup()[0].nodes)

    def fire_action(self, group: Sequence[CameraDevice]) -> None:
        with self._calling("send an action command"):
            self._sdk.send_action(ptp.action_time_ns(self._setup()[0].nodes))
        # Like a software trigger, this returns when the exposure begins.
        time.sleep(ptp.ACTION_LEAD_S)

    def _connect(self) -> Nodes:
        self._handle = self._sdk.cameras.GetBySerial(self.serial)
        self._handle.Init()
        return SpinnakerNodes(self._sdk.pyspin, self._handle.GetNodeMap())

    def _disconnect(self) -> None:
        if self._handle is not None:
            quietly(self._handle.DeInit)
        self._handle = None

    def _prepare_stream(self, ledger: NodeWriter, settings: CameraSettings) -> Transport:
        pyspin = self._sdk.pyspin
        stream = NodeWriter(str(self), SpinnakerNodes(pyspin, self._handle.GetTLStreamNodeMap()))
        stream.require("StreamBufferHandlingMode", "OldestFirst")
        stream.attempt("StreamBufferCountMode", "Manual")
        stream.require("StreamBufferCountManual", BUFFER_COUNT)
        ledger.faults |= stream.faults
        ledger.held |= stream.held | {"Spinnaker": self._sdk.version()}
        self._chunks = enable_chunks(ledger, "FrameID", "Timestamp", "ExposureTime", "Gain")
        if self._hookup.source == "action":
            ptp.accept_actions(ledger, self._sdk.action_key)
            self._sdk.find_interfaces()
        device = SpinnakerNodes(pyspin, self._handle.GetTLDeviceNodeMap())
        if device.read("DeviceCurrentSpeed") == "HighSpeed":
            ledger.warn("usb", "it runs at USB 2 speed. Try another port or cable.")
        return _TRANSPORTS.get(device.read("DeviceType"), "other")

    def _begin(self) -> None:
        # After this has failed, EndAcquisition and GetNextImage would never return.
        self._handle.BeginAcquisition()

    def _end(self) -> None:
        self._handle.EndAcquisition()

    def _poll(self) -> Frame | None:
        pyspin = self._sdk.pyspin
        try:
            image = self._handle.GetNextImage(0)
        except pyspin.SpinnakerException as error:
            if error.errorcode == pyspin.SPINNAKER_ERR_TIMEOUT:
                return None
            raise
        try:
            # An incomplete image's counter and time may be those of an earlier one.
            return Frame({}) if image.IsIncomplete() else self._complete_frame(image)
        finally:
            image.Release()

    def _complete_frame(self, image: Any) -> Frame:
        """``GetNDArray`` does not unpack 12 bits, so the bytes are decoded here."""
        data = np.frombuffer(np.ascontiguousarray(image.GetData()), np.uint8)
        size = image.GetWidth(), image.GetHeight()
        payload = Payload(data, image.GetPixelFormatName(), *size, image.GetXPadding())
        # Older models have no FrameID chunk; the transport's counter serves as well.
        frame_id, timestamp_ns, exposed = image.GetFrameID(), image.GetTimeStamp(), None
        if "FrameID" in self._chunks:
            frame_id = image.GetChunkData().GetFrameID()
        if {"FrameID", "Timestamp"} <= self._chunks:
            timestamp_ns = image.GetChunkData().GetTimestamp()
        if {"ExposureTime", "Gain"} <= self._chunks:
            exposed = image.GetChunkData().GetExposureTime(), image.GetChunkData().GetGain()
        return self._frame([payload], frame_id, timestamp_ns, exposed)


def _cameras(config: RigConfig, rail: Rail | None) -> list[SpinnakerCamera]:
    sdk = Spinnaker([entry.serial for entry in config.cameras])
    return [SpinnakerCamera(entry, sdk) for entry in config.cameras]


def _exposure_is_fixed(config: RigConfig) -> Faults:
    """Left alone, each FLIR camera keeps whatever its automatics last chose."""
    for key in ("exposure_us", "gain_db"):
        if any(getattr(config.settings_of(camera), key) is None for camera in config.cameras):
            yield ("settings", key), "this key is missing"


DRIVER = CameraDriver(
    _cameras,
    rules=(_exposure_is_fixed,),
    trigger_modes=("software", "wired", "external", "action", "free"),
    discover=lambda: Spinnaker().discover(),
    preference=2,
)

"""A strict stand-in for PySpin. What would crash or hang the real one is listed in ``abuses``."""

import weakref
from types import SimpleNamespace

import numpy as np

from tests.capture.drivers.camera_models import Feature, Features, Refused, now

TIMEOUT, IN_USE, ACCESS_DENIED, IO, NOT_INITIALISED = -1011, -1004, -1005, -1010, -1002
KINDS = ("Boolean", "Integer", "Float", "String", "Enumeration", "Command")


class SpinnakerException(Exception):
    def __init__(self, message, errorcode):
        super().__init__(f"Spinnaker: {message} [{errorcode}]")
        self.errorcode = errorcode


class NodeMap:
    def __init__(self, features, check=lambda: None):
        self.features, self.check = features, check

    def GetNode(self, name):
        self.check()
        if name == "Root":
            members = [SimpleNamespace(GetName=lambda n=n: n) for n in self.features.features]
            return SimpleNamespace(
                GetPrincipalInterfaceType=lambda: "Category", GetFeatures=lambda: members
            )
        return Node(self, name) if name in self.features.features else None


class Node:
    def __init__(self, node_map, name):
        self.map, self.name, self.feature = node_map, name, node_map.features.features[name]

    def GetPrincipalInterfaceType(self):
        if self.feature.command or self.feature.choices:
            return "Command" if self.feature.command else "Enumeration"
        return KINDS[(bool, int, float, str).index(type(now(self.feature.value)))]


class Pointer:
    """A node cast to its type; only the cast has the methods."""

    def __init__(self, node):
        self._features, self._name, self._feature = node.map.features, node.name, node.feature

    def _get(self):
        if not now(self._feature.readable):
            raise SpinnakerException(f"{self._name} is not readable", -2006)
        return self._features[self._name]

    def _do(self, action, *arguments):
        try:
            action(self._name, *arguments)
        except Refused as refusal:
            raise SpinnakerException(refusal, -2006) from None


class ValuePointer(Pointer):
    def GetValue(self):
        return self._get()

    def SetValue(self, value):
        self._do(self._features.__setitem__, value)


class FloatPointer(ValuePointer):
    def GetMin(self):
        return now(self._feature.low)

    def GetMax(self):
        return now(self._feature.high)


class IntegerPointer(FloatPointer):
    def GetInc(self):
        return self._feature.step


class EnumerationPointer(Pointer):
    def GetEntries(self):
        return [self.GetEntryByName(name) for name in self._feature.choices]

    def GetEntryByName(self, name):
        value = self._feature.choices.index(name)
        return SimpleNamespace(
            GetSymbolic=lambda: name, GetValue=lambda: value, feature=self._feature
        )

    def GetCurrentEntry(self):
        return self.GetEntryByName(self._get())

    def SetIntValue(self, value):
        self._do(self._features.__setitem__, self._feature.choices[value])


class CommandPointer(Pointer):
    def Execute(self):
        self._do(self._features.execute)


POINTERS = (
    ValuePointer,
    IntegerPointer,
    FloatPointer,
    ValuePointer,
    EnumerationPointer,
    CommandPointer,
)


class Image:
    def __init__(self, camera, sent, held):
        self._camera, self._sent, self._held = camera, sent, held
        self._data = np.frombuffer(bytearray(sent["data"]), np.uint8)
        self.IsIncomplete = lambda: sent["incomplete"]
        self.GetHeight, self.GetWidth = (lambda: sent["shape"][0]), (lambda: sent["shape"][1])
        self.GetPixelFormatName = lambda: sent["format"]
        self.GetXPadding = lambda: 0
        self.GetFrameID, self.GetTimeStamp = (lambda: sent["FrameID"]), (lambda: sent["Timestamp"])
        held.add(self)

    def GetData(self):
        return self._data

    def GetChunkData(self):
        names = filter(self._camera.has_chunk, ("FrameID", "Timestamp", "ExposureTime", "Gain"))
        return SimpleNamespace(**{f"Get{name}": (lambda n=name: self._sent[n]) for name in names})

    def Release(self):
        self._data[:] = 0xEE  # The buffer is used again.
        self._held.remove(self)


class CameraPtr:
    def __init__(self, sdk, camera):
        self._sdk, self._camera = sdk, camera
        sdk.handles.add(self)

    def Init(self):
        if self._camera.busy:
            raise SpinnakerException("Access is denied", ACCESS_DENIED)
        self._sdk.initialised.add(self._camera)

    def DeInit(self):
        self._sdk.forbid(self._camera.streaming, "DeInit while streaming")
        self._sdk.initialised.discard(self._camera)
        self._sdk.check_cable(self._camera)

    def GetNodeMap(self):
        sdk, camera = self._sdk, self._camera
        return NodeMap(camera.nodes, lambda: sdk.check_usable(camera))

    def GetTLDeviceNodeMap(self):
        return NodeMap(self._camera.device)

    def GetTLStreamNodeMap(self):
        return NodeMap(self._camera.stream)

    def BeginAcquisition(self):
        self._sdk.check_usable(self._camera)
        self._sdk.forbid(self._camera.streaming, "BeginAcquisition twice")
        if self._camera.cannot_start:
            raise SpinnakerException("Could not start acquisition", -1003)
        self._camera.streaming = True
        self._camera.unarmed_looks = self._camera.looks_to_arm
        self._sdk.started.append(self._camera.serial)

    def EndAcquisition(self):
        self._sdk.forbid(self._sdk.images, "EndAcquisition with an image not released")
        self._sdk.forbid(not self._camera.streaming, "EndAcquisition after a failed start hangs")
        self._camera.streaming = False
        self._camera.queue.clear()
        self._sdk.check_usable(self._camera)

    def GetNextImage(self, timeout_ms=None):
        self._sdk.forbid(timeout_ms is None, "GetNextImage would block for ever")
        self._sdk.forbid(not self._camera.streaming, "GetNextImage while stopped")
        self._sdk.check_usable(self._camera)
        if not self._camera.queue:
            raise SpinnakerException("Failed waiting for EventData on NEW_BUFFER_DATA", TIMEOUT)
        return Image(self._camera, self._camera.queue.popleft(), self._sdk.images)


class CameraList:
    def __init__(self, sdk, cameras):
        self._sdk, self._cameras = sdk, cameras
        sdk.lists.add(self)

    def GetSize(self):
        return len(self._cameras)

    def GetByIndex(self, index):
        return CameraPtr(self._sdk, self._cameras[index])

    def GetBySerial(self, serial):
        return self.GetByIndex([camera.serial for camera in self._cameras].index(serial))

    def Clear(self):
        self._sdk.lists.remove(self)


class InterfaceList(CameraList):
    """Three network ports of the host. An action command reaches the cameras of one."""

    def __init__(self, sdk):
        super().__init__(sdk, range(3))

    def GetByIndex(self, index):
        return InterfacePtr(self._sdk, index)


class InterfacePtr:
    def __init__(self, sdk, port):
        self._sdk, self._port = sdk, port
        self._cameras = [camera for camera in sdk.cameras if camera.port == port]
        names = ("DeviceKey", "GroupKey", "GroupMask", "Time")
        numbers = {f"GevAction{name}": Feature(0, high=2**63) for name in names}
        send = weakref.WeakMethod(self._send)  # Like the real one, it goes with its last reference.
        self._nodes = Features(**numbers, ActionCommand=Feature(command=lambda: send()()))
        sdk.handles.add(self)

    def GetCameras(self):
        return CameraList(self._sdk, self._cameras)

    def GetTLNodeMap(self):
        return NodeMap(self._nodes)

    def _send(self):
        sent = self._nodes
        self._sdk.action_ports.add(self._port)
        for camera in self._cameras:
            nodes = camera.nodes
            keys = ("ActionDeviceKey", "ActionGroupKey")
            addressed = all(nodes[key] == sent[f"Gev{key}"] for key in keys)
            if addressed and nodes["ActionGroupMask"] & sent["GevActionGroupMask"]:
                camera.triggered("Action0", sent["GevActionTime"])


class PySpin:
    """The module, with ``cameras`` plugged in."""

    SpinnakerException = SpinnakerException
    SPINNAKER_ERR_TIMEOUT = TIMEOUT

    def __init__(self, cameras):
        self.cameras = list(cameras)
        self.handles, self.lists, self.images = weakref.WeakSet(), set(), set()
        self.initialised, self.started, self.abuses = set(), [], []
        self.instances, self.action_ports = 0, set()
        self.intfICategory, self.CCategoryPtr = "Category", lambda node: node
        self.System = SimpleNamespace(GetInstance=self._get_instance)
        self.IsReadable = lambda node: now(node.feature.readable)
        self.IsWritable = lambda node: now(node.feature.writable)
        self.CEnumEntryPtr = lambda entry: entry
        for kind, pointer in zip(KINDS, POINTERS, strict=True):
            setattr(self, f"intfI{kind}", kind)
            setattr(self, f"C{kind}Ptr", pointer)

    def forbid(self, happening, abuse):
        if happening:
            self.abuses.append(abuse)
            raise SpinnakerException(abuse, IN_USE)

    def check_cable(self, camera):
        if camera.unplugged:
            raise SpinnakerException("The device has been removed", IO)

    def check_usable(self, camera):
        self.forbid(camera not in self.initialised, "a camera used while not initialised")
        self.check_cable(camera)

    def _get_instance(self):
        self.instances += 1
        return SimpleNamespace(
            GetCameras=lambda: CameraList(self, self.cameras),
            GetInterfaces=lambda: InterfaceList(self),
            GetLibraryVersion=lambda: SimpleNamespace(major=4, minor=2, type=0, build=88),
            SendActionCommand=self._send_action,
            ReleaseInstance=self._release_instance,
        )

    def _send_action(self, *arguments):
        """Version 2.4 refuses the defaults that its own wrapper fills in."""
        raise NotImplementedError("Wrong number or type of arguments for overloaded function")

    def _release_instance(self):
        self.forbid(self.initialised, "ReleaseInstance before DeInit")
        self.forbid(self.lists, "ReleaseInstance before CameraList.Clear")
        self.forbid(len(self.handles), "ReleaseInstance with a camera still referenced")
        self.instances -= 1

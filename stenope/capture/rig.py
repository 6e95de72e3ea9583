"""A rig as a whole: opened once, triggered as a group, closed on every path."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from stenope.capture.devices import CameraDevice, CameraState
from stenope.capture.rail import Rail
from stenope.capture.rig_config import RigConfig
from stenope.capture.settings import CameraSettings
from stenope.capture.usb_memory import usb_memory_faults
from stenope.model.errors import DeviceError, InputError, StenopeError
from stenope.model.wording import merged_by_camera


class RefusedSettingError(DeviceError):
    """An exposure or gain that did not hold. ``states`` are what those cameras read back for it."""

    def __init__(self, message: str, states: Mapping[str, CameraState]) -> None:
        super().__init__(message)
        self.states = states


class Rig:
    """The devices of a rig file. ``with rig:`` opens them all, or names every fault at once.

    Attributes:
        cameras: by name, in the rig file's order.
        asked, states: each camera's settings as asked and as read back, by name.
    """

    def __init__(
        self, config: RigConfig, cameras: Sequence[CameraDevice], rail: Rail | None = None
    ) -> None:
        self.config = config
        self.cameras = {camera.name: camera for camera in cameras}
        self.rail = rail
        self.asked = {entry.label: config.settings_of(entry) for entry in config.cameras}
        self.states: dict[str, CameraState] = {}
        self._hookups = {entry.label: config.hookup_of(entry) for entry in config.cameras}

    def __enter__(self) -> "Rig":
        try:
            faults = [*self.open_cameras(), *self.setting_faults(), *self.open_rail()]
            if faults := [*faults, *usb_memory_faults(self.states.values())]:
                raise DeviceError(_as_one(faults))
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def open_cameras(self) -> list[str]:
        """Open and configure every camera that can be, and return why the others cannot."""
        faults = []
        for name, camera in self.cameras.items():
            try:
                camera.open()
                self.states[name] = camera.configure(self.asked[name], self._hookups[name])
            except StenopeError as error:
                faults.append(str(error))
        return self._merged(faults)  # A missing library fails every camera alike.

    def open_rail(self) -> list[str]:
        """Connect to the rail, if there is one, without moving it; return what went wrong."""
        try:
            if self.rail is not None:
                self.rail.open()
        except StenopeError as error:
            return [str(error)]
        return []

    def setting_faults(self) -> list[str]:
        """Return the settings that did not hold, and the processing that is still on."""
        return self._merged([fault for state in self.states.values() for fault in state.faults])

    def warnings(self) -> list[str]:
        """Return what the open cameras could not confirm, and what may spoil the rail's stops."""
        cameras = [warning for state in self.states.values() for warning in state.warnings]
        return [*self._merged(cameras), *(self.rail.warnings if self.rail else ())]

    def adjust(self, exposure_us: float | None = None, gain_db: float | None = None) -> None:
        """Change every camera's exposure or gain, also while streaming.

        If a camera refuses, all go back to what they had, and the refusal is raised.
        """
        try:
            change = CameraSettings(exposure_us=exposure_us, gain_db=gain_db)
        except ValueError:
            raise InputError("Exposure must be a number above 0, and gain a number.") from None
        before = dict(self.states)
        for name, camera in self.cameras.items():
            self.states[name] = camera.adjust(exposure_us, gain_db)
        if faults := self.setting_faults():
            refusing = {name: state for name, state in self.states.items() if state.faults}
            for name, camera in self.cameras.items():
                self.states[name] = camera.adjust(
                    None if exposure_us is None else before[name].exposure_us,
                    None if gain_db is None else before[name].gain_db,
                )
            raise RefusedSettingError(_as_one(faults), refusing)
        self.asked = {name: asked.overlaid(change) for name, asked in self.asked.items()}

    def announce_take(self, purpose: str, number: int = 0) -> None:
        """Tell the cameras what the coming frames are for, and the take's number in its session."""
        for camera in self.cameras.values():
            camera.announce_take(purpose, number)

    @contextmanager
    def streaming(self) -> Iterator[None]:
        """Keep every camera started. A primary starts last and stops first."""
        if self.config.trigger.mode == "action":
            cameras = list(self.cameras.values())
            cameras[0].await_common_clock(cameras)
        with ExitStack() as started:
            for name in sorted(self.cameras, key=lambda n: bool(self._hookups[n].output_line)):
                started.callback(self.cameras[name].stop)
                self.cameras[name].start()
            yield

    def fire(self) -> None:
        """Trigger every camera once. With an external source there is nothing to send."""
        cameras = list(self.cameras.values())
        if self.config.trigger.mode == "action":
            cameras[0].fire_action(cameras)
            return
        for camera in cameras:
            if self._hookups[camera.name].source != "line":
                camera.fire()

    def close(self) -> None:
        """Let go of every device, the rail first."""
        with ExitStack() as closing:
            for camera in self.cameras.values():
                closing.callback(camera.close)
            if self.rail is not None:
                closing.callback(self.rail.close)

    def _merged(self, faults: Sequence[str]) -> list[str]:
        return merged_by_camera(faults, {name: str(one) for name, one in self.cameras.items()})


def _as_one(faults: Sequence[str]) -> str:
    heading = [f"The rig has {len(faults)} faults:"] if len(faults) > 1 else []
    return "\n- ".join([*heading, *faults])

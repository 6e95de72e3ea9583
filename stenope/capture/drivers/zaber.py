"""Zaber stages, through zaber-motion and with no network beyond the stage itself."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from pydantic import Field

from stenope.capture.rail import Rail
from stenope.capture.registry import Faults, RailDriver
from stenope.capture.rig_rules import port_is_named
from stenope.capture.settings import Positive, RailConfig
from stenope.model.errors import DeviceError, MissingExtraError

_SPEED_UNITS_PER_MICROSTEP_S = 1.6384
_UNANSWERED = (
    "Check 'port', 'address' and 'axis', the power, and that the stage is set to Zaber's ASCII "
    "protocol, which needs firmware 6.06 or later."
)


class ZaberConfig(RailConfig):
    """A Zaber stage.

    Attributes:
        address: the device's number on its chain.
        microstep_um: from the stage's data sheet.
    """

    address: int = Field(default=1, ge=1, le=99)
    microstep_um: Positive | None = None


def _stage_is_described(config: ZaberConfig) -> Faults:
    if config.microstep_um is None:
        yield ("microstep_um",), "this key is missing: see the stage's data sheet"
    if (config.axis or "1") not in list("123456789"):
        yield ("axis",), "Zaber's axes are numbered from 1 to 9"


class ZaberRail(Rail):
    """One axis, driven in microsteps: millimetres would need Zaber's online device database."""

    config: ZaberConfig

    def __init__(self, config: ZaberConfig) -> None:
        super().__init__(config)
        self._step_mm = (config.microstep_um or 0) / 1000
        self._errors: tuple[type[Exception], ...] = ()
        self._connection: Any = None
        self._axis: Any = None
        self._earlier_speed: float | None = None

    def open(self) -> None:
        try:
            from zaber_motion import DeviceDbSourceType, Library, MotionLibException
        except ImportError:
            raise MissingExtraError("A Zaber rail", "zaber") from None
        self._errors = (MotionLibException,)
        # The library asks Zaber's server about devices, unless it is given a file instead.
        Library.set_device_db_source(DeviceDbSourceType.FILE, os.devnull)
        Library.disable_device_db_store()
        with self._calling("be opened", _UNANSWERED):
            self._connection = self._connect()
            device = self._connection.get_device(self.config.address)
            self._axis = device.get_axis(int(self.config.axis or 1))
            self._earlier_speed = self._axis.settings.get("maxspeed")
        with self._calling("take its speed", "Check 'speed_mm_s' and 'microstep_um'."):
            speed = self.config.speed_mm_s / self._step_mm * _SPEED_UNITS_PER_MICROSTEP_S
            self._axis.settings.set("maxspeed", round(speed))

    def _connect(self) -> Any:
        from zaber_motion.ascii import Connection

        port = self.config.port or ""
        if not port.startswith("socket://"):
            return Connection.open_serial_port(port, self.config.baud, direct=True)
        try:
            address = urlsplit(port)
            return Connection.open_tcp(address.hostname or "", address.port or 55550)
        except ValueError:
            raise DeviceError(f"{self}: write the port as socket://HOST:PORT.") from None

    def close(self) -> None:
        if self._earlier_speed is not None:
            with suppress(*self._errors):
                self._axis.stop(wait_until_idle=False)
                self._axis.settings.set("maxspeed", self._earlier_speed)
        if self._connection is not None:
            with suppress(*self._errors):
                self._connection.close()
        self._connection = self._axis = self._earlier_speed = None

    def homed(self) -> bool:
        with self._calling("be asked"):
            return self._open_axis().is_homed()

    def position_mm(self) -> float:
        with self._calling("be asked"):
            return self._open_axis().get_position() * self._step_mm

    def diagnostics(self) -> dict[str, object]:
        with self._calling("be asked"):
            names = ("limit.min", "limit.max", "maxspeed", "pos")
            return {name: self._open_axis().settings.get(name) for name in names}

    def _travel_mm(self) -> tuple[float, float]:
        with self._calling("be asked"):
            low, high = (self._open_axis().settings.get(end) for end in ("limit.min", "limit.max"))
        return low * self._step_mm, high * self._step_mm

    def _begin_homing(self) -> None:
        with self._calling("home"):
            self._open_axis().home(wait_until_idle=False)

    def _begin_move(self, target_mm: float) -> None:
        with self._calling("move", "Check 'microstep_um' and the stage's limits."):
            self._open_axis().move_absolute(round(target_mm / self._step_mm), wait_until_idle=False)

    def _moving(self) -> bool:
        with self._calling("finish its move", "Check its cable, clear its path, and home it."):
            if self._open_axis().is_busy():
                return True
            self._open_axis().wait_until_idle()  # Raises if it stalled.
            return False

    def _halt(self) -> None:
        with self._calling("be stopped", "Cut its power."):
            self._open_axis().stop(wait_until_idle=False)

    def _open_axis(self) -> Any:
        if self._axis is None:
            raise DeviceError(f"{self} is not open.")
        return self._axis

    @contextmanager
    def _calling(self, doing: str, remedy: str = "Check its cable and power.") -> Iterator[None]:
        try:
            yield
        except self._errors as error:
            raise DeviceError(f"{self} could not {doing} ({error}). {remedy}") from None


DRIVER = RailDriver(
    lambda config, ask: ZaberRail(config), ZaberConfig, (port_is_named, _stage_is_described)
)

"""A commented rig file to start from, listing the devices that are connected."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jinja2

from stenope.capture.devices import FoundCamera
from stenope.capture.drivers.tof_profiles import profile_name_for
from stenope.capture.registry import CAMERAS, camera_driver, driver_names
from stenope.model.errors import DeviceError, StenopeError


@dataclass(frozen=True)
class Discovery:
    """The cameras of the first driver that found any, and why the others could not look."""

    driver: str
    cameras: Sequence[FoundCamera] = ()
    obstacles: list[str] = field(default_factory=list)


def discover_cameras(kind: str) -> Discovery:
    """Look for the cameras of a rig of that kind, without opening any."""
    drivers, obstacles = {}, []
    for name in driver_names(CAMERAS):
        try:
            drivers[name] = camera_driver(name)
        except StenopeError as error:
            obstacles.append(str(error))
    searches = {
        name: driver.discover
        for name, driver in sorted(drivers.items(), key=lambda item: -item[1].preference)
        if driver.discover is not None and kind in driver.kinds
    }
    if not searches:
        raise DeviceError(f"No driver for a {kind} rig is installed. Install Stenope again.")
    for name, discover in searches.items():
        try:
            if cameras := _fitting(kind, discover()):
                return Discovery(name, cameras)
        except StenopeError as error:
            obstacles.append(str(error))
    return Discovery(next(iter(searches)), obstacles=obstacles)


def starting_rig_text(kind: str, discovery: Discovery) -> str:
    """Return a rig file that is valid as it stands."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("stenope.capture"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    families = [profile_name_for(camera.model) for camera in discovery.cameras]
    return environment.get_template("rig.yaml.j2").render(
        kind=kind,
        driver=discovery.driver,
        drivers=driver_names(CAMERAS),
        drivers_keys=camera_driver(discovery.driver).template,
        cameras=discovery.cameras,
        untriggered=families == ["visionary-t"],
        ports=_serial_ports() if kind == "rail" else [],
    )


def _fitting(kind: str, cameras: Sequence[FoundCamera]) -> list[FoundCamera]:
    """A model that we do not know to be a ToF camera may still be one."""
    known_tof = [camera for camera in cameras if profile_name_for(camera.model) != "standard"]
    if kind == "tof":
        return known_tof or list(cameras)
    return [camera for camera in cameras if camera not in known_tof]


def _serial_ports() -> list[Any]:
    """List the ports without opening them: that would restart a controller."""
    try:
        from serial.tools.list_ports import comports
    except ImportError:
        return []
    return sorted(comports())

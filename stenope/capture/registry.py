"""The drivers that are installed, ours and other packages' alike, found through entry points."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any

from stenope.capture.devices import CameraDevice, FoundCamera
from stenope.capture.rail import Ask, Rail
from stenope.capture.rig_config import RigConfig
from stenope.capture.settings import RailConfig
from stenope.model.errors import DeviceError

CAMERAS, RAILS = "stenope.cameras", "stenope.rails"
"""The entry-point groups. An entry's name is what a rig file gives as ``driver``."""

Location = tuple[str | int, ...]
"""The keys and list positions that lead to a value in a rig file."""

Faults = Iterator[tuple[Location, str]]
"""What a rule yields: each fault's place and description."""


@dataclass(frozen=True)
class CameraDriver:
    """What an entry point of the group ``stenope.cameras`` names.

    Attributes:
        cameras: makes a rig's cameras, not yet open, from its ``config`` and its rail, if any.
        config: ``RigConfig``, or a subclass whose fields are the driver's own keys.
        rules: each is given the ``config``, and yields what is wrong with it.
        kinds, trigger_modes: those that it supports.
        discover: lists the cameras that are connected, for ``rig init``.
        preference: of several drivers that find cameras, ``rig init`` takes the highest.
        template: comment lines on its own keys, for the file that ``rig init`` writes.
    """

    cameras: Callable[[Any, Rail | None], Sequence[CameraDevice]]
    config: type[RigConfig] = RigConfig
    rules: Sequence[Callable[[Any], Faults]] = ()
    kinds: Sequence[str] = ("array", "rail")
    trigger_modes: Sequence[str] = ("software",)
    discover: Callable[[], Sequence[FoundCamera]] | None = None
    preference: int = 0
    template: str = ""


@dataclass(frozen=True)
class RailDriver:
    """What an entry point of the group ``stenope.rails`` names.

    Attributes:
        rail: makes the rail, not yet open, from its ``config`` and a way to ask the operator.
        config: ``RailConfig``, or a subclass whose fields are the driver's own keys.
        rules: each is given the ``config``, and yields its faults, at places within ``rail``.
    """

    rail: Callable[[Any, Ask], Rail]
    config: type[RailConfig] = RailConfig
    rules: Sequence[Callable[[Any], Faults]] = ()


def driver_names(group: str) -> list[str]:
    """Return the names of a group's drivers, without importing any."""
    return sorted({entry.name.lower() for entry in entry_points(group=group)})


def camera_driver(name: str) -> CameraDriver:
    """Return the camera driver of that name, or raise ``DeviceError``."""
    return load_driver(CAMERAS, name)


def rail_driver(name: str) -> RailDriver:
    """Return the rail driver of that name, or raise ``DeviceError``."""
    return load_driver(RAILS, name)


def load_driver(group: str, name: str) -> Any:
    """Import one driver alone, so that a broken package harms only the rigs that name it."""
    found = {one.value: one for one in entry_points(group=group) if one.name.lower() == name}
    if not found:
        raise DeviceError(
            f"There is no driver '{name}'. Installed: {', '.join(driver_names(group)) or 'none'}. "
            "Choose one of these, or install the package that brings it."
        )
    if len(found) > 1:
        raise DeviceError(
            f"The driver '{name}' is both {' and '.join(found)}. Uninstall one of their packages."
        )
    (entry,) = found.values()
    expected = CameraDriver if group == CAMERAS else RailDriver
    try:
        driver = entry.load()
    except Exception as error:
        raise DeviceError(
            f"The driver '{name}' ({entry.value}) cannot be loaded ({error!r}). "
            "Install its package again."
        ) from error
    if not isinstance(driver, expected):
        raise DeviceError(f"The driver '{name}' ({entry.value}) is not a {expected.__name__}.")
    return driver

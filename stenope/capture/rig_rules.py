"""What the sections of a rig file must agree on, beyond each being right in itself."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from stenope.capture.pixel_formats import KNOWN_FORMATS, pixel_format
from stenope.capture.rig_config import RigConfig
from stenope.capture.settings import CameraSettings, RailConfig

Location = tuple[str | int, ...]
"""The keys and list positions that lead to a value."""

Faults = Iterator[tuple[Location, str]]


def broken_rules(config: RigConfig, unreadable: Collection[str] = ()) -> Faults:
    """Yield each fault with its place, but none that rests on an ``unreadable`` section."""
    for rule, sections in _RULES.items():
        if not any(section in unreadable for section in sections):
            yield from rule(config)


def _each_camera_once(config: RigConfig) -> Faults:
    serials: set[str] = set()
    names: set[str] = set()
    for index, camera in enumerate(config.cameras):
        # Windows and macOS do not tell folders apart by case.
        name = camera.label.casefold()
        if camera.serial in serials:
            yield ("cameras", index, "serial"), f"serial {camera.serial} is listed twice"
        elif name in names:
            yield ("cameras", index, "name"), f"another camera is called '{camera.label}' already"
        serials.add(camera.serial)
        names.add(name)


def _layout_is_full(config: RigConfig) -> Faults:
    layout, count = config.layout, len(config.cameras)
    if layout is not None and layout.rows * layout.columns != count:
        yield (
            ("layout",),
            f"{layout.rows} rows of {layout.columns} make {layout.rows * layout.columns} places, "
            f"but 'cameras' lists {count}. Leave the layout out if the cameras form no full grid",
        )


def _links_are_listed(config: RigConfig) -> Faults:
    for index, camera in enumerate(config.cameras):
        if camera.link is not None and camera.link not in config.links_mb_s:
            yield ("cameras", index, "link"), f"add '{camera.link}' and its rate to 'links_mb_s'"


def _trigger_fits(config: RigConfig) -> Faults:
    trigger = config.trigger
    if trigger.mode == "wired" and config.primary is None:
        yield ("trigger", "primary"), f"'{trigger.primary}' is not one of the cameras"
    if trigger.mode != "wired" and trigger.primary is not None:
        yield ("trigger", "primary"), "only 'mode: wired' has a primary"
    if trigger.mode == "free" and len(config.cameras) > 1:
        yield (
            ("trigger", "mode"),
            "free-running cameras do not expose together: use one, or a trigger",
        )


def _driver_fits(config: RigConfig) -> Faults:
    if config.driver == "spinnaker" and config.kind == "tof":
        yield ("driver",), "ToF cameras need 'driver: genicam'"
    if config.driver == "genicam" and config.trigger.mode == "action":
        yield ("trigger", "mode"), "action commands need 'driver: spinnaker'"
    if config.driver != "genicam" and config.producers:
        yield ("producers",), "only 'driver: genicam' loads producers"
    if config.driver != "simulated" and "simulation" in config.model_fields_set:
        yield ("simulation",), "this section needs 'driver: simulated'"
    if config.kind != "tof" and config.profile is not None:
        yield ("profile",), "only 'kind: tof' has profiles"


def _all_settings(config: RigConfig) -> Iterator[tuple[Location, CameraSettings]]:
    yield ("settings",), config.settings
    for index, camera in enumerate(config.cameras):
        yield ("cameras", index, "settings"), camera.settings


def _formats_keep_counts(config: RigConfig) -> Faults:
    for place, settings in _all_settings(config):
        name, region = settings.pixel_format, settings.region
        if config.kind != "tof" and name and pixel_format(name) is None:
            yield (*place, "pixel_format"), f"'{name}' cannot be recorded: use {KNOWN_FORMATS}"
        mosaic = (name or config.settings.pixel_format or "").startswith("Bayer")
        if mosaic and region and (region.x % 2 or region.y % 2):
            yield (*place, "region"), "an odd x or y shifts the Bayer pattern: make both even"


def _exposure_is_fixed(config: RigConfig) -> Faults:
    """Left alone, each FLIR camera keeps whatever its automatics last chose."""
    for key in ("exposure_us", "gain_db") if config.driver == "spinnaker" else ():
        if any(getattr(config.settings_of(camera), key) is None for camera in config.cameras):
            yield ("settings", key), "this key is missing"


def _rail_fits(config: RigConfig) -> Faults:
    rail = config.rail
    if (config.kind == "rail") != (rail is not None):
        yield ("kind",), "'kind: rail' and a 'rail' section go together"
    if rail is not None and (rail.driver == "simulated") != (config.driver == "simulated"):
        yield ("rail", "driver"), "the rail and the cameras must both be simulated, or neither"


def _rail_is_complete(config: RigConfig) -> Faults:
    if (rail := config.rail) is None:
        return
    if (rail.stops is None) == (rail.stops_mm is None):
        yield ("rail",), "give either 'stops' (first_mm, step_mm, count) or a list 'stops_mm'"
    if rail.driver in ("zaber", "grbl") and rail.port is None:
        yield ("rail", "port"), "this key is missing: name the serial port, such as COM3"
    if rail.driver == "zaber" and rail.microstep_um is None:
        yield ("rail", "microstep_um"), "this key is missing: see the stage's data sheet"
    if rail.driver == "zaber" and (rail.axis or "1") not in list("123456789"):
        yield ("rail", "axis"), "Zaber's axes are numbered from 1 to 9"
    if rail.driver == "grbl" and (rail.axis or "X").upper() not in list("XYZ"):
        yield ("rail", "axis"), "GRBL's axes are X, Y and Z"
    yield from _stops_within_limits(rail)


def _stops_within_limits(rail: RailConfig) -> Faults:
    if rail.limits_mm is None:
        return
    low, high = rail.limits_mm
    outside = [stop for stop in rail.positions_mm if not low <= stop <= high]
    if low >= high:
        yield ("rail", "limits_mm"), "give the lower limit first"
    elif outside:
        yield (
            ("rail", "stops" if rail.stops else "stops_mm"),
            f"the stop at {outside[0]:g} mm lies outside the limits, {low:g} to {high:g} mm",
        )


def _files_exist(config: RigConfig) -> Faults:
    named: dict[Location, Path | None] = {("calibrations", k): p for k, p in config.calibrations}
    named |= {("producers", index): path for index, path in enumerate(config.producers)}
    for place, path in named.items():
        if path is not None and not path.is_file():
            yield place, f"there is no file {path}"


_RULES: dict[Callable[[RigConfig], Faults], tuple[str, ...]] = {
    _each_camera_once: ("cameras",),
    _layout_is_full: ("cameras", "layout"),
    _links_are_listed: ("cameras", "links_mb_s"),
    _trigger_fits: ("cameras", "trigger"),
    _driver_fits: ("driver", "kind"),
    _formats_keep_counts: ("kind",),
    _exposure_is_fixed: ("driver", "settings", "cameras"),
    _rail_fits: ("driver", "kind", "rail"),
    _rail_is_complete: ("rail",),
    _files_exist: (),
}
"""Each rule, with the sections that it cannot do without."""

"""What the sections of a rig file must agree on, beyond each being right in itself."""

from collections.abc import Callable, Collection, Iterator

from stenope.capture.registry import CameraDriver, Faults, Location, RailDriver
from stenope.capture.rig_config import RigConfig
from stenope.capture.settings import CameraSettings, RailConfig
from stenope.imaging.pixel_formats import KNOWN_FORMATS, pixel_format


def broken_rules(config: RigConfig, unreadable: Collection[str] = ()) -> Faults:
    """Yield each fault with its place, but none that rests on an ``unreadable`` section."""
    for rule, sections in _RULES.items():
        if not any(section in unreadable for section in sections):
            yield from rule(config)


def broken_driver_rules(
    config: RigConfig, cameras: CameraDriver, rail: RailDriver | None
) -> Faults:
    """Yield what the drivers cannot do of a rig file that could be read whole."""
    for place, asked, offered in (
        (("kind",), config.kind, cameras.kinds),
        (("trigger", "mode"), config.trigger.mode, cameras.trigger_modes),
    ):
        if asked not in offered:
            yield place, f"'driver: {config.driver}' supports {', '.join(offered)}, but not {asked}"
    for rule in cameras.rules:
        yield from rule(config)
    if config.rail is None or rail is None:
        return
    if config.rail.simulated != config.simulated and not config.rail.by_hand:
        yield ("rail", "driver"), "the rail and the cameras must both be simulated, or neither"
    for rule in rail.rules:
        yield from ((("rail", *place), text) for place, text in rule(config.rail))


def port_is_named(config: RailConfig) -> Faults:
    """A rule for the drivers of rails on a serial port."""
    if config.port is None:
        yield ("port",), "this key is missing: name the serial port, such as COM3"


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


def _profile_fits(config: RigConfig) -> Faults:
    if config.kind != "tof" and config.profile is not None:
        yield ("profile",), "only 'kind: tof' has profiles"


def all_settings(config: RigConfig) -> Iterator[tuple[Location, CameraSettings]]:
    """Yield the rig's settings and each camera's own, with their places."""
    yield ("settings",), config.settings
    for index, camera in enumerate(config.cameras):
        yield ("cameras", index, "settings"), camera.settings


def _formats_keep_counts(config: RigConfig) -> Faults:
    for place, settings in all_settings(config):
        name, region = settings.pixel_format, settings.region
        if config.kind != "tof" and name and pixel_format(name) is None:
            yield (*place, "pixel_format"), f"'{name}' cannot be recorded: use {KNOWN_FORMATS}"
        mosaic = (name or config.settings.pixel_format or "").startswith("Bayer")
        if mosaic and region and (region.x % 2 or region.y % 2):
            yield (*place, "region"), "an odd x or y shifts the Bayer pattern: make both even"


def _rail_fits(config: RigConfig) -> Faults:
    if (config.kind == "rail") != (config.rail is not None):
        yield ("kind",), "'kind: rail' and a 'rail' section go together"


def _rail_is_complete(config: RigConfig) -> Faults:
    if (rail := config.rail) is None:
        return
    if (rail.stops is None) == (rail.stops_mm is None):
        yield ("rail",), "give either 'stops' (first_mm, step_mm, count) or a list 'stops_mm'"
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
    for kind, path in config.calibrations:
        if path is not None and not path.is_file():
            yield ("calibrations", kind), f"there is no file {path}"


_RULES: dict[Callable[[RigConfig], Faults], tuple[str, ...]] = {
    _each_camera_once: ("cameras",),
    _layout_is_full: ("cameras", "layout"),
    _links_are_listed: ("cameras", "links_mb_s"),
    _trigger_fits: ("cameras", "trigger"),
    _profile_fits: ("kind",),
    _formats_keep_counts: ("kind",),
    _rail_fits: ("kind", "rail"),
    _rail_is_complete: ("rail",),
    _files_exist: (),
}
"""Each rule, with the sections that it cannot do without."""

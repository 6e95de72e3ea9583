"""Reading a rig file, with every fault named by its key and line."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from stenope.capture.registry import CAMERAS, RAILS, Location, load_driver
from stenope.capture.rig_config import FORMAT_VERSION, RigConfig
from stenope.capture.rig_messages import Schema
from stenope.capture.rig_rules import broken_driver_rules, broken_rules
from stenope.capture.settings import RailConfig
from stenope.formats.yaml_files import YamlFile, read_yaml
from stenope.model.errors import DeviceError, InputError

_MAX_BYTES = 10**6
_MAX_LISTED = 40
_PLACEHOLDERS = {"kind": "array", "driver": "unknown", "cameras": ["camera"]}
# Format 1 let every driver have these keys, and those that had no use for them ignored them.
_ONCE_COMMON_RAIL_KEYS = ("address", "microstep_um")


def read_rig_file(path: Path | str) -> RigConfig:
    """Return the rig in ``path``, or raise one ``InputError`` that lists all its faults."""
    document = _read_document(Path(path))
    config, faults = _validate(document.data, document.path.absolute().parent)
    if not faults:
        return config
    faults.sort(key=lambda fault: document.line(fault[0]))
    lines = [
        document.describe(place, text if text.endswith(("?", ".")) else f"{text}.")
        for place, text in faults[:_MAX_LISTED]
    ]
    if len(faults) > 1:
        lines.insert(0, f"The rig file has {len(faults)} faults:")
    raise InputError("\n".join(lines))


def _read_document(path: Path) -> YamlFile:
    if not path.is_file():
        raise InputError(f"There is no rig file {path}. 'stenope rig init' writes one.")
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is over 1 MB, so it is no rig file. Check the path.")
    document = read_yaml(path)
    if not any(str(key).lower() in ("kind", "driver") for key in document.data):
        raise InputError(
            f"{path} is not a rig file: it has neither 'kind' nor 'driver'. "
            "'stenope rig init' writes one to start from."
        )
    document.check_version(FORMAT_VERSION)
    return document


def _validate(values: dict[str, Any], folder: Path) -> tuple[RigConfig, list[tuple[Location, str]]]:
    """Return the rig and its faults; with faults, a rig of the sections that could be read."""
    context = {"folder": folder}
    faults: list[tuple[Location, str]] = []
    cameras = _driver(CAMERAS, values, ("driver",), faults)
    rail = _driver(RAILS, values.get("rail"), ("rail", "driver"), faults)
    schema = Schema(cameras.config if cameras else RigConfig, rail.config if rail else RailConfig)
    values = _without_unused_keys(values, schema)
    errors: list[ErrorDetails] = []
    if isinstance(values.get("rail"), dict):
        try:
            values["rail"] = schema.rail.model_validate(values["rail"], context=context)
        except ValidationError as failure:
            errors += [error | {"loc": ("rail", *error["loc"])} for error in failure.errors()]
            del values["rail"]
    try:
        config = schema.rig.model_validate(values, context=context)
    except ValidationError as failure:
        errors += failure.errors()
    if not errors and not faults:
        return config, [*broken_rules(config), *broken_driver_rules(config, cameras, rail)]
    unreadable = schema.sections_of(errors)
    sound = RigConfig.model_fields.keys() - unreadable
    readable = {key: value for key, value in values.items() if key in sound}
    config = RigConfig.model_validate(_PLACEHOLDERS | readable, context=context)
    return config, [*faults, *schema.explained(errors), *broken_rules(config, unreadable)]


def _driver(group: str, section: Any, place: Location, faults: list[tuple[Location, str]]) -> Any:
    """Return the driver that a section names. A name that is no word is the model's to report."""
    name = section.get("driver") if isinstance(section, dict) else None
    if type(name) not in (str, int) or name == "":
        return None
    try:
        return load_driver(group, str(name).strip().lower())
    except DeviceError as error:
        faults.append((place, str(error)))
        return None


def _without_unused_keys(values: dict[str, Any], schema: Schema) -> dict[str, Any]:
    """Return a copy without the keys that format 1 allows and these drivers do not use."""
    values = {key: value for key, value in values.items() if (key, value) != ("producers", [])}
    if isinstance(rail := values.get("rail"), dict):
        unused = set(_ONCE_COMMON_RAIL_KEYS) - schema.rail.model_fields.keys()
        values["rail"] = {key: value for key, value in rail.items() if key not in unused}
    return values

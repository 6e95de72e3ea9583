"""Reading a rig file, with every fault named by its key and line."""

import difflib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from stenope.capture.rig_config import FORMAT_VERSION, RigConfig
from stenope.capture.rig_rules import Location, broken_rules
from stenope.formats.yaml_files import YamlFile, read_yaml
from stenope.model.errors import InputError

_MAX_BYTES = 10**6
_MAX_LISTED = 40
_PLACEHOLDERS = {"kind": "array", "driver": "simulated", "cameras": ["camera"]}
_EXPECTED = {
    "float": "a number",
    "finite": "a number",
    "int": "a whole number",
    "bool": "true or false",
    "string": "a word",
    "path": "a file's path",
    "tuple": "a list, such as [a, b]",
    "list": "a list, such as [a, b]",
    "model": "keys and values, indented beneath it",
    "dict": "keys and values, indented beneath it",
}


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
    errors: list[ErrorDetails] = []
    try:
        config = RigConfig.model_validate(values, context=context)
    except ValidationError as failure:
        errors = failure.errors()
    unreadable = {str(error["loc"][0]) for error in errors}
    unreadable |= {str(meant[0]) for meant in map(_meant, errors) if meant}
    if errors:
        sound = RigConfig.model_fields.keys() - unreadable
        readable = {key: value for key, value in values.items() if key in sound}
        config = RigConfig.model_validate(_PLACEHOLDERS | readable, context=context)
    return config, [*_explained(errors), *broken_rules(config, unreadable)]


def _explained(errors: list[ErrorDetails]) -> Iterator[tuple[Location, str]]:
    """Yield each fault once: not a misspelt key as missing too, nor a bad item as a short list."""
    implied = {error["loc"][:-1] for error in errors} | {error["loc"][:-2] for error in errors}
    implied |= {meant for meant in map(_meant, errors) if meant}
    for error in errors:
        if not (error["type"] in ("missing", "too_short") and error["loc"] in implied):
            yield error["loc"], _explain(error)


def _explain(error: ErrorDetails) -> str:
    kind, given, context = error["type"], error["input"], error.get("ctx", {})
    if kind == "extra_forbidden":
        return f"unknown key. {_key_advice(error)}"
    if kind == "missing":
        return "this key is missing" if isinstance(error["loc"][-1], str) else "a value is missing"
    if kind == "value_error":
        return str(context["error"])
    if kind == "too_short":
        return f"list at least {context['min_length']}"
    if kind == "too_long":
        return f"list at most {context['max_length']}"
    if kind == "literal_error":
        return f"expected {context['expected']}, not {_shown(given)}"
    if expected := _EXPECTED.get(kind.partition("_")[0]):
        return f"expected {expected}, not {_shown(given)}{_number_advice(kind, given)}"
    return f"{error['msg'].replace('Input should', 'must')}, not {_shown(given)}"


def _shown(given: object) -> str:
    if isinstance(given, (dict, list)):
        return "a list" if isinstance(given, list) else "keys and values"
    return "nothing" if given is None else f"'{str(given)[:40]}'"


def _number_advice(kind: str, given: object) -> str:
    if kind not in ("float_parsing", "int_parsing") or not re.search(r"\d", str(given)):
        return ""
    if "," in str(given):
        return ". Write decimals with a point, and thousands without a separator"
    return ". Write the number alone, in the unit that the key names"


def _key_advice(error: ErrorDetails) -> str:
    if meant := _meant(error):
        return f"Did you mean '{meant[-1]}'?"
    key, known = str(error["loc"][-1]), _keys_at(error["loc"][:-1])
    for section in RigConfig.model_fields:
        if section != "cameras" and key in _keys_at((section,)):
            return f"It belongs under '{section}', indented"
    if key in RigConfig.model_fields:
        return "It belongs at the start of its line, not indented"
    return f"The keys here are {', '.join(known)}"


def _meant(error: ErrorDetails) -> Location | None:
    """Return the place of the key that an unknown one is a misspelling of."""
    if error["type"] != "extra_forbidden":
        return None
    section, key = error["loc"][:-1], str(error["loc"][-1]).lower()
    known = _keys_at(section)
    close = [name for name in known if name.startswith(f"{key}_")]
    close += difflib.get_close_matches(key, known, n=1, cutoff=0.7)
    return (*section, close[0]) if close else None


def _keys_at(location: Location) -> list[str]:
    model: type[BaseModel] | None = RigConfig
    for key in location:
        if model is not None and key in model.model_fields:
            model = _section_in(model.model_fields[str(key)].annotation)
    return list(model.model_fields) if model else []


def _section_in(annotation: Any) -> type[BaseModel] | None:
    if arguments := get_args(annotation):
        return next(filter(None, map(_section_in, arguments)), None)
    is_section = isinstance(annotation, type) and issubclass(annotation, BaseModel)
    return annotation if is_section else None

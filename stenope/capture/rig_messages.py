"""What pydantic finds wrong in a rig file, in words that say how to mend it."""

import difflib
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, get_args

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from stenope.capture.registry import CAMERAS, RAILS, Faults, Location, driver_names, load_driver
from stenope.capture.rig_config import RigConfig
from stenope.capture.settings import RailConfig
from stenope.model.errors import DeviceError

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


@dataclass(frozen=True)
class Schema:
    """The models of one rig file, which its drivers choose."""

    rig: type[RigConfig]
    rail: type[RailConfig]

    def sections_of(self, errors: list[ErrorDetails]) -> set[str]:
        """Return the top-level keys that the errors leave unread."""
        places = [*(error["loc"] for error in errors), *filter(None, map(self._meant, errors))]
        return {str(place[0]) for place in places if place}

    def explained(self, errors: list[ErrorDetails]) -> Faults:
        """Yield each fault once: no misspelt key as missing too, no bad item as a short list."""
        implied = {error["loc"][:-1] for error in errors} | {error["loc"][:-2] for error in errors}
        implied |= set(filter(None, map(self._meant, errors)))
        for error in errors:
            if error["type"] == "extra_forbidden":
                yield error["loc"], self._key_advice(error)
            elif not (error["type"] in ("missing", "too_short") and error["loc"] in implied):
                yield error["loc"], _explain(error)

    def _key_advice(self, error: ErrorDetails) -> str:
        section, key = error["loc"][:-1], str(error["loc"][-1])
        if drivers := list(_drivers_with(section, key)):
            return f"this section needs 'driver: {' or '.join(drivers)}'"
        if meant := self._meant(error):
            return f"unknown key. Did you mean '{meant[-1]}'?"
        for other in self.rig.model_fields:
            if other != "cameras" and key in self._keys_at((other,)):
                return f"unknown key. It belongs under '{other}', indented"
        if key in self.rig.model_fields:
            return "unknown key. It belongs at the start of its line, not indented"
        return f"unknown key. The keys here are {', '.join(self._keys_at(section))}"

    def _meant(self, error: ErrorDetails) -> Location | None:
        """Return the place of the key that an unknown one is a misspelling of."""
        if error["type"] != "extra_forbidden":
            return None
        section, key = error["loc"][:-1], str(error["loc"][-1]).lower()
        known = self._keys_at(section)
        close = [name for name in known if name.startswith(f"{key}_")]
        close += difflib.get_close_matches(key, known, n=1, cutoff=0.7)
        return (*section, close[0]) if close else None

    def _keys_at(self, location: Location) -> list[str]:
        model: type[BaseModel] | None = self.rig
        for key in location:
            if model is not None and key in model.model_fields:
                model = _section_in(model.model_fields[str(key)].annotation)
                model = self.rail if model is RailConfig else model
        return list(model.model_fields) if model else []


def _drivers_with(section: Location, key: str) -> Iterator[str]:
    """Yield the names of the drivers that have this key in that section."""
    group = {(): CAMERAS, ("rail",): RAILS}.get(section)  # type: ignore[arg-type]
    if group is None:
        return
    for name in driver_names(group):
        with suppress(DeviceError):
            if key in load_driver(group, name).config.model_fields:
                yield name


def _explain(error: ErrorDetails) -> str:
    kind, given, context = error["type"], error["input"], error.get("ctx", {})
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


def _section_in(annotation: Any) -> type[BaseModel] | None:
    if arguments := get_args(annotation):
        return next(filter(None, map(_section_in, arguments)), None)
    is_section = isinstance(annotation, type) and issubclass(annotation, BaseModel)
    return annotation if is_section else None

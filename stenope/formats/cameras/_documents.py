"""Camera files of keys and values, whichever of YAML, JSON, XML and TOML they are written in."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stenope.formats.cameras.file_storage import parse_storage
from stenope.formats.files import read_text
from stenope.formats.yaml_files import YamlFile, parse_yaml
from stenope.model.errors import InputError

SUFFIXES = (".yaml", ".yml", ".json", ".xml", ".toml")

_OPENCV_MATRIX = re.compile(r"opencv-(nd-)?matrix")
# OpenCV's first line is no valid YAML, and many files that it never wrote begin with it.
_DIRECTIVE = re.compile(r"(?m)^[ \t]*%YAML.*$")
_SEPARATOR = re.compile(r"(?m)^---[ \t]*$")
_CONTENT = re.compile(r"(?m)^[ \t]*[^#\s]")


@dataclass(frozen=True, eq=False)
class Document:
    """A file's values. ``yaml`` knows their lines, if the file is plain YAML or JSON."""

    path: Path
    data: dict[Any, Any]
    yaml: YamlFile | None = None

    def where(self, *keys: str | int) -> str:
        """Return the file, with the line of the value at ``keys`` if it is known."""
        return f"{self.path}, line {self.yaml.line(keys)}" if self.yaml else str(self.path)


def read_document(path: Path) -> Document:
    """Read a file with one of the ``SUFFIXES``."""
    text, suffix = read_text(path), path.suffix.lower()
    if suffix == ".toml":
        return Document(path, _parse_toml(text, path))
    if suffix == ".xml" or _OPENCV_MATRIX.search(text):
        return Document(path, parse_storage(text, path))
    file = _first_message(_DIRECTIVE.sub("", text), path)
    return Document(path, file.data, file)


def _parse_toml(text: str, path: Path) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. Export the cameras again.") from error


def _first_message(text: str, path: Path) -> YamlFile:
    """Parse YAML that may be a ROS topic's echo: the same message again and again, with ``---``."""
    first, lines_before = None, 0
    for part in _SEPARATOR.split(text):
        if _CONTENT.search(part):
            if first is None:
                first = parse_yaml("\n" * lines_before + part, path)
            elif parse_yaml(part, path).data | {"header": 0} != first.data | {"header": 0}:
                raise InputError(
                    f"{path}, line {lines_before + 1}: what follows --- differs from what stands "
                    "before it. Keep one camera's message in each file, and give their folder."
                )
        lines_before += part.count("\n")
    return first or parse_yaml(text, path)

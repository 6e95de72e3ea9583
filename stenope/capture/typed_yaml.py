"""YAML as it was typed: every value as text, with the line that it stands on.

YAML's own guesses would turn the serial 0123 into 83, and leave 1e3 a string. Here the schema
decides what each value is.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from stenope.model.errors import InputError

Location = tuple[str | int, ...]
"""The keys and list positions that lead to a value."""

MAX_BYTES = 1_000_000
_MAX_VALUES = 100_000
_MAX_DEPTH = 16
_NULL_TAG, _MERGE_TAG = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"


@dataclass
class TypedYaml:
    """A document of dicts, lists and strings. A key without a value is left out.

    Attributes:
        repeats: each key that is given again, with the line of its repeat.
    """

    path: Path
    values: Any = None
    lines: dict[Location, int] = field(default_factory=dict)
    repeats: list[tuple[Location, int]] = field(default_factory=list)
    _value_count: int = 0

    def line_of(self, location: Location) -> int:
        """Return the line of a value, or of the nearest section round it if it is absent."""
        while location and location not in self.lines:
            location = location[:-1]
        return self.lines.get(location, 1)

    def _convert(self, node: yaml.Node, location: Location, depth: int = 0) -> Any:
        self._value_count += 1
        if self._value_count > _MAX_VALUES or depth > _MAX_DEPTH:
            raise InputError(
                f"{self.path}, line {node.start_mark.line + 1}: more values, or nested deeper, "
                "than any rig needs. Look for an alias (*name) that repeats itself."
            )
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, location, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            items = []
            for index, item in enumerate(node.value):
                self.lines[(*location, index)] = item.start_mark.line + 1
                items.append(self._convert(item, (*location, index), depth + 1))
            return items
        return None if node.tag == _NULL_TAG else node.value

    def _mapping(self, node: yaml.MappingNode, location: Location, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            line = key_node.start_mark.line + 1
            if not isinstance(key_node, yaml.ScalarNode):
                raise InputError(f"{self.path}, line {line}: a key must be a plain word.")
            if key_node.tag == _MERGE_TAG:
                several = isinstance(value_node, yaml.SequenceNode)
                for source in value_node.value if several else [value_node]:
                    merged = self._merge_source(source, location, depth) | merged
            elif key_node.value in own:
                self.repeats.append(((*location, key_node.value), line))
            else:
                self.lines[(*location, key_node.value)] = line
                own[key_node.value] = self._convert(value_node, (*location, key_node.value), depth)
        return {key: value for key, value in (merged | own).items() if value is not None}

    def _merge_source(self, node: yaml.Node, location: Location, depth: int) -> dict[str, Any]:
        if not isinstance(node, yaml.MappingNode):
            line = node.start_mark.line + 1
            raise InputError(f"{self.path}, line {line}: '<<' can only merge keys and values.")
        return self._convert(node, location, depth)


def read_typed_yaml(path: Path) -> TypedYaml:
    """Read ``path``; raise ``InputError``, with the line, if it is not YAML."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB, so it is no rig file.")
    document = TypedYaml(path)
    content = path.read_bytes()
    try:
        root = yaml.compose(content, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{path}, {_syntax_fault(error)}") from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a rig file.") from None
    if root is not None:
        document.values = document._convert(root, ())
    return document


def _syntax_fault(error: yaml.MarkedYAMLError) -> str:
    problem, context = error.problem or "", error.context or ""
    mark = error.problem_mark
    # An unclosed bracket or a missing colon is only noticed further down.
    if error.context_mark and any(word in context for word in ("flow", "quoted", "simple key")):
        mark = error.context_mark
    if "'\\t'" in problem:
        remedy = "Use spaces, not tabs."
    elif "escape" in problem or "hexadecimal" in problem:
        remedy = "Write a Windows path with / or in single quotes."
    else:
        remedy = "Check the indentation, the space after each colon, and brackets and quotes."
    return f"line {mark.line + 1 if mark else 1}: not valid YAML ({problem}). {remedy}"

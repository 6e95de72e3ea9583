"""YAML files whose faults are reported with their file, line and key."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from yaml.composer import Composer

from stenope.formats.files import plain, read_text, write_text
from stenope.model.errors import InputError

Keys = Sequence[str | int]

VERSION_KEY = "format_version"

_MOST_VALUES = 5_000_000
_SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_SafeDumper: Any = getattr(yaml, "CSafeDumper", yaml.SafeDumper)

# YAML 1.2's scalars. Under 1.1, which PyYAML follows, the serial 0123 is the number 83,
# 1e-3 is text, and a camera called "on" is true.
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+"
    r"|\.inf)|\.nan",
    "merge": r"<<",
}


class _Nesting(Composer):
    """Builds the tree in Python, where deep nesting raises an error; in C it crashes."""

    def __init__(self) -> None:
        self.anchors = {}
        self._sizes: dict[int, int] = {}
        self._values = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        before = self._values
        node: Any = super().compose_node(parent, index)
        # An alias counts as all that it stands for. One inside its own anchor has no end.
        size = self._values - before + 1 if node.end_mark else _MOST_VALUES
        self._values = before + self._sizes.setdefault(id(node), size)
        if self._values >= _MOST_VALUES:
            problem = f"it holds more than {_MOST_VALUES:,} values"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
        return node


class _Loader(_Nesting, _SafeLoader):
    yaml_implicit_resolvers: dict = {}  # noqa: RUF012

    def __init__(self, text: str) -> None:
        _SafeLoader.__init__(self, text)
        _Nesting.__init__(self)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                problem = f"'{key.value}' is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


class _Dumper(_SafeDumper):
    """Quotes any text that a reader of either YAML version would take for something else."""


for _kind, _pattern in _SCALARS.items():
    for _side in (_Loader, _Dumper):
        _side.add_implicit_resolver(
            f"tag:yaml.org,2002:{_kind}", re.compile(f"({_pattern})$"), None
        )


@dataclass(frozen=True, eq=False)
class YamlFile:
    """A YAML mapping that remembers where each value stood."""

    path: Path
    data: dict[Any, Any]
    root: yaml.Node

    def line(self, keys: Keys) -> int:
        """The line of the value at ``keys``, or of the nearest one above it that exists."""
        node, line = self.root, self.root.start_mark.line
        for key in keys:
            if isinstance(node, yaml.MappingNode):
                found = [pair for pair in node.value if pair[0].value == str(key)]
            elif isinstance(node, yaml.SequenceNode) and isinstance(key, int):
                found = [(item, item) for item in node.value[key : key + 1]]
            else:
                break
            if found:
                line, node = found[0][0].start_mark.line, found[0][1]
        return line + 1

    def describe(self, keys: Keys, message: str) -> str:
        """Return ``message`` behind the file, the line and the key that it is about."""
        key = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)
        where = f"{self.path}, line {self.line(keys)}"
        return f"{where}, {key.removeprefix('.')}: {message}" if key else f"{where}: {message}"

    def fault(self, keys: Keys, message: str) -> InputError:
        """Return the error to raise for the value at ``keys``."""
        return InputError(self.describe(keys, message))

    def check_version(self, newest: int) -> None:
        """Refuse a file of a later format than this release knows. None stated means the first."""
        given = self.data.get(VERSION_KEY)
        version = "1" if given is None else str(given).strip().removesuffix(".0")
        if not re.fullmatch(r"[1-9][0-9]{0,8}", version):
            raise self.fault(
                [VERSION_KEY], f"'{given}' is no version. Write a whole number, such as {newest}."
            )
        if int(version) > newest:
            raise self.fault(
                [VERSION_KEY],
                f"this release reads formats up to {newest}, not {version}. Update Stenope.",
            )


def _remedy(problem: str, lines: Sequence[str]) -> str:
    """Return what to do about a fault of syntax, given its line and the one before."""
    if "escape" in problem or "hexdecimal" in problem:
        return "Write a Windows path with / or in single quotes."
    if "constructor" in problem:
        return "Save plain numbers and lists, not Python's objects: use an array's .tolist()."
    if any(line.startswith("```") for line in lines):
        return "Delete the lines that begin with ```."
    if any("\N{NO-BREAK SPACE}" in line for line in lines):
        return "That line or the one before has a no-break space. Type its spaces again."
    return "Mend that line or the one before; indent with spaces, not tabs."


def read_yaml(path: Path) -> YamlFile:
    """Read a file that holds one YAML mapping."""
    return parse_yaml(read_text(path), path)


def parse_yaml(text: str, path: Path) -> YamlFile:
    """Parse the one YAML mapping in ``text``, which came from ``path``."""
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        data = root and loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        remedy = _remedy(str(error.problem), text.split("\n")[max(line - 2, 0) : line])
        raise InputError(
            f"{path}, line {line}: not valid YAML: {error.problem}. {remedy}"
        ) from error
    except RecursionError as error:
        raise InputError(
            f"{path} is nested too deeply. Check that it is the right file."
        ) from error
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path} is not valid YAML: {error}. Save it as UTF-8 text.") from error
    if root is None or not isinstance(data, dict):
        raise InputError(f"{path} holds no 'key: value' lines. Check that it is the right file.")
    return YamlFile(path, data, root)


def write_yaml(path: Path, data: Any, comment: str = "") -> None:
    """Write a whole YAML file, keys in their order, with an optional comment on top."""
    heading = "".join(f"# {line}\n" for line in comment.splitlines())
    options: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": 120}
    body = yaml.dump(plain(data), Dumper=_Dumper, default_flow_style=None, **options)
    write_text(path, heading + body)

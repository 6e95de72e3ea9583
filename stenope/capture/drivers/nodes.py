"""GenICam nodes by name, whichever library reaches them, and writing them with proof."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

Value = bool | int | float | str
_FREE_TEXT = ("UserID", "UserDefinedName", "UserName")  # People put their names in these.


class Bounds(NamedTuple):
    """The values that a numeric node takes; ``step`` is ``None`` for a float."""

    low: float
    high: float
    step: int | None = None


class Nodes(ABC):
    """A node map. It keeps no node between calls, since one that outlives its device crashes."""

    errors: tuple[type[Exception], ...]
    """What the library raises."""

    @abstractmethod
    def read(self, name: str) -> Value | None:
        """Return the value, an enumeration's by name; ``None`` if absent or not readable now."""

    @abstractmethod
    def writable(self, name: str) -> bool:
        """Return whether the node is there, and can be written or executed now."""

    @abstractmethod
    def write(self, name: str, value: Value) -> None:
        """Write a writable node."""

    @abstractmethod
    def execute(self, name: str) -> None:
        """Run a command node."""

    @abstractmethod
    def choices(self, name: str) -> dict[str, int]:
        """Return the entries that an enumeration offers now; empty for any other node."""

    @abstractmethod
    def bounds(self, name: str) -> Bounds | None:
        """Return the range of a numeric node; ``None`` for any other."""

    def members(self, name: str) -> list[str]:
        """Return the names in a category; empty for any other node."""
        return []

    def dump(self) -> dict[str, dict[str, object]]:
        """Return every readable feature's value, access and range, or why it failed."""
        dumped: dict[str, dict[str, object]] = {}
        for name in self._features("Root", set()):
            try:
                if not name.endswith(_FREE_TEXT) and (value := self.read(name)) is not None:
                    dumped[name] = {"value": value, "writable": self.writable(name)}
                    dumped[name] |= self._range(name)
            except self.errors as error:
                dumped.setdefault(name, {"error": str(error)})
        return dumped

    def _features(self, category: str, seen: set[str]) -> Iterator[str]:
        for name in self.members(category):
            if name not in seen:
                seen.add(name)
                yield name
                yield from self._features(name, seen)

    def _range(self, name: str) -> dict[str, object]:
        if choices := self.choices(name):
            return {"choices": list(choices)}
        bounds = self.bounds(name)
        return bounds._asdict() if bounds else {}

    def first(self, *names: str) -> str | None:
        """Return the first of several names for one thing that this camera has."""
        return next((name for name in names if self.read(name) is not None), None)

    def number(self, *names: str) -> float | None:
        """Return the value of the first of ``names`` that this camera has."""
        values = (self.read(name) for name in names)
        return next((float(value) for value in values if isinstance(value, (int, float))), None)


class NodeWriter:
    """Writes a camera's nodes, reads each back, and keeps what did not hold.

    Attributes:
        faults, warnings: whole messages by subject; a later success clears a subject's fault.
        held: the value read back from every node that we set.
    """

    def __init__(self, owner: str, nodes: Nodes) -> None:
        self.owner = owner
        self.nodes = nodes
        self.faults: dict[str, str] = {}
        self.warnings: dict[str, str] = {}
        self.held: dict[str, Value] = {}

    def fault(self, subject: str, text: str) -> None:
        self.faults[subject] = f"{self.owner}: {text}"

    def warn(self, subject: str, text: str) -> None:
        self.warnings[subject] = f"{self.owner}: {text}"

    def attempt(self, name: str, value: Value) -> bool:
        """Set a node that not every camera has or needs; return whether it holds."""
        return self._refusal(name, value, 0.0) is None

    def require(self, name: str, value: Value, key: str = "", tolerance: float = 0.0) -> bool:
        """Set a node, or note a fault. ``key`` is the rig file's key that asked for it."""
        refusal = self._refusal(name, value, tolerance)
        self.faults.pop(name, None)
        if refusal is not None:
            remedy = f"Change '{key}' in the rig file." if key else "Power-cycle the camera."
            self.fault(name, f"{name} cannot be {_shown(value)}: {refusal}. {remedy}")
        return refusal is None

    def require_text(self, name: str, text: str, key: str) -> None:
        """Set a node of any type from its value as it was typed."""
        present = self.nodes.read(name)
        try:
            value = text if present is None else TypeAdapter(type(present)).validate_python(text)
        except ValidationError:
            self.fault(name, f"{name} takes a value like {present}, not '{text}'. Change '{key}'.")
        else:
            self.require(name, value, key, 0.01 * abs(value) if isinstance(value, float) else 0.0)

    def note(self, *names: str) -> None:
        """Keep the values of those nodes that the camera has, for the record."""
        for name in names:
            if (value := self.nodes.read(name)) is not None:
                self.held[name] = value

    def _refusal(self, name: str, value: Value, tolerance: float) -> str | None:
        """Write unless the value is there already, which a locked node would refuse."""
        present = self.nodes.read(name)
        if present is None:
            return "the camera does not offer that setting"
        if present != value and self.nodes.writable(name):
            if objection := self._write(name, value, tolerance):
                return objection
            present = self.nodes.read(name)
        if present is None or not _agree(present, value, tolerance):
            return (
                f"it {'reads' if self.nodes.writable(name) else 'is locked at'} {_shown(present)}"
            )
        self.held[name] = present
        return None

    def _write(self, name: str, value: Value, tolerance: float) -> str | None:
        if (choices := self.nodes.choices(name)) and value not in choices:
            return f"the camera offers {', '.join(choices)}"
        if (bounds := self.nodes.bounds(name)) and not isinstance(value, str):
            low, high, step = bounds
            if not low - tolerance <= value <= high + tolerance or (step and (value - low) % step):
                steps = f" in steps of {step}" if step and step > 1 else ""
                return f"the camera takes {_shown(low)} to {_shown(high)}{steps}"
            # A limit such as 47.99 dB is shown, and so asked for, as 48.
            value = (int if step else float)(min(max(value, low), high))
        try:
            self.nodes.write(name, value)
        except self.nodes.errors as error:
            return f"the camera refused it ({error})"
        return None


def _agree(present: Value, wanted: Value, tolerance: float) -> bool:
    if isinstance(present, str) or isinstance(wanted, str):
        return present == wanted
    return math.isclose(present, wanted, abs_tol=tolerance)


def _shown(value: Value | None) -> str:
    return f"{value:.7g}" if isinstance(value, float) else str(value)

"""A model of a file system that loses, or reorders, whatever was not forced to the disk.

The real code runs in a real folder. Before each of its calls that change or force anything, the
folder is compared with what was there before, so the model knows nothing of the code. It follows
POSIX: forcing a file keeps its content but not its name, and forcing a folder keeps only its names.
A renaming happens wholly or not at all.
"""

import os
import random
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from unittest import mock

_CHANGING_CALLS = {"open", "os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.truncate"}
_BLOCK_BYTES = 512

Place = tuple[int, str]
"""A folder's inode, and a name in it."""


@dataclass(frozen=True)
class Event:
    """A file's new ``content``, the names that it ``gains`` and ``loses``, a sync or a note."""

    inode: int | None = None
    content: bytes | None = None
    gains: tuple[Place, ...] = ()
    loses: tuple[Place, ...] = ()
    is_sync: bool = False
    note: str | None = None
    time_s: float = field(default_factory=time.monotonic)


class Disk:
    """Records what happens under ``root``, and rebuilds what a power cut may leave of it."""

    def __init__(self, root: Path) -> None:
        self.events: list[Event] = []
        self._root, self._root_inode = root, root.stat().st_ino
        self._names: dict[Place, int] = {}
        self._stamps: dict[int, tuple[int, int]] = {}
        self._folders = {self._root_inode}
        self._held: dict[int, int] = {}
        self._guard, self._busy = threading.Lock(), threading.local()
        self._first = 0

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Record the block. What the folder held before it counts as safe."""
        self.observe()
        self._first = len(self.events)
        _install_hook()
        _watching.append(self)
        try:
            with mock.patch.object(os, "fsync", self._sync):
                yield
        finally:
            _watching.remove(self)
            self.observe()
            for descriptor in self._held.values():
                os.close(descriptor)

    def note(self, text: str) -> None:
        """Mark a moment, such as the one at which the user is told that all is done."""
        self.observe(Event(note=text))

    def observe(self, then: Event | None = None) -> None:
        """Record what has changed since the last call."""
        if getattr(self._busy, "now", False):
            return
        with self._guard:
            self._busy.now = True
            try:
                self._compare()
                self.events += filter(None, [then])
            finally:
                self._busy.now = False

    def cut(self, target: Path, rng: random.Random, honour_syncs: bool = True) -> list[Event]:
        """Build in ``target`` what a cut at a random moment leaves; return the events before it."""
        # One cut in ten comes after the end, when the user has been told that all is safe.
        last = len(self.events)
        events = self.events[: last if rng.random() < 0.1 else rng.randint(self._first, last)]
        luck = rng.choice([0.0, 0.5, 0.5, 0.9, 1.0])
        synced = {one.inode: at for at, one in enumerate(events) if one.is_sync and honour_syncs}
        names: dict[Place, int] = {}
        contents: dict[int | None, bytes] = {}
        for at, event in enumerate(events):
            owners = [folder for folder, _ in event.gains or event.loses] or [event.inode]
            safe = at < self._first or all(synced.get(owner, -1) > at for owner in owners)
            if event.content is not None and safe:
                contents[event.inode] = event.content
            elif event.content is not None:
                contents[event.inode] = _torn(
                    contents.get(event.inode, b""), event.content, luck, rng
                )
            elif event.inode and (safe or rng.random() < luck):
                for place in event.loses:
                    names.pop(place, None)
                names.update(dict.fromkeys(event.gains, event.inode))
        self._build(target, self._root_inode, names, contents)
        return events

    def _build(self, path: Path, inode: int, names: dict[Place, int], contents: dict) -> None:
        if inode not in self._folders:
            path.write_bytes(contents.get(inode, b""))
            return
        path.mkdir()
        for (folder, name), inner in names.items():
            if folder == inode:
                self._build(path / name, inner, names, contents)

    def _sync(self, descriptor: int) -> None:
        self.observe(Event(os.fstat(descriptor).st_ino, is_sync=True))

    def _compare(self) -> None:
        names = None
        while names is None:
            with suppress(FileNotFoundError):  # Another thread's call was under way.
                names = dict(self._scan(str(self._root), self._root_inode))
        gained, lost = names.items() - self._names.items(), self._names.items() - names.items()
        for inode in dict.fromkeys(inode for _, inode in sorted(gained) + sorted(lost)):
            gains = tuple(place for place, one in gained if one == inode)
            loses = tuple(place for place, one in lost if one == inode and place not in names)
            if gains or loses:
                self.events.append(Event(inode, gains=gains, loses=loses))
        self._names = names

    def _scan(self, folder: str, inode: int) -> Iterator[tuple[Place, int]]:
        for entry in list(os.scandir(folder)):
            if (inner := entry.inode()) not in self._held:
                # While a file is open, its number cannot pass to a new one.
                descriptor = os.open(entry.path, os.O_RDONLY)
                self._held[inner := os.fstat(descriptor).st_ino] = descriptor
            yield (inode, entry.name), inner
            if entry.is_dir():
                self._folders.add(inner)
                yield from self._scan(entry.path, inner)
                continue
            state = os.fstat(self._held[inner])
            if self._stamps.get(inner) != (stamp := (state.st_size, state.st_mtime_ns)):
                self._stamps[inner] = stamp
                self.events.append(Event(inner, os.pread(self._held[inner], state.st_size, 0)))


def _torn(before: bytes, after: bytes, luck: float, rng: random.Random) -> bytes:
    """Return an unforced write as it may land: whole, not at all, in part, or with holes."""
    if rng.random() < luck:
        return after
    if not luck or rng.random() < 0.3 or len(after) <= len(before):
        return before
    tail = after[len(before) : rng.choice([len(after), rng.randint(len(before), len(after))])]
    blocks = (tail[start : start + _BLOCK_BYTES] for start in range(0, len(tail), _BLOCK_BYTES))
    return before + b"".join(one if rng.random() < 0.6 else bytes(len(one)) for one in blocks)


_watching: list[Disk] = []


@cache
def _install_hook() -> None:
    """Python cannot remove such a hook, so one serves all disks."""

    def hook(name: str, arguments: tuple) -> None:
        if _watching and name in _CHANGING_CALLS:
            _watching[-1].observe()

    sys.addaudithook(hook)

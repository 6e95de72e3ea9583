"""Force recorded frames to the disk in groups, on threads of their own."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")

GATHER_S = 0.1
"""How long the first frame of a group waits for others."""

# A frame waits for the group before its own and then for its own, and must be safe within a second.
_GROUP_S = 0.25
_FEWEST, _FIRST = 2, 16


class Groups(Generic[Item]):
    """Hands items to ``commit`` in groups, and keeps each group as small as the disk needs.

    The system's cache takes frames far faster than a disk does, so without a limit it would hold
    many seconds of them.

    Attributes:
        longest_wait_s: the most time that an item has spent between ``add`` and its commit's end.
    """

    def __init__(self, commit: Callable[[Sequence[Item]], None], may_wait: bool) -> None:
        """With ``may_wait``, adding waits while the next group is full."""
        self.longest_wait_s = 0.0
        self._commit, self._may_wait = commit, may_wait
        self._changed = threading.Condition()
        self._items: list[Item] = []
        self._oldest_s = 0.0
        self._size = _FIRST
        self._closing = False
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def add(self, item: Item) -> None:
        """Put an item in the next group, and raise whatever an earlier commit raised."""
        with self._changed:
            self._changed.wait_for(lambda: not (self._may_wait and self._is_full()))
            if not self._items:
                self._oldest_s = time.monotonic()
            self._items.append(item)
            if len(self._items) == 1 or self._is_full():
                self._changed.notify_all()
        if self._failure is not None:
            raise self._failure

    def close(self) -> None:
        """Wait until every item is committed, and raise whatever a commit raised."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join()
        if self._failure is not None:
            raise self._failure

    def _is_full(self) -> bool:
        return len(self._items) >= self._size

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items or self._closing)
                left_s = self._oldest_s + GATHER_S - time.monotonic()
                self._changed.wait_for(lambda: self._is_full() or self._closing, left_s)
                group, self._items, oldest_s = self._items, [], self._oldest_s
                self._changed.notify_all()
            if not group:
                return
            started_s = time.monotonic()
            try:
                self._commit(group)
            except Exception as error:
                self._failure = self._failure or error
            ended_s = time.monotonic()
            self.longest_wait_s = max(self.longest_wait_s, ended_s - oldest_s)
            self._resize(len(group), ended_s - started_s)

    def _resize(self, count: int, seconds: float) -> None:
        """A group that was neither full nor slow says nothing about the disk."""
        with self._changed:
            if count >= self._size or seconds > _GROUP_S:
                affordable = int(count * _GROUP_S / max(seconds, 1e-6))
                self._size = max(min(affordable, 2 * self._size), _FEWEST)
                self._changed.notify_all()

"""A queue between threads that holds only so many items."""

import queue
from typing import Generic, TypeVar

Item = TypeVar("Item")


class BoundedQueue(Generic[Item]):
    """Like ``queue.Queue``, whose locking in Python costs as much as pairing a frame."""

    def __init__(self, size: int) -> None:
        self._items: queue.SimpleQueue[Item] = queue.SimpleQueue()
        self._places: queue.SimpleQueue[None] = queue.SimpleQueue()
        for _ in range(size):
            self._places.put(None)

    def put(self, item: Item) -> None:
        """Add an item, waiting while there is no place for it."""
        self._places.get()
        self._items.put(item)

    def get(self, timeout_s: float | None = None) -> Item:
        """Return the oldest item, or raise ``queue.Empty`` if none comes in time."""
        item = self._items.get(timeout=timeout_s)
        self._places.put(None)
        return item

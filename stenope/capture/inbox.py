"""Take frames off the cameras as they come, each camera on a thread of its own."""

import queue
import threading
from collections.abc import Iterator, Mapping

from stenope.capture.devices import CameraDevice, Frame

_POLL_S = 0.01
_FRAMES_PER_CAMERA = 2
# A stream that never pauses must not keep its thread from ending.
_MOST_FRAMES_WHEN_CLOSING = 8


class Inbox:
    """A bounded queue of (camera's name, frame). When it is full, frames wait in the drivers.

    Attributes:
        failure: the first thing that a camera raised. The others go on delivering.
    """

    def __init__(self, cameras: Mapping[str, CameraDevice]) -> None:
        self.failure: Exception | None = None
        # Not SimpleQueue: on Python 3.10, its get with a tiny timeout can wait for ever.
        self._queue: queue.Queue[tuple[str, Frame | None]] = queue.Queue(
            _FRAMES_PER_CAMERA * len(cameras)
        )
        self._closing = threading.Event()
        self._listening = set(cameras)
        for name, camera in cameras.items():
            threading.Thread(target=self._listen, args=(name, camera), daemon=True).start()

    def get(self, timeout_s: float) -> tuple[str, Frame] | None:
        """Return the oldest frame, or None if none comes in time or a camera has failed."""
        try:
            name, frame = self._queue.get(timeout=max(timeout_s, 0))
        except queue.Empty:
            return None
        if frame is None:
            self._listening.discard(name)
            return None
        return name, frame

    def close(self) -> Iterator[tuple[str, Frame]]:
        """Yield the frames that have come meanwhile. At its end no thread is using a camera."""
        self._closing.set()
        while self._listening:
            if delivery := self.get(_POLL_S):
                yield delivery

    def _listen(self, name: str, camera: CameraDevice) -> None:
        allowance = _MOST_FRAMES_WHEN_CLOSING
        try:
            while allowance:
                closing = self._closing.is_set()
                frame = camera.grab(0.001 if closing else _POLL_S)
                if frame is not None:
                    self._queue.put((name, frame))
                    allowance -= closing
                elif closing:
                    break
        except Exception as error:
            self.failure = self.failure or error
        finally:
            self._queue.put((name, None))

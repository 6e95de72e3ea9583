"""A manual rail's questions. Each is answered once, by someone who has had time to read it."""

import itertools
import queue
import threading
import time
from typing import Any

from stenope.capture.rail import QUICKEST_ANSWER_S
from stenope.model.errors import CancelledError


class Questions:
    """``current`` is the open question's number and text, if there is one."""

    def __init__(self) -> None:
        self.current: dict[str, Any] | None = None
        self._numbers = itertools.count(1)
        self._asked_s = 0.0
        self._answers: queue.Queue[str | None] = queue.Queue()
        self._answering = threading.Lock()

    def ask(self, text: str) -> str:
        """Wait for the answer."""
        self._asked_s = time.monotonic()
        self.current = {"number": next(self._numbers), "text": text}
        if (answer := self._answers.get()) is None:
            raise CancelledError("The move was called off.")
        return answer

    def answer(self, number: int, text: str) -> None:
        """Answer a question. A key that was pressed twice does not answer the next as well."""
        with self._answering:
            is_open = self.current and self.current["number"] == number
            if is_open and (text or time.monotonic() - self._asked_s >= QUICKEST_ANSWER_S):
                self.current = None
                self._answers.put(text)

    def call_off(self) -> None:
        """End the wait, if there is one."""
        with self._answering:
            if self.current:
                self.current = None
                self._answers.put(None)

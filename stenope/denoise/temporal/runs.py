"""Cut a take into runs of instants that share their work. Loads neither OpenCV nor Numba."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

LATER_FRAMES = 3
"""How many of a camera's next frames a survey may compare its first with."""

Instant = TypeVar("Instant")


def cut_runs(instants: Iterable[Instant], reach: int) -> Iterator[tuple[list[Instant], range]]:
    """Yield each run's instants, and which of them it owns. The others only help.

    Every instant is owned once, and has ``reach`` others on either side, as far as the take goes.
    The instants are taken as they are needed, so a take of any length holds the same number.
    """
    length = 2 * reach + 2 if reach else 1
    instants, first = iter(instants), 0
    held: list[Instant] = []
    while True:
        needed = first + length + reach
        held += islice(instants, needed + 1 - len(held))
        if len(held) <= needed:  # The take ends among the helpers, so they are owned too.
            yield from [(held, range(first, len(held)))] if held else []
            return
        yield held[:needed], range(first, first + length)
        held, first = held[first + length - reach :], reach

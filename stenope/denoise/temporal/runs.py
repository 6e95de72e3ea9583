"""How a take is surveyed, and cut into runs that share work. Loads neither OpenCV nor Numba."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

import numpy as np

LATER_FRAMES = 3
"""How many of a camera's next frames a survey may compare its first with."""

_MOST_TRIED = 10

Instant = TypeVar("Instant")


def choose_surveyed(
    instants: Sequence[Instant], pictures: Callable[[Instant], Iterable[np.ndarray]]
) -> Instant:
    """Return the first instant with no blank picture, or of the first few the one with fewest.

    A camera that starts black would otherwise be taken to have no noise for the whole take.
    """
    blanks = []
    for instant in instants[:_MOST_TRIED] if instants[1:] else ():
        lows_and_highs = (
            (np.fmin.reduce(one, None), np.fmax.reduce(one, None)) for one in pictures(instant)
        )
        blanks.append(sum(not low < high for low, high in lows_and_highs))
        if blanks[-1] == 0:
            break
    return instants[int(np.argmin(blanks or [0]))]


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

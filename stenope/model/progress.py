"""How a long job tells its caller where it stands."""

from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

Item = TypeVar("Item")

Progress = Callable[[str, float], None]
"""Called with the present step's name and the share of the job that is done, from 0 to 1.

It may be called from any thread, and may raise ``CancelledError`` to stop the job.
"""


def silent(step: str, share: float) -> None:
    """The progress of a caller that does not want any."""


def span(progress: Progress, start: float, end: float) -> Progress:
    """Return the progress of a part that fills ``start`` to ``end`` of a larger job."""
    return lambda step, share: progress(step, start + (end - start) * share)


def reporting(items: Collection[Item], progress: Progress, step: str) -> Iterator[Item]:
    """Yield the items, and before each report the share of them that is done."""
    for done, item in enumerate(items):
        progress(step, done / len(items))
        yield item


def with_spans(items: Collection[Item], progress: Progress) -> Iterator[tuple[Item, Progress]]:
    """Yield each item with the progress of its own equal part of a job."""
    for done, item in enumerate(items):
        yield item, span(progress, done / len(items), (done + 1) / len(items))

"""Find the values at which a sensor or its file cut samples off."""

from dataclasses import dataclass

import numpy as np

from stenope.imaging.compiled import thread_map
from stenope.model.views import ViewSet

_BIT_DEPTHS = (8, 10, 12, 14, 16)
_SAMPLED_ROWS = 64
_LEAST_PILE = 12


@dataclass(frozen=True)
class Limits:
    """The span of a view's samples.

    Attributes:
        lowest: its least sample.
        highest: its greatest sample.
        floor_level: where samples were cut off below, if they could be.
        white_level: where samples were cut off above, if they could be.
        bits: the depth of the data inside an integer file, where samples reach its top.
    """

    lowest: float
    highest: float
    floor_level: float | None = None
    white_level: float | None = None
    bits: int | None = None


def find_limits(views: ViewSet) -> list[Limits]:
    """Return each view's limits: where its samples pile up, or else what its file can hold."""
    return thread_map(lambda view: _limits(view.image), views)


def _limits(image: np.ndarray) -> Limits:
    lowest, highest = image.min(), image.max()
    sample = image[:: len(image) // _SAMPLED_ROWS | 1].ravel()
    floor = float(lowest) if _piles_up(sample, lowest) else None
    white = float(highest) if _piles_up(sample, highest) else None
    bits = None
    if image.dtype.kind in "ui":
        if lowest == 0:
            floor = 0.0
        used = int(np.bitwise_or.reduce(sample)) | int(highest)
        # Left-aligned data never sets its low bits.
        top = int(highest) // max(used & -used, 1)
        bits = next((depth for depth in _BIT_DEPTHS if top == 2**depth - 1), None)
        if bits or highest == np.iinfo(image.dtype).max:
            white = float(highest)
    if lowest == highest:
        floor = white = None
    return Limits(float(lowest), float(highest), floor, white, bits)


def _piles_up(sample: np.ndarray, end: np.generic) -> bool:
    """Whether far more samples lie at an end of their range than at the next value in."""
    at_end = sample == end
    pile = np.count_nonzero(at_end)
    if pile < _LEAST_PILE or pile == sample.size:
        return False
    others = sample[~at_end]
    next_in = others.min() if others[0] > end else others.max()
    return pile > 4 * np.count_nonzero(others == next_in)

"""Find the values at which a sensor or its file cut samples off."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stenope.jit.compiled import thread_map
from stenope.model.views import ViewSet

_BIT_DEPTHS = (8, 10, 12, 14, 16)
_SAMPLED_ROWS = 64
_LEAST_PILE, _LEAST_AT_TOP = 12, 5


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
    """Return each view's limits: where its samples pile up, or the top of their bit depth.

    A view that stays short of a limit is taken to have the one that the other views show.
    """
    found = thread_map(lambda view: _limits(view.image), views)
    rig = rig_limits(found)
    return [
        replace(
            own,
            floor_level=rig.floor_level if own.floor_level is None else own.floor_level,
            white_level=rig.white_level if own.white_level is None else own.white_level,
        )
        for own in found
    ]


def rig_limits(limits: Sequence[Limits]) -> Limits:
    """Return the span of all the views, with the commonest limits that no free view goes past."""

    def commonest(levels: list[float | None], ends: list[float]) -> float | None:
        known = sorted(level for level in levels if level is not None)
        free = [end for level, end in zip(levels, ends, strict=True) if level is None]
        level = max(known, key=known.count, default=None)
        return level if level is not None and all(end <= level for end in free) else None

    floor = commonest(
        [None if each.floor_level is None else -each.floor_level for each in limits],
        [-each.lowest for each in limits],
    )
    return Limits(
        min(each.lowest for each in limits),
        max(each.highest for each in limits),
        None if floor is None else 0.0 - floor,
        commonest([each.white_level for each in limits], [each.highest for each in limits]),
    )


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
        # The brightest sample of a dim picture can be 255 or 1023 by chance, but not several.
        if bits and np.count_nonzero(image == highest) < _LEAST_AT_TOP:
            bits = None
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
    return bool(pile > 4 * np.count_nonzero(others == next_in))

"""Find the values at which a sensor or its file cut samples off."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stenope.imaging.clipping import fills_its_type, picture_rows, piles_up
from stenope.jit.compiled import thread_map
from stenope.model.views import ViewSet

_BIT_DEPTHS = (8, 10, 12, 14, 16)
_SAMPLED_ROWS = 64
_LEAST_PILE, _PILE_RATIO, _LEAST_AT_TOP = 12, 4.0, 5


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


def _limits(frame: np.ndarray) -> Limits:
    image = picture_rows(frame)
    lowest, highest = image.min(), image.max()
    sample = image[:: len(image) // _SAMPLED_ROWS | 1].ravel()
    floor, white = (
        float(end) if piles_up(sample, end, _LEAST_PILE, _PILE_RATIO) else None
        for end in (lowest, highest)
    )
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
        if bits or fills_its_type(highest):
            white = float(highest)
    if lowest == highest:
        floor = white = None
    lowest, highest = frame[0].min(initial=lowest), frame[0].max(initial=highest)
    return Limits(float(lowest), float(highest), floor, white, bits)

"""Find the patches of a picture that look most like a given one."""

import numpy as np

from stenope.jit.compiled import inlined, subroutine
from stenope.jit.simd import (
    Floats,
    Lanes,
    halves,
    load32,
    maximum,
    minimum,
    pointer,
    scratch,
    splat8,
    splat32,
    store,
    tag_of,
    tagged,
    where_less,
)

GROUP = 32
"""Patches in a group."""
TILE_PX = 4
"""The side of a small patch, which fills one vector. A large patch is 2×2 such tiles."""
LANE_NUMBERS = np.arange(32, dtype=np.float32)

_FAR = 1e30


@inlined
def _first_column(x: int, row: int) -> int:
    """Rows of candidates are staggered unevenly, to spread an edge or a lattice over all lots."""
    return x - 12 - ((25 * row >> 4) & 7)


@inlined
def _ranked(best: tuple[Lanes, ...], new: Lanes) -> tuple[Lanes, ...]:
    """Each lane's four least values, in order."""
    first, new = minimum(best[0], new), maximum(best[0], new)
    second, new = minimum(best[1], new), maximum(best[1], new)
    return first, second, minimum(best[2], new), minimum(best[3], maximum(best[2], new))


@subroutine
def find_group(
    picture: Floats,
    stride: int,
    corner: tuple[int, int],
    last_corner: tuple[int, int],
    spacing: int,
    radius: int,
    offsets: np.ndarray,
) -> None:
    """Fill ``offsets`` with the first pixels of ``GROUP`` patches like that at ``corner`` (x, y).

    ``picture`` points at pixel (0, 0), and patches are compared at 4×4 pixels ``spacing`` apart.
    The candidates, 32 in each row within ``radius`` (at most 15), are dealt into eight lots, and
    the best four of each are taken: as good as the very best, and with nothing to sort.
    """
    x, y = corner
    top, bottom = max(y - radius, 0), min(y + radius, last_corner[1])
    here, lanes = pointer(picture, y * stride + x), load32(LANE_NUMBERS, 0)
    best = splat8(_FAR), splat8(_FAR), splat8(_FAR), splat8(_FAR)
    for row in range(bottom + 1 - top):
        left = _first_column(x, row)
        there = pointer(picture, (top + row) * stride + left)
        distances = where_less(lanes, -left, _FAR, 1e-9)
        distances = where_less(last_corner[0] - left, lanes, _FAR, distances)
        more = splat32(0)
        for i in range(TILE_PX):
            for j in range(TILE_PX):
                at = (i * stride + j) * spacing
                difference = load32(there, at) - here[at]
                distances, more = more, distances + difference * difference
        low, high = halves(tagged(distances + more, lanes + row * 32))
        best = _ranked(_ranked(best, halves(low)[0]), halves(low)[1])
        best = _ranked(_ranked(best, halves(high)[0]), halves(high)[1])
    keys = scratch(32)
    for rank in range(4):
        store(keys, 8 * rank, best[rank])
    for k in range(GROUP):
        row, lane = tag_of(keys[k]) >> 5, tag_of(keys[k]) & 31
        found = (top + row) * stride + _first_column(x, row) + lane
        offsets[k] = found if keys[k] < _FAR / 2 else y * stride + x  # in a tiny picture

"""Find the patches of a picture that look most like a given one."""

import numpy as np

from stenope.jit.compiled import inlined, subroutine
from stenope.jit.simd import (
    Floats,
    Lanes,
    least,
    load16,
    load32,
    maximum,
    minimum,
    pointer,
    scratch,
    splat16,
    splat32,
    store,
    tag_of,
    tagged,
    where_less,
)

SMALL_SIDE, LARGE_SIDE = 5, 8
"""The sides of patch that can be grouped."""
LANE_NUMBERS = np.arange(32, dtype=np.float32)

_FAR = 1e30
_LEFT_PX = 15  # a row of candidates is one vector, from this far to the left
_ROW = 33  # one more than its lanes, so that a vertical edge's matches spread over all lanes


@inlined
def _distances(here: Floats, there: Floats, stride: int, side: int) -> Lanes:
    even = odd = splat32(0)
    for i in range(side):
        for j in range(side):
            difference = load32(there, i * stride + j) - here[i * stride + j]
            even, odd = odd, even + difference * difference
    return even + odd


@subroutine
def find_group(
    picture: Floats,
    stride: int,
    corner: tuple[int, int],
    last_corner: tuple[int, int],
    side: int,
    radius: int,
    offsets: np.ndarray,
) -> int:
    """Fill ``offsets`` with the best patches' first pixels, and return how many there are.

    ``picture`` points at pixel (0, 0). The patch at ``corner`` (x, y) comes first, and the others
    lie within ``radius`` rows of it, at most 15.
    """
    x, y = corner
    keys = scratch(1088)
    lanes = load32(LANE_NUMBERS, 0)
    lefts = lanes + (x - _LEFT_PX)
    barred = where_less(lefts, 0, _FAR, where_less(last_corner[0], lefts, _FAR, 1e-9))
    top, bottom = max(y - radius, 0), min(y + radius, last_corner[1])
    here = pointer(picture, y * stride + x)
    for row in range(bottom + 1 - top):
        there = pointer(picture, (top + row) * stride + x - _LEFT_PX)
        if side == SMALL_SIDE:  # as a constant, the side unrolls the loops
            distances = _distances(here, there, stride, SMALL_SIDE)
        else:
            distances = _distances(here, there, stride, LARGE_SIDE)
        store(keys, row * _ROW, tagged(distances + barred, lanes + row * 32))
        keys[row * _ROW + 32] = _FAR
    used = (bottom + 1 - top) * _ROW
    store(keys, used, splat16(_FAR))
    keys[(y - top) * _ROW + _LEFT_PX] = _FAR

    # Each lane keeps its four best; a fifth in one lane is rare, and the next best is as good.
    first = second = third = fourth = splat16(_FAR)
    for at in range(0, used, 16):
        new = load16(keys, at)
        first, new = minimum(first, new), maximum(first, new)
        second, new = minimum(second, new), maximum(second, new)
        third, new = minimum(third, new), maximum(third, new)
        fourth = minimum(fourth, new)
    offsets[0] = y * stride + x
    for found in range(1, len(offsets)):
        best = least(first)
        if best > _FAR / 2:
            return found
        tag = tag_of(best)
        offsets[found] = (top + (tag >> 5)) * stride + x - _LEFT_PX + (tag & 31)
        first, second, third, fourth = (
            where_less(best, first, first, second),
            where_less(best, first, second, third),
            where_less(best, first, third, fourth),
            where_less(best, first, fourth, _FAR),
        )
    return len(offsets)

"""Keep the strong principal components of 32 patches, without ever finding them.

Matrices are *sheets* of 32×32 values, a row to a vector.
"""

import numpy as np

from stenope.jit.compiled import inlined, subroutine
from stenope.jit.simd import Floats, load16, load32, pointer, scratch, splat32, store, transpose8

LANES = 32
SHEET = LANES * LANES

_IDENTITY = np.eye(LANES, dtype=np.float32)
_SHARPENINGS = 5
_NOTHING_KEPT = 0.3  # Gains that sum to less only fall further.
_RESOLVED = 1e-5  # of a group's energy: float32 cannot tell weaker components apart


@subroutine
def add_product(first: Floats, second: Floats, out: Floats) -> None:
    """Add the product of two sheets to a third. Four rows at a time keep the multipliers busy."""
    for row in range(0, SHEET, 4 * LANES):
        for lane in range(0, LANES, 16):
            sums = pointer(out, row + lane)
            a, b = load16(sums, 0), load16(sums, LANES)
            c, d = load16(sums, 2 * LANES), load16(sums, 3 * LANES)
            for k in range(LANES):
                line, x = load16(second, k * LANES + lane), pointer(first, row + k)
                a, b = a + line * x[0], b + line * x[LANES]
                c, d = c + line * x[2 * LANES], d + line * x[3 * LANES]
            for index, summed in enumerate((a, b, c, d)):
                store(sums, index * LANES, summed)


@subroutine
def find_gains(sheets: Floats, count: int, limit: float, gains: Floats) -> bool:
    """Write the sheet that keeps the components whose energy is over ``limit``, if there are any.

    The patches are the rows of ``count`` sheets side by side. Ridge regression scales a component
    by ``x = e / (e + limit)``. Each round of ``3x² - 2x³`` then pushes that towards 0 or 1.
    """
    other, square = scratch(1024), scratch(1024)
    _scale(gains, 0, 0, gains)
    for at in range(0, count * SHEET, SHEET):
        for row in range(0, LANES, 8):
            for lane in range(0, LANES, 8):
                block = pointer(sheets, at + row * LANES + lane)
                transpose8(block, pointer(other, lane * LANES + row), LANES)
        add_product(pointer(sheets, at), other, gains)
    _scale(gains, 1 / max(limit, _RESOLVED * _trace(gains)), 1, gains)
    _invert(gains)
    _scale(gains, -1, 1, gains)
    for _ in range(_SHARPENINGS):
        _scale(gains, 0, 0, square)
        add_product(gains, gains, square)
        _scale(gains, -2, 3, other)
        _scale(gains, 0, 0, gains)
        add_product(square, other, gains)
        if _trace(gains) < _NOTHING_KEPT:
            return False
    return True


@inlined
def _scale(sheet: Floats, factor: float, diagonal: float, out: Floats) -> None:
    """Write ``factor * sheet + diagonal * I``. A factor of 0 clears whatever the sheet held."""
    for row in range(LANES):
        store(out, row * LANES, load32(sheet, row * LANES) * factor if factor else splat32(0))
    for row in range(LANES):
        out[row * LANES + row] += diagonal


@inlined
def _trace(sheet: Floats) -> float:
    summed = 0.0
    for row in range(LANES):
        summed += sheet[row * LANES + row]
    return summed


@subroutine
def _invert(sheet: Floats) -> None:
    """By the method of Gauss and Jordan, which needs no pivots for a positive definite matrix."""
    for k in range(LANES):
        unit, inverse = load32(_IDENTITY, k * LANES), np.float32(1) / sheet[k * LANES + k]
        line = load32(sheet, k * LANES) * (1 - unit) * inverse + unit * inverse
        for row in range(0, SHEET, LANES):
            store(sheet, row, load32(sheet, row) * (1 - unit) - line * sheet[row + k])
        store(sheet, k * LANES, line)

"""Ridge regression among up to 32 patches, each held in one vector.

Loops take several rows at a time, to keep the multipliers busy.
"""

import numpy as np

from stenope.jit.compiled import subroutine
from stenope.jit.simd import (
    REGISTER_LANES,
    Floats,
    load32,
    load_register,
    pointer,
    scratch,
    splat_register,
    store,
    transpose8,
)

LANES = 32


@subroutine
def add_gram(sheet: Floats, count: int, length: int, gram: Floats) -> None:
    """Add ``X Xᵀ`` of a sheet's first ``length`` lanes, right only from the diagonal on."""
    columns = scratch(1024)
    for first in range(0, count, REGISTER_LANES):
        for row in range(0, REGISTER_LANES, 8):
            for lane in range(0, length, 8):
                block = pointer(sheet, (first + row) * LANES + lane)
                transpose8(block, pointer(columns, lane * LANES + row), LANES)
        for k in range(0, min(first + REGISTER_LANES, count), 8):
            a = b = c = d = e = f = g = h = splat_register(0)
            for p in range(length):
                column, x = load_register(columns, p * LANES), pointer(sheet, k * LANES + p)
                a, b = a + column * x[0], b + column * x[LANES]
                c, d = c + column * x[2 * LANES], d + column * x[3 * LANES]
                e, f = e + column * x[4 * LANES], f + column * x[5 * LANES]
                g, h = g + column * x[6 * LANES], h + column * x[7 * LANES]
            for index, summed in enumerate((a, b, c, d, e, f, g, h)):
                at = (k + index) * LANES + first
                store(gram, at, load_register(gram, at) + summed)


@subroutine
def factorise(gram: Floats, noise: Floats, count: int, upper: Floats, inverse: Floats) -> float:
    """Find ``gram + diag(noise) = upperᵀ diag(1 / inverse) upper``, using ``gram`` up.

    Returns about how many degrees of freedom the regression has, the mean's included.
    """
    freedom = np.float32(1)
    for i in range(count):
        # The factor keeps float32 stable when the noise is far under the signal.
        gram[i * LANES + i] = gram[i * LANES + i] * np.float32(1.00001) + noise[i]
    for i in range(0, count, 2):
        row, below = load32(gram, i * LANES), load32(gram, (i + 1) * LANES)
        for j in range(i):
            done = load32(gram, j * LANES)
            row, below = row - done * upper[j * LANES + i], below - done * upper[j * LANES + i + 1]
        for k in range(i, min(i + 2, count)):
            store(gram, k * LANES, row)
            inverse[k] = np.float32(1) / max(gram[k * LANES + k], noise[k])
            store(upper, k * LANES, row * inverse[k])
            freedom += np.float32(1) - noise[k] * inverse[k]
            row = below - row * (gram[i * LANES + i + 1] * inverse[k])
    return float(freedom)


@subroutine
def subtract_noise(
    upper: Floats, inverse: Floats, noise: Floats, count: int, sheet: Floats
) -> None:
    """Replace a sheet Y by ``Y - D (X Xᵀ + D)⁻¹ Y``, given that matrix's factors."""
    solved = scratch(1056)
    for i in range(0, count, 2):
        row, below = load32(sheet, i * LANES), load32(sheet, (i + 1) * LANES)
        for j in range(i):
            done = load32(solved, j * LANES)
            row, below = row - done * upper[j * LANES + i], below - done * upper[j * LANES + i + 1]
        store(solved, i * LANES, row)
        store(solved, (i + 1) * LANES, below - row * upper[i * LANES + i + 1])
    for i in range(count - 1, -1, -2):
        h = max(i - 1, 0)
        row, above = load32(solved, i * LANES) * inverse[i], load32(solved, h * LANES) * inverse[h]
        for j in range(count - 1, i, -1):
            done = load32(solved, j * LANES)
            row, above = row - done * upper[i * LANES + j], above - done * upper[h * LANES + j]
        store(solved, h * LANES, above - row * upper[h * LANES + i])
        store(solved, i * LANES, row)
    for i in range(count):
        store(sheet, i * LANES, load32(sheet, i * LANES) - load32(solved, i * LANES) * noise[i])

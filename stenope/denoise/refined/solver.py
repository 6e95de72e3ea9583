"""Ridge regression among up to 32 patches, each held in one vector.

Loops take two or four rows at a time, to keep the multipliers busy.
"""

import numpy as np

from stenope.imaging.compiled import inlined, subroutine
from stenope.imaging.simd import Floats, load32, pointer, scratch, store, zipped

LANES = 32


@inlined
def _transpose(rows: Floats, spare: Floats, columns: Floats) -> None:
    """Transpose 32×32 values by five perfect shuffles."""
    source = rows
    for shuffle in range(5):
        target = spare if shuffle % 2 else columns
        for k in range(LANES // 2):
            low, high = zipped(load32(source, k * LANES), load32(source, (k + 16) * LANES))
            store(target, 2 * k * LANES, low)
            store(target, (2 * k + 1) * LANES, high)
        source = target


@subroutine
def add_gram(sheet: Floats, count: int, length: int, gram: Floats) -> None:
    """Add ``X Xᵀ`` of a sheet's first ``length`` lanes."""
    columns, spare = scratch(1024), scratch(1024)
    _transpose(sheet, spare, columns)
    for k in range(0, count, 4):
        row, out = pointer(sheet, k * LANES), pointer(gram, k * LANES)
        a, b, c, d = (
            load32(out, 0),
            load32(out, LANES),
            load32(out, 2 * LANES),
            load32(out, 3 * LANES),
        )
        for p in range(length):
            column = load32(columns, p * LANES)
            a, b = a + column * row[p], b + column * row[LANES + p]
            c, d = c + column * row[2 * LANES + p], d + column * row[3 * LANES + p]
        for index, summed in enumerate((a, b, c, d)):
            store(out, index * LANES, summed)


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
    return freedom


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

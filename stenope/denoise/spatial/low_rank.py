"""Ridge regression among a group's patches, in the few directions in which the pilot's differ.

With the pilot's patches as the rows of X, and each patch's noise energy on the diagonal of D, the
noisy patches Y become ``X Xᵀ (X Xᵀ + D)⁻¹ Y``. Cholesky's method with pivots gives the strong
columns of ``X Xᵀ = L Lᵀ`` first, and stops where the rest is noise that the pilot kept. Each column
adds one ``w`` to ``(L Lᵀ + D)⁻¹ = D⁻¹ - Σ w wᵀ``, by the formula of Sherman and Morrison, and the
estimate is ``D Σ w wᵀ Y``. A vector here holds one value for each patch.
"""

import math

import numpy as np

from stenope.denoise.spatial.groups import GROUP, LANE_NUMBERS
from stenope.jit.compiled import subroutine
from stenope.jit.simd import (
    Floats,
    least,
    load16,
    load32,
    pointer,
    scratch,
    splat16,
    splat32,
    store,
    tag_of,
    tagged,
    total,
)

_RESOLVED = 1e-6  # of the whole energy: float32 tells nothing of what is left under that


@subroutine
def find_directions(
    pixels: Floats, length: int, noise: Floats, ignored: float, directions: Floats
) -> int:
    """Write the (rank, GROUP) vectors ``w`` for (length, GROUP) ``Xᵀ``, and return the rank.

    Stops once the energy of X that is not yet explained falls under ``ignored``. Returns -1 if
    X is so far above its noise that rounding would do more harm than the filter good.
    """
    columns, left = scratch(1024), scratch(32)
    energies = splat32(0)
    for at in range(0, length * GROUP, GROUP):
        energies += load32(pixels, at) * load32(pixels, at)
    if total(energies) * _RESOLVED > total(load32(noise, 0)):
        return -1
    ignored = max(ignored, total(energies) * _RESOLVED)
    most = min(length, GROUP - 1)
    for rank in range(most):
        if not total(energies) > ignored:
            return rank
        store(left, 0, energies)
        pivot = tag_of(least(tagged(0 - energies, load32(LANE_NUMBERS, 0))))
        column = odd = splat32(0)
        for at in range(0, length * GROUP, 2 * GROUP):
            column += load32(pixels, at) * pixels[at + pivot]
            odd += load32(pixels, at + GROUP) * pixels[at + GROUP + pivot]
        for at in range(0, rank * GROUP, GROUP):
            odd -= load32(columns, at) * columns[at + pivot]
        column = (column + odd) * (np.float32(1) / math.sqrt(left[pivot]))
        store(columns, rank * GROUP, column)
        energies -= column * column
        direction = column / load32(noise, 0)
        for at in range(0, rank * GROUP, GROUP):
            direction -= load32(directions, at) * total(load32(directions, at) * column)
        gain = np.float32(1) + max(total(direction * column), np.float32(0))
        store(directions, rank * GROUP, direction * (np.float32(1) / math.sqrt(gain)))
    return most


@subroutine
def project(directions: Floats, rank: int, noise: Floats, tiles: Floats) -> None:
    """Replace (GROUP, 16) Y by ``D Σ w wᵀ Y``. Loops take four rows, to keep multipliers busy."""
    amounts = scratch(512)
    for spare in range(rank, (rank + 3) & -4):
        store(directions, spare * GROUP, splat32(0))
    for first in range(0, rank, 4):
        a = b = c = d = splat16(0)
        for k in range(GROUP):
            tile, w = load16(tiles, k * 16), pointer(directions, first * GROUP + k)
            a, b = a + tile * w[0], b + tile * w[GROUP]
            c, d = c + tile * w[2 * GROUP], d + tile * w[3 * GROUP]
        store(amounts, first * 16, a)
        store(amounts, first * 16 + 16, b)
        store(amounts, first * 16 + 32, c)
        store(amounts, first * 16 + 48, d)
    for k in range(0, GROUP, 4):
        a = b = c = d = splat16(0)
        for j in range(rank):
            amount, w = load16(amounts, j * 16), pointer(directions, j * GROUP + k)
            a, b, c, d = a + amount * w[0], b + amount * w[1], c + amount * w[2], d + amount * w[3]
        store(tiles, k * 16, a * noise[k])
        store(tiles, k * 16 + 16, b * noise[k + 1])
        store(tiles, k * 16 + 32, c * noise[k + 2])
        store(tiles, k * 16 + 48, d * noise[k + 3])

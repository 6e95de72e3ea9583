"""Read 8×8 patches as DCT coefficients from between pixels, and write them back.

A shift and the DCT are both small matrices, so their products are tabulated for each sixteenth of
a pixel. Pointers named ``plane`` address pixel (0, 0) of a padded plane.
"""

import math
from typing import NamedTuple

import numpy as np

from stenope.denoise.fusion.placing import HALF, PATCH, WARPED_REACH_PX
from stenope.imaging.blocks import dct_basis
from stenope.jit.compiled import inlined, subroutine
from stenope.jit.simd import (
    Floats,
    load8,
    pointer,
    scratch,
    splat8,
    splat16,
    store,
    total,
)

AREA = PATCH * PATCH
PHASES = 16
TAPS = 10
_TAPER = 0.3
_LEAD = (TAPS - PATCH) // 2


def lanczos_taps(positions: np.ndarray, count: int) -> np.ndarray:
    """(..., count) weights of the samples 0 to count - 1 that interpolate at each position."""
    offsets = np.asarray(positions)[..., None] - np.arange(count)
    weights = np.where(np.abs(offsets) < 3, np.sinc(offsets) * np.sinc(offsets / 3), 0)
    return weights / weights.sum(axis=-1, keepdims=True)


class Tables(NamedTuple):
    """Float32 tables. A phase is a shift, from minus to plus half a pixel.

    Attributes:
        analysis: (phase, tap, frequency) interpolation followed by the DCT.
        synthesis: (phase, frequency, pixel) the DCT's functions, shifted and windowed.
        anywhere: (position, frequency) the same at each sixteenth of a pixel along a patch.
        interpolation: (sixteenth, 8) Lanczos weights, from two pixels before.
    """

    analysis: np.ndarray
    synthesis: np.ndarray
    anywhere: np.ndarray
    interpolation: np.ndarray


def make_tables() -> Tables:
    pixels = np.arange(PATCH)
    shifts = np.arange(PHASES + 1)[:, None] / PHASES - 0.5
    # The outermost taps weigh little, and take the value of the last pixel that is read.
    clamped = np.eye(TAPS)[np.clip(np.arange(-2, TAPS + 2), 0, TAPS - 1)]
    taps = lanczos_taps(2 + _LEAD + pixels + shifts, TAPS + 4) @ clamped
    analysis = taps.swapaxes(1, 2) @ dct_basis(pixels)

    def windowed(positions: np.ndarray) -> np.ndarray:
        window = np.exp(-_TAPER * ((positions - HALF) / HALF) ** 2)
        return dct_basis(positions) * window[..., None]

    synthesis = windowed(pixels - shifts).swapaxes(1, 2)
    anywhere = windowed(np.arange(PATCH * PHASES + 1) / PHASES - 0.5)
    interpolation = lanczos_taps(2 + np.arange(PHASES + 1) / PHASES, 8)
    tables = (analysis, synthesis, anywhere, interpolation)
    return Tables(*(np.ascontiguousarray(table, np.float32) for table in tables))


@inlined
def locate(centre_px: float) -> tuple[int, int]:
    """The first pixel of the whole-pixel patch nearest a centre, and the phase of the rest."""
    shifted = centre_px - HALF + 0.5
    first = math.floor(shifted)
    return first, int((shifted - first) * PHASES + 0.5)


@inlined
def _product(
    left: Floats, strides: tuple[int, int], shape: tuple[int, int], right: Floats, out: Floats
) -> None:
    """``out`` (rows, 8) = ``left`` times ``right``. A constant shape keeps it in registers."""
    rows, count = shape
    for i in range(rows):
        store(out, i * PATCH, load8(right, 0) * left[i * strides[0]])
    for k in range(1, count):
        line = load8(right, k * PATCH)
        for i in range(rows):
            added = line * left[i * strides[0] + k * strides[1]]
            store(out, i * PATCH, load8(out, i * PATCH) + added)


@inlined
def read_shifted(
    corner: Floats, stride: int, table_x: Floats, table_y: Floats, coefficients: Floats
) -> None:
    """Transform the patch whose whole-pixel neighbour starts at ``corner``."""
    half_done, done = scratch(80), scratch(64)
    _product(pointer(corner, -_LEAD * (stride + 1)), (stride, 1), (TAPS, TAPS), table_x, half_done)
    _product(table_y, (1, PATCH), (PATCH, TAPS), half_done, done)
    for y in range(PATCH):
        store(coefficients, y * PATCH, load8(done, y * PATCH))


@inlined
def add_shifted(
    coefficients: Floats,
    weight: float,
    table_x: Floats,
    table_y: Floats,
    corner: Floats,
    stride: int,
) -> None:
    """Add a windowed patch to the whole-pixel one that starts at ``corner``."""
    half_done, done = scratch(64), scratch(64)
    _product(coefficients, (PATCH, 1), (PATCH, PATCH), table_x, half_done)
    _product(table_y, (1, PATCH), (PATCH, PATCH), half_done, done)
    for y in range(PATCH):
        store(corner, y * stride, load8(corner, y * stride) + load8(done, y * PATCH) * weight)


@inlined
def add_window(
    weight: float, table_x: Floats, table_y: Floats, corner: Floats, stride: int
) -> None:
    """Add the window that ``add_shifted`` applies, which the DCT's constant function holds."""
    line = load8(table_x, 0) * (weight * PATCH)
    for y in range(PATCH):
        store(corner, y * stride, load8(corner, y * stride) + line * table_y[y])


@subroutine
def read_warped(
    plane: Floats, stride: int, where: np.ndarray, tables: Tables, coefficients: Floats
) -> None:
    """Transform the patch that a row of ``place``'s result describes."""
    analysis, interpolation = tables.analysis, tables.interpolation
    pixels = scratch(256)
    for i in range(16):
        store(pixels, i * 16, splat16(0))
    for i in range(PATCH):
        for j in range(PATCH):
            x = where[1] + where[3] * (j - HALF) + where[4] * (i - HALF)
            y = where[2] + where[5] * (j - HALF) + where[6] * (i - HALF)
            column, row = math.floor(x), math.floor(y)
            taps_y = pointer(interpolation, int((y - row) * PHASES + 0.5) * 8)
            line = splat8(0)
            for k in range(6):
                line += load8(plane, (row + k - 2) * stride + column - 2) * taps_y[k]
            taps_x = load8(interpolation, int((x - column) * PHASES + 0.5) * 8)
            pixels[(i + _LEAD) * 16 + j + _LEAD] = total(line * taps_x)
    unshifted = pointer(analysis, PHASES // 2 * TAPS * PATCH)
    read_shifted(pointer(pixels, _LEAD * 16 + _LEAD), 16, unshifted, unshifted, coefficients)


@subroutine
def add_warped(
    coefficients: Floats,
    channels: int,
    weight: float,
    where: np.ndarray,
    tables: Tables,
    plane: Floats,
    stride: int,
    plane_size: int,
) -> None:
    """Add all channels of a warped patch to their planes, and its window to the plane after."""
    anywhere = tables.anywhere
    scale = 1 / (where[3] * where[6] - where[4] * where[5])
    column, row = int(where[1]), int(where[2])
    for y in range(row - WARPED_REACH_PX + 1, row + WARPED_REACH_PX + 1):
        for x in range(column - WARPED_REACH_PX + 1, column + WARPED_REACH_PX + 1):
            u = (where[6] * (x - where[1]) - where[4] * (y - where[2])) * scale + PATCH / 2
            v = (where[3] * (y - where[2]) - where[5] * (x - where[1])) * scale + PATCH / 2
            if not (0 <= u <= PATCH and 0 <= v <= PATCH):
                continue
            along_u = pointer(anywhere, int(u * PHASES + 0.5) * PATCH)
            along_v = pointer(anywhere, int(v * PHASES + 0.5) * PATCH)
            at = y * stride + x
            for channel in range(channels):
                line = splat8(0)
                for k in range(PATCH):
                    line += load8(coefficients, (channel * PATCH + k) * PATCH) * along_v[k]
                plane[channel * plane_size + at] += weight * total(line * load8(along_u, 0))
            plane[channels * plane_size + at] += weight * PATCH * along_u[0] * along_v[0]

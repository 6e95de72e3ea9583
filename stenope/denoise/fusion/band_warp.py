"""Warp a band of another view onto a view, by that view's disparity.

A band is cut into runs of 16×2 pixels. The pixels of a run that lie at about one disparity form a
layer, which moves as a whole, and so is interpolated as vectors. Where views are turned or scaled
against each other, each pixel is interpolated by itself.
"""

import math
from typing import NamedTuple

import numpy as np

from stenope.denoise.fusion.patches import lanczos_taps
from stenope.denoise.matching.neighbours import ViewMaps
from stenope.denoise.planes import MARGIN
from stenope.imaging.transfer import ideal_pixel, project_ideal
from stenope.jit.compiled import inlined, subroutine
from stenope.jit.simd import (
    Floats,
    Lanes,
    absolute,
    least,
    load8,
    load16,
    minimum,
    pointer,
    prefetch,
    scratch,
    splat8,
    splat16,
    store,
    total,
)

RUN = 16
BATCH = 8
"""How many layers are warped together."""
LAYER_FIELDS = 6
"""A layer is its row in the band, its run's first column, its disparity, its centre's column,
and that centre's ideal x and y."""

_PHASES = 32
_TAPS = lanczos_taps(2 + np.arange(_PHASES + 1) / _PHASES, 8).astype(np.float32)
_LINE = RUN + 8  # a run and what its taps reach, in whole vectors
_RIGID_PX = 0.2
_OFFSET_SHARE = 0.3  # of the pilots' difference is taken off a sample; more would add their noise


class Band(NamedTuple):
    """Some rows of a view, and room to work on them. Rows have a margin of ``RUN`` columns.

    Attributes:
        target: the view's index.
        top: its first row, which is even.
        rows: how many.
        layers: (layer, LAYER_FIELDS).
        labels: (pair of rows, column) each pixel's layer.
        warped: (channel + 2, row, column) another view's channels, their precision, and the
            squared difference between the two pilots.
        found: (BATCH, 4) int64, room for where they land.
    """

    target: int
    top: int
    rows: int
    layers: np.ndarray
    labels: np.ndarray
    warped: np.ndarray
    found: np.ndarray


@inlined
def _steepness(picture: np.ndarray, left: int, top: int) -> float:
    """The greatest change over one pixel round a run of a padded (channel, row, column) picture."""
    channels, rows, stride = picture.shape
    squares = splat16(1e-3)
    for channel in range(channels):
        at = pointer(picture, (channel * rows + MARGIN + top) * stride + MARGIN + left)
        falling, rising = load16(at, stride + 1) - load16(at, 0), load16(at, 1) - load16(at, stride)
        squares += falling * falling + rising * rising
    return math.sqrt(-least(0 - squares) / 2)


@subroutine
def find_layers(
    maps: ViewMaps,
    band: Band,
    disparity: np.ndarray,
    pilot: np.ndarray,
    least_gap: float,
    steep: float,
) -> int:
    """Split the runs into layers that span at most a gap of disparity; return how many.

    Where the view's padded ``pilot`` is less than ``steep``, disparity is noisy and matters less,
    so the gap grows.
    """
    count, width = 0, maps.sizes[band.target, 0]
    last_cell = (width - 1) // 2
    for row in range(0, band.rows, 2):
        line, label = disparity[(band.top + row) // 2], band.labels[row // 2]
        for left in range(0, width, RUN):
            store(label, left, splat16(-1))
            gap = least_gap * max(steep / _steepness(pilot, left, band.top + row), 1.0)
            for first in range(left, left + RUN, 2):
                if label[first] >= 0:
                    continue
                low = high = line[min(first // 2, last_cell)]
                cells = summed = centre = 0.0
                for x in range(first, left + RUN, 2):
                    value = line[min(x // 2, last_cell)]
                    if label[x] < 0 and (x == first or max(high, value) - min(low, value) <= gap):
                        low, high = min(low, value), max(high, value)
                        label[x] = label[x + 1] = count
                        cells, summed, centre = cells + 1, summed + value, centre + x + 0.5
                layer = band.layers[count]
                layer[0], layer[1], layer[2], layer[3] = row, left, summed / cells, centre / cells
                lens = maps.lenses[band.target]
                layer[4], layer[5] = ideal_pixel(lens, centre / cells, band.top + row + 0.5)
                count += 1
    return count


@subroutine
def warp_band(
    images: tuple[np.ndarray, ...], maps: ViewMaps, band: Band, count: int, other: int
) -> None:
    """Fill ``band.warped`` from the padded samples, pilots and precision of all views."""
    matrix, lens, own_lens = (
        maps.matrices[band.target, other],
        maps.lenses[other],
        maps.lenses[band.target],
    )
    for layer in band.layers[: count : count // 5 + 1]:
        x, y = ideal_pixel(own_lens, layer[3] + RUN / 2, band.top + layer[0] + 1.5)
        last_x, last_y, _ = project_ideal(matrix, lens, x, y, layer[2])
        x, y, _ = project_ideal(matrix, lens, layer[4], layer[5], layer[2])
        if max(abs(last_x - x - RUN / 2), abs(last_y - y - 1)) > _RIGID_PX:
            _warp_pixels(images, maps, band, other)
            return
    _warp_runs(images, maps, band, count, other)


@inlined
def _sources(images: tuple[np.ndarray, ...], band: Band, other: int) -> tuple[Floats, ...]:
    """The other view's samples, pilot and precision at (0, 0), and the own pilot at the band."""
    noisy, pilot, precision = images
    stride = noisy.shape[3]
    origin = MARGIN * stride + MARGIN
    return (
        pointer(noisy[other], origin),
        pointer(pilot[other], origin),
        pointer(precision[other], origin),
        pointer(pilot[band.target], origin + band.top * stride),
    )


@inlined
def _taps_at(x: float, y: float, stride: int) -> tuple[int, int, int, int]:
    """As ``locate_taps``, with the taps' places in their table."""
    across, down = math.floor(x * _PHASES + 0.5), math.floor(y * _PHASES + 0.5)
    first = (down // _PHASES - 2) * stride + across // _PHASES - 2
    nearest = math.floor(y + 0.5) * stride + math.floor(x + 0.5)
    return first, nearest, across % _PHASES * 8, down % _PHASES * 8


@inlined
def locate_taps(x: float, y: float, stride: int) -> tuple[int, int, Floats, Floats]:
    """The index of a point's first tap and of its nearest pixel, and the taps along x and y."""
    first, nearest, along_x, along_y = _taps_at(x, y, stride)
    return first, nearest, pointer(_TAPS, along_x), pointer(_TAPS, along_y)


@subroutine
def _down_columns(
    first: Floats, size: int, planes: int, stride: int, taps: Floats, lines: Floats
) -> None:
    """Interpolate each plane down its columns, into the two lines that a run needs."""
    a, b, c, d, e, f = taps[0], taps[1], taps[2], taps[3], taps[4], taps[5]
    for plane in range(planes):
        prefetch(first, plane * size + 7 * stride + RUN)  # for the run below this one
        prefetch(first, plane * size + 8 * stride + RUN)
        for x in range(0, _LINE, 8):
            at = pointer(first, plane * size + x)
            v0, v1, v2 = load8(at, 0), load8(at, stride), load8(at, 2 * stride)
            v3, v4, v5 = load8(at, 3 * stride), load8(at, 4 * stride), load8(at, 5 * stride)
            v6, out = load8(at, 6 * stride), pointer(lines, 2 * plane * _LINE + x)
            store(out, 0, v0 * a + v1 * b + v2 * c + v3 * d + v4 * e + v5 * f)
            store(out, _LINE, v1 * a + v2 * b + v3 * c + v4 * d + v5 * e + v6 * f)


@inlined
def _along_row(lines: Floats, at: int, taps: Floats) -> Lanes:
    run = load16(lines, at) * taps[0]
    for k in range(1, 6):
        run += load16(lines, at + k) * taps[k]
    return run


@inlined
def _put(out: Floats, at: int, outside: Lanes, run: Lanes) -> None:
    """Write a row of a run, in the lanes where ``outside`` is 0 and not 1."""
    # A choice between lanes would become a masked store, which is slow on AMD's processors.
    store(out, at, run * (1 - outside) + load16(out, at) * outside)


@subroutine
def _warp_runs(
    images: tuple[np.ndarray, ...], maps: ViewMaps, band: Band, count: int, other: int
) -> None:
    _, channels, height, stride = images[0].shape
    noisy, pilot, precision, own = _sources(images, band, other)
    out, out_stride = pointer(band.warped, RUN), band.warped.shape[2]
    size, out_size = height * stride, band.warped.shape[1] * out_stride
    matrix, lens = maps.matrices[band.target, other], maps.lenses[other]
    last_x, last_y, found = maps.sizes[other, 0], maps.sizes[other, 1], band.found
    lines, each = scratch(2304), 2 * channels * _LINE
    # Each step is taken for several layers in turn, so that none waits for the step before it.
    for start in range(0, count, BATCH):
        batch = min(BATCH, count - start)
        for k in range(batch):
            layer = band.layers[start + k]
            x, y, _ = project_ideal(matrix, lens, layer[4], layer[5], layer[2])
            # What leaves the view stops in the margin, where the precision is zero.
            x = min(max(x + layer[1] - layer[3], -RUN), last_x)
            y = min(max(y - 0.5, -2.0), last_y)
            found[k, 0], found[k, 1], found[k, 2], found[k, 3] = _taps_at(x, y, stride)
        for k in range(batch):
            corner, taps_y = found[k, 0], pointer(_TAPS, found[k, 3])
            _down_columns(
                pointer(pilot, corner), size, channels, stride, taps_y, pointer(lines, 2 * k * each)
            )
            _down_columns(
                pointer(noisy, corner),
                size,
                channels,
                stride,
                taps_y,
                pointer(lines, (2 * k + 1) * each),
            )
        for k in range(batch):
            row, left = int(band.layers[start + k, 0]), int(band.layers[start + k, 1])
            nearest, taps_x = found[k, 1], pointer(_TAPS, found[k, 2])
            outside = minimum(
                absolute(load16(band.labels, (row >> 1) * out_stride + left) - (start + k)), 1
            )
            for half in range(2):
                at, error = (row + half) * out_stride + left, splat16(0)
                for channel in range(channels):
                    line = 2 * k * each + (2 * channel + half) * _LINE
                    offset = _along_row(lines, line, taps_x)
                    offset -= load16(own, channel * size + (row + half) * stride + left)
                    error += offset * offset
                    sample = _along_row(lines, line + each, taps_x) - offset * _OFFSET_SHARE
                    _put(out, at + channel * out_size, outside, sample)
                prefetch(precision, nearest + (2 + half) * stride + RUN)
                _put(
                    out,
                    at + channels * out_size,
                    outside,
                    load16(precision, nearest + half * stride),
                )
                _put(out, at + (channels + 1) * out_size, outside, error)


@inlined
def interpolated(data: Floats, at: int, stride: int, taps_x: Floats, taps_y: Floats) -> float:
    """One point's value, given what ``locate_taps`` found for it."""
    line = splat8(0)
    for k in range(6):
        line += load8(data, at + k * stride) * taps_y[k]
    return total(line * load8(taps_x, 0))


@subroutine
def _warp_pixels(images: tuple[np.ndarray, ...], maps: ViewMaps, band: Band, other: int) -> None:
    _, channels, height, stride = images[0].shape
    noisy, pilot, precision, own = _sources(images, band, other)
    matrix, lens, warped = maps.matrices[band.target, other], maps.lenses[other], band.warped
    for row in range(band.rows):
        for column in range(maps.sizes[band.target, 0]):
            disparity = band.layers[int(band.labels[row // 2, column]), 2]
            x, y = ideal_pixel(maps.lenses[band.target], column, band.top + row)
            x, y, _ = project_ideal(matrix, lens, x, y, disparity)
            x, y = min(max(x, -1.0), maps.sizes[other, 0]), min(max(y, -1.0), maps.sizes[other, 1])
            corner, nearest, taps_x, taps_y = locate_taps(x, y, stride)
            error = 0.0
            for channel in range(channels):
                plane = channel * height * stride
                offset = interpolated(pilot, plane + corner, stride, taps_x, taps_y)
                offset -= own[plane + row * stride + column]
                error += offset * offset
                sample = interpolated(noisy, plane + corner, stride, taps_x, taps_y)
                warped[channel, row, RUN + column] = sample - offset * _OFFSET_SHARE
            warped[channels, row, RUN + column] = precision[nearest]
            warped[channels + 1, row, RUN + column] = error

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
    load8,
    load16,
    load32,
    minimum,
    pointer,
    prefetch,
    slide,
    splat8,
    splat16,
    store,
    total,
)

RUN = 16
LAYER_FIELDS = 6
"""A layer is its row in the band, its run's first column, its disparity, its centre's column,
and that centre's ideal x and y."""

_PHASES = 32
_TAPS = lanczos_taps(2 + np.arange(_PHASES + 1) / _PHASES, 8).astype(np.float32)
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
    """

    target: int
    top: int
    rows: int
    layers: np.ndarray
    labels: np.ndarray
    warped: np.ndarray


@subroutine
def find_layers(maps: ViewMaps, band: Band, disparity: np.ndarray, gap: float) -> int:
    """Split the runs into layers that span at most ``gap`` of disparity; return how many."""
    count, width = 0, maps.sizes[band.target, 0]
    last_cell = (width - 1) // 2
    for row in range(0, band.rows, 2):
        line, label = disparity[(band.top + row) // 2], band.labels[row // 2]
        for left in range(0, width, RUN):
            store(label, left, splat16(-1))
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
def locate_taps(x: float, y: float, stride: int) -> tuple[int, int, Floats, Floats]:
    """The index of a point's first tap and of its nearest pixel, and the taps along x and y."""
    column, row = math.floor(x), math.floor(y)
    taps_x = pointer(_TAPS, int((x - column) * _PHASES + 0.5) * 8)
    taps_y = pointer(_TAPS, int((y - row) * _PHASES + 0.5) * 8)
    nearest = math.floor(y + 0.5) * stride + math.floor(x + 0.5)
    return (row - 2) * stride + column - 2, nearest, taps_x, taps_y


@inlined
def _along_row(line: Lanes, taps: Floats) -> Lanes:
    near = slide(line, 0) * taps[0] + slide(line, 1) * taps[1] + slide(line, 2) * taps[2]
    return near + (slide(line, 3) * taps[3] + slide(line, 4) * taps[4] + slide(line, 5) * taps[5])


@inlined
def _run(data: Floats, at: int, stride: int, taps_x: Floats, taps_y: Floats) -> tuple[Lanes, Lanes]:
    """Interpolate both rows of a run."""
    prefetch(data, at + 7 * stride + RUN)  # for the run below this one
    prefetch(data, at + 8 * stride + RUN)
    line = load32(data, at + stride)
    upper, lower = load32(data, at) * taps_y[0] + line * taps_y[1], line * taps_y[0]
    for k in range(2, 6):
        line = load32(data, at + k * stride)
        upper, lower = upper + line * taps_y[k], lower + line * taps_y[k - 1]
    lower += load32(data, at + 6 * stride) * taps_y[5]
    return _along_row(upper, taps_x), _along_row(lower, taps_x)


@inlined
def _put(out: Floats, at: int, stride: int, outside: Lanes, upper: Lanes, lower: Lanes) -> None:
    """Write both rows of a run, in the lanes where ``outside`` is 0 and not 1."""
    # A choice between lanes would become a masked store, which is slow on AMD's processors.
    store(out, at, upper * (1 - outside) + load16(out, at) * outside)
    store(out, at + stride, lower * (1 - outside) + load16(out, at + stride) * outside)


@subroutine
def _warp_runs(
    images: tuple[np.ndarray, ...], maps: ViewMaps, band: Band, count: int, other: int
) -> None:
    _, channels, height, stride = images[0].shape
    noisy, pilot, precision, own = _sources(images, band, other)
    out, out_stride = pointer(band.warped, RUN), band.warped.shape[2]
    size, out_size = height * stride, band.warped.shape[1] * out_stride
    matrix, lens = maps.matrices[band.target, other], maps.lenses[other]
    for index, layer in enumerate(band.layers[:count]):
        row, left = int(layer[0]), int(layer[1])
        x, y, _ = project_ideal(matrix, lens, layer[4], layer[5], layer[2])
        # What leaves the view stops in the margin, where the precision is zero.
        x = min(max(x + left - layer[3], -RUN), maps.sizes[other, 0])
        y = min(max(y - 0.5, -2.0), maps.sizes[other, 1])
        corner, nearest, taps_x, taps_y = locate_taps(x, y, stride)
        outside = minimum(absolute(load16(band.labels[row // 2], left) - index), 1)
        at = row * out_stride + left
        upper_error = lower_error = splat16(0)
        for plane in range(0, channels * size, size):
            upper_offset, lower_offset = _run(pilot, plane + corner, stride, taps_x, taps_y)
            upper_offset -= load16(own, plane + row * stride + left)
            lower_offset -= load16(own, plane + (row + 1) * stride + left)
            upper_error += upper_offset * upper_offset
            lower_error += lower_offset * lower_offset
            upper, lower = _run(noisy, plane + corner, stride, taps_x, taps_y)
            upper -= upper_offset * _OFFSET_SHARE
            lower -= lower_offset * _OFFSET_SHARE
            _put(out, at, out_stride, outside, upper, lower)
            at += out_size
        prefetch(precision, nearest + 2 * stride + RUN)
        prefetch(precision, nearest + 3 * stride + RUN)
        upper, lower = load16(precision, nearest), load16(precision, nearest + stride)
        _put(out, at, out_stride, outside, upper, lower)
        _put(out, at + out_size, out_stride, outside, upper_error, lower_error)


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

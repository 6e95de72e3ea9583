"""Filter one picture by ridge regression among similar patches, guided by a pilot.

Each patch of a group is estimated as a combination of all of them. With the pilot's centred patches
as the rows of X, and each patch's noise energy on the diagonal of D, the noisy patches Y become
``Y - D (X Xᵀ + D)⁻¹ Y``.

A group is held in sheets of 32 vectors, a patch to a vector: one sheet a channel for small patches,
and two, for the upper and lower halves, for large ones.
"""

from typing import NamedTuple

import cv2
import numpy as np

from stenope.denoise.colour_axes import find_axes, turn
from stenope.denoise.planes import MARGIN, Planes
from stenope.denoise.spatial.groups import LANE_NUMBERS, SMALL_SIDE, find_group
from stenope.denoise.spatial.solver import LANES, add_gram, factorise, subtract_noise
from stenope.jit.compiled import lean_kernel, subroutine
from stenope.jit.simd import (
    Floats,
    load8,
    load32,
    pointer,
    scratch,
    splat8,
    splat32,
    store,
    total,
    where_less,
)

_SHEET = (LANES + 1) * LANES  # a spare vector takes what the last patch's rows write past it
_STRENGTHS = (0.9, 1.4, 1.4)  # of the noise, on each colour axis; a pilot's faint axes are noisy
_FAINT = 0.6  # The pilot's energy in a group, over one patch's noise, too low to solve for.
_COLOUR_PRIOR = 2.0


class RidgePass(NamedTuple):
    """The settings of one pass over a picture.

    Attributes:
        side: of the patches: ``SMALL_SIDE`` or ``LARGE_SIDE``.
        step: pixels between the patches that start a group. Pixels that no group covers
            keep the pilot's value.
        group_size: patches in a group, at most 32.
        radius: rows that are searched above and below, at most 15.
        pilot_share: how much of a group's mean patch is taken from the pilot.
    """

    side: int
    step: int
    group_size: int
    radius: int
    pilot_share: float


def regress(
    noisy: Planes, pilot: Planes, variance: Planes, settings: RidgePass, stagger: int
) -> np.ndarray:
    """Return one view's (channel, row, column) estimate. ``stagger`` shifts the grid of groups."""
    channels, side = noisy.channels, settings.side
    patch_variance = cv2.blur(variance.data[0, 0], (side, side), anchor=(0, 0))
    sums = Planes.zeros(noisy.sizes, channels + 1)
    last_x, last_y = np.maximum(noisy.sizes[0] - side, 0).tolist()
    images, found = (
        (noisy.data[0], pilot.data[0], patch_variance),
        np.empty(settings.group_size, np.int64),
    )
    _regress(images, (last_x, last_y), settings, stagger, found, sums.data[0])
    summed = sums.inner(0)
    covered = summed[channels] > 0
    return np.divide(summed[:channels], summed[channels], pilot.inner(0).copy(), where=covered)


@subroutine
def _read_centred(
    plane: Floats, stride: int, side: int, offsets: np.ndarray, sheet: Floats, mean: Floats
) -> None:
    """Copy a group's patches to a sheet, and move their mean out of them into ``mean``."""
    for k, offset in enumerate(offsets):
        for i in range(4):
            store(sheet, k * LANES + i * side, load8(plane, offset + i * stride))
        if side == SMALL_SIDE:
            store(sheet, k * LANES + 4 * SMALL_SIDE, load8(plane, offset + 4 * stride))
            store(sheet, k * LANES + SMALL_SIDE**2, splat8(0))
    centre = splat32(0)
    for k in range(len(offsets)):
        centre += load32(sheet, k * LANES)
    centre *= 1 / len(offsets)
    for k in range(len(offsets)):
        store(sheet, k * LANES, load32(sheet, k * LANES) - centre)
    for k in range(len(offsets), LANES + 1):
        store(sheet, k * LANES, splat32(0))
    store(mean, 0, centre)


@subroutine
def _add_patches(
    sheet: Floats,
    sheet_stride: int,
    weight: float,
    side: int,
    offsets: np.ndarray,
    plane: Floats,
    stride: int,
) -> None:
    window = where_less(load8(LANE_NUMBERS, 0), side, weight, 0)
    for k, offset in enumerate(offsets):
        for i in range(SMALL_SIDE if side == SMALL_SIDE else 4):
            line = load8(sheet, k * sheet_stride + i * side) * window
            store(plane, offset + i * stride, load8(plane, offset + i * stride) + line)


@subroutine
def _filter_group(
    guides: Floats, patches: Floats, noise: Floats, count: int, channels: int, parts: int
) -> float:
    """Filter centred ``patches`` in place, and return the first channel's degrees of freedom."""
    gram, upper, inverse = scratch(1024), scratch(1024), scratch(32)
    axes, damping = scratch(9), scratch(32)
    span, length = parts * _SHEET, SMALL_SIDE**2 if parts == 1 else LANES
    used = span - _SHEET + count * LANES
    if channels == 3:
        find_axes(guides, span, used, axes, 1e12, noise[0] * _COLOUR_PRIOR)
        turn(guides, span, used, axes, False)
        turn(patches, span, used, axes, False)
    freedom = 1.0
    for channel in range(channels - 1, -1, -1):
        first, end = channel * span, channel * span + used
        energy = splat32(0)
        for at in range(first, end, LANES):
            energy += load32(guides, at) * load32(guides, at)
        if total(energy) < noise[0] * _STRENGTHS[channel] * _FAINT:
            # The regression would keep next to nothing but the group's mean.
            for at in range(first, end, LANES):
                store(patches, at, splat32(0))
            freedom = 1.0
            continue
        for k in range(-(-count // 8) * 8):
            store(gram, k * LANES, splat32(0))
        for at in range(channel * span, (channel + 1) * span, _SHEET):
            add_gram(pointer(guides, at), count, length, gram)
        store(damping, 0, load32(noise, 0) * _STRENGTHS[channel])
        freedom = factorise(gram, damping, count, upper, inverse)
        for at in range(channel * span, (channel + 1) * span, _SHEET):
            subtract_noise(upper, inverse, damping, count, pointer(patches, at))
    if channels == 3:
        turn(patches, span, used, axes, True)
    return freedom


@lean_kernel
def _regress(
    images: tuple[np.ndarray, ...],
    last_corner: tuple[int, int],
    settings: RidgePass,
    stagger: int,
    found: np.ndarray,
    sums: np.ndarray,
) -> None:
    noisy, pilot, variance = images
    side, step = settings.side, settings.step
    channels, rows, stride = pilot.shape
    size, origin = rows * stride, MARGIN * stride + MARGIN
    parts = 1 if side == SMALL_SIDE else 2
    guides, patches, guide_means, means = scratch(6336), scratch(6336), scratch(192), scratch(192)
    noise, ones = scratch(32), scratch(32)
    store(ones, 0, splat32(1))
    luma, variances = pointer(pilot, origin), pointer(variance, origin)
    last_x, last_y = last_corner
    for top in range(-stagger, last_y + step, step):
        for left in range(-((top // step * 2 + stagger) % step), last_x + step, step):
            corner = min(max(left, 0), last_x), min(max(top, 0), last_y)
            count = find_group(luma, stride, corner, last_corner, side, settings.radius, found)
            offsets = found[:count]
            for k in range(count):
                noise[k] = variances[offsets[k]] * side * side
            for sheet in range(channels * parts):
                at = sheet // parts * size + sheet % parts * 4 * stride + origin
                into, mean = pointer(guides, sheet * _SHEET), pointer(guide_means, sheet * LANES)
                _read_centred(pointer(pilot, at), stride, side, offsets, into, mean)
                into, mean = pointer(patches, sheet * _SHEET), pointer(means, sheet * LANES)
                _read_centred(pointer(noisy, at), stride, side, offsets, into, mean)

            weight = 1 / _filter_group(guides, patches, noise, count, channels, parts)
            for sheet in range(channels * parts):
                done, centre = pointer(patches, sheet * _SHEET), load32(means, sheet * LANES)
                centre += (load32(guide_means, sheet * LANES) - centre) * settings.pilot_share
                for k in range(count):
                    store(done, k * LANES, load32(done, k * LANES) + centre)
                at = sheet // parts * size + sheet % parts * 4 * stride + origin
                _add_patches(
                    done, np.int64(LANES), weight, side, offsets, pointer(sums, at), stride
                )
            for part in range(parts):
                plane = pointer(sums, channels * size + part * 4 * stride + origin)
                _add_patches(ones, np.int64(0), weight, side, offsets, plane, stride)

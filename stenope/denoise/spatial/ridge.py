"""Filter one picture by ridge regression among similar patches, guided by a pilot.

Each patch of a group is estimated as a combination of all of them, on the group's own colour axes.
A group is held in sheets, each of one 4×4 tile of every patch in one channel, and then their mean.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from stenope.denoise.colour_axes import diagonalise
from stenope.denoise.planes import MARGIN, Planes
from stenope.denoise.spatial.groups import GROUP, TILE_PX, find_group
from stenope.denoise.spatial.low_rank import find_directions, project
from stenope.jit.compiled import inlined, lean_kernel, subroutine
from stenope.jit.simd import (
    Floats,
    Lanes,
    add_tile,
    load8,
    load16,
    load32,
    load_tile,
    pointer,
    scratch,
    splat8,
    splat16,
    splat32,
    square_root,
    store,
    total,
    transpose8,
)

_TILE = TILE_PX**2
_MEAN = GROUP * _TILE
_SHEET = _MEAN + _TILE
_CHANNEL = 4 * _SHEET
_COLOUR_PRIOR = 2.0
_FAINT_AXES = 1.4  # multiplies the strength on the lesser colour axes, where a pilot is noisier
_MEAN_FREEDOM = 2.5  # what the error of a group's mean counts for, against a direction's


class RidgePass(NamedTuple):
    """The settings of one pass over a picture.

    Attributes:
        side: of the patches, 4 or 8.
        step: pixels between the patches that start a group.
        radius: rows that are searched above and below, at most 15.
        strength: multiplies the noise.
        ignored: the energy of a group of the pilot, over one patch's noise, that passes for noise.
        pilot_share: how much of a group's mean patch is taken from the pilot.
        pilot_weight: with which each pixel of the pilot enters the mean of its estimates, where a
            patch has from about 0.005, if it is unique, to 0.25 on a plain surface.
        enough: no group starts where patches of this weight have their corners within 4×4 pixels.
    """

    side: int
    step: int
    radius: int
    strength: float
    ignored: float
    pilot_share: float
    pilot_weight: float
    enough: float = math.inf


def regress(
    noisy: Planes, pilot: Planes, variance: Planes, settings: RidgePass, stagger: int
) -> np.ndarray:
    """Return one view's (channel, row, column) estimate. ``stagger`` shifts the grid of groups."""
    channels, window = noisy.channels, (settings.side, settings.side)
    patch_noise = cv2.boxFilter(variance.data[0, 0], -1, window, anchor=(0, 0), normalize=False)
    sums = Planes.zeros(noisy.sizes, channels + 1)
    np.multiply(pilot.data, np.float32(settings.pilot_weight), out=sums.data[:, :channels])
    last_x, last_y = np.maximum(noisy.sizes[0] - settings.side, 0).tolist()
    luma = pilot.data[0, 0]
    if settings.side > TILE_PX:  # Large patches are compared by squares of 2×2 pixels.
        luma = cv2.blur(luma, (2, 2), anchor=(0, 0))
    images, offsets = (noisy.data[0], pilot.data[0], luma, patch_noise), np.empty(GROUP, np.int64)
    _regress(images, (last_x, last_y), settings, stagger, offsets, sums.data[0])
    # Each patch has left its weight at its first pixel only.
    summed, weights, last = sums.inner(0), sums.data[0, channels], (settings.side - 1,) * 2
    cv2.boxFilter(weights, -1, window, weights, last, normalize=False)
    return summed[:channels] / (summed[channels] + np.float32(settings.pilot_weight))


@subroutine
def _read(plane: Floats, stride: int, offsets: np.ndarray, sheet: Floats) -> None:
    mean = splat16(0)
    for k in range(GROUP):
        tile = load_tile(plane, offsets[k], stride)
        store(sheet, k * _TILE, tile)
        mean += tile
    store(sheet, _MEAN, mean * (1 / GROUP))


@subroutine
def _colour_moments(guides: Floats, tiles: int, moments: Floats) -> None:
    """Write the (3, 3) sums of products of the centred channels."""
    aa = ab = ac = bb = bc = cc = splat8(0)
    for half in range(2 * tiles):
        first = pointer(guides, (half >> 1) * _SHEET + (half & 1) * 8)
        for at in range(0, _MEAN, _TILE):
            a = load8(first, at) - load8(first, _MEAN)
            b = load8(first, _CHANNEL + at) - load8(first, _CHANNEL + _MEAN)
            c = load8(first, 2 * _CHANNEL + at) - load8(first, 2 * _CHANNEL + _MEAN)
            aa, ab, ac = aa + a * a, ab + a * b, ac + a * c
            bb, bc, cc = bb + b * b, bc + b * c, cc + c * c
    moments[0], moments[4], moments[8] = total(aa), total(bb), total(cc)
    moments[1] = moments[3] = total(ab)
    moments[2] = moments[6] = total(ac)
    moments[5] = moments[7] = total(bc)


@inlined
def _mixed(sheet: Floats, at: int, channels: int, shares: tuple[float, ...]) -> Lanes:
    """One tile, summed over the first channel alone or over all three."""
    mixed = load16(sheet, at) * shares[0]
    if channels > 1:
        mixed += load16(sheet, _CHANNEL + at) * shares[1]
        mixed += load16(sheet, 2 * _CHANNEL + at) * shares[2]
    return mixed


@subroutine
def _centre(sheet: Floats, channels: int, axis: Floats, out: Floats, spacing: int) -> None:
    """Write a sheet's tiles along a colour axis, less their mean, ``spacing`` apart."""
    shares = axis[0], axis[1], axis[2]
    mean = _mixed(sheet, np.int64(_MEAN), channels, shares)
    for k in range(GROUP):
        store(out, k * spacing, _mixed(sheet, k * _TILE, channels, shares) - mean)


@subroutine
def _filter_group(
    guides: Floats,
    patches: Floats,
    channels: int,
    tiles: int,
    settings: RidgePass,
    noise: Floats,
    axes: Floats,
    details: Floats,
    weights: Floats,
) -> int:
    """Estimate how the patches differ from their mean, and return along how many colour axes.

    Writes those ``axes``, the ``details`` along them, and each patch's weight.
    """
    moments, damping, rows = scratch(9), scratch(32), scratch(1024)
    pixels, directions = scratch(2048), scratch(1024)
    typical = total(load32(noise, 0)) / GROUP
    ignored = typical * settings.ignored
    if channels == 3:
        _colour_moments(guides, tiles, moments)
        # Noise alone should not turn the axes.
        moments[0] += typical * _COLOUR_PRIOR
        moments[4] += typical * _COLOUR_PRIOR / 4
        diagonalise(moments, axes)
    else:
        axes[0] = 1
    used, leverage = 0, splat32(0)
    for channel in range(channels):
        strength = settings.strength * (_FAINT_AXES if channel else 1)
        axis = pointer(axes, 3 * channel)
        if channel and moments[4 * channel] - typical * _COLOUR_PRIOR / 4 * axis[1] ** 2 < ignored:
            continue
        for tile in range(tiles):
            _centre(pointer(guides, tile * _SHEET), channels, axis, rows, np.int64(GROUP))
            for block in range(8):
                patch, pixel = block // 2 * 8, block % 2 * 8
                target = pointer(pixels, (tile * _TILE + pixel) * GROUP + patch)
                transpose8(pointer(rows, patch * GROUP + pixel), target, GROUP)
        store(damping, 0, load32(noise, 0) * strength)
        rank = find_directions(pixels, tiles * _TILE, damping, ignored, directions)
        if rank == 0:
            continue
        for tile in range(tiles):
            detail = pointer(details, used * _CHANNEL + tile * _SHEET)
            _centre(pointer(patches, tile * _SHEET), channels, axis, detail, np.int64(_TILE))
            if rank > 0:
                project(directions, rank, damping, detail)
        if rank < 0:
            leverage = splat32(1)
        for at in range(0, 0 if used else rank * GROUP, GROUP):
            leverage += load32(directions, at) * load32(directions, at) * load32(damping, 0)
        axes[3 * used], axes[3 * used + 1], axes[3 * used + 2] = axis[0], axis[1], axis[2]
        used += 1
    for k in range(3 * used, 9):
        axes[k] = 0
    # A patch that the others cannot stand in for keeps most of its noise.
    kept = leverage * GROUP + _MEAN_FREEDOM
    store(weights, 0, 1 / (kept * square_root(kept)))
    return used


@lean_kernel
def _regress(
    images: tuple[np.ndarray, ...],
    last_corner: tuple[int, int],
    settings: RidgePass,
    stagger: int,
    offsets: np.ndarray,
    sums: np.ndarray,
) -> None:
    noisy, pilot, searched, patch_noise = images
    step, spacing = settings.step, settings.side // TILE_PX
    channels, rows, stride = pilot.shape
    size, origin, tiles = rows * stride, MARGIN * stride + MARGIN, spacing * spacing
    guides, patches, details = scratch(6336), scratch(6336), scratch(6336)
    for at in range(0, 3 * _CHANNEL, _TILE):
        store(details, at, splat16(0))
    noise, weights, axes = scratch(32), scratch(32), scratch(9)
    luma, covered = pointer(searched, origin), pointer(sums, channels * size + origin)
    last_x, last_y = last_corner
    for top in range(-stagger, last_y + step, step):
        for left in range(-((top // step * 2 + stagger) % step), last_x + step, step):
            corner = min(max(left, 0), last_x), min(max(top, 0), last_y)
            around = load_tile(covered, (corner[1] - 1) * stride + corner[0] - 1, stride)
            if total(around) > settings.enough:
                continue
            find_group(luma, stride, corner, last_corner, spacing, settings.radius, offsets)
            for k in range(GROUP):
                noise[k] = pointer(patch_noise, origin)[offsets[k]]
            for channel in range(channels):
                for tile in range(tiles):
                    at = origin + channel * size + ((tile >> 1) * stride + (tile & 1)) * TILE_PX
                    sheet = channel * _CHANNEL + tile * _SHEET
                    _read(pointer(pilot, at), stride, offsets, pointer(guides, sheet))
                    _read(pointer(noisy, at), stride, offsets, pointer(patches, sheet))
            used = _filter_group(
                guides, patches, channels, tiles, settings, noise, axes, details, weights
            )
            for channel in range(channels):
                shares = axes[channel], axes[3 + channel], axes[6 + channel]
                for tile in range(tiles):
                    at = origin + channel * size + ((tile >> 1) * stride + (tile & 1)) * TILE_PX
                    sheet = channel * _CHANNEL + tile * _SHEET
                    mean = load16(patches, sheet + _MEAN)
                    mean += (load16(guides, sheet + _MEAN) - mean) * settings.pilot_share
                    for k in range(GROUP):
                        detail = _mixed(details, tile * _SHEET + k * _TILE, used, shares)
                        add_tile(sums, at + offsets[k], stride, (mean + detail) * weights[k])
            for k in range(GROUP):
                covered[offsets[k]] += weights[k]

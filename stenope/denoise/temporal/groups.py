"""A pilot of one camera's frames, from groups of large patches that are taken across frames.

Patches are cut at whole pixels, so nothing is interpolated, and a group keeps those of its
principal components that stand above the noise. Whatever truly differs between frames, as aliased
print and fluttering leaves do, is such a component and survives.

A group is held in sheets of 32 vectors, a patch to a vector and two of its rows to a sheet.
"""

import numpy as np

from stenope.denoise.fusion.samples import Samples
from stenope.denoise.fusion.stack_plan import BLOCK_PX
from stenope.denoise.matching.motion import Motion
from stenope.denoise.planes import MARGIN, Planes
from stenope.denoise.spatial.groups import LANE_NUMBERS
from stenope.denoise.temporal.components import LANES, SHEET, add_product, find_gains
from stenope.jit.compiled import aligned_zeros, inlined, lean_kernel, subroutine, thread_map
from stenope.jit.simd import (
    TAG_COUNT,
    Floats,
    least,
    load8,
    load16,
    load32,
    minimum,
    pointer,
    scratch,
    splat8,
    splat32,
    store,
    tag_of,
    tagged,
)
from stenope.model.noise import harmful_power

SIDE = 16
_STEP = 13
_SEARCH = 8  # Rows and columns of candidates in each frame, round where the motion leads.
_MOST_REACH = (TAG_COUNT // _SEARCH**2 - 1) // 2
_SHEETS = SIDE * SIDE // LANES
# For each colour axis: a component is halved at this multiple of the strongest that noise gives.
_OVER_NOISE = (1.35, 1.15, 1.15, 1.15)
_AT_ONCE = 2
_FAR = 1e30
_WINDOW = np.kaiser(SIDE, 2).astype(np.float32)


def filter_groups(samples: Samples, motion: Motion, starts: range, reach: int) -> Planes:
    """Return the pilot of every frame. Pixels that no group covers keep their samples.

    Args:
        starts: the frames in which groups start.
        reach: how many frames on either side a group may take patches from.
    """
    noisy, powers = samples.planes, samples.spectrum.fine
    # Correlated noise has fewer independent values in a patch, and so stronger components.
    mean = powers.mean(axis=(1, 2))
    edge = (1 + np.sqrt(LANES / SIDE**2 * harmful_power(powers) / mean)) ** 2
    edge *= _OVER_NOISE[: len(edge)]
    limits = (samples.disagreement * edge * mean * SIDE**2).astype(np.float32)
    sums = Planes.zeros(noisy.sizes, noisy.channels + 1)

    def summed_from(frame: int) -> tuple[slice, np.ndarray]:
        frames = motion.window(frame, min(reach, _MOST_REACH))
        centres = _corners(noisy.sizes[frame], frame) + SIDE // 2
        paths = (motion.paths(frame, frames, centres) - SIDE // 2).round().astype(np.int64)
        paths = paths.clip(0, noisy.sizes[frame] - SIDE)
        x, y = (centres.reshape(-1, 2) // BLOCK_PX).T
        variances = 1 / samples.block_precision[frame, y, x]
        near = slice(frames.start, frames.stop)
        summed = aligned_zeros(sums.data[near].shape)
        _filter(noisy.data[near], frame - frames.start, paths, variances, limits, summed)
        return near, summed

    # Each thread has sums of its own, which are added in order whatever the number of threads.
    for first in range(0, len(starts), _AT_ONCE):
        for near, summed in thread_map(summed_from, starts[first : first + _AT_ONCE]):
            sums.data[near] += summed
    pilot = Planes.zeros(noisy.sizes, noisy.channels)

    def normalise(frame: int) -> None:
        summed, estimate = sums.inner(frame), noisy.inner(frame).copy()
        pilot.put(frame, np.divide(summed[:-1], summed[-1], estimate, where=summed[-1] > 0))

    thread_map(normalise, range(len(noisy)))
    return pilot


def _corners(size_px: np.ndarray, stagger: int) -> np.ndarray:
    """(row, column, 2) first pixels (x, y) of patches that cover a frame."""
    firsts = np.array([3, 7]) * stagger % _STEP
    sides = (
        np.unique(np.arange(-first, length - SIDE + _STEP, _STEP).clip(0, length - SIDE))
        for first, length in zip(firsts, size_px, strict=True)
    )
    return np.stack(np.meshgrid(*sides), axis=-1)


@subroutine
def _find_group(noisy: np.ndarray, own: int, path: np.ndarray, found: Floats) -> None:
    """Write the tags of the most alike patches: (frame, row, column) of the search, flattened."""
    stride, keys = noisy.shape[3], scratch(1024)
    here = pointer(noisy[own], (MARGIN + path[own, 1]) * stride + MARGIN + path[own, 0])
    for frame in range(len(path)):
        left, top = path[frame, 0] + MARGIN - _SEARCH // 2, path[frame, 1] + MARGIN - _SEARCH // 2
        a = b = c = d = e = f = g = h = splat8(0)
        for i in range(SIDE):
            for j in range(SIDE):
                there = pointer(noisy[frame], (top + i) * stride + left + j)
                value = here[i * stride + j]
                a, b = _plus_square(a, there, 0, value), _plus_square(b, there, stride, value)
                c = _plus_square(c, there, 2 * stride, value)
                d = _plus_square(d, there, 3 * stride, value)
                e = _plus_square(e, there, 4 * stride, value)
                f = _plus_square(f, there, 5 * stride, value)
                g = _plus_square(g, there, 6 * stride, value)
                h = _plus_square(h, there, 7 * stride, value)
        for row, distances in enumerate((a, b, c, d, e, f, g, h)):
            at = (frame * _SEARCH + row) * _SEARCH
            # A tag on a distance of zero would be a denormal number.
            store(keys, at, tagged(distances + 1e-6, load8(LANE_NUMBERS, 0) + at))
    found[0] = (own * _SEARCH + _SEARCH // 2) * _SEARCH + _SEARCH // 2
    for k in range(1, LANES):
        keys[int(found[k - 1])] = _FAR
        best = splat32(_FAR)
        for at in range(0, len(path) * _SEARCH**2, LANES):
            best = minimum(best, load32(keys, at))
        found[k] = tag_of(least(best))


@inlined
def _plus_square(summed: Floats, data: Floats, at: int, value: float) -> Floats:
    difference = load8(data, at) - value
    return summed + difference * difference


@subroutine
def _read_centred(
    image: np.ndarray, channel: int, found: Floats, path: np.ndarray, sheets: Floats, means: Floats
) -> None:
    """Copy a group's patches to sheets, and move their mean out of them into ``means``."""
    stride = image.shape[3]
    for k in range(LANES):
        frame, at = _place(found[k], path, stride)
        patch = pointer(image[frame, channel], at)
        for i in range(SIDE):
            store(sheets, i // 2 * SHEET + k * LANES + i % 2 * SIDE, load16(patch, i * stride))
    for sheet in range(_SHEETS):
        patches, mean = pointer(sheets, sheet * SHEET), splat32(0)
        for k in range(LANES):
            mean += load32(patches, k * LANES)
        mean *= 1 / LANES
        for k in range(LANES):
            store(patches, k * LANES, load32(patches, k * LANES) - mean)
        store(means, sheet * LANES, mean)


@lean_kernel
def _filter(
    noisy: np.ndarray,
    own: int,
    paths: np.ndarray,
    variances: np.ndarray,
    limits: np.ndarray,
    sums: np.ndarray,
) -> None:
    _, channels, rows, stride = noisy.shape
    size = rows * stride
    sheets, means, gains, done = scratch(8192), scratch(256), scratch(1024), scratch(1024)
    found, window = scratch(32), load16(_WINDOW, 0)
    for index, path in enumerate(paths):
        _find_group(noisy, own, path, found)
        for channel in range(channels):
            _read_centred(noisy, channel, found, path, sheets, means)
            varies = find_gains(
                sheets, np.int64(_SHEETS), limits[channel] * variances[index], gains
            )
            for sheet in range(_SHEETS):
                for at in range(0, SHEET, LANES):
                    store(done, at, load32(means, sheet * LANES))
                if varies:
                    add_product(gains, pointer(sheets, sheet * SHEET), done)
                weights = window * _WINDOW[2 * sheet], window * _WINDOW[2 * sheet + 1]
                for k in range(LANES):
                    frame, at = _place(found[k], path, stride)
                    for i in range(2):
                        out = pointer(sums[frame], at + (2 * sheet + i) * stride)
                        line, plane = load16(done, k * LANES + i * SIDE), channel * size
                        store(out, plane, load16(out, plane) + line * weights[i])
                        if channel == 0:
                            plane = channels * size
                            store(out, plane, load16(out, plane) + weights[i])


@inlined
def _place(tag: float, path: np.ndarray, stride: int) -> tuple[int, int]:
    """A patch's frame, and the index of its first pixel in a padded plane."""
    frame, row, column = int(tag) >> 6, int(tag) >> 3 & 7, int(tag) & 7
    first = MARGIN - _SEARCH // 2
    return frame, (path[frame, 1] + first + row) * stride + path[frame, 0] + first + column

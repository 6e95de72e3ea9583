"""Filter stacks of aligned patches in space and across views, and write them back to all views.

Whatever differs between views by more than noise survives, so highlights, occlusions and wrong
disparities cost some denoising but leave no ghost. A stack of one patch is a plain DCT filter.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from stenope.denoise.fusion.patches import (
    AREA,
    TAPS,
    Tables,
    add_shifted,
    add_warped,
    add_window,
    locate,
    make_tables,
    read_shifted,
    read_warped,
)
from stenope.denoise.fusion.placing import PATCH, PLACE_FIELDS, is_warped, place
from stenope.denoise.fusion.samples import Samples
from stenope.denoise.fusion.shrinkage import (
    THRESHOLD,
    WIENER,
    Shrinkage,
    Stack,
    shrink_stack,
    view_bases,
)
from stenope.denoise.fusion.stack_plan import BLOCK_PX, plan_stacks
from stenope.denoise.matching.matches import Matches
from stenope.denoise.matching.neighbours import ViewMaps
from stenope.denoise.planes import MARGIN, Planes, enlarged, reduced
from stenope.jit.compiled import aligned_zeros, inlined, lean_kernel, subroutine, thread_map
from stenope.jit.simd import Floats, pointer, prefetch
from stenope.model.progress import Progress

_TABLES = make_tables()
_MOST_CHANGE = 3.0  # in variances, over a block


def make_pilot(
    samples: Samples, matches: Matches, coverages: Sequence[float], progress: Progress
) -> Planes:
    """Return the basic estimate of every view: thresholded stacks, then any Wiener rounds.

    ``coverages`` says, for each round, how many patches cover each pixel.
    """
    maps, bases = matches.maps, view_bases(matches.neighbours)
    plans = thread_map(
        lambda turn: plan_stacks(maps, matches.disparity, coverages[turn], turn),
        range(len(coverages)),
    )
    sums, pilot = Planes.zeros(maps.sizes, samples.planes.channels + 1), None
    for turn, waves in enumerate(plans):
        progress("Filtering stacks", turn / len(plans))
        pilot = filter_stacks(samples, pilot, maps, bases, waves, sums)
    assert pilot is not None
    return pilot


def filter_stacks(
    samples: Samples,
    pilot: Planes | None,
    maps: ViewMaps,
    bases: np.ndarray,
    waves: list[list[np.ndarray]],
    sums: Planes,
) -> Planes:
    """Threshold the stacks or, given a pilot, Wiener-filter them into the pilot's own array.

    Args:
        bases: from ``view_bases``.
        waves: from ``plan_stacks``.
        sums: zeros with one more channel than the samples, which are left as zeros.
    """
    noisy, most = samples.planes, maps.members.shape[1]
    channels, rule = noisy.channels, THRESHOLD if pilot is None else WIENER
    rule = rule._replace(difference_energy=rule.difference_energy * samples.disagreement)
    guides = noisy if pilot is None else pilot
    powers = np.ascontiguousarray(samples.spectrum.fine, np.float32)
    images = (noisy.data, guides.data, samples.block_precision, powers, sums.data)

    def filter_batch(batch: np.ndarray) -> None:
        own, guide, filtered = aligned_zeros((3, most, channels, AREA))
        roots, kept = aligned_zeros((2, most))
        stack = Stack(own, guide if rule.wiener else own, filtered, roots, kept)
        places = np.empty((most, PLACE_FIELDS))
        _filter_batch(images, rule, maps, bases, _TABLES, batch, stack, places)

    for wave in waves:
        thread_map(filter_batch, wave)
    result = Planes.zeros(noisy.sizes, channels) if pilot is None else pilot

    def normalise(view: int) -> None:
        summed = sums.inner(view)
        estimate = summed[:channels] / summed[channels]
        sums.data[view] = 0
        precision = samples.block_precision[view] / samples.disagreement
        result.put(view, _near_samples(estimate, noisy.inner(view), precision))

    thread_map(normalise, range(len(noisy)))
    return result


def _near_samples(estimate: np.ndarray, noisy: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Pull an estimate back where it left its samples by more than noise explains.

    In nearly clean pictures, interpolating a patch there and back errs by more than the noise.
    """
    change = estimate - noisy
    energy = reduced(np.einsum("cyx,cyx->yx", change, change)[None], BLOCK_PX)[0] / len(noisy)
    energy *= precision[: energy.shape[0], : energy.shape[1]]
    if energy.max() <= _MOST_CHANGE:
        return estimate
    share = _MOST_CHANGE / np.maximum(energy, _MOST_CHANGE)
    return noisy + change * enlarged(share, BLOCK_PX, noisy.shape[1:], cv2.INTER_NEAREST)


@inlined
def _fetch(first: Floats, stride: int) -> None:
    """Start to fetch the next view's patch: a stack is far larger than the nearest cache."""
    for row in range(TAPS):
        prefetch(first, row * stride)
        prefetch(first, row * stride + TAPS - 1)


@subroutine
def _read(
    images: np.ndarray, members: np.ndarray, places: np.ndarray, tables: Tables, out: Floats
) -> None:
    """Transform every channel of a stack's patches, from padded (view, channel, row, column)."""
    _, channels, height, stride = images.shape
    size, first = height * stride, pointer(images, MARGIN * stride + MARGIN)
    for i in range(len(places)):
        where, after = places[i], places[min(i + 1, len(places) - 1)]
        (x, phase_x), (y, phase_y) = locate(where[1]), locate(where[2])
        table_x = pointer(tables.analysis, phase_x * TAPS * PATCH)
        table_y = pointer(tables.analysis, phase_y * TAPS * PATCH)
        planes = pointer(first, members[int(where[0])] * channels * size)
        ahead = members[int(after[0])] * channels * size + _near_corner(after, stride)
        for channel in range(channels):
            _fetch(pointer(first, ahead + channel * size), stride)
            plane, into = (
                pointer(planes, channel * size),
                pointer(out, (i * channels + channel) * AREA),
            )
            if is_warped(where):
                read_warped(plane, stride, where, tables, into)
            else:
                read_shifted(pointer(plane, y * stride + x), stride, table_x, table_y, into)


@inlined
def _near_corner(where: np.ndarray, stride: int) -> int:
    return (int(where[2]) - PATCH // 2) * stride + int(where[1]) - PATCH // 2


@subroutine
def _write(
    stack: Stack, members: np.ndarray, places: np.ndarray, tables: Tables, sums: np.ndarray
) -> None:
    """Add a stack's patches to their views' padded sums, and their windows to the last plane."""
    channels, stride = sums.shape[1] - 1, sums.shape[3]
    size, first = sums.shape[2] * stride, pointer(sums, MARGIN * stride + MARGIN)
    for i in range(len(places)):
        where, after = places[i], places[min(i + 1, len(places) - 1)]
        planes = pointer(first, members[int(where[0])] * (channels + 1) * size)
        patch = pointer(stack.filtered, i * channels * AREA)
        weight = 1 / (stack.kept[i] * math.sqrt(stack.kept[i]))
        if is_warped(where):
            add_warped(patch, channels, weight, where, tables, planes, stride, size)
            continue
        (x, phase_x), (y, phase_y) = locate(where[1]), locate(where[2])
        table_x = pointer(tables.synthesis, phase_x * AREA)
        table_y = pointer(tables.synthesis, phase_y * AREA)
        ahead = members[int(after[0])] * (channels + 1) * size + _near_corner(after, stride)
        for channel in range(channels + 1):
            _fetch(pointer(first, ahead + channel * size), stride)
            corner = pointer(planes, channel * size + y * stride + x)
            if channel < channels:
                add_shifted(
                    pointer(patch, channel * AREA), weight, table_x, table_y, corner, stride
                )
            else:
                add_window(weight, table_x, table_y, corner, stride)


@lean_kernel
def _filter_batch(
    images: tuple[np.ndarray, ...],
    rule: Shrinkage,
    maps: ViewMaps,
    bases: np.ndarray,
    tables: Tables,
    batch: np.ndarray,
    stack: Stack,
    room: np.ndarray,
) -> None:
    noisy, pilot, precision, spectrum, sums = images
    for index in range(len(batch)):
        view = int(batch[index, 0])
        members, places = maps.members[view], room[: place(maps, batch[index], room)]
        for i in range(len(places)):
            row, column = int(places[i, 2]) // BLOCK_PX, int(places[i, 1]) // BLOCK_PX
            stack.roots[i] = math.sqrt(precision[members[int(places[i, 0])], row, column])
        _read(noisy, members, places, tables, pointer(stack.noisy, 0))
        if rule.wiener:
            _read(pilot, members, places, tables, pointer(stack.guide, 0))
        shrink_stack(stack, places, bases[view], spectrum, rule)
        _write(stack, members, places, tables, sums)

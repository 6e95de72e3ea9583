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
    Tables,
    add_shifted,
    add_warped,
    add_window,
    locate,
    make_tables,
    read_shifted,
    read_warped,
)
from stenope.denoise.fusion.placing import PLACE_FIELDS, is_warped, place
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
from stenope.jit.compiled import aligned_zeros, lean_kernel, subroutine, thread_map
from stenope.jit.simd import Floats, pointer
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


@subroutine
def _read(image: np.ndarray, where: np.ndarray, tables: Tables, coefficients: Floats) -> None:
    """Transform every channel of one patch of a padded (channel, row, column) image."""
    stride = image.shape[2]
    (x, phase_x), (y, phase_y) = locate(where[1]), locate(where[2])
    table_x, table_y = pointer(tables.analysis[phase_x], 0), pointer(tables.analysis[phase_y], 0)
    for channel in range(len(image)):
        plane = pointer(image[channel], MARGIN * stride + MARGIN)
        out = pointer(coefficients, channel * AREA)
        if is_warped(where):
            read_warped(plane, stride, where, tables, out)
        else:
            read_shifted(pointer(plane, y * stride + x), stride, table_x, table_y, out)


@subroutine
def _write(
    coefficients: Floats, weight: float, where: np.ndarray, tables: Tables, sums: np.ndarray
) -> None:
    """Add one patch to a view's padded sums, and its window to their last plane."""
    channels, stride = len(sums) - 1, sums.shape[2]
    plane, size = pointer(sums, MARGIN * stride + MARGIN), sums.shape[1] * stride
    if is_warped(where):
        add_warped(coefficients, channels, weight, where, tables, plane, stride, size)
        return
    (x, phase_x), (y, phase_y) = locate(where[1]), locate(where[2])
    table_x, table_y = pointer(tables.synthesis[phase_x], 0), pointer(tables.synthesis[phase_y], 0)
    for channel in range(channels):
        corner = pointer(plane, channel * size + y * stride + x)
        add_shifted(pointer(coefficients, channel * AREA), weight, table_x, table_y, corner, stride)
    add_window(weight, table_x, table_y, pointer(plane, channels * size + y * stride + x), stride)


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
    for start in batch:
        view = int(start[0])
        places = room[: place(maps, start, room)]
        for i, where in enumerate(places):
            member = maps.members[view, int(where[0])]
            row, column = int(where[2]) // BLOCK_PX, int(where[1]) // BLOCK_PX
            stack.roots[i] = math.sqrt(precision[member, row, column])
            _read(noisy[member], where, tables, pointer(stack.noisy[i], 0))
            if rule.wiener:
                _read(pilot[member], where, tables, pointer(stack.guide[i], 0))
        shrink_stack(stack, places, bases[view], spectrum, rule)
        for i, where in enumerate(places):
            weight = 1 / (stack.kept[i] * math.sqrt(stack.kept[i]))
            member = maps.members[view, int(where[0])]
            _write(pointer(stack.filtered[i], 0), weight, where, tables, sums[member])

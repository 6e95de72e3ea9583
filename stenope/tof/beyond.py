"""Surfaces that are seen to continue past the wrap distance, and so only seem to be near."""

from typing import Any

import cv2
import numpy as np

from stenope.jit.compiled import kernel
from stenope.tof.planes import blurred
from stenope.tof.wrap import wrapped

_STEP_SIGMAS = 2.5
_MOST_STEP_SHARE = 0.1
_LEAST_SEAM_PX = 8
# A wrapped surface may pass a near one at the same range. The gap in that edge is closed this far.
_CLOSING = np.ones((11, 11), np.uint8)
_LARGEST_SPECK_PX = 12
_LEAST_CORE_PX = 100
# What lies past the seam is farther, so it is hardly ever this much brighter than the seam.
_MOST_BRIGHTER = np.log(8)

_UNSEEN, _BEFORE, _PAST = range(3)
# The two pixels of each link: down, and to the right.
_SIDES: list[tuple[Any, Any]] = [(np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:])]


def past_the_wrap(
    range_m: np.ndarray, signal: np.ndarray, noise_m: np.ndarray, wrap_m: float
) -> np.ndarray:
    """Return the pixels that a smooth path leads to from the near side of a seam at the wrap.

    Arrays are (row, column), with their holes filled; ``signal`` is the amplitude's logarithm.
    """
    nothing = np.zeros(range_m.shape, bool)
    if not wrap_m:
        return nothing
    labels = np.zeros(range_m.shape, np.uint8)
    links, breaks = np.zeros((2, *range_m.shape), bool), nothing.copy()
    for axis, (first, second) in enumerate(_SIDES):
        jumps_m = range_m[second] - range_m[first]
        steps_m = wrapped(jumps_m, wrap_m)
        slope_m = cv2.medianBlur(steps_m, 3)
        smooth = np.abs(steps_m - slope_m) < _STEP_SIGMAS * noise_m[first] + np.abs(slope_m) / 2
        smooth &= np.abs(steps_m) < _MOST_STEP_SHARE * wrap_m
        seam = smooth & (np.abs(jumps_m) > wrap_m / 2)
        links[axis][first] = smooth & ~seam
        for side in (first, second):
            breaks[side] |= ~smooth
            labels[side][seam] = np.where(range_m[side][seam] < wrap_m / 2, _PAST, _BEFORE)
    if np.count_nonzero(labels == _PAST) < _LEAST_SEAM_PX:
        return nothing
    signal = blurred(signal, 1)
    dim = signal < np.quantile(signal[labels != _UNSEEN], 0.9) + _MOST_BRIGHTER
    near_edges = cv2.dilate(_larger(breaks, _LARGEST_SPECK_PX).view(np.uint8), _CLOSING).view(bool)
    cores = _larger(~near_edges, _LEAST_CORE_PX) & dim
    # First through the surfaces' wide parts, then from all of those out to their edges.
    in_cores = labels * cores
    _grow(in_cores, links, cores)
    labels = np.where(cores, np.maximum(in_cores, _BEFORE), labels)
    _grow(labels, links, dim)
    # A speck has no smooth path to anything, and goes with what surrounds it.
    past = (labels == _PAST).view(np.uint8)
    return np.where(labels == _UNSEEN, cv2.medianBlur(past, 5), past).view(bool)


def _larger(pixels: np.ndarray, area_px: int) -> np.ndarray:
    """Return the connected sets of pixels that are larger than this."""
    labels = np.asarray(cv2.connectedComponents(pixels.view(np.uint8))[1])[pixels].astype(np.intp)
    larger = pixels.copy()
    larger[pixels] = (np.bincount(labels) > area_px)[labels]
    return larger


@kernel
def _grow(labels: np.ndarray, links: np.ndarray, allowed: np.ndarray) -> None:
    """Give each allowed pixel the label nearest to it along the (down, right) links."""
    rows, columns = labels.shape
    queue, end = np.empty(rows * columns, np.int32), 0
    for y in range(rows):
        for x in range(columns):
            if labels[y, x] != _UNSEEN:
                queue[end], end = y * columns + x, end + 1
    done = 0
    while done < end:
        y, x = divmod(queue[done], columns)
        done += 1
        for down, right in ((1, 0), (0, 1), (-1, 0), (0, -1)):
            v, u = y + down, x + right
            inside = 0 <= v < rows and 0 <= u < columns
            free = inside and allowed[v, u] and labels[v, u] == _UNSEEN
            if free and links[abs(right), min(y, v), min(x, u)]:
                labels[v, u], queue[end], end = labels[y, x], v * columns + u, end + 1

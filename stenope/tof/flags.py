"""Flying pixels, the gaps between surfaces, and holes."""

import cv2
import numpy as np

from stenope.jit.compiled import kernel
from stenope.tof.planes import filled_from_nearest, in_tiles
from stenope.tof.wrap import wrapped

_GAP_SIGMAS = 4.0
_GAP_SLOPES = 3.0
_SPECK_PX = 6
_SPECK_LINK_PX = 2
_LEAST_SPECK_RIM_PX = 3
_REACH_PX = 8
_MID_GAP_SHARE = 0.5


def flying_pixels(range_m: np.ndarray, noise_m: np.ndarray, wrap_m: float) -> np.ndarray:
    """Return the pixels that lie on no surface: between two, or in specks apart from all else.

    A steep slope is a surface, so a gap must stand out from the slopes beyond it as well as from
    the noise. Holes are NaN, and say nothing.
    """
    planes = (range_m, _GAP_SIGMAS * noise_m)
    return in_tiles(lambda tile: _flying(tile[0], tile[1], wrap_m)[None], planes, _REACH_PX)[0] > 0


def _flying(range_m: np.ndarray, least_gap_m: np.ndarray, wrap_m: float) -> np.ndarray:
    between, nearest_m = np.zeros(range_m.shape, bool), np.full_like(range_m, np.nan)
    steps = [wrapped(np.roll(range_m, -1, axis) - range_m, wrap_m) for axis in (0, 1)]
    usual_step_m = cv2.medianBlur(np.fmax(np.fmax(*np.abs(steps)), 0), 5)
    least_gap_m = np.maximum(least_gap_m, usual_step_m)
    for axis, after in enumerate(steps):
        before = np.roll(after, 1, axis)
        size = np.abs(after)
        gap_m = np.minimum(size, np.abs(before))
        slope_m = np.maximum(np.roll(size, -2, axis), np.roll(size, 3, axis))
        between |= (after * before > 0) & (gap_m > np.maximum(least_gap_m, _GAP_SLOPES * slope_m))
        nearest_m = np.fmin(nearest_m, np.fmin(size, np.abs(before)))
    alone = nearest_m > 1.5 * least_gap_m
    rows, columns = np.nonzero(alone[1:-1, 1:-1])
    # A thin diagonal line, or a slope that is steep both ways, is held by its corners.
    own = range_m[rows + 1, columns + 1]
    for down, right in ((0, 0), (0, 2), (0, 1), (1, 0)):
        first = wrapped(range_m[rows + down, columns + right] - own, wrap_m)
        second = wrapped(range_m[rows + 2 - down, columns + 2 - right] - own, wrap_m)
        in_line = np.abs(first + second) < 1.5 * least_gap_m[rows + 1, columns + 1]
        alone[rows[in_line] + 1, columns[in_line] + 1] = False
    edges = np.fmax(*np.abs(steps)) > 1.5 * least_gap_m
    _mark_specks(range_m, 1.5 * least_gap_m, np.flatnonzero(edges), wrap_m, alone)
    return between | alone


@kernel
def _mark_specks(
    range_m: np.ndarray, gap_m: np.ndarray, starts: np.ndarray, wrap_m: float, specks: np.ndarray
) -> None:
    """Mark the groups of a few pixels that have no other of their range nearby.

    A group links across one pixel, so that a thin wire that shows in dashes is no speck.
    """
    rows, columns = range_m.shape
    per_wrap = 1 / wrap_m if wrap_m else 0.0
    group = np.empty((_SPECK_PX + 1, 2), np.int64)
    for start in starts:
        group[0, 0], group[0, 1] = divmod(start, columns)
        size, done, rim = 1, 0, 0
        while done < size <= _SPECK_PX:
            y, x = group[done, 0], group[done, 1]
            done += 1
            for v in range(max(y - _SPECK_LINK_PX, 0), min(y + _SPECK_LINK_PX + 1, rows)):
                for u in range(max(x - _SPECK_LINK_PX, 0), min(x + _SPECK_LINK_PX + 1, columns)):
                    apart = range_m[v, u] - range_m[y, x]
                    apart = abs(apart - wrap_m * np.rint(apart * per_wrap))
                    rim += apart > gap_m[y, x] and abs(v - y) + abs(u - x) == 1
                    new = apart <= gap_m[y, x] and size <= _SPECK_PX
                    for member in range(size if new else 0):
                        new &= group[member, 0] != v or group[member, 1] != u
                    if new:
                        group[size, 0], group[size, 1] = v, u
                        size += 1
        if 1 < size <= _SPECK_PX and rim >= _LEAST_SPECK_RIM_PX:
            for member in range(size):
                specks[group[member, 0], group[member, 1]] = True


def pulled_into_gaps(range_m: np.ndarray, raw_m: np.ndarray, least_m: np.ndarray) -> np.ndarray:
    """Return the pixels at a step of over ``least_m`` that a filter moved, alone, to mid-gap."""
    near, wide = np.ones((3, 3)), np.ones((7, 7))
    front_m, back_m = cv2.erode(range_m, near), cv2.dilate(range_m, near)
    gap_m, middle_m = back_m - front_m, (back_m + front_m) / 2
    step = (gap_m > least_m) & (cv2.morphologyEx(range_m, cv2.MORPH_GRADIENT, wide) < 1.6 * gap_m)
    half_m = _MID_GAP_SHARE / 2 * gap_m
    inside = step & (np.abs(range_m - middle_m) < half_m)
    # Pixels that truly mix two surfaces line up along the edge.
    company = cv2.boxFilter(inside.view(np.uint8), -1, (3, 3), normalize=False)
    return inside & (company < 3) & (np.abs(raw_m - middle_m) > np.abs(range_m - middle_m))


def fill_holes(depth_m: np.ndarray, sound: np.ndarray, reach_px: int) -> np.ndarray:
    """Fill each hole that is nowhere farther than ``reach_px`` from a measurement.

    A pixel takes the depth of the nearest ``sound`` one: a blend would float between surfaces.
    """
    holes = np.isnan(depth_m)
    if not sound.any():
        return depth_m
    distance_px = cv2.distanceTransform(holes.view(np.uint8), cv2.DIST_C, 3)
    _, labels = cv2.connectedComponents(holes.view(np.uint8))
    small = holes & ~np.isin(labels, np.unique(labels[distance_px > reach_px]))
    return np.where(small, filled_from_nearest(depth_m, sound), depth_m)

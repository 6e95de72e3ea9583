"""Groups of like patches, by distances summed over all views: equation (5)."""

import numpy as np

from stenope.denoise.thesis.options import SubspaceOptions
from stenope.denoise.thesis.warp import UNSEEN, Warp
from stenope.jit.compiled import kernel
from stenope.jit.simd import load8, splat8, total, where_less

LANES = np.arange(8, dtype=np.float32)


def find_groups(
    warp: Warp, disparity: np.ndarray, references: np.ndarray, options: SubspaceOptions
) -> list[np.ndarray]:
    """Return a (view, location) array of patch corners for each (row, column) reference corner.

    Each location is warped by its own disparity. The first is the reference. A group has the views
    that hold the reference patch, and the nearest locations that all of those hold.
    """
    stack, patch_px, radius = warp.stack, options.patch_px, options.search_radius_px
    first = np.maximum(references.min(axis=0) - radius, 0)
    last = np.minimum(references.max(axis=0) + radius, stack.sizes[warp.reference] - patch_px)
    rows, columns = np.ogrid[first[0] : last[0] + 1, first[1] : last[1] + 1]
    centres = disparity[rows + patch_px // 2, columns + patch_px // 2]
    corners = warp.corners(rows, columns, centres, patch_px)
    patch_rows = stack.patch_rows(patch_px)
    view_weights = stack.precision
    if options.grouping == "one view":
        view_weights = np.eye(len(view_weights), dtype=np.float32)[warp.reference]
    groups = []
    for row, column in references - first:
        candidates, views = _candidates(corners, row, column, radius)
        distances = _distances(stack.samples, patch_rows, patch_px, candidates, view_weights[views])
        groups.append(candidates.take(_nearest(distances, options.group_size), axis=1))
    return groups


def _nearest(distances: np.ndarray, count: int) -> np.ndarray:
    distances[0] = -1  # the reference belongs, whatever ties with it
    if count >= len(distances):
        return np.arange(len(distances))
    return np.sort(np.argpartition(distances, count - 1)[:count])


@kernel
def _candidates(
    corners: np.ndarray, row: int, column: int, radius: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (view, candidate) corners in the search window, and which views those are."""
    views = np.empty(corners.shape[2], np.int64)
    view_count = 0
    for view in range(corners.shape[2]):
        views[view_count] = view
        view_count += corners[row, column, view] != UNSEEN
    places = np.empty(((2 * radius + 1) ** 2 + 1, 2), np.int64)
    places[0, 0], places[0, 1], count = row, column, 1
    for y in range(max(row - radius, 0), min(row + radius + 1, corners.shape[0])):
        for x in range(max(column - radius, 0), min(column + radius + 1, corners.shape[1])):
            usable = y != row or x != column
            for i in range(view_count):
                usable &= corners[y, x, views[i]] != UNSEEN
            places[count, 0], places[count, 1] = y, x
            count += usable
    candidates = np.empty((view_count, count), np.int64)
    for j in range(count):
        for i in range(view_count):
            candidates[i, j] = corners[places[j, 0], places[j, 1], views[i]]
    return candidates, views[:view_count]


@kernel
def _distances(
    samples: np.ndarray,
    patch_rows: np.ndarray,
    patch_px: int,
    candidates: np.ndarray,
    view_weights: np.ndarray,
) -> np.ndarray:
    """Return Φ from the first candidate to each. Four at a time share its loads."""
    last = candidates.shape[1] - 1
    distances = np.zeros(last + 4, np.float32)
    for view in range(len(candidates)):
        corners = candidates[view]
        for left in range(0, patch_px if view_weights[view] else 0, 8):
            weight = where_less(load8(LANES, 0), patch_px - left, view_weights[view], 0.0)
            for j in range(0, last + 1, 4):
                own, first, second = corners[0], corners[j], corners[min(j + 1, last)]
                third, fourth = corners[min(j + 2, last)], corners[min(j + 3, last)]
                sum1 = sum2 = sum3 = sum4 = splat8(0.0)
                for i in range(len(patch_rows)):
                    at = patch_rows[i] + left
                    row = load8(samples, own + at)
                    a, b = load8(samples, first + at) - row, load8(samples, second + at) - row
                    c, d = load8(samples, third + at) - row, load8(samples, fourth + at) - row
                    sum1, sum2, sum3, sum4 = sum1 + a * a, sum2 + b * b, sum3 + c * c, sum4 + d * d
                distances[j] += total(sum1 * weight)
                distances[j + 1] += total(sum2 * weight)
                distances[j + 2] += total(sum3 * weight)
                distances[j + 3] += total(sum4 * weight)
    return distances[: last + 1]

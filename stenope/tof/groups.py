"""The vector Wiener filter with a context of its own for every patch: the patches most like it."""

import cv2
import numpy as np

from stenope.imaging.compiled import inlined, kernel, thread_map
from stenope.imaging.simd import (
    least,
    load16,
    maximum,
    minimum,
    scratch,
    splat16,
    store,
    tag_of,
    tagged,
    where_less,
)
from stenope.tof.noise import Measurement
from stenope.tof.planes import LANES, wrapped_lanes
from stenope.tof.wrap import wrapped

_SIDE = 4
_AREA = _SIDE * _SIDE
_GROUP = 32
_STEP_PX = 3
_REACH_PX = LANES // 2
_SEARCH_ROWS = 2 * _REACH_PX - 1
_CANDIDATES = _SEARCH_ROWS * LANES
_BAND_ROWS = 16

# What a candidate pays, in noise variances, for differing in signal and for each squared pixel.
_SIGNAL_COST = 3.0
_DISTANCE_COST = 0.015 * _AREA
_PILOT_SHARE_OF_MEAN = 0.25
_NEVER = 1e30

_PILOT, _RESIDUAL, _VARIANCE, _SIGNAL = range(4)
# Columns of the linear system: covariance, identity, and the group's noisy patches.
_INVERSE, _PATCHES, _COLUMNS = _AREA, 2 * _AREA, 2 * _AREA + _GROUP


def filter_groups(
    measured: Measurement, pilot_m: np.ndarray, signal: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the filtered range, and how many directions of signal each pixel's group kept.

    The pilot and the signal choose each group, and the pilot's patches give its covariance. Each
    patch is taken relative to its own level, so that groups span slopes and the wrap.
    """
    rows, columns = pilot_m.shape
    residual = wrapped(measured.range_m - pilot_m, measured.wrap_m) * measured.valid
    planes = np.stack([pilot_m, residual, measured.noise_m**2, signal], dtype=np.float32)
    planes = np.pad(planes, ((0, 0), (0, 0), (_REACH_PX, _REACH_PX)))
    tops, lefts = (
        np.unique([*range(0, size - _SIDE, _STEP_PX), size - _SIDE]) for size in (rows, columns)
    )
    ranks = np.empty((len(tops), len(lefts)), np.float32)

    def filter_band(start: int) -> tuple[int, np.ndarray]:
        band = slice(start, start + _BAND_ROWS)
        first = max(tops[start] - _REACH_PX, 0)
        height = min(tops[band][-1] + _REACH_PX + _SIDE, rows) - first
        sums = np.zeros((2, height, planes.shape[2]), np.float32)
        wrap_m = np.float32(measured.wrap_m)
        _filter_band(planes, tops[band], lefts, wrap_m, first, sums, ranks[band])
        return first, sums

    totals = np.zeros((2, rows, columns), np.float32)
    for first, sums in thread_map(filter_band, range(0, len(tops), _BAND_ROWS)):
        totals[:, first : first + sums.shape[1]] += sums[..., _REACH_PX:-_REACH_PX]
    contexts = cv2.resize(ranks, (columns, rows), interpolation=cv2.INTER_NEAREST)
    return pilot_m + totals[0] / totals[1], np.rint(contexts).astype(np.uint8)


@kernel
def _filter_band(
    planes: np.ndarray,
    tops: np.ndarray,
    lefts: np.ndarray,
    wrap_m: float,
    first_row: int,
    sums: np.ndarray,
    ranks: np.ndarray,
) -> None:
    """Add to ``sums`` the weighted changes to the pilot, and their weights."""
    columns = planes.shape[2]
    flat, flat_sums = planes.reshape(4, -1), sums.reshape(2, -1)
    offsets = np.empty(_AREA, np.uint64)
    for i in range(_AREA):
        offsets[i] = i // _SIDE * columns + i % _SIDE
    lanes = np.empty(LANES, np.float32)
    for lane in range(LANES):
        lanes[lane] = lane
    members = np.empty(_GROUP, np.uint64)
    shapes, residuals = np.empty((_GROUP, _AREA)), np.empty((_GROUP, _AREA))
    shares, noise, mean_residual = np.empty(_GROUP), np.empty(_AREA), np.empty(_AREA)
    system, row = np.empty((_AREA, _COLUMNS)), np.empty(_COLUMNS)
    for j in range(len(tops)):
        for i in range(len(lefts)):
            _find_group(planes, tops[j], lefts[i] + _REACH_PX, wrap_m, lanes, members)
            _weigh_members(flat, members, offsets, shares, noise)
            _read_patches(flat, members, offsets, wrap_m, shapes, residuals)
            _centre(shapes, shares, mean_residual)
            _centre(residuals, shares, mean_residual)
            _pose_system(shapes, residuals, shares, noise, system, row)
            _eliminate(system, row)
            start = np.uint64(first_row * columns)
            ranks[j, i] = _spread(
                system, noise, residuals, mean_residual, members, offsets, start, flat_sums
            )


@inlined
def _find_group(
    planes: np.ndarray, top: int, left: int, wrap_m: float, lanes: np.ndarray, members: np.ndarray
) -> None:
    """Fill ``members`` with the flat indices of the patches most like the one at (top, left)."""
    _, rows, columns = planes.shape
    per_wrap = np.float32(1 / wrap_m if wrap_m else 0)
    variance = np.float32(0)
    for i in range(_AREA):
        variance += planes[_VARIANCE, top + i // _SIDE, left + i % _SIDE]
    lane = load16(lanes, 0)
    outside = where_less(lane + left, 2 * _REACH_PX, _NEVER, splat16(0.0))
    outside = where_less(lane + left, columns - _SIDE + 1, outside, _NEVER)
    sideways = (lane - _REACH_PX) * (lane - _REACH_PX)
    first = max(top - _REACH_PX + 1, 0)
    count = min(top + _REACH_PX, rows - _SIDE + 1) - first
    costs = scratch(_CANDIDATES)
    for row in range(count):
        corner = (first + row) * columns + left - _REACH_PX
        level = load16(planes, corner) - planes[_PILOT, top, left]
        total = squares = signal_squares = splat16(0.0)
        for y in range(_SIDE):
            for x in range(_SIDE):
                there = corner + y * columns + x
                apart = load16(planes, there) - planes[_PILOT, top + y, left + x] - level
                apart = wrapped_lanes(apart, wrap_m, per_wrap)
                brighter = load16(planes, _SIGNAL * rows * columns + there)
                brighter -= planes[_SIGNAL, top + y, left + x]
                total, squares = total + apart, squares + apart * apart
                signal_squares += brighter * brighter
        cost = (squares - total * total / _AREA) * (_AREA / variance)
        cost += signal_squares * _SIGNAL_COST
        cost += (sideways + (first + row - top) ** 2) * _DISTANCE_COST
        # Positive and finite whatever the rounding, so that a whole group is always found.
        cost = minimum(maximum(cost, 0.0), _NEVER / 2) + outside + 1.0
        store(costs, row * LANES, tagged(cost, lane + row * LANES))

    cheapest = np.float32(0)
    for member in range(_GROUP):
        lowest = splat16(np.inf)
        for row in range(count):
            cost = load16(costs, row * LANES)
            lowest = minimum(lowest, where_less(cheapest, cost, cost, np.inf))
        cheapest = least(lowest)
        tag = tag_of(cheapest)
        members[member] = (first + tag // LANES) * columns + left - _REACH_PX + tag % LANES


@inlined
def _weigh_members(
    flat: np.ndarray,
    members: np.ndarray,
    offsets: np.ndarray,
    shares: np.ndarray,
    noise: np.ndarray,
) -> None:
    """Give each patch a share by its precision, and find the group's noise at each position."""
    total = 0.0
    for k in range(_GROUP):
        variance = 0.0
        for i in range(_AREA):
            variance += flat[_VARIANCE, members[k] + offsets[i]]
        shares[k] = 1 / variance
        total += shares[k]
    for k in range(_GROUP):
        shares[k] /= total
    for i in range(_AREA):
        variance = 0.0
        for k in range(_GROUP):
            variance += shares[k] * flat[_VARIANCE, members[k] + offsets[i]]
        noise[i] = variance


@inlined
def _read_patches(
    flat: np.ndarray,
    members: np.ndarray,
    offsets: np.ndarray,
    wrap_m: float,
    shapes: np.ndarray,
    residuals: np.ndarray,
) -> None:
    """Read the pilot's patches, each unwrapped and less its level, and what the raw ranges add."""
    per_wrap = 1 / wrap_m if wrap_m else 0.0
    for k in range(_GROUP):
        middle = flat[_PILOT, members[k] + offsets[_SIDE + 1]]
        level = 0.0
        for i in range(_AREA):
            rise = flat[_PILOT, members[k] + offsets[i]] - middle
            shapes[k, i] = rise - wrap_m * np.rint(rise * per_wrap)
            residuals[k, i] = flat[_RESIDUAL, members[k] + offsets[i]]
            level += shapes[k, i]
        for i in range(_AREA):
            shapes[k, i] -= level / _AREA


@inlined
def _centre(patches: np.ndarray, shares: np.ndarray, mean: np.ndarray) -> None:
    """Take the weighted mean patch out of the patches, and leave it in ``mean``."""
    for i in range(_AREA):
        mean[i] = 0.0
    for k in range(_GROUP):
        for i in range(_AREA):
            mean[i] += shares[k] * patches[k, i]
    for k in range(_GROUP):
        for i in range(_AREA):
            patches[k, i] -= mean[i]


@inlined
def _pose_system(
    shapes: np.ndarray,
    residuals: np.ndarray,
    shares: np.ndarray,
    noise: np.ndarray,
    system: np.ndarray,
    row: np.ndarray,
) -> None:
    """Fill ``system`` with [Cx + Cn | Cn | y]. Doubles, as a step can be 1,000 times the noise."""
    for i in range(_AREA):
        for j in range(_AREA):
            row[j] = 0.0
        for k in range(_GROUP):
            weighted = shares[k] * shapes[k, i]
            for j in range(_AREA):
                row[j] += weighted * shapes[k, j]
        for j in range(_AREA):
            system[i, j], system[i, _INVERSE + j] = row[j], 0.0
        system[i, i] += noise[i]
        system[i, _INVERSE + i] = noise[i]
        for k in range(_GROUP):
            system[i, _PATCHES + k] = shapes[k, i] + residuals[k, i]


@inlined
def _eliminate(system: np.ndarray, row: np.ndarray) -> None:
    """Gauss-Jordan elimination, which needs no pivoting on a covariance."""
    for pivot in range(_AREA):
        scale = 1 / system[pivot, pivot]
        for j in range(_COLUMNS):
            row[j] = system[pivot, j] * scale
        for i in range(_AREA):
            factor = system[i, pivot]
            for j in range(_COLUMNS):
                system[i, j] -= factor * row[j]
        for j in range(_COLUMNS):
            system[pivot, j] = row[j]


@inlined
def _spread(
    system: np.ndarray,
    noise: np.ndarray,
    residuals: np.ndarray,
    mean_residual: np.ndarray,
    members: np.ndarray,
    offsets: np.ndarray,
    start: int,
    sums: np.ndarray,
) -> float:
    """Add y − Cn (Cx + Cn)⁻¹ y to the sums, weighted by how little noise it keeps.

    Returns the trace of the filter.
    """
    rank = 0.0
    for i in range(_AREA):
        removed = system[i, _INVERSE + i]
        rank += 1 - removed
        kept = 1 / _GROUP + 1 - 2 * removed
        for j in range(_AREA):
            kept += system[j, _INVERSE + i] ** 2
        mean = (1 - _PILOT_SHARE_OF_MEAN) * mean_residual[i]
        weight = 1 / (kept * kept)
        for k in range(_GROUP):
            pixel = members[k] + offsets[i] - start
            sums[0, pixel] += weight * (mean + residuals[k, i] - noise[i] * system[i, _PATCHES + k])
            sums[1, pixel] += weight
    return rank

"""The vector Wiener filter with a context of its own for every patch: the patches most like it.

A 4×4 patch is one vector of 16 lanes. Pictures are kept as *strips*, in which each pixel is
followed by the three below it, so that every patch's values lie in a row.
"""

import cv2
import numpy as np

from stenope.jit.compiled import inlined, kernel, thread_map
from stenope.jit.simd import Floats, Lanes, least, load16, pointer, scratch, splat16, store, total
from stenope.tof.matches import GROUP, REACH_PX, SIDE, find_group
from stenope.tof.noise import Measurement
from stenope.tof.planes import wrapped_lanes
from stenope.tof.wrap import local_wrap, wrapped

_AREA = SIDE * SIDE
_VALUES, _MATRIX, _TWO_PATCHES = GROUP * _AREA, _AREA * _AREA, 2 * _AREA
_STEP_PX = 3
_BAND_ROWS = 16
# A group that keeps none of its patches' noise weighs GROUP², and one that holds an edge about 1.
# A patch to which other groups have given this much lies on a plain surface, and needs no group.
_AMPLE_WEIGHT = GROUP**2 / 8
# On a plain surface the pilot's plane is wider than a group, so its level is the better one.
_PILOT_SHARE_OF_MEAN = 0.6
# A step can be 1,000 times the noise. This share of the covariance's trace on its diagonal keeps
# it positive in single precision, and leaves more of the noise only at such steps.
_RIDGE = 3e-7
_IDENTITY = np.eye(_AREA, dtype=np.float32)


def filter_groups(
    measured: Measurement, pilot_m: np.ndarray, signal: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the filtered range, and how many directions of signal each pixel's group kept.

    The pilot and the signal choose each group, and the pilot's patches give its covariance. Each
    patch is taken relative to its own level, so that groups span slopes and the wrap.
    """
    rows, columns = pilot_m.shape
    residual = wrapped(measured.range_m - pilot_m, measured.wrap_m) * measured.valid
    planes = [
        cv2.copyMakeBorder(np.asarray(plane, np.float32), 0, 0, REACH_PX, REACH_PX, 0)
        for plane in (pilot_m, residual, measured.noise_m**2, signal)
    ]
    tops, lefts = (
        np.unique([*range(0, size - SIDE, _STEP_PX), size - SIDE]) for size in (rows, columns)
    )
    wraps_m = local_wrap(pilot_m, measured.wrap_m, REACH_PX + SIDE - 1)[tops][:, lefts].copy()
    ranks = np.zeros((len(tops), len(lefts)), np.float32)

    def filter_band(start: int) -> tuple[int, np.ndarray]:
        band = slice(start, start + _BAND_ROWS)
        first = max(tops[start] - REACH_PX + 1, 0)
        own = [plane[first : tops[band][-1] + REACH_PX + SIDE - 1] for plane in planes]
        sums = np.zeros((2, *own[0].shape), np.float32)
        corners = tops[band] - first, lefts + REACH_PX
        strips = [_strips(plane) for plane in own[:3]]
        _filter_band(own[0], own[3], *strips, *corners, wraps_m[band], _IDENTITY, sums, ranks[band])
        return first, sums

    totals = np.zeros((2, rows, columns), np.float32)
    for first, sums in thread_map(filter_band, range(0, len(tops), _BAND_ROWS)):
        totals[:, first : first + sums.shape[1]] += sums[..., REACH_PX:-REACH_PX]
    contexts = cv2.resize(np.rint(ranks), (columns, rows), interpolation=cv2.INTER_NEAREST)
    return pilot_m + totals[0] / totals[1], contexts.clip(0).astype(np.uint8)


def _strips(plane: np.ndarray) -> np.ndarray:
    """Return (row, column, 4): each pixel with the three below it."""
    return cv2.merge([plane[down : len(plane) - SIDE + 1 + down] for down in range(SIDE)])


@kernel
def _filter_band(
    pilot: np.ndarray,
    signal: np.ndarray,
    pilots: np.ndarray,
    residuals: np.ndarray,
    variances: np.ndarray,
    tops: np.ndarray,
    lefts: np.ndarray,
    wraps_m: np.ndarray,
    identity: np.ndarray,
    sums: np.ndarray,
    ranks: np.ndarray,
) -> None:
    """Add to ``sums`` the weighted changes to the pilot, and their weights. Plurals are strips."""
    rows, columns = pilot.shape
    changes, weights = np.zeros_like(pilots), np.zeros_like(pilots)
    members = np.zeros(2 * GROUP, np.int64)
    shapes, weighted, noisy = scratch(_VALUES), scratch(_VALUES), scratch(_VALUES)
    system, shares, means = scratch(_MATRIX), scratch(GROUP), scratch(_TWO_PATCHES)
    unit, added = pointer(identity, 0), pointer(residuals, 0)
    change_sums, weight_sums = pointer(changes, 0), pointer(weights, 0)
    strips = pointer(pilots, 0), added, pointer(variances, 0)
    guides, cost = (pointer(pilot, 0), pointer(signal, 0)), np.float32(10)
    for j in range(len(tops)):
        for i in range(len(lefts)):
            own = SIDE * (tops[j] * columns + lefts[i])
            if least(load16(weight_sums, own)) > _AMPLE_WEIGHT:
                continue
            wrap_m, variance = wraps_m[j, i], total(load16(strips[2], own))
            cost = find_group(
                guides, rows, columns, tops[j], lefts[i], variance, wrap_m, cost, members
            )
            _read_group(strips, members, wrap_m, shares, shapes, weighted, noisy, means)
            noise, mean_residual = load16(means, 0), load16(means, _AREA)
            _multiply(weighted, 1, _AREA, shapes, GROUP, system, _AREA)
            _invert(system, noise, unit)
            # The system becomes (Cx + Cn)⁻¹ Cn: the share of a patch that is removed.
            kept, removed = splat16(1 / GROUP), splat16(0.0)
            for row in range(0, _MATRIX, _AREA):
                share, one = load16(system, row) * noise, load16(unit, row)
                store(system, row, share)
                kept, removed = kept + (one - share) * (one - share), removed + one * share
            ranks[j, i] = _AREA - total(removed)
            _multiply(noisy, _AREA, 1, system, _AREA, shapes, GROUP)
            weight = 1 / (kept * kept)
            common = mean_residual * weight * (_PILOT_SHARE_OF_MEAN / GROUP**2)
            for turn in range(GROUP):
                k = turn * 7 % GROUP  # Successive members overlap, and would wait for each other.
                at = SIDE * members[k]
                change = load16(added, at) - common - load16(shapes, k * _AREA)
                store(change_sums, at, load16(change_sums, at) + weight * change)
                store(weight_sums, at, load16(weight_sums, at) + weight)
    for y in range(len(pilots)):
        for down in range(SIDE):
            for x in range(columns):
                sums[0, y + down, x] += changes[y, x, down]
                sums[1, y + down, x] += weights[y, x, down]


@inlined
def _read_group(
    strips: tuple[Floats, Floats, Floats],
    members: np.ndarray,
    wrap_m: float,
    shares: Floats,
    shapes: Floats,
    weighted: Floats,
    noisy: Floats,
    means: Floats,
) -> None:
    """Read the patches, each unwrapped and less its level, and all less their weighted mean.

    ``shapes`` are the pilot's, ``weighted`` the same by their share of the precision, and ``noisy``
    the raw ones. ``means`` gets the group's noise variance, then its mean residual.
    """
    pilots, residuals, variances = strips
    per_wrap = np.float32(1 / wrap_m if wrap_m else 0)
    noise = mean_shape = mean_residual = splat16(0.0)
    precision = np.float32(0)
    for k in range(GROUP):
        at = SIDE * members[k]
        variance = load16(variances, at)
        rise = wrapped_lanes(load16(pilots, at) - pilots[at + SIDE + 1], wrap_m, per_wrap)
        shape, share = rise - total(rise) * np.float32(1 / _AREA), np.float32(1) / total(variance)
        store(shapes, k * _AREA, shape)
        shares[k] = share
        precision += share
        noise, mean_shape = noise + variance * share, mean_shape + shape * share
        mean_residual += load16(residuals, at) * share
    scale = np.float32(1) / precision
    mean_shape, mean_residual = mean_shape * scale, mean_residual * scale
    for k in range(GROUP):
        shape = load16(shapes, k * _AREA) - mean_shape
        store(shapes, k * _AREA, shape)
        store(weighted, k * _AREA, shape * (shares[k] * scale))
        store(noisy, k * _AREA, shape + (load16(residuals, SIDE * members[k]) - mean_residual))
    store(means, 0, noise * scale)
    store(means, _AREA, mean_residual)


@inlined
def _multiply(
    left: Floats, down: int, along: int, right: Floats, inner: int, product: Floats, rows: int
) -> None:
    """Multiply a matrix with the given strides by one of 16 columns, four rows at a time."""
    for row in range(0, rows, 4):
        first = second = third = fourth = splat16(0.0)
        for k in range(inner):
            lanes, at = load16(right, k * _AREA), row * down + k * along
            first, second = first + lanes * left[at], second + lanes * left[at + down]
            third += lanes * left[at + 2 * down]
            fourth += lanes * left[at + 3 * down]
        store(product, row * _AREA, first)
        store(product, (row + 1) * _AREA, second)
        store(product, (row + 2) * _AREA, third)
        store(product, (row + 3) * _AREA, fourth)


@inlined
def _invert(matrix: Floats, noise: Lanes, identity: Floats) -> None:
    """Turn Cx into (Cx + Cn)⁻¹ by Gauss-Jordan elimination, which needs no pivoting here."""
    trace = np.float32(0)
    for i in range(_AREA):
        trace += matrix[i * (_AREA + 1)]
    diagonal = noise + trace * np.float32(_RIDGE)
    for row in range(0, _MATRIX, _AREA):
        store(matrix, row, load16(matrix, row) + load16(identity, row) * diagonal)
    for pivot in range(_AREA):
        one = load16(identity, pivot * _AREA)
        others, scale = 1 - one, np.float32(1) / matrix[pivot * (_AREA + 1)]
        scaled = (load16(matrix, pivot * _AREA) * others + one) * scale
        for row in range(0, _MATRIX, _AREA):
            store(matrix, row, load16(matrix, row) * others - scaled * matrix[row + pivot])
        store(matrix, pivot * _AREA, scaled)

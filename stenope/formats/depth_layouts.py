"""What the three axes of a depth array are: frames first, frames last, or x, y and z."""

from itertools import pairwise

import numpy as np

FRAMES_FIRST, FRAMES_LAST, POINTS = LAYOUTS = ("frames-first", "frames-last", "xyz")

_MOST_PARTS = 4  # As many planes as this may be parts of one frame, such as x, y, z and amplitude.
_MOST_ASPECT = 3.0
_SENSOR_ASPECTS = (1.0, 1.8)
_MOST_CHANGE = 0.25
_LEAST_CORRELATION = 0.9
_SAMPLED_SIDE = 48


def guess_layout(values: np.ndarray) -> str | None:
    """Return which of ``LAYOUTS`` a three-axis array has, or None if it could have several."""
    first, middle, last = values.shape
    sample = values[tuple(np.s_[:: max(size // _SAMPLED_SIDE, 1)] for size in values.shape)]
    sample = np.array(sample, np.float64)
    if (axis := point_axis(values.shape)) is not None and _are_points(np.moveaxis(sample, axis, 0)):
        return POINTS
    if last < min(first, middle):
        # Either a few frames stand last, or a long stack has upright frames.
        as_first, as_last = _is_picture(middle, last), _is_picture(first, middle)
        if as_first == as_last:
            return None
        axis = 0 if as_first else 2
    elif _SENSOR_ASPECTS[0] < middle / first <= _SENSOR_ASPECTS[1] and (
        _drift(sample, 2) < _drift(sample, 0) / 2
    ):
        return None  # The first two axes are a picture's, and least changes along the last.
    else:
        axis = 0
    if values.shape[axis] <= _MOST_PARTS and _largest_step(sample, axis) > _MOST_CHANGE:
        return None
    return FRAMES_LAST if axis else FRAMES_FIRST


def point_axis(shape: tuple[int, ...]) -> int | None:
    """Return the axis that could hold x, y, z and perhaps the amplitude."""
    return next((axis for axis in (2, 0) if shape[axis] in (3, 4)), None)


def _is_picture(rows: int, columns: int) -> bool:
    return max(rows, columns) <= _MOST_ASPECT * min(rows, columns)


def _are_points(planes: np.ndarray) -> bool:
    """Whether x/z and y/z of (part, row, column) planes run across the picture, as rays do."""
    known = np.isfinite(planes[:3]).all(axis=0) & (planes[2] > 0)
    if np.count_nonzero(known) < 9:
        return False
    rays = planes[:2, known] / planes[2, known]
    series = np.vstack([rays, *np.nonzero(known)[::-1]])
    if not (series.std(axis=1) > 1e-3).all():
        return False
    return bool((np.abs(np.corrcoef(series)[[0, 1], [2, 3]]) > _LEAST_CORRELATION).all())


def _drift(sample: np.ndarray, axis: int) -> float:
    """Return the mean relative change over half of an axis."""
    planes = np.moveaxis(sample, axis, 0)
    half = len(planes) // 2
    return float(_changes(planes[:half], planes[half : 2 * half]).mean())


def _largest_step(sample: np.ndarray, axis: int) -> float:
    """Return the largest typical relative change from one plane to the next."""
    pairs = pairwise(np.moveaxis(sample, axis, 0))
    return max((float(np.median(_changes(*pair))) for pair in pairs), default=0.0)


def _changes(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    known = np.isfinite(before) & np.isfinite(after) & (before != 0) & (after != 0)
    sizes = np.maximum(np.abs(before), np.abs(after))[known]
    return np.abs(after[known] / sizes - before[known] / sizes) if known.any() else np.zeros(1)

"""Ranges lie on a circle: past the wrap distance they start again from zero.

Throughout this package a wrap distance of zero stands for ranges that do not wrap.
"""

import cv2
import numpy as np

from stenope.model.errors import InputError
from stenope.tof.planes import blurred

_NEAR_ZERO = 0.015
_FLIP = 0.9
_LEAST_FLIPS = 3
# Counts of flips, and how much larger than the steps beside them they may be. A noisy wall at the
# wrap gives 2.3 to 2.8, and junk about 4, or by chance 3 where there is little of it.
_MOST_STEP_RATIO = ((50, 500), (2.6, 3.2))
_BESIDE_PX = (2, 3, 4, 5)
_PAST_THE_WRAP = 1.1
_SEAM_SIGMAS = 0.5
_TREND_SIGMA_PX = 4


def wrapped(difference: np.ndarray, wrap_m: float) -> np.ndarray:
    """Return differences of range the short way round."""
    if not wrap_m:
        return difference
    return difference - np.float32(wrap_m) * np.rint(difference / np.float32(wrap_m))


def on_circle(range_m: np.ndarray, wrap_m: float) -> np.ndarray:
    """Return ranges as a camera would give them: above zero, and up to the wrap distance."""
    past_m = wrapped(range_m, wrap_m)
    return np.where(past_m > 0, past_m, past_m + np.float32(wrap_m))


def without_trend(range_m: np.ndarray, wrap_m: float) -> np.ndarray:
    """Return (row, column) ranges less their local mean, which is taken on the circle."""
    if not wrap_m:
        return range_m - blurred(range_m, _TREND_SIGMA_PX)
    per_radian = np.float32(wrap_m / (2 * np.pi))
    x, y = np.cos(range_m / per_radian), np.sin(range_m / per_radian)
    mean_x, mean_y = blurred(x, _TREND_SIGMA_PX), blurred(y, _TREND_SIGMA_PX)
    return wrapped(cv2.phase(x * mean_x + y * mean_y, y * mean_x - x * mean_y) * per_radian, wrap_m)


def local_wrap(range_m: np.ndarray, wrap_m: float, reach_px: int) -> np.ndarray:
    """Return (row, column) float32: the wrap distance where both its ends are in reach, else zero.

    Elsewhere no difference needs to be wrapped, which spares a hot loop a third of its work.
    """
    if not wrap_m:
        return np.zeros(range_m.shape, np.float32)
    square = np.ones((2 * reach_px + 1,) * 2, np.uint8)
    low, high = (
        cv2.dilate(end.view(np.uint8), square)
        for end in (range_m < wrap_m / 4, range_m > 3 * wrap_m / 4)
    )
    return np.minimum(low, high) * np.float32(wrap_m)


def wrap_distance(ranges_m: np.ndarray, stated_m: float | None) -> float:
    """Return the stated wrap distance, else the one that a frame or a stack shows, else zero.

    No camera sees anything at a range of almost nothing, so such ranges right beside the largest
    ones, in space or in time, are one surface on both sides of the wrap. Junk near zero
    gives itself away: the steps from it to the farthest surface are far larger than that surface's.
    """
    least, most = float(np.nanmin(ranges_m)), float(np.nanmax(ranges_m))
    if stated_m:
        if (
            most > _PAST_THE_WRAP * stated_m
            and np.mean(ranges_m > _PAST_THE_WRAP * stated_m) > 0.01
        ):
            raise InputError(
                f"Ranges reach {most:.3g} m, past the wrap distance of {stated_m:g} m. "
                "Check the wrap distance and the unit."
            )
        return stated_m
    if least > _NEAR_ZERO * most:
        return 0.0
    wrap_m = most + least
    steps = [_steps_at_flips(ranges_m, axis, wrap_m) for axis in range(ranges_m.ndim)]
    across_m, beside_m = (np.concatenate(kind) for kind in zip(*steps, strict=True))
    if len(across_m) < _LEAST_FLIPS or not len(beside_m):
        return 0.0
    ratio = np.interp(len(across_m), *_MOST_STEP_RATIO)
    return wrap_m if np.median(across_m) <= ratio * np.median(beside_m) else 0.0


def _steps_at_flips(ranges_m: np.ndarray, axis: int, wrap_m: float) -> list[np.ndarray]:
    """Return the sizes of an axis's steps across a supposed wrap, and of the others close by."""
    steps_m = np.moveaxis(np.abs(np.diff(ranges_m, axis=axis)), axis, 0)
    flips = steps_m > _FLIP * wrap_m
    beside_m = np.concatenate(
        [steps_m[apart:][flips[:-apart]] for apart in _BESIDE_PX]
        + [steps_m[:-apart][flips[apart:]] for apart in _BESIDE_PX]
    )
    return [wrap_m - steps_m[flips], beside_m[beside_m <= _FLIP * wrap_m]]


def settled(range_m: np.ndarray, noise_m: np.ndarray, wrap_m: float) -> np.ndarray:
    """Return (row, column) estimates on the circle, with a clean seam at the wrap.

    The little noise that is left would still scatter a surface at the wrap over both ends of the
    scale. So an estimate that close to the wrap stops there, on the side of its surroundings.
    """
    if not wrap_m:
        return range_m
    past_m = wrapped(range_m, wrap_m)
    near = np.abs(past_m) < np.minimum(6 * noise_m, wrap_m / 4)
    side = cv2.GaussianBlur(np.where(near, past_m, np.float32(0)), (0, 0), 4)
    strays = (np.abs(past_m) < _SEAM_SIGMAS * noise_m) & (past_m * side < 0)
    past_m = np.where(strays, np.sign(side) * np.float32(1e-6 * wrap_m), past_m)
    return on_circle(past_m, wrap_m)

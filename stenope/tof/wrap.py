"""Ranges lie on a circle: past the wrap distance they start again from zero.

Throughout this package a wrap distance of zero stands for ranges that do not wrap.
"""

import cv2
import numpy as np

from stenope.model.errors import InputError

_NEAR_ZERO = 0.015
_FLIP = 0.9
_LEAST_FLIPS = 3
_PAST_THE_WRAP = 1.1
_SEAM_SIGMAS = 0.5


def wrapped(difference: np.ndarray, wrap_m: float) -> np.ndarray:
    """Return differences of range the short way round."""
    if not wrap_m:
        return difference
    return difference - np.float32(wrap_m) * np.rint(difference / np.float32(wrap_m))


def on_circle(range_m: np.ndarray, wrap_m: float) -> np.ndarray:
    """Return ranges as a camera would give them: above zero, and up to the wrap distance."""
    past_m = wrapped(range_m, wrap_m)
    return np.where(past_m > 0, past_m, past_m + np.float32(wrap_m))


def wrap_distance(ranges_m: np.ndarray, stated_m: float | None) -> float:
    """Return the stated wrap distance, else the one that a frame or a stack shows, else zero.

    No camera sees anything at a range of almost nothing, so such ranges right beside the largest
    ones, in space or in time, are one surface on both sides of the wrap.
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
    steps = (np.abs(np.diff(ranges_m, axis=axis)) for axis in range(ranges_m.ndim))
    flips = sum(np.count_nonzero(step > _FLIP * most) for step in steps)
    return most + least if flips >= _LEAST_FLIPS else 0.0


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

"""The estimate of the surface from which the default method learns its covariances."""

import cv2
import numpy as np

from stenope.jit.compiled import kernel, thread_map
from stenope.jit.simd import least, load8, splat8, store
from stenope.tof.noise import Measurement
from stenope.tof.planes import bell, blurred, in_tiles, window, wrapped_lanes
from stenope.tof.wrap import local_wrap, wrapped

_PLANE_RADIUS_PX = 7
_PLANE_WINDOW = window(_PLANE_RADIUS_PX, sigma_px=7)
_PLANE_ROWS = np.searchsorted(_PLANE_WINDOW[:, 1], range(-_PLANE_RADIUS_PX, _PLANE_RADIUS_PX + 2))
_PLANE_SIGMAS = 0.9
_LIKE_SIGNAL = 0.22
_SLOPE_PRIOR_PX2 = 0.5


def fit_planes(measured: Measurement, first_m: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """Return each pixel's range on a plane through the raw ranges of its own surface.

    The surface is those neighbours that are as bright, and that the first estimate puts on the
    pixel's tangent plane.
    """
    variance = measured.noise_m**2
    planes = (
        wrapped(measured.range_m - first_m, measured.wrap_m),
        measured.valid / variance,
        first_m,
        *thread_map(lambda axis: _slope(first_m, measured, axis), (1, 0)),
        variance * np.float32(_PLANE_SIGMAS**2 / 2),
        signal / np.float32(_LIKE_SIGNAL),
        local_wrap(first_m, measured.wrap_m, _PLANE_RADIUS_PX),
    )

    def fitted(tile: np.ndarray) -> np.ndarray:
        result = np.zeros_like(tile[:1])
        _fit_planes(tile, _PLANE_WINDOW, _PLANE_ROWS, result)
        return result

    return in_tiles(fitted, planes, _PLANE_RADIUS_PX, cv2.BORDER_CONSTANT)[0]


def _slope(range_m: np.ndarray, measured: Measurement, axis: int) -> np.ndarray:
    """Return the change per pixel along an axis, unmoved by steps."""
    steps = wrapped(np.diff(range_m, axis=axis), measured.wrap_m)
    steps = np.concatenate([steps.take([0], axis), steps, steps.take([-1], axis)], axis)
    slope = (steps[1:] + steps[:-1] if axis == 0 else steps[:, 1:] + steps[:, :-1]) / 2
    median, leeway = cv2.medianBlur(slope, 5), 0.3 * measured.noise_m
    return blurred(np.clip(slope, median - leeway, median + leeway), 0.7)


@kernel
def _fit_planes(
    planes: np.ndarray, taps: np.ndarray, starts: np.ndarray, fitted: np.ndarray
) -> None:
    """``planes`` holds residual, precision, first estimate, its slopes, tolerance, signal and wrap.

    ``starts`` are the first of the ``taps`` in each of their rows.
    """
    _, rows, columns = planes.shape
    size = rows * columns
    for y in range(_PLANE_RADIUS_PX, rows - _PLANE_RADIUS_PX):
        for x in range(_PLANE_RADIUS_PX, columns - _PLANE_RADIUS_PX, 8):
            here = y * columns + x
            first, tolerance = load8(planes, 2 * size + here), load8(planes, 5 * size + here)
            slope_x, slope_y = load8(planes, 3 * size + here), load8(planes, 4 * size + here)
            signal = load8(planes, 6 * size + here)
            wrap_m = -least(0 - load8(planes, 7 * size + here))
            per_wrap = np.float32(1 / wrap_m if wrap_m else 0)
            total = splat8(1e-12)
            sx = sy = sxx = sxy = syy = sr = srx = sry = splat8(0.0)
            for row in range(len(starts) - 1):
                dy, leftmost = taps[starts[row], 1], int(taps[starts[row], 0])
                level, there = first + slope_y * dy, here + int(dy) * columns + leftmost
                w = wx = wxx = wr = wrx = splat8(0.0)
                for tap in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                    dx = taps[tap, 0]
                    apart = load8(planes, 2 * size + there) - (level + slope_x * dx)
                    apart = wrapped_lanes(apart, wrap_m, per_wrap)
                    brighter = load8(planes, 6 * size + there) - signal
                    unlike = apart * apart / (tolerance + load8(planes, 5 * size + there))
                    weight = bell(unlike + brighter * brighter)
                    weight *= load8(planes, size + there) * taps[tap, 2]
                    residual, moment = apart + load8(planes, there), weight * dx
                    w, wx, wxx = w + weight, wx + moment, wxx + moment * dx
                    wr, wrx = wr + weight * residual, wrx + moment * residual
                    there += 1
                total, sx, sy = total + w, sx + wx, sy + w * dy
                sxx, sxy, syy = sxx + wxx, sxy + wx * dy, syy + w * (dy * dy)
                sr, srx, sry = sr + wr, srx + wrx, sry + wr * dy

            mean_x, mean_y, mean = sx / total, sy / total, sr / total
            xx = sxx / total - mean_x * mean_x + _SLOPE_PRIOR_PX2
            yy = syy / total - mean_y * mean_y + _SLOPE_PRIOR_PX2
            xy = sxy / total - mean_x * mean_y
            rx, ry = srx / total - mean * mean_x, sry / total - mean * mean_y
            rise = (yy * rx - xy * ry) * mean_x + (xx * ry - xy * rx) * mean_y
            store(fitted, here, first + mean - rise / (xx * yy - xy * xy))

"""Carry a pixel with a known disparity from one view into another, through both lenses."""

import math

import numpy as np

from stenope.jit.compiled import inlined, lean_kernel, subroutine
from stenope.model.geometry import FISHEYE_LENS, NO_LENS, Geometry

OUTSIDE_PX = -1e6
"""Where a point lands that the target cannot see: behind it, or past the fold of its lens."""

_UNDISTORT_ROUNDS = 12


@inlined
def _bend(lens: np.ndarray, x: float, y: float) -> tuple[float, float, float]:
    """Return the radial scale and the tangential shift at a normalised point."""
    r2 = x * x + y * y
    if lens[0] == FISHEYE_LENS:
        radius = math.sqrt(r2) + 1e-12
        angle = math.atan(radius)
        a2 = angle * angle
        series = 1 + a2 * (lens[5] + a2 * (lens[6] + a2 * (lens[7] + a2 * lens[8])))
        return angle * series / radius, 0.0, 0.0
    above = 1 + r2 * (lens[5] + r2 * (lens[6] + r2 * lens[9]))
    below = 1 + r2 * (lens[10] + r2 * (lens[11] + r2 * lens[12]))
    shift_x = 2 * lens[7] * x * y + lens[8] * (r2 + 2 * x * x)
    shift_y = 2 * lens[8] * x * y + lens[7] * (r2 + 2 * y * y)
    return above / below, shift_x, shift_y


@subroutine
def distort(lens: np.ndarray, x_px: float, y_px: float) -> tuple[float, float]:
    """Return where the lens puts an ideal pixel."""
    x, y = (x_px - lens[3]) / lens[1], (y_px - lens[4]) / lens[2]
    scale, shift_x, shift_y = _bend(lens, x, y)
    # Far outside the calibrated field the polynomial turns back into the picture.
    if scale <= 0 or 1.01 * _bend(lens, 1.01 * x, 1.01 * y)[0] <= scale:
        return OUTSIDE_PX, OUTSIDE_PX
    return (x * scale + shift_x) * lens[1] + lens[3], (y * scale + shift_y) * lens[2] + lens[4]


@subroutine
def undistort(lens: np.ndarray, x_px: float, y_px: float) -> tuple[float, float]:
    """Return the ideal pixel that the lens puts at a recorded one, if there is any."""
    seen_x, seen_y = (x_px - lens[3]) / lens[1], (y_px - lens[4]) / lens[2]
    x, y = seen_x, seen_y
    for _ in range(_UNDISTORT_ROUNDS):
        scale, shift_x, shift_y = _bend(lens, x, y)
        # Newton's step along the radius; plain iteration crawls on wide lenses.
        slope = (1.001 * _bend(lens, 1.001 * x, 1.001 * y)[0] - scale) / 0.001
        error_x, error_y = seen_x - shift_x - x * scale, seen_y - shift_y - y * scale
        slope = max(slope, 0.02)
        x, y = x + error_x / slope, y + error_y / slope
        error = abs(error_x) + abs(error_y)
        if error < 1e-7:
            break
    if not error < 1e-3:  # past the fold of the polynomial
        return OUTSIDE_PX, OUTSIDE_PX
    return x * lens[1] + lens[3], y * lens[2] + lens[4]


@inlined
def ideal_pixel(lens: np.ndarray, x_px: float, y_px: float) -> tuple[float, float]:
    """``undistort``, at no cost where there is no lens."""
    x, y = np.float64(x_px), np.float64(y_px)  # so that one copy of undistort serves all callers
    return (x, y) if lens[0] == NO_LENS else undistort(lens, x, y)


@inlined
def project_ideal(
    matrix: np.ndarray, lens: np.ndarray, x_px: float, y_px: float, disparity: float
) -> tuple[float, float, float]:
    """Return the target's recorded pixel and disparity for an ideal pixel of the source.

    ``matrix`` is ``Geometry.pixel_from_pixel(target, source)`` and ``lens`` the target's.
    """
    w = matrix[2, 0] * x_px + matrix[2, 1] * y_px + matrix[2, 2] + matrix[2, 3] * disparity
    if not w > 1e-9:
        return OUTSIDE_PX, OUTSIDE_PX, 0.0
    x = (matrix[0, 0] * x_px + matrix[0, 1] * y_px + matrix[0, 2] + matrix[0, 3] * disparity) / w
    y = (matrix[1, 0] * x_px + matrix[1, 1] * y_px + matrix[1, 2] + matrix[1, 3] * disparity) / w
    d = (matrix[3, 0] * x_px + matrix[3, 1] * y_px + matrix[3, 2] + matrix[3, 3] * disparity) / w
    if lens[0] != NO_LENS:
        x, y = distort(lens, x, y)
    return x, y, d


@lean_kernel
def _transfer(
    matrix: np.ndarray, source_lens: np.ndarray, target_lens: np.ndarray, points: np.ndarray
) -> None:
    for i in range(len(points)):
        x, y = ideal_pixel(source_lens, points[i, 0], points[i, 1])
        points[i, 0], points[i, 1], points[i, 2] = project_ideal(
            matrix, target_lens, x, y, points[i, 2]
        )


def transfer(
    geometry: Geometry, target: int, source: int, points: np.ndarray, *, to_ideal: bool = False
) -> np.ndarray:
    """Return the target's (..., 3) points (x, y, disparity) for those of the source.

    Pixels are as recorded, distortion included, but ``to_ideal`` leaves out the target's. What the
    target cannot see is at ``OUTSIDE_PX``.
    """
    moved = np.array(points, np.float64, order="C")
    matrix = geometry.pixel_from_pixel(target, source)
    target_lens = geometry.lenses[target] * (not to_ideal)
    _transfer(matrix, geometry.lenses[source], target_lens, moved.reshape(-1, 3))
    return moved

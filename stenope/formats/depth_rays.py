"""The ray of each pixel of a depth frame, from a camera file or from the frame's own points."""

from functools import lru_cache

import cv2
import numpy as np

from stenope.model.camera import Camera
from stenope.model.errors import InputError

_LENS_DEGREE = 5
_FITTED_POINTS = 30_000
# How far the principal point may lie from the middle, as a share of the frame's side.
_MOST_OFF_CENTRE = 0.4
_ANGLES = np.linspace(0, np.pi, 8192)
_WIDEST_Z_ANGLE = np.radians(89)


@lru_cache(maxsize=1)
def camera_rays(camera: Camera, shape: tuple[int, int], radial: bool) -> np.ndarray:
    """Return float32 (row, column, 3) rays: of unit length if ``radial``, else with a z of one.

    The lens is scaled to frames that were binned or resized since the calibration.
    """
    try:
        camera = camera.resized(shape[::-1])
    except ValueError as error:
        raise InputError(f"The frame is {error}. Give intrinsics for this size.") from None
    rows, columns = np.indices(shape)
    pixels = np.dstack([columns, rows, np.ones(shape)])
    rays = pixels @ np.linalg.inv(camera.intrinsics).T
    if camera.fisheye:
        rays = _through_fisheye(rays[..., :2], camera.distortion, radial)
    elif np.any(camera.distortion):
        rays[..., :2] = _undistorted(rays[..., :2], camera.distortion)
    scale = np.linalg.norm(rays, axis=2, keepdims=True) if radial else rays[..., 2:]
    return (rays / scale).astype(np.float32)


def fitted_rays(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Return float32 (row, column, 3) rays with a z of one, from a frame's points.

    A smooth lens is fitted to them, so that holes and rounded near points get true rays too.
    """
    chebyshev = np.polynomial.chebyshev
    down, across = (chebyshev.chebvander(np.linspace(-1, 1, n), _LENS_DEGREE) for n in z.shape)
    known = np.nonzero(np.isfinite(x + y + z) & (z > 0))
    rows, columns = (index[:: len(index) // _FITTED_POINTS + 1] for index in known)
    terms = down[rows, :, None] * across[columns, None] * z[rows, columns, None, None]
    sideways = np.column_stack([x[rows, columns], y[rows, columns]])
    side = _LENS_DEGREE + 1
    lens = np.linalg.lstsq(terms.reshape(-1, side**2), sideways, rcond=None)[0]
    planes = [down @ one.reshape(side, side) @ across.T for one in lens.T]
    return np.dstack([*planes, np.ones(z.shape)]).astype(np.float32)


def check_centre(camera: Camera, shape: tuple[int, ...]) -> None:
    """Refuse a camera of no stated size that was plainly calibrated at another than this shape."""
    height, width = shape
    centre_px = camera.intrinsics[:2, 2]
    if not camera.size_px and np.abs(centre_px / (width, height) - 0.5).max() > _MOST_OFF_CENTRE:
        raise InputError(
            "The intrinsics state no picture size, and put the centre at ({:.0f}, {:.0f}) in "
            "frames of {}×{} pixels. Add the size that was calibrated to the camera file, as "
            "image_width and image_height or as size_px.".format(*centre_px, width, height)
        )


def _undistorted(seen: np.ndarray, distortion: np.ndarray) -> np.ndarray:
    # OpenCV 5 folded undistortPointsIter into undistortPoints.
    undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
    until = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-7)
    points = seen.reshape(-1, 1, 2).copy()
    ideal = undistort(points, np.eye(3), distortion, R=np.eye(3), P=np.eye(3), criteria=until)
    return ideal.reshape(seen.shape)


def _through_fisheye(seen: np.ndarray, distortion: np.ndarray, radial: bool) -> np.ndarray:
    """Return unit rays. OpenCV's own function stops at 90° from the axis; a lens need not."""
    radii = _ANGLES * np.polynomial.polynomial.polyval(_ANGLES**2, [1, *distortion])
    before_fold = np.logical_and.accumulate(np.diff(radii, prepend=-1) > 0)
    radius = np.linalg.norm(seen, axis=2, keepdims=True)
    angle = np.interp(radius, radii[before_fold], _ANGLES[before_fold])
    angle = angle if radial else np.minimum(angle, _WIDEST_Z_ANGLE)
    return np.dstack([seen * np.sin(angle) / np.maximum(radius, 1e-12), np.cos(angle)])

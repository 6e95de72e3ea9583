"""A calibrated camera at a place."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, eq=False)
class Camera:
    """Intrinsics, lens and pose, in OpenCV's conventions; pixel (0, 0) is the first one's centre.

    Attributes:
        intrinsics: (3, 3) matrix K, in pixels.
        cam_from_world: (4, 4) rigid transform, in the camera file's length unit.
        distortion: up to (k1, k2, p1, p2, k3, k4, k5, k6), or (k1, k2, k3, k4) for a fisheye.
        fisheye: whether the lens follows OpenCV's equidistant model.
        size_px: (width, height) that it was calibrated at, where known.
    """

    intrinsics: np.ndarray
    cam_from_world: np.ndarray = field(default_factory=lambda: np.eye(4))
    distortion: np.ndarray = field(default_factory=lambda: np.zeros(5))
    fisheye: bool = False
    size_px: tuple[int, int] | None = None

    @property
    def centre_world(self) -> np.ndarray:
        """(3,) position of the pinhole."""
        return -self.cam_from_world[:3, :3].T @ self.cam_from_world[:3, 3]

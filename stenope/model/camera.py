"""A calibrated camera at a place."""

from dataclasses import dataclass, field, replace

import numpy as np

from stenope.model.errors import InputError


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

    def __post_init__(self) -> None:
        for name, shape in (("intrinsics", (3, 3)), ("cam_from_world", (4, 4))):
            if (found := np.shape(getattr(self, name))) != shape:
                raise InputError(f"A camera's {name} must have the shape {shape}, not {found}.")
            object.__setattr__(self, name, np.asarray(getattr(self, name), np.float64))
        # OpenCV returns the terms as a row or a column, and takes only some lengths.
        terms, most = np.asarray(self.distortion, np.float64).ravel(), 4 if self.fisheye else 8
        if terms[most:].any():
            raise InputError(f"This lens has at most {most} distortion terms, not {len(terms)}.")
        length = 4 if self.fisheye else 5 if len(terms) <= 5 else 8
        object.__setattr__(self, "distortion", np.pad(terms, (0, 8))[:length])
        if self.size_px is not None and np.shape(self.size_px) != (2,):
            raise InputError(f"A camera's size_px is (width, height), not {self.size_px}.")

    @property
    def centre_world(self) -> np.ndarray:
        """(3,) position of the pinhole."""
        return -self.cam_from_world[:3, :3].T @ self.cam_from_world[:3, 3]

    def resized(self, size_px: tuple[int, int]) -> "Camera":
        """Return the camera for pictures that were scaled or binned to (width, height).

        A camera of unknown size is taken to have this one. Raises ``ValueError`` for another
        shape, which means a crop or a turn.
        """
        width, height = size_px
        old_width, old_height = self.size_px or size_px
        scale_x, scale_y = width / old_width, height / old_height
        # Each side of a resized picture was rounded to whole pixels; a pixel less alone is a crop.
        uniform = abs(scale_x - scale_y) < 1 / old_width + 1 / old_height
        if not uniform or (scale_x == 1) != (scale_y == 1):
            raise ValueError(
                f"{width}×{height} pixels, but was calibrated at {old_width}×{old_height}, "
                "which is another shape"
            )
        return replace(self.scaled(scale_x, scale_y), size_px=(width, height))

    def scaled(self, scale_x: float, scale_y: float) -> "Camera":
        """Return the camera with its pixel grid scaled about the picture's corner, and no size."""
        grid = camera_matrix(scale_x, scale_y, (scale_x - 1) / 2, (scale_y - 1) / 2)
        return replace(self, intrinsics=grid @ self.intrinsics, size_px=None)


def camera_matrix(fx: float, fy: float, cx: float, cy: float) -> np.ndarray:
    """Return the (3, 3) intrinsics K, from the focal lengths and the principal point in pixels."""
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], np.float64)

"""How pixels correspond between views: one description for grids and calibrated cameras."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stenope.model.camera import Camera

LENS_SIZE = 13
"""A lens is (kind, fx, fy, cx, cy, k1, k2, p1, p2, k3, k4, k5, k6); a fisheye has k1..k4 first."""
NO_LENS, RADIAL_LENS, FISHEYE_LENS = 0, 1, 2


@dataclass(frozen=True, eq=False)
class Geometry:
    """Each view's projective map from a shared space to (x, y, 1, disparity), up to scale.

    (x, y) is the pixel that a lens without distortion would give. With calibrated cameras the map
    is ``[[K R, K t], [0, 0, 0, 1]]`` and disparity is 1/z. In a grid it is affine, and disparity
    is the pixels that a point moves left per step to the next column.

    Attributes:
        pixel_from_world: (view, 4, 4) float64.
        disparity_range: (view, 2) least and greatest disparity that each view may hold.
        lenses: (view, LENS_SIZE) float64; zeros where there is no distortion.
        calibrated: whether disparity is 1/z.
    """

    pixel_from_world: np.ndarray
    disparity_range: np.ndarray
    lenses: np.ndarray
    calibrated: bool

    @classmethod
    def single(cls) -> "Geometry":
        """The geometry of one view alone."""
        return cls(np.eye(4)[None], np.zeros((1, 2)), np.zeros((1, LENS_SIZE)), calibrated=False)

    def pixel_from_pixel(self, target: int, source: int) -> np.ndarray:
        """(4, 4) map from the source view's (x, y, 1, disparity) to the target's, up to scale."""
        return self.pixel_from_world[target] @ np.linalg.inv(self.pixel_from_world[source])

    def select(self, views: Sequence[int]) -> "Geometry":
        """The geometry of some of the views, in the order given."""
        chosen = list(views)
        return replace(
            self,
            pixel_from_world=self.pixel_from_world[chosen],
            disparity_range=self.disparity_range[chosen],
            lenses=self.lenses[chosen],
        )

    def cropped(self, origins_px: np.ndarray) -> "Geometry":
        """The geometry of crops whose first pixels are at the (view, 2) points (x, y)."""
        return self._in_other_pixels(1.0, -np.asarray(origins_px, np.float64))

    def reduced(self, factor: float) -> "Geometry":
        """The geometry of views averaged over squares of ``factor`` pixels; disparity is kept."""
        return self._in_other_pixels(1 / factor, np.full((len(self.lenses), 2), 0.5 / factor - 0.5))

    def depth(self, disparity: np.ndarray) -> np.ndarray:
        """A map of disparities as users get it: z with cameras, and unchanged in a grid."""
        if not self.calibrated:
            return disparity
        return 1 / np.where(disparity > 0, disparity, np.float32(np.nan))

    def _in_other_pixels(self, scale: float, offsets_px: np.ndarray) -> "Geometry":
        new_from_old = np.tile(np.diag([scale, scale, 1.0, 1.0]), (len(self.lenses), 1, 1))
        new_from_old[:, :2, 2] = offsets_px
        lenses = self.lenses.copy()
        lenses[:, 1:5] *= scale
        lenses[:, 3:5] += offsets_px
        return replace(self, pixel_from_world=new_from_old @ self.pixel_from_world, lenses=lenses)


def packed_lens(camera: Camera, intrinsics: np.ndarray) -> np.ndarray:
    """Return a camera's (LENS_SIZE,) lens, for pictures with these 3×3 intrinsics."""
    lens = np.zeros(LENS_SIZE)
    if camera.fisheye or np.any(camera.distortion):
        lens[0] = FISHEYE_LENS if camera.fisheye else RADIAL_LENS
        lens[1:5] = intrinsics[[0, 1, 0, 1], [0, 1, 2, 2]]
        lens[5 : 5 + np.size(camera.distortion)] = np.ravel(camera.distortion)
    return lens


def distances_between(points: np.ndarray) -> np.ndarray:
    """Return the (point, point) distances between (point, axis) points."""
    return np.linalg.norm(points[:, None] - points, axis=2)

"""Rendered views with known correspondences, and how far a geometry is from them."""

from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np

from stenope.denoise.survey.geometry import find_geometry
from stenope.imaging.transfer import transfer
from stenope.model.views import View
from stenope.simulation.cameras import pinhole
from stenope.simulation.render import render
from stenope.simulation.scene import as_texture, card, placement
from stenope.simulation.still_life import still_life

SIZE_PX = (256, 192)
FOCAL_PX = 320.0
SCENE_CENTRE_M = (0, 0, 1.5)
WHITE = 9.0
"""White in deviations of the noise: the brightness of RGB with noise of 50 on 0..255."""


@cache
def scene():
    return still_life()


def with_speck(depth_m):
    """The scene, with a patterned card 16 pixels across in front of it."""
    squares = np.random.default_rng(1).uniform(0, 1, (5, 5, 1)) ** 2
    texture = as_texture(np.kron(squares, np.ones((12, 12, 3))))
    side_m = 16 * depth_m / FOCAL_PX
    return [*scene(), card(texture, (side_m, side_m), placement((0.02, -0.03, depth_m)))]


@dataclass
class Shot:
    """``tracks_px`` is (point, view, 2), NaN if unseen; ``depths_m`` is z in view ``source``."""

    views: list
    pictures: list
    tracks_px: np.ndarray
    depths_m: np.ndarray
    source: int

    def greys(self, white=WHITE, seed=0):
        rng = np.random.default_rng(seed)
        return [np.float32(white * p + rng.standard_normal(p.shape)) for p in self.pictures]

    def survey(self, white=WHITE):
        return find_geometry(self.views, self.greys(white))

    def told(self, cameras):
        views = [replace(v, camera=c) for v, c in zip(self.views, cameras, strict=True)]
        return replace(self, views=views)

    def placed(self, positions):
        pairs = zip(self.views, positions, strict=True)
        return replace(self, views=[replace(v, camera=None, grid_position=p) for v, p in pairs])

    def showing(self, view, picture):
        """The shot with another picture in one view, which then has no true tracks."""
        tracks_px = self.tracks_px.copy()
        tracks_px[:, view] = np.nan
        pictures = [picture if i == view else p for i, p in enumerate(self.pictures)]
        return replace(self, pictures=pictures, tracks_px=tracks_px)

    def fit(self, geometry):
        """Return each view's RMS distance in pixels from the true tracks, and their disparities."""
        seen = np.isfinite(self.tracks_px[..., 0])
        middle = np.full((len(seen), 1), geometry.disparity_range[self.source].mean())
        points = np.hstack([self.tracks_px[:, self.source], middle])

        def misses(at):
            found = [transfer(geometry, v, self.source, at)[:, :2] for v in range(seen.shape[1])]
            gaps = np.nan_to_num(self.tracks_px - np.stack(found, axis=1))
            return np.clip(gaps, -1e3, 1e3).reshape(len(at), -1)

        steps = np.diag([1e-3, 1e-3, 1e-5 * (abs(middle[0, 0]) or 1)])
        for _ in range(5):
            now = misses(points)
            slopes = np.stack([now - misses(points + step) for step in steps], axis=-1)
            points += (np.linalg.pinv(slopes) @ now[..., None])[..., 0] @ steps
        squares = (misses(points) ** 2).reshape(*seen.shape, 2).sum(axis=-1)
        return np.sqrt(squares.sum(axis=0) / np.maximum(seen.sum(axis=0), 1)), points[:, 2]

    def error_px(self, geometry):
        return float(np.sqrt(np.mean(self.fit(geometry)[0] ** 2)))

    def assert_range_holds(self, geometry, disparities):
        """The bare rim of the table, which has nothing to match, may lie just outside."""
        low, high = geometry.disparity_range[self.source]
        assert np.mean((low <= disparities) & (disparities <= high)) > 0.9
        assert low <= np.quantile(disparities, 0.02)
        assert high >= np.quantile(disparities, 0.95) - 0.1 * np.ptp(disparities)


def shoot(cameras, surfaces=None):
    """Render the cameras, and follow points of the middle one into the others with OpenCV."""
    renderings = [render(surfaces or scene(), camera) for camera in cameras]
    source = len(cameras) // 2
    rows, columns = np.nonzero(np.isfinite(renderings[source].depth_m))
    chosen = np.random.default_rng(0).choice(len(rows), 300)
    depths_m = renderings[source].depth_m[rows[chosen], columns[chosen]].astype(float)
    pixels_px = np.column_stack([columns[chosen], rows[chosen]]).astype(float)
    world_m = _unproject(cameras[source], pixels_px, depths_m)
    tracks_px = np.stack([_project(camera, world_m) for camera in cameras], axis=1)
    kept = np.isfinite(tracks_px[:, source, 0])
    pictures = [each.image.mean(axis=2) ** 0.5 for each in renderings]
    views = [View(f"v{i}", p[..., None], camera=cameras[i]) for i, p in enumerate(pictures)]
    return Shot(views, pictures, tracks_px[kept], depths_m[kept], source)


def _unproject(camera, pixels_px, depths_m):
    lens = cv2.fisheye if camera.fisheye else cv2
    rays = lens.undistortPoints(pixels_px[:, None], camera.intrinsics, camera.distortion)
    in_camera_m = np.column_stack([rays.reshape(-1, 2) * depths_m[:, None], depths_m])
    return in_camera_m @ camera.cam_from_world[:3, :3] + camera.centre_world


def _project(camera, world_m):
    in_camera_m = (world_m - camera.centre_world) @ camera.cam_from_world[:3, :3].T
    lens, zero = cv2.fisheye if camera.fisheye else cv2, np.zeros(3)
    found = lens.projectPoints(
        in_camera_m[:, None], zero, zero, camera.intrinsics, camera.distortion
    )
    pixels_px = found[0].reshape(-1, 2)
    inside = ((pixels_px >= 0) & (pixels_px < camera.size_px)).all(axis=1) & (in_camera_m[:, 2] > 0)
    return np.where(inside[:, None], pixels_px, np.nan)


def grid_positions(rows, columns):
    return [(row, column) for row in range(rows) for column in range(columns)]


def grid_cameras(positions, column_m=(0.02, 0), row_m=(0, 0.02), size_px=SIZE_PX):
    centres_m = (positions - np.mean(positions, axis=0)) @ np.array([row_m, column_m], float)
    return [pinhole(size_px, (*centre_m, 0)) for centre_m in centres_m]


def shoot_grid(positions, surfaces=None, **layout):
    return shoot(grid_cameras(positions, **layout), surfaces).placed(positions)

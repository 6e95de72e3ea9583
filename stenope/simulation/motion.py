"""Moving objects and a moving rig, and the true flow between two views of them.

Time is counted in instants, one for each trigger, so a take is the same however fast it runs.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Protocol

import cv2
import numpy as np

from stenope.model.camera import Camera
from stenope.simulation import paint
from stenope.simulation.render import RAYS_ACROSS, camera_rays, trace
from stenope.simulation.scene import Scene, Surface, Vector, ball, card, placement
from stenope.simulation.still_life import DISTANCE_M, still_life

_ORBIT_M = 0.17


@dataclass(frozen=True)
class Motion:
    """What changes from one instant to the next.

    Attributes:
        objects_mm: how far a ball and a printed card travel. They circle before the still life in
            opposite directions, turning as they go. With 0 they are not there.
        rig_mm: how far the rig travels along x (right), y (down) and z (ahead).
        rig_deg: how far it turns about those axes.
    """

    objects_mm: float = 0.0
    rig_mm: Vector = (0.0, 0.0, 0.0)
    rig_deg: Vector = (0.0, 0.0, 0.0)

    def scene(self, instant: int, seed: int = 0, distance_m: float = DISTANCE_M) -> Scene:
        """Return the still life with the moving objects, the same surfaces at every instant."""
        if not self.objects_mm:
            return still_life(seed, distance_m)
        scale = distance_m / DISTANCE_M
        angle_deg = np.degrees(instant * self.objects_mm / 1000 / (scale * _ORBIT_M))
        movers = []
        for surface, sense, z_m in zip(_movers(seed), (1, -1), (0.95, 1.08), strict=True):
            hub = placement((0, -0.04, z_m), (0, 0, sense * angle_deg))
            on_orbit = hub @ placement((-sense * _ORBIT_M, 0, 0))
            movers.append(surface.moved(np.diag([scale, scale, scale, 1]) @ on_orbit))
        return (*still_life(seed, distance_m), *movers)

    def camera(self, camera: Camera, instant: int) -> Camera:
        """Return a camera of a rig whose middle began at the world's origin."""
        world_from_rig = placement(
            np.multiply(self.rig_mm, instant / 1000), np.multiply(self.rig_deg, instant)
        )
        return replace(camera, cam_from_world=camera.cam_from_world @ np.linalg.inv(world_from_rig))


@lru_cache(maxsize=2)
def _movers(seed: int) -> tuple[Surface, Surface]:
    rng = np.random.default_rng([seed, 1])
    # They are not lit, since their shadows would be painted on; this dims them to match.
    cloth, poster = (
        picture // 5 * 4 for picture in (paint.patchwork(rng, 4, 4, 56), paint.poster(rng))
    )
    return (
        ball(paint.texture(cloth), (0.06, 0.06, 0.06), np.eye(4)),
        card(paint.texture(poster), (0.15, 0.2), np.eye(4)),
    )


class Viewpoint(Protocol):
    """A camera, and the scene as it stood when the camera exposed."""

    @property
    def scene(self) -> Scene: ...

    @property
    def camera(self) -> Camera: ...


def true_flow(view: Viewpoint, other: Viewpoint) -> tuple[np.ndarray, np.ndarray]:
    """Return where each pixel's point lies in a view of another instant, camera, or both.

    Returns:
        The (row, column, 2) float32 shift in (x, y) pixels from ``view`` to ``other``, NaN where
        nothing is seen, and whether the point is visible there, as (row, column) booleans.
    """
    rays, nearness, surfaces = _surfaces_seen(view)
    points = np.dstack([rays, np.ones_like(nearness), nearness]).astype(np.float64)
    for index, (before, after) in enumerate(zip(view.scene, other.scene, strict=True)):
        local_from_cam = np.linalg.inv(view.camera.cam_from_world @ before.world_from_local)
        other_from_cam = other.camera.cam_from_world @ after.world_from_local @ local_from_cam
        points[surfaces == index] = points[surfaces == index] @ other_from_cam.T
    project = cv2.fisheye.projectPoints if other.camera.fisheye else cv2.projectPoints
    fixed = (np.zeros(3), np.zeros(3), other.camera.intrinsics, other.camera.distortion)
    # Row by row, since OpenCV also returns every point's derivatives.
    pixels = np.array([project(row[:, None, :3].copy(), *fixed)[0][:, 0] for row in points], "f4")
    there = _surfaces_seen(other)[2].astype(np.float32)
    met = cv2.remap(there, pixels, None, cv2.INTER_NEAREST, borderValue=-1)
    seen = (nearness > 0) & (points[..., 2] > 0)
    shift_px = pixels - np.moveaxis(np.indices(nearness.shape, np.float32)[::-1], 0, -1)
    return np.where(seen[..., None], shift_px, np.float32(np.nan)), seen & (met == surfaces)


def _surfaces_seen(view: Viewpoint) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each pixel's central ray, and 1 / z and the index of the surface that it meets."""
    rays = camera_rays(view.camera)
    central = (slice(RAYS_ACROSS // 2, None, RAYS_ACROSS),) * 2
    each = np.array([trace([one], view.camera, rays)[1][central].copy() for one in view.scene])
    return rays[central], each.max(axis=0), np.where(each.any(axis=0), each.argmax(axis=0), -1)

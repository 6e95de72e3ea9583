"""Paint light and soft shadows onto a scene's textures, once, so that rendering needs neither."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from stenope.model.camera import Camera
from stenope.simulation.cameras import pinhole
from stenope.simulation.render import camera_rays, trace
from stenope.simulation.scene import Scene, Surface, Vector

_SHADOW_MAP_PX = 400
_SHADED_EVERY_M = 0.008
# Points are lifted off their surface by about a pixel of the shadow map, or it would shade them.
_LIFT_M = 0.008


@dataclass(frozen=True)
class Lamp:
    """A point light aimed at the origin, with its RGB strength on a surface that faces it."""

    position_m: Vector
    strength: Vector


def lit(scene: Scene, lamps: Sequence[Lamp], ambient: Vector) -> list[Surface]:
    """Return the scene under the lamps, and an RGB light that reaches everywhere."""
    shadows = [_shadow_map(scene, lamp) for lamp in lamps]
    result = []
    for surface in scene:
        points_m, normals = _sample(surface)
        light: np.ndarray = np.ones((*points_m.shape[:2], 4), np.float32)
        light[..., :3] = ambient
        for lamp, (camera, nearness) in zip(lamps, shadows, strict=True):
            towards = np.array(lamp.position_m, np.float32) - points_m
            squared_m = np.einsum("...i,...i", towards, towards)
            facing = np.maximum(np.einsum("...i,...i", towards, normals), 0) / np.sqrt(squared_m)
            falloff = np.dot(lamp.position_m, lamp.position_m) / squared_m
            reached = _reached(points_m + _LIFT_M * normals, camera, nearness)
            light[..., :3] += (facing * falloff * reached)[..., None] * lamp.strength
        light = cv2.resize(cv2.GaussianBlur(light, (0, 0), 0.9), surface.texture.shape[1::-1])
        texture = cv2.multiply(surface.texture, light, dtype=cv2.CV_16U)
        result.append(replace(surface, texture=texture))
    return result


def _shadow_map(scene: Scene, lamp: Lamp) -> tuple[Camera, np.ndarray]:
    size_px = (_SHADOW_MAP_PX, _SHADOW_MAP_PX)
    camera = pinhole(size_px, lamp.position_m, (0, 0, 0), focal_px=1.2 * _SHADOW_MAP_PX)
    return camera, trace(scene, camera, camera_rays(camera, across=1))[1]


def _sample(surface: Surface) -> tuple[np.ndarray, np.ndarray]:
    """Return (row, column, 3) points across a surface's front, and the unit normals there."""
    axes, centre_m = surface.world_from_local[:3, :3], surface.world_from_local[:3, 3]
    counts = np.maximum(2 * np.linalg.norm(axes[:, :2], axis=0) // _SHADED_EVERY_M, 24)
    x, y = np.meshgrid(*((np.arange(n) + 0.5) * 2 / n - 1 for n in counts))
    if surface.is_ball:
        local = np.dstack([x, y, -np.sqrt(np.maximum(1 - x * x - y * y, 0))])
        normals = local @ np.linalg.inv(axes)
        normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
    else:
        local = np.dstack([x, y, np.zeros_like(x)])
        normals = np.broadcast_to(-axes[:, 2] / np.linalg.norm(axes[:, 2]), local.shape)
    return (local @ axes.T + centre_m).astype(np.float32), normals.astype(np.float32)


def _reached(points_m: np.ndarray, camera: Camera, nearness: np.ndarray) -> np.ndarray:
    """Return whether nothing stands between each point and the lamp of a shadow map."""
    projected = cv2.transform(points_m, camera.intrinsics @ camera.cam_from_world[:3])
    z = np.maximum(projected[..., 2], 1e-3)
    blocker = cv2.remap(nearness, projected[..., :2] / z[..., None], None, cv2.INTER_NEAREST)
    return blocker * (z - _LIFT_M) < 1

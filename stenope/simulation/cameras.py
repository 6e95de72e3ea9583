"""Cameras for rendered scenes. The world is in metres, with y down and the scene along +z."""

from dataclasses import replace

import numpy as np

from stenope.model.camera import Camera
from stenope.simulation.scene import Vector, placement

FOCAL_WIDTHS = 1.25
"""The default focal length, in widths of the picture: a field of view of 44°."""


def pinhole(
    size_px: tuple[int, int],
    centre_m: Vector = (0, 0, 0),
    look_at_m: Vector | None = None,
    focal_px: float | None = None,
    distortion: Vector | None = None,
) -> Camera:
    """Return an upright camera of (width, height) that looks at a point, or else along +z."""
    width, height = size_px
    focal = focal_px or FOCAL_WIDTHS * width
    intrinsics = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
    world_from_cam = placement(centre_m)
    if look_at_m is not None:
        x, y, z = np.subtract(look_at_m, centre_m)
        pitch, yaw = np.degrees([-np.arctan2(y, np.hypot(x, z)), np.arctan2(x, z)])
        world_from_cam = placement(centre_m, (pitch, yaw, 0))
    lens = np.zeros(5) if distortion is None else np.array(distortion, np.float64)
    return Camera(intrinsics, np.linalg.inv(world_from_cam), lens, size_px=(width, height))


def mounted(
    camera: Camera, rng: np.random.Generator, rotation_deg: float, shift_m: float
) -> Camera:
    """Return the camera on an imperfect mount, given the deviations about and along each axis."""
    error = placement(rng.normal(0, shift_m, 3), rng.normal(0, rotation_deg, 3))
    return replace(camera, cam_from_world=error @ camera.cam_from_world)

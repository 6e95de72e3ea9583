"""Render a scene through any camera: several rays a pixel, a depth buffer, filtered textures."""

import math
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from stenope.model.camera import Camera
from stenope.simulation.scene import FULL_SCALE, Scene, Surface

RAYS_ACROSS = 3
"""Rays along each side of a pixel. Odd, so that one of them passes through its centre."""

_LENS_BLUR_PX = 0.3
# A lens bends so smoothly that rays are solved this far apart, and interpolated to 0.003 px.
_SOLVED_EVERY_PX = 4
_CUBE_CORNERS = np.array([(*corner, 1.0) for corner in product((-1.0, 1.0), repeat=3)])


@dataclass(frozen=True, eq=False)
class Rendering:
    """A noise-free picture.

    Attributes:
        image: (row, column, 3) float32, linear, from 0 to 1.
        depth_m: (row, column) float32, z at each pixel's centre; NaN where nothing is seen.
    """

    image: np.ndarray
    depth_m: np.ndarray


def render(scene: Scene, camera: Camera) -> Rendering:
    """Return what a camera, which must know its ``size_px``, sees of a scene."""
    colours, nearness = trace(scene, camera, camera_rays(camera))
    image = gather_rays(colours)[..., :3] * np.float32(1 / FULL_SCALE)
    central = nearness[RAYS_ACROSS // 2 :: RAYS_ACROSS, RAYS_ACROSS // 2 :: RAYS_ACROSS]
    return Rendering(image, 1 / np.where(central > 0, central, np.float32(np.nan)))


def gather_rays(values: np.ndarray) -> np.ndarray:
    """Return each pixel's mean of the values of its rays, after the lens's slight blur."""
    blurred = cv2.GaussianBlur(values, (5, 5), _LENS_BLUR_PX * RAYS_ACROSS)
    size = (values.shape[1] // RAYS_ACROSS, values.shape[0] // RAYS_ACROSS)
    return cv2.resize(blurred, size, interpolation=cv2.INTER_AREA)


def camera_rays(camera: Camera, across: int = RAYS_ACROSS) -> np.ndarray:
    """Return (row * across, column * across, 2) float32: x / z and y / z of every ray."""
    if camera.size_px is None:
        raise ValueError("A camera needs its size_px to be rendered.")
    width, height = camera.size_px
    step = _SOLVED_EVERY_PX
    xs, ys = ((np.arange(-1, n // step + 2) + 0.5) * step - 0.5 for n in (width, height))
    pixels = np.stack(np.meshgrid(xs, ys), axis=-1)
    solved = _undistorted(camera, pixels.reshape(-1, 1, 2)).reshape(pixels.shape)
    zoom = step * across
    rays = cv2.resize(solved.astype(np.float32), None, fx=zoom, fy=zoom)
    return rays[zoom : zoom + height * across, zoom : zoom + width * across]


def _undistorted(camera: Camera, pixels: np.ndarray) -> np.ndarray:
    matrix, lens = camera.intrinsics, camera.distortion
    if camera.fisheye:
        return cv2.fisheye.undistortPoints(pixels, matrix, lens)
    # OpenCV 5 folded undistortPointsIter into undistortPoints.
    undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
    until = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-4)
    return undistort(pixels, matrix, lens, R=np.eye(3), P=np.eye(3), criteria=until)


def trace(scene: Scene, camera: Camera, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (..., 4) uint16 texel that each ray meets first, and 1 / z there (0 for none)."""
    colours = np.zeros((*rays.shape[:2], 4), np.uint16)
    nearness = np.zeros(rays.shape[:2], np.float32)
    spans = _ray_spans(rays)
    ray_pitch = float(np.ptp(rays[len(rays) // 2, :, 0])) / max(rays.shape[1] - 1, 1)
    for surface in scene:
        cam_from_local = camera.cam_from_world @ surface.world_from_local
        window = _window(cam_from_local, surface.is_ball, spans)
        if window is None:
            continue
        texture = _fitting_level(surface, cam_from_local, ray_pitch)
        meet = _meet_ball if surface.is_ball else _meet_card
        texel_from_local = _texel_from_local(texture)
        texels, near = meet(np.linalg.inv(cam_from_local), texel_from_local, rays[window])
        height, width = texture.shape[:2]
        inside = cv2.inRange(texels, (-0.5, -0.5), (width - 0.5, height - 0.5))
        painted = cv2.remap(texture, texels, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        seen = (inside > 0) & (near > nearness[window]) & (painted[..., 3] > FULL_SCALE // 2)
        np.copyto(nearness[window], near, where=seen)
        np.copyto(
            colours.view(np.uint64)[window][..., 0], painted.view(np.uint64)[..., 0], "no", seen
        )
    return colours, nearness


def _ray_spans(rays: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the least and greatest x / z of each column, and y / z of each row."""
    # Lines of rays bend gently, so a few dozen rays along each find its extremes.
    xs = rays[np.linspace(0, rays.shape[0] - 1, 33).astype(int), :, 0]
    ys = rays[:, np.linspace(0, rays.shape[1] - 1, 33).astype(int), 1]
    return [(xs.min(axis=0), xs.max(axis=0)), (ys.min(axis=1), ys.max(axis=1))]


def _window(
    cam_from_local: np.ndarray, is_ball: bool, spans: list[tuple[np.ndarray, np.ndarray]]
) -> tuple[slice, slice] | None:
    """Return the rows and columns of the rays that may meet a surface, if any may."""
    corners = (_CUBE_CORNERS * (1, 1, is_ball, 1)) @ cam_from_local[:3].T
    if corners[:, 2].max() <= 0:
        return None
    if corners[:, 2].min() <= 0:
        return slice(None), slice(None)
    bounds = []
    for seen, (least, greatest) in zip((corners[:, :2] / corners[:, 2:]).T, spans, strict=True):
        lines = np.flatnonzero((greatest >= seen.min()) & (least <= seen.max()))
        if not len(lines):
            return None
        bounds.append(slice(max(lines[0] - 1, 0), lines[-1] + 2))
    return bounds[1], bounds[0]


def _fitting_level(surface: Surface, cam_from_local: np.ndarray, ray_pitch: float) -> np.ndarray:
    """Return the level of the texture whose texels lie about as far apart as the rays."""
    texel_m = 2 * np.linalg.norm(cam_from_local[:3, 0]) / surface.texture.shape[1]
    rays_apart_m = ray_pitch * np.linalg.norm(cam_from_local[:3, 3])
    level = round(math.log2(max(rays_apart_m / texel_m, 1)))
    return surface.pyramid[min(level, len(surface.pyramid) - 1)]


def _texel_from_local(texture: np.ndarray) -> np.ndarray:
    height, width = texture.shape[:2]
    return np.array([[width / 2, 0, (width - 1) / 2], [0, height / 2, (height - 1) / 2], [0, 0, 1]])


def _meet_card(
    local_from_cam: np.ndarray, texel_from_local: np.ndarray, rays: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the texel coordinates, and 1 / z, at which rays meet the local plane z = 0."""
    turn, eye = local_from_cam[:3, :3], local_from_cam[:3, 3]
    if abs(eye[2]) < 1e-9:
        return np.zeros_like(rays), np.zeros(rays.shape[:2], np.float32)
    nearness_from_ray = -turn[2] / eye[2]
    local_from_ray = np.vstack([turn[:2] + np.outer(eye[:2], nearness_from_ray), nearness_from_ray])
    texels = cv2.perspectiveTransform(rays, texel_from_local @ local_from_ray)
    per_x, per_y, ahead = nearness_from_ray.astype(np.float32)
    return texels, rays[..., 0] * per_x + rays[..., 1] * per_y + ahead


def _meet_ball(
    local_from_cam: np.ndarray, texel_from_local: np.ndarray, rays: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the texel coordinates, and 1 / z, at which rays meet the local unit sphere."""
    turn, eye = local_from_cam[:3, :3], local_from_cam[:3, 3]
    along = rays @ turn[:, :2].T + turn[:, 2]
    square, towards = np.einsum("...i,...i", along, along), along @ eye
    reach = towards**2 - square * (eye @ eye - 1)
    z = (-towards - np.sqrt(np.maximum(reach, 0))) / square
    local = eye[:2] + z[..., None] * along[..., :2]
    texels = local @ texel_from_local[:2, :2] + texel_from_local[:2, 2]
    return texels.astype(np.float32), np.where(reach > 0, 1 / z, 0).astype(np.float32)

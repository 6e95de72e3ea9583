"""Planted scenes whose every view can be computed exactly."""

import cv2
import numpy as np

from stenope.denoise.refined import refine_views
from stenope.denoise.stabilised import StabilisedView
from stenope.model.geometry import LENS_SIZE, Geometry


def texture(x, y, seed, channels=3):
    """Waves of many directions and lengths, with a deviation of 2.5, at any points."""
    rng = np.random.default_rng(seed)
    frequencies = rng.normal(0, 0.55, (2, 150))
    phases = x[..., None] * frequencies[0] + y[..., None] * frequencies[1] + rng.uniform(0, 7, 150)
    colours = rng.normal(0, 1, (150, 1)) + rng.normal(0, 0.4, (150, channels))
    return np.cos(phases.astype(np.float32)) @ (colours * 2.5 / np.sqrt(87)).astype(np.float32)


def grid_geometry(rows, columns, disparity_range):
    maps = np.tile(np.eye(4), (rows * columns, 1, 1))
    row, column = np.divmod(np.arange(rows * columns), columns)
    maps[:, 0, 3], maps[:, 1, 3] = (columns - 1) / 2 - column, (rows - 1) / 2 - row
    ranges = np.tile(np.array(disparity_range, float), (len(maps), 1))
    return Geometry(maps, ranges, np.zeros((len(maps), LENS_SIZE)), calibrated=False)


def card_before_wall(geometry, size=(80, 64), card=2.6, wall=-0.7, channels=3):
    """Return each view's clean picture and disparity."""
    x, y = np.meshgrid(np.arange(size[0]), np.arange(size[1]))
    pictures, disparities = [], []
    for step_x, step_y in geometry.pixel_from_world[:, :2, 3]:
        u, v = x - step_x * card, y - step_y * card
        on_card = (abs(u - size[0] / 2) < size[0] / 5) & (abs(v - size[1] / 2) < size[1] / 5)
        behind = texture(x - step_x * wall, y - step_y * wall, 1, channels)
        pictures.append(np.where(on_card[..., None], texture(u, v, 2, channels) + 4, behind))
        disparities.append(np.where(on_card, card, wall))
    return pictures, disparities


def rolled_cameras_at_a_slanted_wall(rolls_deg, k1, size=96):
    """Return the geometry and clean pictures of distorting cameras in a row, each turned."""
    intrinsics = np.array([[120, 0, size / 2], [0, 120, size / 2], [0, 0, 1.0]])
    pixels = np.stack(np.meshgrid(np.arange(size), np.arange(size)), -1).reshape(-1, 1, 2)
    rays = cv2.undistortPoints(pixels.astype(float), intrinsics, np.array([k1, 0, 0, 0]))
    rays = np.dstack([rays.reshape(size, size, 2), np.ones((size, size))])
    normal = np.array([0.3, 0, 1.0])
    maps, pictures = [], []
    for index, roll in enumerate(rolls_deg):
        rotation = cv2.Rodrigues(np.array([0, 0, np.radians(roll)]))[0]
        centre = np.array([0.03 * (index - len(rolls_deg) // 2), 0, 0])
        maps.append(np.eye(4))
        maps[-1][:3] = intrinsics @ np.c_[rotation, -rotation @ centre]
        directions = rays @ rotation
        points = centre + directions * ((1 - centre @ normal) / (directions @ normal))[..., None]
        pictures.append(texture(110 * points[..., 0], 110 * points[..., 1], 3))
    lens = [1, 120, 120, size / 2, size / 2, k1, *[0] * 7]
    count = len(maps)
    ranges = np.tile([0.7, 1.3], (count, 1))
    return Geometry(np.array(maps), ranges, np.tile(lens, (count, 1)).astype(float), True), pictures


def noisy(pictures, seed=0):
    rng = np.random.default_rng(seed)
    return [(p + rng.standard_normal(p.shape)).astype(np.float32) for p in pictures]


def denoise(pictures, geometry, **options):
    return refine_views([StabilisedView(image) for image in noisy(pictures)], geometry, **options)


def gain_db(estimates, pictures):
    """How far the error lies under the noise's variance of 1."""
    errors = [np.mean((e.image - p) ** 2) for e, p in zip(estimates, pictures, strict=True)]
    return -10 * np.log10(np.mean(errors))

"""A textured wall, seen from a grid, with whole-pixel parallax."""

import cv2
import numpy as np

from stenope.denoise.thesis.stack import MARGIN_PX
from stenope.model.geometry import LENS_SIZE, Geometry
from stenope.model.noise import NoiseModel
from stenope.model.views import View


def texture(rows, columns, channels=3, seed=0):
    white = np.random.default_rng(seed).standard_normal((rows, columns, channels))
    blurred = np.atleast_3d(cv2.GaussianBlur(white, (0, 0), 2))
    return (120 + 80 * np.tanh(blurred / blurred.std())).astype(np.float32)


def grid_geometry(rows, columns, disparity_range):
    positions = np.array(list(np.ndindex(rows, columns)))
    matrices = np.tile(np.eye(4), (len(positions), 1, 1))
    matrices[:, :2, 3] = -positions[:, ::-1]
    ranges = np.tile(np.array(disparity_range, float), (len(positions), 1))
    return Geometry(matrices, ranges, np.zeros((len(positions), LENS_SIZE)), False)


def wall(rows=3, columns=3, shape=(40, 48), disparity=2, channels=3):
    """The clean views."""
    height, width = shape
    whole = texture(height + rows * disparity, width + columns * disparity, channels)
    corners = disparity * np.array(list(np.ndindex(rows, columns)))
    return [whole[y : y + height, x : x + width] for y, x in corners]


def noisy(clean, noise=None, seed=1):
    """Views of the images, with one noise model or one each."""
    rng = np.random.default_rng(seed)
    noises = noise if isinstance(noise, list) else [noise or NoiseModel(400.0)] * len(clean)
    views = []
    for index, (image, model) in enumerate(zip(clean, noises, strict=True)):
        drawn = image + np.sqrt(model.variance(image)) * rng.standard_normal(image.shape)
        views.append(View(f"view{index}", drawn.astype(np.float32), model))
    return views


def places(stack, corners):
    """(..., 3) view, row and column of flat indices into a stack."""
    view, row, column = np.unravel_index(corners, stack.weights.shape)
    return np.stack([view, row - MARGIN_PX, column - MARGIN_PX], axis=-1)


def error(results, clean):
    """The root mean square over all views."""
    pairs = zip(results, clean, strict=True)
    return np.sqrt(np.mean([np.mean((result.image - image) ** 2) for result, image in pairs]))

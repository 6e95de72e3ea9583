"""A small rendered rig, and ways to spoil it."""

from functools import cache

import numpy as np

from stenope.model.views import View
from stenope.simulation.rigs import render_grid


@cache
def clean_stack(rows=2, columns=3, size_px=(160, 120)):
    """(view, row, column, 3) from 0 to about 230, read-only."""
    stack = 230 * np.stack([view.image for view in render_grid(rows, columns, size_px)])
    stack.flags.writeable = False
    return stack


def as_views(images, noise=None, columns=3, **fields):
    return [
        View(f"v{index}", image, noise, grid_position=divmod(index, columns), **fields)
        for index, image in enumerate(images)
    ]


def noisy(clean, tau=0.0, kappa=0.0, seed=0):
    rng = np.random.default_rng(seed)
    shot = kappa * rng.poisson(clean / kappa) if kappa else clean
    return (shot + tau * rng.standard_normal(np.shape(clean))).astype(np.float32)


def clipped(images, white=255, dtype=np.uint8):
    return np.clip(np.rint(images), 0, white).astype(dtype)


def mosaic(image, pattern):
    samples = np.empty(image.shape[:2], image.dtype)
    for (row, column), colour in zip(np.ndindex(2, 2), pattern, strict=True):
        samples[row::2, column::2] = image[row::2, column::2, "RGB".index(colour)]
    return samples


def images_of(results):
    return np.stack([result.image for result in results])


def error_db(images, truth):
    """Mean squared error in dB: lower is better."""
    return 10 * np.log10(np.mean(np.square(images - truth, dtype=float)))

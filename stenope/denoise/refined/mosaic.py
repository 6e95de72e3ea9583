"""Two ways to make RGB of a Bayer mosaic, each linear in its samples and so with known noise."""

from functools import cache

import cv2
import numpy as np

from stenope.denoise.refined.patches import dct_basis
from stenope.denoise.refined.placing import PATCH
from stenope.denoise.stabilised import OPPONENT

SPREAD_VARIANCE = np.array([4.0, 2.0, 4.0], np.float32)
"""The mean variance that ``spread`` gives red, green and blue: one over each colour's density."""

_CHROMA_TAPS = np.array([1, 4, 6, 4, 1], np.float32) / 16


def _colour_masks(shape: tuple[int, ...], pattern: str) -> np.ndarray:
    """(row, column, 3) float32: 1 where the sensor measures each colour."""
    cell = np.array([[colour == wanted for wanted in "RGB"] for colour in pattern], np.float32)
    repeats = (shape[0] // 2 + 1, shape[1] // 2 + 1, 1)
    return np.tile(cell.reshape(2, 2, 3), repeats)[: shape[0], : shape[1]]


def demosaic(mosaic: np.ndarray, pattern: str) -> np.ndarray:
    """(row, column, 3) RGB: smooth colours, with every sample's detail added as brightness."""
    masks = _colour_masks(mosaic.shape, pattern)
    planes = mosaic[..., None] * masks * SPREAD_VARIANCE
    smooth = cv2.sepFilter2D(planes, -1, _CHROMA_TAPS, _CHROMA_TAPS)
    return smooth + (mosaic - np.einsum("yxc,yxc->yx", smooth, masks))[..., None]


@cache
def demosaic_spectrum() -> np.ndarray:
    """(channel, 8, 8) the DCT spectrum, in opponent colours, of white noise once demosaiced."""
    blocks = 32
    noise = np.random.default_rng(0).standard_normal(((PATCH + 1) * blocks,) * 2, np.float32)
    image = demosaic(noise, "RGGB") @ OPPONENT.T
    # Patches nine pixels apart meet the pattern in every phase.
    patches = image.reshape(blocks, PATCH + 1, blocks, PATCH + 1, 3)[:, :PATCH, :, :PATCH]
    basis = dct_basis(np.arange(PATCH))
    coefficients = np.einsum("aybxc,yu,xv->cuvab", patches, basis, basis, optimize=True)
    return (coefficients**2).mean(axis=(3, 4))


def spread(mosaic: np.ndarray, pattern: str, guess: np.ndarray) -> np.ndarray:
    """(row, column, 3) RGB: a guess, moved by each sample's difference over its colour's density.

    Averaged over views that meet the pattern at different phases, the guess cancels, and only
    measured values remain.
    """
    gains = _colour_masks(mosaic.shape, pattern) * SPREAD_VARIANCE
    return guess + (mosaic[..., None] - guess) * gains

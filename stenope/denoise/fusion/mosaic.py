"""Between a Bayer mosaic's samples and an RGB guess at the picture that they came from."""

import cv2
import numpy as np

from stenope.imaging.bayer import to_mosaic

SPREAD_VARIANCE = np.array([4.0, 2.0, 4.0], np.float32)
"""The mean variance that ``spread`` gives red, green and blue: one over each colour's density."""

_MISFIT_BLUR_PX = 3.0
_CHANCE_MISFIT = 1.3  # in variances; noise alone seldom reaches it over so many samples


def colour_masks(shape: tuple[int, ...], pattern: str) -> np.ndarray:
    """(row, column, 3) float32: 1 where the sensor measures each colour."""
    cell = np.array([[colour == wanted for wanted in "RGB"] for colour in pattern], np.float32)
    repeats = (shape[0] // 2 + 1, shape[1] // 2 + 1, 1)
    return np.tile(cell.reshape(2, 2, 3), repeats)[: shape[0], : shape[1]]


def spread(mosaic: np.ndarray, pattern: str, guess: np.ndarray) -> np.ndarray:
    """(row, column, 3) RGB: a guess, moved by each sample's difference over its colour's density.

    Averaged over views that meet the pattern at different phases, the guess cancels, and only
    measured values remain.
    """
    gains = colour_masks(mosaic.shape, pattern) * SPREAD_VARIANCE
    return guess + (mosaic[..., None] - guess) * gains


def with_own_detail(
    mosaic: np.ndarray, pattern: str, guess: np.ndarray, precision: float | np.ndarray
) -> np.ndarray:
    """(row, column, 3) RGB: a guess, plus the brightness that it lacks by more than noise explains.

    Other views know a pixel's colour better than its own mosaic does, but not its finest detail.
    """
    lack = mosaic - to_mosaic(guess, pattern)
    energy = cv2.GaussianBlur(lack * lack * precision, (0, 0), _MISFIT_BLUR_PX)
    excess = np.maximum(energy - _CHANCE_MISFIT, 0) * np.greater(precision, 0)
    return guess + (lack * excess / (1 + excess))[..., None]

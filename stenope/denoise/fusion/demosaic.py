"""A first RGB picture from one stabilised mosaic, and how far to trust it.

Green follows the edges, after Pekkucuksen and Altunbasak (2010). Red and blue follow green, by
the residual interpolation of Kiku, Monno, Tanaka and Okutomi (2013). Both turn linear where there
is only noise, whose spectrum is therefore known.
"""

from functools import cache

import cv2
import numpy as np

from stenope.denoise.fusion.mosaic import SPREAD_VARIANCE, colour_masks
from stenope.denoise.fusion.placing import PATCH
from stenope.imaging.bayer import to_mosaic
from stenope.imaging.blocks import cut_blocks, spread_corners, transformed
from stenope.imaging.noise_spectrum import octave_powers
from stenope.model.noise import OPPONENT, NoiseSpectrum


def _taps(*weights: float) -> np.ndarray:
    return np.array(weights, np.float32) / np.abs(weights).sum(dtype=np.float32)


_SAME, _SLOPE, _BOX = _taps(1), _taps(-1, 0, 1), _taps(1, 1, 1, 1, 1)
_OWN_OVER_OTHER = 2 * _taps(1, -2, 2, -2, 1)  # a pixel's colour less the other one of its line
_BEHIND, _NEAR_BEHIND = _taps(1, 1, 1, 1, 1, 0, 0, 0, 0), _taps(1, 8, 35, 56, 0, 0, 0)
# In these the even taps weigh as much as the odd ones, so they serve every phase of the pattern.
_BILINEAR, _CHROMA, _WINDOW = _taps(1, 2, 1), _taps(1, 4, 6, 4, 1), _taps(1, 3, 5, 7, 8, 7, 5, 3, 1)

_NOISE_SLOPE = 0.35  # keeps noise from choosing a direction
_PLAIN_VARIANCE = 10.0  # of green; under it, red and blue take its detail unscaled
_ALIASING_BLUR_PX = 3.0
_ALIASING_PER_DISCORD = 1.5
_NOISE_MARGIN = 1.2
_LEAST_PRECISION = 1e-6
_NOISE_BLOCKS = 32


def demosaic(
    mosaic: np.ndarray, pattern: str, precision: float | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (row, column, 3) RGB, and the (row, column) variance of its aliasing.

    Aliasing is judged by how far this picture and a linear interpolation part, beyond their noise.
    """
    image = _along_edges(mosaic, pattern)
    discord = cv2.GaussianBlur(_discord(mosaic, pattern, image), (0, 0), _ALIASING_BLUR_PX)
    of_noise = _NOISE_MARGIN * _noise_discord() / np.maximum(precision, _LEAST_PRECISION)
    return image, _ALIASING_PER_DISCORD * np.maximum(discord - of_noise, 0, dtype=np.float32)


@cache
def demosaic_spectrum() -> NoiseSpectrum:
    """The spectrum of white noise once it is demosaiced."""
    image = _demosaiced_noise()[1] @ OPPONENT.T
    tables = [
        np.square(transformed(cut_blocks(image, spread_corners(image.shape, 1000, n), n))).mean(0)
        * 4**n
        for n in range(2)
    ]
    return NoiseSpectrum(
        OPPONENT, tables[0], np.pad(octave_powers(tables), [(0, 0), (0, 2)], "edge")
    )


@cache
def _demosaiced_noise() -> tuple[np.ndarray, np.ndarray]:
    side = (PATCH + 1) * _NOISE_BLOCKS
    noise = np.random.default_rng(0).standard_normal((side, side), np.float32)
    return noise, _along_edges(noise, "RGGB")


@cache
def _noise_discord() -> float:
    noise, image = _demosaiced_noise()
    return float(_discord(noise, "RGGB", image).mean())


def _filtered(image: np.ndarray, along_x: np.ndarray, along_y: np.ndarray) -> np.ndarray:
    return cv2.sepFilter2D(image, -1, along_x, along_y)


def _discord(mosaic: np.ndarray, pattern: str, image: np.ndarray) -> np.ndarray:
    """(row, column) the mean square by which a picture differs from the linear interpolation."""
    planes = mosaic[..., None] * colour_masks(mosaic.shape, pattern) * SPREAD_VARIANCE
    smooth = _filtered(planes, _CHROMA, _CHROMA)
    difference = smooth + (mosaic - to_mosaic(smooth, pattern))[..., None] - image
    return np.einsum("yxc,yxc->yx", difference, difference) / 3


def _along_edges(mosaic: np.ndarray, pattern: str) -> np.ndarray:
    is_red, is_green, is_blue = cv2.split(colour_masks(mosaic.shape, pattern))
    green = mosaic + (1 - is_green) * _green_over_other(mosaic, 2 * is_green - 1)
    red, blue = (_guided(mosaic, is_known, green) for is_known in (is_red, is_blue))
    return cv2.merge([red, green, blue])


def _green_over_other(mosaic: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Green less red or blue, from those of a pixel's four sides where that changes least."""
    sums, weights = np.zeros((2, *mosaic.shape), np.float32)
    for turn in (1, -1):  # along x, then along y
        difference = signs * _filtered(mosaic, *(_OWN_OVER_OTHER, _SAME)[::turn])
        change = np.abs(_filtered(difference, *(_SLOPE, _SAME)[::turn]))
        for side in (1, -1):
            weight = 1 / (_filtered(change, *(_BEHIND[::side], _BOX)[::turn]) + _NOISE_SLOPE) ** 2
            sums += weight * _filtered(difference, *(_NEAR_BEHIND[::side], _SAME)[::turn])
            weights += weight
    return sums / weights


def _guided(mosaic: np.ndarray, is_known: np.ndarray, green: np.ndarray) -> np.ndarray:
    """Red or blue: green's detail, scaled as the known samples scale it, and what they add."""

    def mean(values: np.ndarray, taps: np.ndarray = _WINDOW) -> np.ndarray:
        return 4 * _filtered(values * is_known, taps, taps)

    level, detail = mean(mosaic), green - mean(green)
    covariance, variance = mean(detail * (mosaic - level)), mean(detail * detail)
    guess = level + detail * (covariance + _PLAIN_VARIANCE) / (variance + _PLAIN_VARIANCE)
    return guess + mean(mosaic - guess, _BILINEAR)

"""How close a result is to its reference."""

import math

import cv2
import numpy as np

from stenope.model.errors import InputError

_SSIM_WINDOW_PX = 11
_SSIM_SIGMA_PX = 1.5


def rmse(result: np.ndarray, reference: np.ndarray) -> float:
    """Return the root of the mean squared difference."""
    result, reference = _paired(result, reference)
    return math.sqrt(np.mean(np.square(np.subtract(result, reference, dtype=np.float64))))


def psnr(result: np.ndarray, reference: np.ndarray, peak: float) -> float:
    """Return the peak signal-to-noise ratio in dB over all samples; infinity for equal arrays."""
    _check_peak(peak)
    error = rmse(result, reference)
    return 20 * (math.log10(peak) - math.log10(error)) if error else math.inf


def ssim(result: np.ndarray, reference: np.ndarray, peak: float) -> float:
    """Return the structural similarity of (row, column[, channel]) images, channels averaged.

    As Wang, Bovik, Sheikh and Simoncelli (2004) define it: an 11×11 Gaussian window of 1.5 pixels,
    wherever the window fits. NaN for an image smaller than the window.
    """
    _check_peak(peak)
    result, reference = _paired(result, reference)
    if result.ndim not in (2, 3):
        raise InputError(f"SSIM needs (row, column[, channel]) images, not {result.shape}.")
    if min(result.shape[:2]) < _SSIM_WINDOW_PX:
        return math.nan
    first, second = np.atleast_3d(result, reference)
    channels = range(first.shape[2])
    return float(np.mean([_plane_ssim(first[..., c], second[..., c], peak) for c in channels]))


def _paired(result: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return both with one shape. A grey image may have a channel axis or not."""
    result, reference = np.asarray(result), np.asarray(reference)
    shorter, longer = sorted((result.shape, reference.shape), key=len)
    if longer not in (shorter, (*shorter, 1)) or not result.size:
        raise InputError(
            f"The result has the shape {result.shape}, and the reference {reference.shape}. "
            "Give two arrays of one shape that are not empty."
        )
    return result.reshape(longer), reference.reshape(longer)


def _check_peak(peak: float) -> None:
    if not (np.ndim(peak) == 0 and 0 < peak < math.inf):
        raise InputError(f"The peak is {peak}. Give the full scale, as one number above 0.")


def _plane_ssim(first: np.ndarray, second: np.ndarray, peak: float) -> float:
    def local_mean(plane: np.ndarray) -> np.ndarray:
        rim = _SSIM_WINDOW_PX // 2
        window = (_SSIM_WINDOW_PX, _SSIM_WINDOW_PX)
        return cv2.GaussianBlur(plane, window, _SSIM_SIGMA_PX)[rim:-rim, rim:-rim]

    x, y = first.astype(np.float64) / peak, second.astype(np.float64) / peak
    mean_x, mean_y = local_mean(x), local_mean(y)
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    covariance, variances = local_mean(x * y) - product, local_mean(x * x + y * y) - squares
    c1, c2 = 0.01**2, 0.03**2
    return float(
        np.mean((2 * product + c1) * (2 * covariance + c2) / (squares + c1) / (variances + c2))
    )

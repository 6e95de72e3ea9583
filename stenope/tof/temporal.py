"""Average a frame with its neighbours in time, wherever nothing moved."""

import dataclasses
from collections.abc import Iterable

import cv2
import numpy as np

from stenope.tof.noise import Measurement
from stenope.tof.wrap import on_circle, wrapped

_PIXEL_SIGMAS = 4.0
_CHANGE_SIGMAS = 3.5
_WINDOWS_PX = (3, 9)


def changed(difference: np.ndarray, sigmas: float, allowance: float = 0.0) -> np.ndarray:
    """Return where a (row, column) difference of unit noise leans one way over some window.

    NaN counts as no difference. ``allowance`` is a lean that is let pass however wide it is.
    """
    bounded = np.clip(np.nan_to_num(difference), -_PIXEL_SIGMAS, _PIXEL_SIGMAS)
    leaning = [
        np.abs(cv2.blur(bounded, (size, size), borderType=cv2.BORDER_CONSTANT))
        > allowance + sigmas / size
        for size in _WINDOWS_PX
    ]
    return np.logical_or.reduce(leaning)


def merge_still(
    measured: Measurement,
    neighbours: Iterable[tuple[np.ndarray, np.ndarray | None]],
) -> Measurement:
    """Return the mean with the (range, amplitude) of other frames, and the noise left in it."""
    counts = np.ones_like(measured.range_m)
    change_m = np.zeros_like(measured.range_m)
    signal_change = np.zeros_like(measured.signal)
    for range_m, other in neighbours:
        apart_m = wrapped(range_m - measured.range_m, measured.wrap_m)
        brighter = measured.signal_of(other, range_m) - measured.signal
        apart = apart_m / (2**0.5 * measured.noise_m)
        moved = changed(apart, _CHANGE_SIGMAS)
        # The emitter's flicker moves the whole amplitude a little, and is no motion.
        moved |= changed(brighter / (2**0.5 * measured.signal_noise), _CHANGE_SIGMAS, allowance=1)
        moved = cv2.dilate(moved.view(np.uint8), np.ones((3, 3))).view(bool)
        still = measured.valid & ~moved & (np.abs(apart) < _PIXEL_SIGMAS)
        counts += still
        change_m += np.where(still, apart_m, 0)
        signal_change += np.where(still, np.nan_to_num(brighter), 0)
    return dataclasses.replace(
        measured,
        range_m=on_circle(measured.range_m + change_m / counts, measured.wrap_m),
        signal=measured.signal + signal_change / counts,
        noise_m=measured.noise_m / np.sqrt(counts),
        signal_noise=measured.signal_noise / np.sqrt(counts),
    )

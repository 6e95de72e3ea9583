"""Noise that a camera's own filter has smoothed: one frame hides it, and a series shows it."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from stenope.imaging.robust import MEDIAN_SIZE
from stenope.tof.planes import filled_from_nearest, typical
from stenope.tof.wrap import wrapped

_MOST_FRAMES = 20
_LEAST_PIXELS = 400
_MOST_PIXELS = 10_000
_LEAST_FACTOR = 1.3
# Frame-to-frame variance over the whole variance: one for noise, and at most half for a slide.
_LEAST_FRESHNESS = 0.8
# Pixels this far apart must differ by this share of what independent ones would.
_APART_PX, _LEAST_UNSHARED = 6, 0.68
_SHAKE_REACH_PX = 16
_SHAKE_PAIRS = 6
_LEAST_SHIFTED_MISFIT = 0.65


def hidden_noise(
    pictures: Sequence[np.ndarray] | np.ndarray, noise: np.ndarray, wrap_m: float = 0.0
) -> float:
    """Return the factor by which a series is noisier than (row, column) ``noise``, or else 1.

    Unlike motion, noise is fresh in every frame, is there on level ground too, is shared over only
    a few pixels, and is no shifted copy of the frame before. Holes are NaN.
    """
    stack = np.array([one for one in pictures[:_MOST_FRAMES] if np.isfinite(one).any()], np.float32)
    if len(stack) < 3 or min(stack.shape[1:]) <= _APART_PX:
        return 1.0
    count = np.isfinite(stack).sum(axis=0)
    if np.count_nonzero(known := count >= 3) < _LEAST_PIXELS:
        return 1.0
    largest = np.fmax.reduce(stack)
    total = sum(np.nan_to_num(wrapped(picture - largest, wrap_m)) for picture in stack)
    mean = filled_from_nearest(largest + total / count.clip(1).astype(np.float32), known)
    slopes = cv2.morphologyEx(mean, cv2.MORPH_GRADIENT, np.ones((3, 3)))
    rows, columns = (index[:: len(index) // _MOST_PIXELS + 1] for index in np.nonzero(known))
    level = slopes[rows, columns] <= np.quantile(slopes[rows, columns], 0.25)

    def changes_at(down: int, right: int) -> np.ndarray:
        """(frame, pixel) departures from the mean in units of the noise, less each frame's own."""
        at = (rows + down) % len(mean), (columns + right) % mean.shape[1]
        changes = wrapped(stack[:, at[0], at[1]] - mean[at], wrap_m)
        offsets = [[typical(one[np.isfinite(one)])] for one in changes]
        return (changes - offsets) / noise[at]

    changes = changes_at(0, 0)
    steps = np.diff(changes, axis=0)
    factor = min(_deviation(steps), _deviation(steps[:, level])) / 2**0.5
    if factor < _LEAST_FACTOR:
        return 1.0
    freshness = steps**2 / (2 * np.nanvar(changes, axis=0, ddof=1) + 1e-12)
    others = (np.diff(changes_at(*way), axis=0) for way in ((_APART_PX, 0), (0, _APART_PX)))
    unshared = max(_deviation(steps - other) for other in others) / (2**0.5 * _deviation(steps))
    if np.nanmean(freshness) < _LEAST_FRESHNESS or unshared < _LEAST_UNSHARED:
        return 1.0
    filled = (filled_from_nearest(one, np.isfinite(one)) for one in stack[: _SHAKE_PAIRS + 1])
    return 1.0 if any(_is_shifted(*pair) for pair in pairwise(filled)) else factor


def _deviation(values: np.ndarray) -> float:
    return typical(np.abs(values[np.isfinite(values)])) / MEDIAN_SIZE


def _is_shifted(before: np.ndarray, after: np.ndarray) -> bool:
    """Return whether some shift by whole pixels explains much of what two pictures differ by."""
    reach = min(_SHAKE_REACH_PX, min(before.shape) // 5)
    inner, level = np.s_[reach:-reach, reach:-reach], before.mean()
    misfits = cv2.matchTemplate(before - level, after[inner] - level, cv2.TM_SQDIFF)
    top, left = np.unravel_index(misfits.argmin(), misfits.shape)
    best = before[top:, left:][: len(before) - 2 * reach, : before.shape[1] - 2 * reach]
    shifted, in_place = (typical(np.abs(after[inner] - one)) for one in (best, before[inner]))
    return shifted < _LEAST_SHIFTED_MISFIT * in_place

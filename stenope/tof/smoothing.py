"""Noise that a camera's own filter has smoothed: one frame hides it, and a series shows it."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from stenope.tof.detail import MEDIAN
from stenope.tof.planes import filled_from_nearest, typical
from stenope.tof.wrap import wrapped

_MOST_FRAMES = 20
_LEAST_PIXELS = 400
_MOST_PIXELS = 10_000
_LEAST_FACTOR = 1.3
# Frame-to-frame variance over the whole variance: one for noise, and at most half for a slide.
_LEAST_FRESHNESS = 0.8
_SHAKE_REACH_PX = 16
_SHAKE_PAIRS = 6
_LEAST_SHIFTED_MISFIT = 0.65


def hidden_noise(
    pictures: Sequence[np.ndarray] | np.ndarray, noise: np.ndarray, wrap_m: float = 0.0
) -> float:
    """Return the factor by which a series is noisier than (row, column) ``noise``, or else 1.

    Unlike motion, noise is fresh in every frame, is there on level ground too, and is no shifted
    copy of the frame before. Holes are NaN.
    """
    if len(pictures) < 3:
        return 1.0
    stack = np.asarray(pictures[:_MOST_FRAMES], np.float32)
    known = np.isfinite(stack).all(axis=0)
    if np.count_nonzero(known) < _LEAST_PIXELS:
        return 1.0
    offset = sum(wrapped(picture - stack[0], wrap_m) for picture in stack) / len(stack)
    mean = filled_from_nearest(stack[0] + offset, known)
    slopes = cv2.morphologyEx(mean, cv2.MORPH_GRADIENT, np.ones((3, 3)))
    level = np.nonzero(known & (slopes <= np.quantile(slopes[known], 0.25)))
    rows, columns = (index[:: len(index) // _MOST_PIXELS + 1] for index in level)

    changes = wrapped(stack[:, rows, columns] - mean[rows, columns], wrap_m)
    changes = (changes - np.median(changes, axis=1, keepdims=True)) / noise[rows, columns]
    steps = np.diff(changes, axis=0)
    freshness = np.mean(np.mean(steps**2, axis=0) / (2 * changes.var(axis=0, ddof=1) + 1e-12))
    factor = typical(np.abs(steps)) / (2**0.5 * MEDIAN)
    if factor < _LEAST_FACTOR or freshness < _LEAST_FRESHNESS:
        return 1.0
    filled = (filled_from_nearest(picture, known) for picture in stack[: _SHAKE_PAIRS + 1])
    return 1.0 if any(_is_shifted(*pair) for pair in pairwise(filled)) else factor


def _is_shifted(before: np.ndarray, after: np.ndarray) -> bool:
    """Return whether some shift by whole pixels explains much of what two pictures differ by."""
    reach = max(min(_SHAKE_REACH_PX, min(before.shape) // 5), 1)
    inner, level = np.s_[reach:-reach, reach:-reach], before.mean()
    misfits = cv2.matchTemplate(before - level, after[inner] - level, cv2.TM_SQDIFF)
    top, left = np.unravel_index(misfits.argmin(), misfits.shape)
    best = before[top:, left:][: len(before) - 2 * reach, : before.shape[1] - 2 * reach]
    shifted, in_place = (typical(np.abs(after[inner] - one)) for one in (best, before[inner]))
    return shifted < _LEAST_SHIFTED_MISFIT * in_place

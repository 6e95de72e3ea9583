"""Fine structure that is as rough as noise, and gives itself away by its order."""

from collections.abc import Callable
from functools import partial, reduce

import cv2
import numpy as np

from stenope.imaging.compiled import thread_map
from stenope.tof.detail import MEAN_ROOT
from stenope.tof.wrap import wrapped

_REACH_PX = 4
_HALF_DISC = [
    (down, right)
    for down in range(_REACH_PX + 1)
    for right in range(-_REACH_PX, _REACH_PX + 1)
    if (down, right) > (0, 0) and down**2 + right**2 <= _REACH_PX**2
]
# None is to a direct neighbour, which shares the noise that a camera has smoothed.
_SHIFTS = [(down, right) for down, right in _HALF_DISC if down**2 + right**2 > 1]
_NEIGHBOURS = [(down - 1, right - 1) for down, right in np.ndindex(3, 3) if (down, right) != (1, 1)]
# The mean root of the least difference to eight neighbours, for unit Gaussian noise.
_NEAREST_ROOT = 0.44
_WINDOW = (9, 9)
_PRIOR = 0.03
_COARSEST_UNIT_M = 0.001


def rounding_m(depth_m: np.ndarray) -> float:
    """Return the unit that a (row, column) depth was rounded to, which is tiny if there is none."""
    steps_m = np.abs(np.diff(depth_m[::4]))
    return float(steps_m[steps_m > 0].min(initial=_COARSEST_UNIT_M))


def most_noise(
    plane: np.ndarray, valid: np.ndarray, deviation: np.ndarray, wrap_m: float
) -> np.ndarray:
    """Return the most that noise can be around each pixel, as a share of ``deviation``.

    Noise differs from every shifted copy of itself, while stripes or a mesh match one. And noise
    takes any value, while on a few surfaces, however jumbled, a pixel has a neighbour at its own.
    Arrays are (row, column). Every second row and column is sample enough.
    """
    rows, columns = plane.shape
    padded, known = (_phases(np.pad(one, _REACH_PX)) for one in (plane, valid))

    def sampled(phases: list[list[np.ndarray]], down: int = 0, right: int = 0) -> np.ndarray:
        (top, odd_row), (left, odd_column) = (divmod(_REACH_PX + s, 2) for s in (down, right))
        return phases[odd_row][odd_column][top:, left:][: -(-rows // 2), : -(-columns // 2)]

    own, own_known, unit = sampled(padded), sampled(known), deviation[::2, ::2]
    per_root = 1 / (MEAN_ROOT * np.sqrt(unit * 2**0.5))

    def changes(shift: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        return wrapped(sampled(padded, *shift) - own, wrap_m), own_known & sampled(known, *shift)

    def by_shift(shift: tuple[int, int]) -> np.ndarray:
        change, usable = changes(shift)
        local_mean = _averager(usable)
        change -= local_mean(change, 0.0)
        return local_mean(np.sqrt(np.abs(change)) * per_root, 1.0)

    nearest = np.full(own.shape, np.inf, np.float32)
    for change, usable in map(changes, _NEIGHBOURS):
        # Equal values say only that they were rounded.
        nearest = np.minimum(nearest, np.where(usable & (change != 0), np.abs(change), np.inf))
    found = np.isfinite(nearest)
    by_level = _averager(found)(np.sqrt(np.where(found, nearest, 0) / unit) / _NEAREST_ROOT, 1.0)
    least = reduce(np.minimum, thread_map(by_shift, _SHIFTS), by_level)
    return cv2.resize(least**2, (columns, rows))


def _phases(picture: np.ndarray) -> list[list[np.ndarray]]:
    """Return the pixels by whether their row and column are odd, each set packed together."""
    return [[picture[y::2, x::2].copy() for x in (0, 1)] for y in (0, 1)]


def _averager(usable: np.ndarray) -> Callable[[np.ndarray, float], np.ndarray]:
    """Return the local mean of the usable values, which tends to a given one where they are few."""
    weight = usable.astype(np.float32)
    summed = partial(cv2.blur, ksize=_WINDOW, borderType=cv2.BORDER_CONSTANT)
    total = summed(weight) + _PRIOR
    return lambda values, usual: (summed(values * weight) + _PRIOR * usual) / total

"""Fine structure that is as rough as noise, and gives itself away by its order."""

from functools import reduce

import cv2
import numpy as np

from stenope.jit.compiled import kernel, thread_map
from stenope.tof.detail import MEAN_ROOT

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
_PRIOR = 0.03  # Where few pixels are known, a local mean tends to what noise gives.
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

    def changes(shift: tuple[int, int]) -> np.ndarray:
        both = np.empty((2, *own.shape), np.float32)
        _change(own, own_known, sampled(padded, *shift), sampled(known, *shift), wrap_m, both)
        return both

    def by_shift(shift: tuple[int, int]) -> np.ndarray:
        change, usable = changes(shift)
        total = _summed(usable) + _PRIOR
        _root_of_excess(change.ravel(), usable.ravel(), (_summed(change) / total).ravel())
        return (_summed(change * per_root) + _PRIOR) / total

    nearest = np.full(own.shape, np.inf, np.float32)
    for change, _ in map(changes, _NEIGHBOURS):
        # Equal values say only that they were rounded.
        nearest = np.minimum(nearest, np.where(change != 0, np.abs(change), np.inf))
    found = np.isfinite(nearest)
    roots = np.sqrt(np.where(found, nearest, 0) / unit) / _NEAREST_ROOT
    by_level = (_summed(roots) + _PRIOR) / (_summed(found.astype(np.float32)) + _PRIOR)
    least = reduce(np.minimum, thread_map(by_shift, _SHIFTS), by_level)
    return cv2.resize(least**2, (columns, rows))


def _phases(picture: np.ndarray) -> list[list[np.ndarray]]:
    """Return the pixels by whether their row and column are odd, each set packed together."""
    return [[picture[y::2, x::2].copy() for x in (0, 1)] for y in (0, 1)]


def _summed(values: np.ndarray) -> np.ndarray:
    return cv2.blur(values, _WINDOW, borderType=cv2.BORDER_CONSTANT)


@kernel
def _change(
    own: np.ndarray,
    own_known: np.ndarray,
    other: np.ndarray,
    other_known: np.ndarray,
    wrap_m: float,
    out: np.ndarray,
) -> None:
    """Write the change the short way round, 0 where it is not known, and 1 where it is."""
    wrap, per_wrap = np.float32(wrap_m), np.float32(1 / wrap_m if wrap_m else 0)
    for y in range(own.shape[0]):
        for x in range(own.shape[1]):
            change, usable = other[y, x] - own[y, x], own_known[y, x] & other_known[y, x]
            out[0, y, x] = (change - wrap * np.rint(change * per_wrap)) * np.float32(usable)
            out[1, y, x] = usable


@kernel
def _root_of_excess(change: np.ndarray, usable: np.ndarray, mean: np.ndarray) -> None:
    for i in range(len(change)):
        change[i] = np.sqrt(abs(change[i] - mean[i])) * usable[i]

"""Surfaces that are mixed so finely that they are as rough as noise: a mesh, or a jumble.

Their ranges give them away by not being Gaussian. Gaussian noise adds nothing to the third and
fourth cumulants, so those belong to the scene. By Pearson's inequality the scene then has a
variance V with 2V³ + κ₄V ≥ κ₃², and exactly that for two surfaces. The rest is the most that can
be noise.
"""

import cv2
import numpy as np

from stenope.tof.planes import box_mean, typical
from stenope.tof.wrap import without_trend

_CELL_PX = 4
# A window's side in cells; the V over the whole variance that noise hardly ever gives there; and
# the share of the supposed noise's variance that may be left. Small windows must show more.
_WINDOWS = ((3, 0.74, 0.42), (5, 0.58, 0.42), (7, 0.5, 0.58), (9, 0.45, 0.7))
_LEAST_FILL = 0.4
_LEAST_COMPANY = 3
_RIM_CELLS = 2
# Mean square over squared mean of the noise. Where it is uneven, no one figure stands for it.
_MOST_UNEVENNESS = 1.15
# Unless this little of it is left, and not for the sake of a few outliers: a mesh that is brighter
# than its background has been given a noise of its own.
_PLAIN_NOISE_SHARE = 0.15
_NEWTON_STEPS = 6
_CHANCE_SHORTFALL = 1.05  # The least of several windows' figures lies too low by about this.
# Noise that goes round the circle of ranges is no longer Gaussian.
_MOST_SHARE_OF_WRAP = 0.08


def noise_among_surfaces(
    range_m: np.ndarray, valid: np.ndarray, noise_m: np.ndarray, wrap_m: float
) -> np.ndarray:
    """Return the deviation of the noise where mixed surfaces show ``noise_m`` to be too high.

    Arrays are (row, column), and the result is infinite elsewhere.
    """
    usable = valid & (noise_m < _MOST_SHARE_OF_WRAP * wrap_m) if wrap_m else valid
    # In units of the usual noise, so that fourth powers fit single precision.
    unit_m = np.float32(typical(noise_m))
    relief = without_trend(range_m, wrap_m) * (usable / unit_m)
    squared = relief * relief
    supposed = noise_m * (usable / unit_m)
    planes = (usable, supposed, supposed**2, relief, squared, squared * relief, squared * squared)
    cells = [_cell_means(plane) for plane in planes]
    variance = np.full(cells[0].shape, np.inf, np.float32)
    for side, *limits in _WINDOWS:
        found = _noise_variance(cells, side, *limits)
        if found is None:
            continue
        reach = np.ones((side + 2 * _RIM_CELLS,) * 2)
        inside = np.isfinite(found).astype(np.float32)
        total, count = (cv2.blur(one, reach.shape) for one in (np.nan_to_num(found), inside))
        # A window that stands alone among those that overlap it is chance.
        company = cv2.boxFilter(inside, -1, (3, 3), normalize=False) * inside
        covered = cv2.dilate(company, reach) >= _LEAST_COMPANY
        variance = np.where(covered, np.minimum(variance, total / count.clip(1e-6)), variance)
    rows, columns = range_m.shape
    return (
        (_CHANCE_SHORTFALL * unit_m * np.sqrt(variance))
        .repeat(_CELL_PX, 0)
        .repeat(_CELL_PX, 1)[:rows, :columns]
    )


def _cell_means(plane: np.ndarray) -> np.ndarray:
    below, beside = (-size % _CELL_PX for size in plane.shape)
    padded = cv2.copyMakeBorder(plane.astype(np.float32), 0, below, 0, beside, cv2.BORDER_CONSTANT)
    return cv2.resize(padded, None, fx=1 / _CELL_PX, fy=1 / _CELL_PX, interpolation=cv2.INTER_AREA)


def _noise_variance(
    cells: list[np.ndarray], side: int, least_share: float, most_noise: float
) -> np.ndarray | None:
    """Return the noise's variance in the window around each cell that shows surfaces, or NaN.

    None if no window does.
    """
    fill, *sums = (box_mean(plane, side, cv2.BORDER_CONSTANT) for plane in cells)
    deviation, supposed, mean, second, third, fourth = np.array(sums) / fill.clip(1e-6)
    variance = np.maximum(second - mean * mean, 1e-12)
    fourth = fourth - mean * (4 * third - mean * (6 * second - 3 * mean * mean))
    third = third - mean * (3 * second - 2 * mean * mean)
    with np.errstate(over="ignore", invalid="ignore"):
        skew2, excess = (third / variance) ** 2 / variance, fourth / variance / variance - 3
        # The cubic is negative only below its largest root, which is V over the whole variance.
        least = least_share / np.sqrt(np.sqrt(fill.clip(_LEAST_FILL)))
        least = np.maximum(least, 1 - most_noise * supposed / variance)
        found = (fill > _LEAST_FILL) & (least < 1) & ((2 * least**2 + excess) * least < skew2)
    found &= np.isfinite(skew2 + excess)
    skew2, excess, supposed = (one[found].astype(np.float64) for one in (skew2, excess, supposed))
    share = np.ones_like(skew2)
    for _ in range(_NEWTON_STEPS):
        slope = np.maximum(6 * share**2 + excess, 1e-6)
        share = np.clip(share - (2 * share**3 + excess * share - skew2) / slope, 0, 1)
    noise = variance[found] * (1 - share)
    plain = (noise < _PLAIN_NOISE_SHARE * supposed) & (skew2 < side**2 / 2)
    trusted = plain | (supposed < _MOST_UNEVENNESS * deviation[found] ** 2)
    result = np.full_like(variance, np.nan)
    result[found] = np.where(trusted, noise, np.nan)
    return result if trusted.any() else None

"""Surfaces that are mixed so finely that they are as rough as noise: a mesh, or a jumble.

Their ranges give them away by not being Gaussian. Gaussian noise adds nothing to the third and
fourth cumulants, so those belong to the scene. By Pearson's inequality the scene then has a
variance V with 2V³ + κ₄V ≥ κ₃², and exactly that for two surfaces. The rest is the most that can
be noise.
"""

import cv2
import numpy as np

from stenope.tof.wrap import wrapped

_CELL_PX = 4
_TREND_PX = (9, 11)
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
    relief = _without_trend(range_m, wrap_m) * usable
    squared = relief * relief
    supposed = noise_m * usable
    planes = (usable, supposed, supposed**2, relief, squared, squared * relief, squared * squared)
    cells = np.dstack([_cell_sums(plane) for plane in planes]).astype(np.float64)
    variance = np.full(cells.shape[:2], np.inf, np.float32)
    for side, *limits in _WINDOWS:
        found = _noise_variance(cells, side, *limits)
        reach = np.ones((side + 2 * _RIM_CELLS,) * 2)
        inside = np.isfinite(found).astype(np.float32)
        total, count = (cv2.blur(one, reach.shape) for one in (np.nan_to_num(found), inside))
        # A window that stands alone among those that overlap it is chance.
        company = cv2.boxFilter(inside, -1, (3, 3), normalize=False) * inside
        covered = cv2.dilate(company, reach) >= _LEAST_COMPANY
        variance = np.where(covered, np.minimum(variance, total / count.clip(1e-6)), variance)
    rows, columns = range_m.shape
    return (
        (_CHANCE_SHORTFALL * np.sqrt(variance))
        .repeat(_CELL_PX, 0)
        .repeat(_CELL_PX, 1)[:rows, :columns]
    )


def _without_trend(range_m: np.ndarray, wrap_m: float) -> np.ndarray:
    def smooth(plane: np.ndarray) -> np.ndarray:
        for side in _TREND_PX:
            plane = cv2.blur(plane, (side, side))
        return plane

    if not wrap_m:
        return range_m - smooth(range_m)
    per_radian = np.float32(wrap_m / (2 * np.pi))
    phase = range_m / per_radian
    trend = np.arctan2(smooth(np.sin(phase)), smooth(np.cos(phase)))
    return wrapped(range_m - trend * per_radian, wrap_m)


def _cell_sums(plane: np.ndarray) -> np.ndarray:
    below, beside = (-size % _CELL_PX for size in plane.shape)
    padded = cv2.copyMakeBorder(plane.astype(np.float32), 0, below, 0, beside, cv2.BORDER_CONSTANT)
    return cv2.resize(padded, None, fx=1 / _CELL_PX, fy=1 / _CELL_PX, interpolation=cv2.INTER_AREA)


def _noise_variance(
    cells: np.ndarray, side: int, least_share: float, most_noise: float
) -> np.ndarray:
    """Return the noise's variance in the window around each cell that shows surfaces, or NaN."""
    ones = np.ones(side) / side
    sums = cv2.sepFilter2D(cells, -1, ones, ones, borderType=cv2.BORDER_CONSTANT)
    fill = sums[..., 0]
    deviation, supposed, mean, second, third, fourth = np.moveaxis(sums[..., 1:], 2, 0) / fill.clip(
        1e-6
    )
    variance = np.maximum(second - mean**2, 1e-30)
    fourth = fourth - mean * (4 * third - mean * (6 * second - 3 * mean**2))
    third = third - mean * (3 * second - 2 * mean**2)
    skew2, excess = third**2 / variance**3, fourth / variance**2 - 3
    # From above, Newton's method reaches the largest root.
    share = np.ones_like(variance)
    for _ in range(_NEWTON_STEPS):
        slope = np.maximum(6 * share**2 + excess, 1e-6)
        share = np.clip(share - (2 * share**3 + excess * share - skew2) / slope, 0, 1)
    noise = variance * (1 - share)
    found = (fill > _LEAST_FILL) & (share * fill.clip(0) ** 0.25 > least_share)
    plain = (noise < _PLAIN_NOISE_SHARE * supposed) & (skew2 < side**2 / 2)
    found &= plain | (supposed < _MOST_UNEVENNESS * deviation**2)
    return np.where(found & (noise < most_noise * supposed), noise, np.nan).astype(np.float32)

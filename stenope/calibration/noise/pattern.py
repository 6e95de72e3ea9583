"""Maps of what is the same in every frame: dark signal, response and defective pixels."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy import special

from stenope.calibration.noise.series import Levels, PixelStatistics, Plane, planes_of
from stenope.imaging.robust import decile_spread

_HOT_DEVIATIONS = 6.0
_HOT_SPREADS = 10.0
_RESPONSE_LIMITS = (0.7, 1.3)
_MOST_RESPONSE_SPREAD = 0.06
_MOST_DEFECT_SHARE = 0.02
_LEAST_FLAT_DEVIATIONS, _LEAST_LIT_SHARE = 10.0, 0.5
_SMOOTH_WINDOW_PX = 33


def black_level(dark: PixelStatistics, planes: Sequence[Plane], levels: Levels) -> float:
    """The dark frames' mean over the planes of one colour, without hot pixels or clipping."""
    means = np.concatenate([dark.mean[plane.index].ravel() for plane in planes])
    margin = _HOT_DEVIATIONS * decile_spread(means) + 2 * levels.step
    mean = float(means[np.abs(means - np.nanmedian(means)) <= margin].mean(dtype=np.float64))
    floored = float(np.mean([dark.floored[plane.index].mean() for plane in planes]))
    if not 0.001 < floored < 0.999 or levels.floor is None:
        return mean
    # A normal distribution whose tail was piled on the floor: the tail's share fixes its place.
    place = special.ndtri(1 - floored)
    excess = place * (1 - floored) + np.exp(-(place**2) / 2) / np.sqrt(2 * np.pi)
    deviation = (mean - levels.floor - levels.step / 2 * (1 - floored)) / excess
    if deviation < 0.7 * levels.step:
        return mean
    return float(levels.floor + levels.step / 2 + place * deviation)


def standing_out(mean: np.ndarray, planes: Sequence[Plane], levels: Levels) -> np.ndarray:
    """Return the (row, column) mask of lone pixels too bright for the detail and noise around them.

    However few, hot pixels fill the levels above a dim scene's, and they do not flicker with it.
    A line, an edge or a highlight has bright neighbours. One is allowed, as it may be hot too.
    """
    hot = np.zeros(mean.shape[:2], bool)
    for plane in planes:
        samples = np.nan_to_num(mean[plane.index])
        usual = cv2.medianBlur(samples, 3)
        company = _second_brightest_neighbour(samples)
        spread = np.maximum(cv2.medianBlur(np.abs(samples - usual), 5), (company - usual) / 2)
        hot[plane.index[:2]] |= samples - usual > _HOT_SPREADS * spread + 2 * levels.least_change
    return hot


def _second_brightest_neighbour(samples: np.ndarray) -> np.ndarray:
    rows, columns = samples.shape
    padded = np.pad(samples, 1, constant_values=-np.inf)
    first = second = np.full_like(samples, -np.inf)
    for down, right in np.ndindex(3, 3):
        if (down, right) != (1, 1):
            neighbour = padded[down : down + rows, right : right + columns]
            second = np.maximum(second, np.minimum(first, neighbour))
            first = np.maximum(first, neighbour)
    return second


def above_the_scene(raw: PixelStatistics, planes: Sequence[Plane]) -> np.ndarray:
    """Return the (row, column) mask of lone pixels that are far brighter than any area.

    Fine detail hides hot pixels from ``standing_out``, yet they alone would make the curve's top.
    """
    hot = np.zeros(raw.mean.shape[:2], bool)
    for plane in planes:
        samples = np.nan_to_num(raw.mean[plane.index])
        areas = cv2.medianBlur(samples, 3)[1:-1, 1:-1]
        deviation = np.median(np.nan_to_num(raw.variance[plane.index])) ** 0.5
        hot[plane.index[:2]] |= samples > areas.max() + 0.1 * np.ptp(areas) + 3 * deviation
    return hot


def dark_map(
    dark: PixelStatistics, planes: Sequence[Plane], black: dict[str, float], tau2: dict[str, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the counts above the black level, and the (row, column) mask of hot pixels."""
    counts = np.zeros(dark.mean.shape, np.float32)
    hot = np.zeros(dark.mean.shape, bool)
    for plane in planes:
        mean, variance = np.nan_to_num(dark.mean[plane.index]), tau2[plane.channel]
        counts[plane.index], lone = _without_own_noise(
            mean, variance / dark.frame_count, dark.row_variance / dark.frame_count
        )
        # Clipped darks average above the black level, which is no signal to take off.
        clipped = dark.floored[plane.index].mean() > 0.01
        counts[plane.index] -= np.median(counts[plane.index]) if clipped else black[plane.channel]
        hot[plane.index] = np.abs(lone) > _HOT_DEVIATIONS * max(variance**0.5, decile_spread(lone))
    return counts, np.max(hot, axis=2)


def response_map(
    flat: PixelStatistics, dark_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return each sample's sensitivity against its neighbours', and the mask of dead pixels.

    ``dark_counts`` is what the flat frames would hold with no light. Frames that show detail, or
    next to no light, give None.
    """
    light = np.nan_to_num(flat.mean - dark_counts)
    response = np.ones(light.shape, np.float32)
    # One channel may be a mosaic that nobody named, whose colours must not be levelled.
    for plane in planes_of(light.shape[2], "RGGB"):
        samples = np.ascontiguousarray(light[plane.index])
        smooth = _smooth(samples)
        variance = flat.variance[plane.index]
        variance = variance[np.isfinite(variance)]
        noises = np.array([variance.mean() if variance.size else np.inf, flat.row_variance])
        noises /= flat.frame_count
        # Where next to no light fell, as outside a lens's circle, a ratio is only noise.
        lit = smooth > _LEAST_FLAT_DEVIATIONS * np.sqrt(noises[0])
        if lit.mean() < _LEAST_LIT_SHARE:
            return None
        ratio = np.divide(samples, smooth, out=np.ones_like(samples), where=lit)
        noises /= np.mean(np.square(smooth[lit], dtype=np.float64))
        response[plane.index] = _without_own_noise(ratio, *noises)[0]
    dead = ~((response >= _RESPONSE_LIMITS[0]) & (response <= _RESPONSE_LIMITS[1]))
    if dead.mean() > _MOST_DEFECT_SHARE or decile_spread(response) > _MOST_RESPONSE_SPREAD:
        return None
    return np.where(dead, np.float32(1), response), np.max(dead, axis=2)


def _smooth(samples: np.ndarray) -> np.ndarray:
    """Lighting and vignetting: local parabolas, which stay true up to the border."""
    from scipy.signal import savgol_filter  # Takes longer to import than a small camera to fit.

    median = cv2.medianBlur(samples, 3)
    smooth = np.where(np.abs(samples - median) > 0.2 * np.abs(median), median, samples)
    for axis, size in enumerate(samples.shape):
        if (window := min(_SMOOTH_WINDOW_PX, size)) > 2:
            smooth = savgol_filter(smooth, window, 2, axis=axis)
    return smooth


def _without_own_noise(
    measured: np.ndarray, noise: float, row_noise: float
) -> tuple[np.ndarray, np.ndarray]:
    """Shrink a map by the share of it that is the frames' noise, so that it adds next to none.

    The two noises are the variances that a pixel's and a whole row's values have by chance.
    Returns the map, and each pixel's own departure from its row, column and surroundings.
    """
    measured = np.ascontiguousarray(measured, np.float32)
    shading = cv2.blur(cv2.medianBlur(measured, 3), (_SMOOTH_WINDOW_PX, _SMOOTH_WINDOW_PX))
    bound = 4 * max(decile_spread(measured - shading), noise**0.5)
    bulk = np.clip(measured - shading, -bound, bound)
    estimate = shading + bulk.mean()
    bulk -= bulk.mean()
    for axis, shared_noise in enumerate((0.0, row_noise)):
        stripes = bulk.mean(axis=axis, keepdims=True)
        bulk -= stripes
        chance = max(max(noise, bulk.var()) / bulk.shape[axis], shared_noise)
        estimate += stripes * _signal_share(stripes, chance)
    lone = measured - estimate
    outstanding = np.abs(lone) > 1.25 * bound
    return estimate + lone * np.where(outstanding, 1, _signal_share(bulk, noise)), lone


def _signal_share(values: np.ndarray, noise: float) -> float:
    return max(1 - noise / max(float(values.var()), 1e-30), 0.0)

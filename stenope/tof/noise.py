"""The noise of every pixel, learnt from one frame.

Cameras differ in how their noise follows amplitude and range, so no formula is assumed. A table
over the two is fitted to the smooth parts of the frame, and then corrected by each pixel's like
neighbours. The table speaks for edges and thin things, whose own roughness is no noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from stenope.imaging.robust import MEDIAN_SIZE
from stenope.jit.compiled import kernel, thread_map
from stenope.jit.simd import load16, splat16, store
from stenope.tof.detail import (
    GEOMETRIC_MEAN,
    MEAN_ROOT,
    Detail,
    fine_detail,
    quietest_blocks,
)
from stenope.tof.mixtures import noise_among_surfaces
from stenope.tof.patterns import most_noise
from stenope.tof.planes import (
    LANES,
    at_once,
    bell,
    blurred,
    box_mean,
    filled_from_nearest,
    in_tiles,
    typical,
    window,
)

# How far apart, in natural logarithms, two pixels may be and still share a noise level.
_LIKE_SIGNAL = 0.25
_LIKE_RANGE = 0.3
_CELLS_PER_LIKENESS = 2
_MOST_CELLS = 128
_TABLE_PRIOR = 20.0
_LOCAL_PRIOR = 4.0
_LOCAL_RADIUS_PX = 12
_LOCAL_WINDOW = window(_LOCAL_RADIUS_PX, sigma_px=8, step_px=2)

# Part of an amplitude's roughness is its pixels' fixed pattern, which a mean of frames keeps.
_PATTERN_SHARE = 0.25

_OUTLIER_SIGMAS = 6.0
_LEAST_NOISE = 1e-6
_MOST_PHASE_NOISES = 1.2
_WILD_SHARE_OF_RANGE = 0.1
# Detail at two pixels over detail at one, and the factor on the noise: about its square.
_COARSENESS = ((1.2, 1.5, 1.75), (1.0, 2.25, 3.0))
_LEAST_COARSE_SAMPLES = 200
# The quietest blocks' deviation over the noise: below the first it replaces the noise, and above
# the second it has no say.
_QUIET_SHARES = (0.6, 0.75)
_QUIET_WINDOW_PX = 15
# The same for ``most_noise``, which as the least of many measures lies lower by chance.
_PATTERN_LIMITS = (0.35, 0.5)
# Rounding makes neighbours equal, so a noise of up to this many units looks like a pattern.
_ROUNDED_UNITS = 1.5

_Likeness = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Measurement:
    """A frame as the filters take it. Arrays are (row, column), holes filled from the nearest.

    Attributes:
        signal: the logarithm of the returned light; zero for a frame without amplitude.
        range_power: the power of the range that the camera had multiplied its amplitude by.
        dark: what was added to the light before its logarithm was taken.
        noise_m: the deviation of the range.
        signal_noise: the deviation of the signal.
        mixed: where surfaces are mixed as finely as noise.
    """

    range_m: np.ndarray
    valid: np.ndarray
    wrap_m: float
    signal: np.ndarray
    range_power: int
    dark: float
    noise_m: np.ndarray
    signal_noise: np.ndarray
    mixed: np.ndarray

    def signal_of(self, amplitude: np.ndarray | None, range_m: np.ndarray) -> np.ndarray:
        """Return another frame's signal, on this frame's scale."""
        if amplitude is None:
            return np.zeros_like(range_m)
        return np.log(amplitude / range_m**self.range_power + np.float32(self.dark))

    def amplitude(self, signal: np.ndarray, range_m: np.ndarray) -> np.ndarray:
        """Return a filtered signal in the camera's own unit."""
        # The mean of a logarithm falls short of the logarithm of the mean.
        smooth = np.exp(signal + np.minimum(self.signal_noise, 0.3) ** 2 / 2)
        light = smooth + _PATTERN_SHARE * (np.exp(self.signal) - smooth) - np.float32(self.dark)
        return np.maximum(light, 0) * range_m**self.range_power


def measure(
    range_m: np.ndarray,
    amplitude: np.ndarray | None,
    wrap_m: float,
    *,
    sparing: bool = True,
    unit_m: float = 0.0,
) -> Measurement:
    """Learn the noise of a float32 frame that has NaN in its holes and some valid pixel.

    Args:
        sparing: take a roughness that may be either dense steps or noise for steps.
        unit_m: what the camera rounded its depth to.
    """
    valid = np.isfinite(range_m)
    range_m = filled_from_nearest(range_m, valid)
    # Ranges that a camera has unwrapped wrongly are outliers, however many they are.
    wild_m = np.inf if wrap_m else _WILD_SHARE_OF_RANGE * typical(range_m)
    detail = Detail.of(range_m, valid, wrap_m, wild_m)
    signal, power, dark = _signal(range_m, amplitude, valid, detail.smooth)
    likeness = (signal / _LIKE_SIGNAL, np.log(cv2.medianBlur(range_m, 3)) / _LIKE_RANGE)
    smooth, signal_detail = at_once(
        lambda: detail.without_clutter(likeness[0]), lambda: Detail.of(signal, valid)
    )
    samples = [(detail.fine, smooth), (signal_detail.fine, signal_detail.smooth)]
    noise_m, signal_noise = _deviations(samples, likeness)
    noise_m *= _coarseness(range_m, noise_m, smooth, wrap_m)
    noise_m = np.maximum(noise_m, _LEAST_NOISE * range_m)
    mixed = np.zeros_like(valid)
    if sparing:
        noise_m, mixed = _without_structure(range_m, valid, noise_m, wrap_m, unit_m)
    # Amplitude and phase are one noisy vector's length and angle, so they share a relative error.
    # Whatever is rougher than that is texture.
    phase_noise = noise_m * np.float32(2 * np.pi / (wrap_m or range_m.max()))
    signal_noise = np.minimum(signal_noise, _MOST_PHASE_NOISES * phase_noise).clip(_LEAST_NOISE)
    noise_m = np.maximum(noise_m, _LEAST_NOISE * range_m)
    return Measurement(range_m, valid, wrap_m, signal, power, dark, noise_m, signal_noise, mixed)


def _coarseness(
    range_m: np.ndarray, noise_m: np.ndarray, smooth: np.ndarray, wrap_m: float
) -> float:
    """Return by how much the fine detail understates noise that the camera has smoothed itself."""
    apart = np.s_[::2, ::2]
    inner = cv2.erode(smooth.view(np.uint8), np.ones((3, 3)))[apart].view(bool)
    if np.count_nonzero(inner) < _LEAST_COARSE_SAMPLES:
        return 1.0
    detail = np.abs(fine_detail(range_m[apart], wrap_m)) / noise_m[apart]
    ratio = typical(detail[inner]) / MEDIAN_SIZE
    return float(np.interp(ratio, *_COARSENESS))


def _without_structure(
    range_m: np.ndarray, valid: np.ndarray, noise_m: np.ndarray, wrap_m: float, unit_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the noise less the steps that passed for it, and where surfaces are finely mixed.

    However close the steps lie, each pixel is part of some 2×2 block without one, or the ranges
    are not Gaussian. Among those, a pattern bounds the noise more tightly still.
    """
    most_m, quiet_share = at_once(
        lambda: noise_among_surfaces(range_m, valid, noise_m, wrap_m),
        lambda: _quiet_share(range_m, valid, noise_m, wrap_m),
    )
    if not (mixed := np.isfinite(most_m)).any():
        return noise_m * quiet_share, mixed
    patterned = _trusted(most_noise(range_m, valid, noise_m, wrap_m), _PATTERN_LIMITS)
    most_m = np.where(mixed, np.minimum(most_m, patterned * noise_m), most_m)
    return np.minimum(noise_m * quiet_share, np.maximum(most_m, _ROUNDED_UNITS * unit_m)), mixed


def _quiet_share(
    range_m: np.ndarray, valid: np.ndarray, noise_m: np.ndarray, wrap_m: float
) -> np.ndarray:
    quietest = quietest_blocks(range_m, wrap_m) / noise_m
    whole = cv2.erode(valid.view(np.uint8), np.ones((3, 3))).astype(np.float32)
    total, weight = (box_mean(plane, _QUIET_WINDOW_PX) for plane in (quietest * whole, whole))
    return _trusted((total + 0.01) / (weight + 0.01), _QUIET_SHARES)


def _trusted(share: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    trust = np.clip((limits[1] - share) / (limits[1] - limits[0]), 0, 1)
    return 1 + trust * (share - 1)


def _signal(
    range_m: np.ndarray, amplitude: np.ndarray | None, valid: np.ndarray, smooth: np.ndarray
) -> tuple[np.ndarray, int, float]:
    """Return the logarithm of the light, with the power of range and the offset that it took.

    Some cameras multiply their amplitude by the squared range. That copies the range's noise into
    it, and a filter guided by such an amplitude would keep the noise.
    """
    if amplitude is None or not (amplitude[valid] > 0).any():
        return np.zeros_like(range_m), 0, 1.0
    amplitude = filled_from_nearest(amplitude, valid & np.isfinite(amplitude))
    level = _typical_positive(amplitude)
    range_detail, amplitude_detail = thread_map(
        lambda plane: fine_detail(np.log(plane))[smooth],
        [range_m, amplitude + np.float32(1e-3 * level)],
    )
    telling = np.abs(range_detail) > typical(np.abs(range_detail))
    power = 2 if 1.3 < typical(amplitude_detail[telling] / range_detail[telling]) < 3 else 0
    light = amplitude / range_m**power
    dark = 0.02 * _typical_positive(light)
    return np.log(light + np.float32(dark)), power, dark


def _typical_positive(plane: np.ndarray) -> float:
    sample = plane[::3]
    return typical(sample[sample > 0]) or float(plane.max())


def _deviations(samples: Sequence[tuple[np.ndarray, ...]], likeness: _Likeness) -> list[np.ndarray]:
    """Return the tables' deviations, corrected by how much rougher than them like neighbours are.

    ``samples`` are the roughness and the smooth pixels of the range, and of the signal.
    """
    first, second = thread_map(lambda pair: _excess(pair[0], pair[1], likeness), samples)

    def averaged(tile: np.ndarray) -> np.ndarray:
        means = np.zeros_like(tile[:2])
        _guided_means(tile, _LOCAL_WINDOW, means)
        return means

    means = in_tiles(averaged, [*likeness, *first[1:], *second[1:]], _LOCAL_RADIUS_PX)
    return [first[0] * (1 + means[0]) ** 2, second[0] * (1 + means[1]) ** 2]


def _excess(
    roughness: np.ndarray, smooth: np.ndarray, likeness: _Likeness
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the table's deviation, and each pixel's weight and weighted excess over it."""
    expected = _tabulated(np.log(roughness), smooth, likeness)
    ratio, weight = roughness / expected, smooth.astype(np.float32)
    around = np.exp(blurred(np.log(ratio) * weight, 2) / (blurred(weight, 2) + 0.1))
    weight *= ratio < _OUTLIER_SIGMAS * np.maximum(around / GEOMETRIC_MEAN, 1)
    # Square roots: nearly as efficient as squares, and far less moved by an outlier.
    return expected, weight, weight * (np.sqrt(ratio) / MEAN_ROOT - 1)


def _tabulated(logarithms: np.ndarray, smooth: np.ndarray, likeness: _Likeness) -> np.ndarray:
    """Return each pixel's deviation by a table that is only as fine as its samples allow."""
    rows, columns = (
        np.minimum((values - values.min()) * _CELLS_PER_LIKENESS, _MOST_CELLS)
        for values in likeness
    )
    height, width = int(rows.max()) + 2, int(columns.max()) + 2
    counts, sums = np.zeros((2, height, width))
    _tally(rows, columns, smooth, logarithms, counts, sums)
    table = np.full((height, width), sums.sum() / counts.sum())
    for reach in (16, 8, 4, 2, 1):
        table += _pooled(sums - counts * table, reach) / (_pooled(counts, reach) + _TABLE_PRIOR)
    levels = (np.exp(table) / GEOMETRIC_MEAN).astype(np.float32)
    return cv2.remap(levels, columns, rows, cv2.INTER_LINEAR)


@kernel
def _tally(
    rows: np.ndarray,
    columns: np.ndarray,
    counted: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each counted pixel's value to the table's nearest cell."""
    for y in range(len(values)):
        for x in range(values.shape[1]):
            if counted[y, x]:
                cell = int(rows[y, x] + 0.5), int(columns[y, x] + 0.5)
                counts[cell] += 1
                sums[cell] += values[y, x]


def _pooled(cells: np.ndarray, reach: int) -> np.ndarray:
    weights = np.exp(-0.5 * (np.arange(-3 * reach, 3 * reach + 1) / reach) ** 2)
    return cv2.sepFilter2D(cells, -1, weights, weights, borderType=cv2.BORDER_CONSTANT)


@kernel
def _guided_means(planes: np.ndarray, taps: np.ndarray, means: np.ndarray) -> None:
    """``planes`` holds two guides, then twice a weight and the weighted value."""
    _, rows, columns = planes.shape
    size = rows * columns
    for y in range(_LOCAL_RADIUS_PX, rows - _LOCAL_RADIUS_PX):
        for x in range(_LOCAL_RADIUS_PX, columns - _LOCAL_RADIUS_PX, LANES):
            here = y * columns + x
            signal, distance = load16(planes, here), load16(planes, size + here)
            weights = other_weights = splat16(_LOCAL_PRIOR)
            values = other_values = splat16(0.0)
            for tap in range(len(taps)):
                there = here + int(taps[tap, 1]) * columns + int(taps[tap, 0])
                brighter = load16(planes, there) - signal
                farther = load16(planes, size + there) - distance
                weight = bell((brighter * brighter + farther * farther) / 2) * taps[tap, 2]
                weights += weight * load16(planes, 2 * size + there)
                values += weight * load16(planes, 3 * size + there)
                other_weights += weight * load16(planes, 4 * size + there)
                other_values += weight * load16(planes, 5 * size + there)
            store(means, here, values / weights)
            store(means, size + here, other_values / other_weights)

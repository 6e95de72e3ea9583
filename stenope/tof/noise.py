"""The noise of every pixel, learnt from one frame.

Cameras differ in how their noise follows amplitude and range, so no formula is assumed. A table
over the two is fitted to the smooth parts of the frame, and then corrected by each pixel's like
neighbours. The table speaks for edges and thin things, whose own roughness is no noise.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from stenope.imaging.compiled import kernel, thread_map
from stenope.imaging.simd import load16, splat16, store
from stenope.tof.planes import LANES, bell, blurred, filled_from_nearest, in_tiles, typical, window
from stenope.tof.wrap import wrapped

# How far apart, in natural logarithms, two pixels may be and still share a noise level.
_LIKE_SIGNAL = 0.25
_LIKE_RANGE = 0.3
_CELLS_PER_LIKENESS = 2
_MOST_CELLS = 128
_TABLE_PRIOR = 20.0
_LOCAL_PRIOR = 4.0
_LOCAL_LIKENESS = 0.7
_LOCAL_RADIUS_PX = 12
_LOCAL_WINDOW = window(_LOCAL_RADIUS_PX, sigma_px=8, step_px=2)

# Part of an amplitude's roughness is its pixels' fixed pattern, which a mean of frames keeps.
_PATTERN_SHARE = 0.25

_STRUCTURE_RATIO = 56.0
_LEAST_SMOOTH_SHARE = 0.02
_OUTLIER_SIGMAS = 6.0
_WILD_SHARE_OF_RANGE = 0.1
# Detail at two pixels over detail at one, and the factor on the noise: about its square.
_COARSENESS = ((1.2, 1.5, 1.75), (1.0, 2.25, 3.0))
# For the magnitude of unit Gaussian noise, with the floor of ``_roughness`` added.
_GEOMETRIC_MEAN = 0.6
_MEAN_ROOT = 0.83
_MEDIAN = 0.6745


@dataclass(frozen=True, eq=False)
class Measurement:
    """A frame as the filters take it. Arrays are (row, column), holes filled from the nearest.

    Attributes:
        signal: the logarithm of the returned light; zero for a frame without amplitude.
        range_power: the power of the range that the camera had multiplied its amplitude by.
        dark: what was added to the light before its logarithm was taken.
        noise_m: the deviation of the range.
        signal_noise: the deviation of the signal.
    """

    range_m: np.ndarray
    valid: np.ndarray
    wrap_m: float
    signal: np.ndarray
    range_power: int
    dark: float
    noise_m: np.ndarray
    signal_noise: np.ndarray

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


def measure(range_m: np.ndarray, amplitude: np.ndarray | None, wrap_m: float) -> Measurement:
    """Learn the noise of a float32 frame that has NaN in its holes and some valid pixel."""
    valid = np.isfinite(range_m)
    range_m = filled_from_nearest(range_m, valid)
    roughness_m = _roughness(range_m, wrap_m)
    smooth = _smooth_pixels(range_m, roughness_m, valid, wrap_m)
    signal, power, dark = _signal(range_m, amplitude, valid, smooth)

    likeness = (signal / _LIKE_SIGNAL, np.log(cv2.medianBlur(range_m, 3)) / _LIKE_RANGE)
    roughnesses = (roughness_m, _roughness(signal, 0.0))
    table = _NoiseTable(likeness, smooth)
    expected = thread_map(table.deviations, roughnesses)
    ratios = [rough / level for rough, level in zip(roughnesses, expected, strict=True)]
    noise_m, signal_noise = _local_factors(ratios, smooth, likeness) * expected
    noise_m *= _coarseness(range_m, noise_m, smooth, wrap_m)
    return Measurement(range_m, valid, wrap_m, signal, power, dark, noise_m, signal_noise)


def _second_difference(plane: np.ndarray, axis: int, wrap_m: float) -> np.ndarray:
    above, beside = (1, 0) if axis == 0 else (0, 1)
    padded = cv2.copyMakeBorder(plane, above, above, beside, beside, cv2.BORDER_REFLECT_101)
    return np.diff(wrapped(np.diff(padded, axis=axis), wrap_m), axis=axis)


def _fine_detail(plane: np.ndarray, wrap_m: float = 0.0) -> np.ndarray:
    """Return what passes white noise at its own level, and neither slopes nor curves."""
    return _second_difference(_second_difference(plane, 0, wrap_m), 1, 0.0) / np.float32(6)


def _roughness(plane: np.ndarray, wrap_m: float) -> np.ndarray:
    """Return the magnitude of the fine detail, with a floor that keeps its logarithm finite."""
    magnitude = np.abs(_fine_detail(plane, wrap_m))
    return magnitude + np.float32(0.05 * typical(magnitude) + 1e-7)


def _smooth_pixels(
    range_m: np.ndarray, roughness_m: np.ndarray, valid: np.ndarray, wrap_m: float
) -> np.ndarray:
    """Return where noise can be measured. Edges are stronger at a coarser scale; noise is not."""
    along = np.array([1, 2, 1], np.float32) / 70**0.5
    across = np.array([1, 4, 6, 4, 1], np.float32) / 70**0.5
    curvature = (
        cv2.sepFilter2D(_second_difference(range_m, 1, wrap_m), -1, along, across) ** 2
        + cv2.sepFilter2D(_second_difference(range_m, 0, wrap_m), -1, across, along) ** 2
    ) * np.float32(70 / 12)
    fine = np.exp(2 * blurred(np.log(roughness_m), 2))
    structure = blurred(curvature, 0.5) > _STRUCTURE_RATIO * fine
    whole = cv2.erode(valid.view(np.uint8), np.ones((3, 3)), borderValue=(0,)).view(bool)
    if not wrap_m:
        # Ranges that a camera has unwrapped wrongly are outliers, however many they are.
        structure |= fine > (_WILD_SHARE_OF_RANGE * typical(range_m) * _GEOMETRIC_MEAN) ** 2
    smooth = whole & (blurred(structure.astype(np.float32), 1) < 0.4)
    enough = _LEAST_SMOOTH_SHARE * np.count_nonzero(valid)
    return next(pixels for pixels in (smooth, whole, valid) if np.count_nonzero(pixels) > enough)


def _coarseness(
    range_m: np.ndarray, noise_m: np.ndarray, smooth: np.ndarray, wrap_m: float
) -> float:
    """Return by how much the fine detail understates noise that the camera has smoothed itself."""
    if min(range_m.shape) < _LOCAL_RADIUS_PX:
        return 1.0
    apart = np.s_[::2, ::2]
    inner = cv2.erode(smooth.view(np.uint8), np.ones((3, 3)))[apart].view(bool)
    detail = np.abs(_fine_detail(range_m[apart], wrap_m)) / noise_m[apart]
    ratio = typical(detail[inner]) / _MEDIAN
    return float(np.interp(ratio, *_COARSENESS))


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
    level = typical(amplitude[amplitude > 0])
    lifted = amplitude + np.float32(1e-3 * level)
    range_detail = _fine_detail(np.log(range_m))[smooth]
    amplitude_detail = _fine_detail(np.log(lifted))[smooth]
    telling = np.abs(range_detail) > typical(np.abs(range_detail))
    power = 2 if 1.3 < typical(amplitude_detail[telling] / range_detail[telling]) < 3 else 0
    light = amplitude / range_m**power
    dark = 0.02 * typical(light[light > 0])
    return np.log(light + np.float32(dark)), power, dark


class _NoiseTable:
    """Noise against signal and range, as fine as the samples allow and coarser where few."""

    def __init__(self, likeness: tuple[np.ndarray, np.ndarray], smooth: np.ndarray) -> None:
        self._rows, self._columns = (
            np.minimum((values - values.min()) * _CELLS_PER_LIKENESS, _MOST_CELLS)
            for values in likeness
        )
        self._shape = (int(self._rows.max()) + 2, int(self._columns.max()) + 2)
        self._samples = np.flatnonzero(smooth)
        rows, columns = (np.rint(a.take(self._samples)) for a in (self._rows, self._columns))
        self._cells = (rows * self._shape[1] + columns).astype(np.intp)
        self._counts = self._summed(None)

    def deviations(self, roughness: np.ndarray) -> np.ndarray:
        """Return the deviation that the table of this roughness gives each pixel."""
        sums = self._summed(np.log(roughness.take(self._samples)))
        table = np.full(self._shape, sums.sum() / self._counts.sum())
        for width in (16, 8, 4, 2, 1):
            excess = _pooled(sums - self._counts * table, width)
            table += excess / (_pooled(self._counts, width) + _TABLE_PRIOR)
        levels = (np.exp(table) / _GEOMETRIC_MEAN).astype(np.float32)
        return cv2.remap(levels, self._columns, self._rows, cv2.INTER_LINEAR)

    def _summed(self, values: np.ndarray | None) -> np.ndarray:
        sums = np.bincount(self._cells, values, self._shape[0] * self._shape[1])
        return sums.reshape(self._shape).astype(np.float64)


def _pooled(cells: np.ndarray, width: int) -> np.ndarray:
    weights = np.exp(-0.5 * (np.arange(-3 * width, 3 * width + 1) / width) ** 2)
    return cv2.sepFilter2D(cells, -1, weights, weights, borderType=cv2.BORDER_CONSTANT)


def _local_factors(
    ratios: list[np.ndarray], smooth: np.ndarray, likeness: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    """Return (2, row, column) factors by which like neighbours are rougher than the table says."""

    def factors(tile: np.ndarray) -> np.ndarray:
        around = np.stack([blurred(np.log(ratio) * tile[2], 2) for ratio in tile[:2]])
        around = np.exp(around / (blurred(tile[2], 2) + 0.1)) / _GEOMETRIC_MEAN
        weights = tile[2] * (tile[:2] < _OUTLIER_SIGMAS * np.maximum(around, 1))
        # Square roots: nearly as efficient as squares, and far less moved by an outlier.
        excess = weights * (np.sqrt(tile[:2]) / _MEAN_ROOT - 1)
        planes = np.concatenate([tile[3:] * np.float32(_LOCAL_LIKENESS), weights, excess])
        means = np.zeros_like(excess)
        _guided_means(planes, _LOCAL_WINDOW, means)
        return (1 + means) ** 2

    return in_tiles(factors, [*ratios, smooth, *likeness], _LOCAL_RADIUS_PX)


@kernel
def _guided_means(planes: np.ndarray, taps: np.ndarray, means: np.ndarray) -> None:
    """``planes`` holds two guides, two weights and the two weighted values."""
    _, rows, columns = planes.shape
    size = rows * columns
    for y in range(_LOCAL_RADIUS_PX, rows - _LOCAL_RADIUS_PX):
        for x in range(_LOCAL_RADIUS_PX, columns - _LOCAL_RADIUS_PX, LANES):
            here = y * columns + x
            signal, distance = load16(planes, here), load16(planes, size + here)
            first_weight = second_weight = splat16(_LOCAL_PRIOR)
            first = second = splat16(0.0)
            for tap in range(len(taps)):
                there = here + int(taps[tap, 1]) * columns + int(taps[tap, 0])
                brighter = load16(planes, there) - signal
                farther = load16(planes, size + there) - distance
                weight = bell(brighter * brighter + farther * farther) * taps[tap, 2]
                first_weight += weight * load16(planes, 2 * size + there)
                second_weight += weight * load16(planes, 3 * size + there)
                first += weight * load16(planes, 4 * size + there)
                second += weight * load16(planes, 5 * size + there)
            store(means, here, first / first_weight)
            store(means, size + here, second / second_weight)

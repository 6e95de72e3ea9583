"""The photon transfer curve: pixels' variances gathered by level, without those that mislead."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import cv2
import numpy as np
from scipy import special

from stenope.calibration.noise.series import Levels, PixelStatistics, Plane

BIN_COUNT = 48

_MOST_CLIPPED_SHARE = 0.002
_LEAST_BIN_PIXELS = 12
_FLICKER_ROOM = 0.1
_RARE = 1e-6
_ENOUGH_FREEDOM = 8
_NOISIEST_PIXEL = 10.0
_MOTION_WINDOW = (5, 5)


@dataclass(frozen=True, eq=False)
class Curve:
    """(point,) means and variances, with the degrees of freedom behind each variance."""

    mean: np.ndarray
    variance: np.ndarray
    freedom: np.ndarray

    def __len__(self) -> int:
        return len(self.mean)

    def __getitem__(self, chosen: np.ndarray) -> "Curve":
        return Curve(self.mean[chosen], self.variance[chosen], self.freedom[chosen])

    @property
    def deviation(self) -> np.ndarray:
        """The variances' roots. An unbiased variance of very few samples may be negative."""
        return np.sqrt(np.maximum(self.variance, 0))

    @classmethod
    def joined(cls, curves: Sequence["Curve"]) -> "Curve":
        """All points of several curves."""
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([[], *(getattr(c, name) for c in curves)]) for name in names))

    def pooled(self, bins: np.ndarray) -> "Curve":
        """One point for each bin that holds any."""
        freedom = np.bincount(bins, self.freedom)
        filled = freedom > 0
        mean, variance = (
            np.bincount(bins, values * self.freedom)[filled] / freedom[filled]
            for values in (self.mean, self.variance)
        )
        return Curve(mean, variance, freedom[filled])


@dataclass(frozen=True, eq=False)
class Screening:
    """(row, column) masks of a plane's pixels that are kept out of the fit."""

    clipped: np.ndarray
    moving: np.ndarray
    erratic: np.ndarray


def level_bins(levels: np.ndarray, count: int = BIN_COUNT) -> np.ndarray:
    """Return each level's bin. Bins widen with the level, as the noise does."""
    spare = 0.0002 if len(levels) > 5000 else 0.0
    low, high = np.quantile(levels, [spare, 1 - spare])
    share = np.clip((levels - low) / max(high - low, 1e-30), 0, 1)
    return np.minimum(share**0.7 * count, count - 1).astype(np.intp)


def gather(
    statistics: PixelStatistics,
    plane: Plane,
    levels: Levels,
    known_moving: np.ndarray,
    hot: np.ndarray,
) -> tuple[Curve, Screening]:
    """Return one plane's curve, and the pixels that it leaves out besides the hot ones."""
    mean, variance = statistics.mean[plane.index], statistics.variance[plane.index]
    clipped_share = statistics.floored[plane.index] + statistics.saturated[plane.index]
    known = np.isfinite(mean) & np.isfinite(variance) & ~hot[plane.index[:2]]
    moved = known_moving[plane.index[:2]]
    usable = known & (clipped_share == 0) & ~moved
    if usable.sum() < _LEAST_BIN_PIXELS:
        return Curve.joined([]), Screening(clipped_share > 0, moved, np.zeros_like(moved))
    freedom = statistics.frame_count - 1
    expected = _expected_variance(mean, variance, usable, freedom)
    moving, erratic = _misfits(variance, expected, usable, freedom, levels.least_change)

    deviation = np.sqrt(expected) + levels.step / 2
    # A mean also holds the pixel's fixed offset, which is seldom as large as the read noise.
    uncertainty = np.hypot(deviation / np.sqrt(statistics.frame_count), np.nanmin(deviation) / 2)
    level = _level_apart_from_noise(mean, uncertainty)
    bins = level_bins(level[known])
    # Near a limit, the pixels that happened not to reach it are the quiet ones.
    # Far from one, a pixel that did was reached by something that moved.
    far = np.minimum(
        mean - (levels.floor or 0), (1 - _FLICKER_ROOM) * (levels.white or np.inf) - mean
    )
    tails = np.where(far > 6 * deviation, 0, clipped_share)
    population = np.maximum(np.bincount(bins), 1)
    clear = np.bincount(bins, tails[known]) / population <= _MOST_CLIPPED_SHARE
    kept = (usable & ~moving & ~erratic)[known]
    kept &= (clear & (np.bincount(bins, kept) >= np.maximum(population / 10, 1)))[bins]
    pixels = Curve(mean[known], variance[known], np.full(len(bins), float(freedom)))
    return pixels[kept].pooled(bins[kept]), Screening(clipped_share > 0, moving | moved, erratic)


def _level_apart_from_noise(mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """The neighbours' level where that can be the pixel's too, else its own.

    Sorting pixels by their own noisy means would flatten the curve where frames are few.
    """
    around = np.full((5, 5), 1 / 24, np.float32)
    around[2, 2] = 0
    neighbours = cv2.filter2D(np.nan_to_num(mean), -1, around)
    return np.where(np.abs(mean - neighbours) < 4 * deviation, neighbours, mean)


def _expected_variance(
    mean: np.ndarray, variance: np.ndarray, usable: np.ndarray, freedom: int
) -> np.ndarray:
    """(row, column) variance of an undisturbed pixel, with no claim that the curve is straight."""
    thin = slice(None, None, 1 + int(usable.sum()) // 200_000)
    levels, variances = mean[usable][thin], variance[usable][thin]
    bins = level_bins(levels, int(np.clip(len(levels) * freedom // 400, 1, BIN_COUNT)))
    points = [
        (levels[bins == index].mean(), _typical(variances[bins == index], freedom), count)
        for index, count in enumerate(np.bincount(bins))
        if count >= _LEAST_BIN_PIXELS
    ] or [(levels.mean(), _typical(variances, freedom), len(levels))]
    level, typical, count = np.array(points, np.float64).T
    # Something that moves makes levels of its own, where the typical pixel is a disturbed one.
    line = np.maximum(_consensus_line(level, typical, count), typical.min())
    ceiling = 2 * line + 0.05 * line.max()
    return np.interp(mean, level, np.minimum(typical, ceiling)).astype(np.float32)


def _typical(variances: np.ndarray, freedom: int) -> float:
    """The mean of sample variances, without those too large to be chance."""
    bulk = np.quantile(variances, 0.4) / (special.chdtri(freedom, 0.6) / freedom)
    # Noise of under a count leaves most pixels unchanged, and their variance says nothing.
    if bulk < 0.05 * variances.mean() and freedom < _ENOUGH_FREEDOM:
        bulk = variances.mean()
    limit = max(bulk * _chance_limit(freedom), variances.min())
    return max(float(variances[variances <= limit].mean()), 0.0)


def _chance_limit(freedom: int) -> float:
    return float(special.chdtri(freedom, _RARE) / freedom)


def _consensus_line(x: np.ndarray, y: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """The values at ``x`` of the line through two points that most votes lie close to."""
    first, second = np.triu_indices(len(x), 1)
    if not len(first):
        return y
    slopes = (y[second] - y[first]) / np.maximum(x[second] - x[first], 1e-30)
    lines = y[first, None] + slopes[:, None] * (x - x[first, None])
    misfits = np.abs(lines - y) / np.maximum(y, 1e-30)
    return lines[np.argmin(np.minimum(misfits, 0.25) @ votes)]


def _misfits(
    variance: np.ndarray, expected: np.ndarray, usable: np.ndarray, freedom: int, step: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the regions that moved, and the lone pixels that blink or are stuck."""
    limit = _chance_limit(freedom)
    rounding = step**2 / 4 + 1e-30
    ratio = np.where(usable, (variance + rounding) / (expected + rounding), 1).astype(np.float32)
    # A CMOS sensor's noisiest few percent are part of its read noise, and stay in.
    erratic = ratio > max(limit, _NOISIEST_PIXEL)
    if freedom >= _ENOUGH_FREEDOM:
        erratic |= ratio < special.chdtri(freedom, 1 - _RARE) / freedom / 4
    # The cube root of a chi-square is close to normal.
    local = np.cbrt(cv2.blur(np.minimum(ratio, limit), _MOTION_WINDOW))
    low, middle = np.quantile(local[usable], [0.16, 0.5])
    spread = max(middle - low, np.sqrt(2 / (9 * freedom * np.prod(_MOTION_WINDOW))))
    seeds = local > min(middle, 1.05) + 5 * min(spread, 0.15)
    moving = cv2.dilate(seeds.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
    return moving & usable, erratic & usable

"""One pass over a view's pixels, for all that the survey needs of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from stenope.denoise.checks import row_samples
from stenope.denoise.radiometry.sensor import SensorModel
from stenope.denoise.survey.hot_pixels import around, find_spikes, spills_over
from stenope.denoise.survey.noise.sensors import NoiseSurvey
from stenope.imaging.bayer import colour_image
from stenope.imaging.resampling import block_means
from stenope.imaging.stabilise import Stabiliser
from stenope.jit.compiled import thread_map
from stenope.model.views import View, ViewSet

_THUMBNAIL_SIDE_PX = 100
_STRIP_PX = 16
_MOST_SPOILT = 0.1  # Share of a thumbnail pixel's samples that may be missing or at white.


@dataclass(frozen=True, eq=False)
class ViewSummary:
    """Small summaries of a view, in light. Its sensor's gain is still taken to be 1.

    Attributes:
        grey: (row, column) float32 at full size, stabilised.
        thumbnail: (row, column, colour) float32 means over squares of the rig's factor.
        usable: (row, column) float32 like the thumbnail: 1 where it can be trusted, else 0.
        strips: (row, strip) float32 means of each row's samples, a few columns at a time.
        spikes: (spike, 2) pixels (x, y) that stand far above all their neighbours.
        real_spikes: how many more a mosaic has that are plainly the scene's.
        contrast: the deviation of the grey's coarse structure.
    """

    grey: np.ndarray
    thumbnail: np.ndarray
    usable: np.ndarray
    strips: np.ndarray
    spikes: np.ndarray
    real_spikes: int
    contrast: float


def thumbnail_factor(sensors: Sequence[SensorModel]) -> int:
    """The even number of pixels that one pixel of this rig's thumbnails spans."""
    sides = np.array([sensor.size_px for sensor in sensors])
    wanted = round(float(np.sqrt(np.median(sides.prod(axis=1)))) / _THUMBNAIL_SIDE_PX / 2)
    return 2 * int(np.clip(wanted, 1, sides.min() // 4))


def summarise_views(views: ViewSet, noise: NoiseSurvey) -> list[ViewSummary]:
    """Summarise checked views."""
    factor = thumbnail_factor(noise.sensors)
    pairs = zip(views, noise.sensors, strict=True)
    return thread_map(lambda pair: _summary(*pair, factor, noise.coarse_deviation), pairs)


def matching_greys(views: ViewSet, noise: NoiseSurvey) -> list[np.ndarray]:
    """``ViewSummary.grey`` with its spikes levelled, or hot pixels would pass for still points."""

    def levelled(pair: tuple[View, SensorModel]) -> np.ndarray:
        view, sensor = pair
        light = sensor.light(view).image
        rows = row_samples(light, sensor.bayer)
        grey, spikes, _ = _grey(light, rows, sensor, noise.coarse_deviation)
        grey[spikes[:, 1], spikes[:, 0]] = np.median(around(grey, spikes, 1), axis=-1)
        return grey

    return thread_map(levelled, zip(views, noise.sensors, strict=True))


def _grey(
    light: np.ndarray, rows: np.ndarray, sensor: SensorModel, coarse_deviation: float
) -> tuple[np.ndarray, np.ndarray, int]:
    grey = _levels(light, rows, sensor, coarse_deviation)
    spikes, real = _spikes(grey, sensor.bayer, in_pairs=False)
    # [1, 2, 1] both ways cancels a mosaic's pattern.
    return cv2.GaussianBlur(grey, (3, 3), 0) if sensor.bayer else grey, spikes, real


def _summary(view: View, sensor: SensorModel, factor: int, coarse_deviation: float) -> ViewSummary:
    light = sensor.light(view).image
    rows = row_samples(light, sensor.bayer)
    grey, spikes, real = _grey(light, rows, sensor, coarse_deviation)
    thumbnail = block_means(
        colour_image(light, sensor.bayer), factor // 2 if sensor.bayer else factor
    )
    usable = _usable(view, sensor, factor)
    return ViewSummary(
        grey, np.atleast_3d(thumbnail), usable, _strips(rows), spikes, real, _contrast(grey)
    )


def every_spike(view: View, sensor: SensorModel, coarse_deviation: float) -> np.ndarray:
    """``ViewSummary.spikes`` and those that touch another, for a camera with hot pixels."""
    light = sensor.light(view).image
    levels = _levels(light, row_samples(light, sensor.bayer), sensor, coarse_deviation)
    return _spikes(levels, sensor.bayer, in_pairs=True)[0]


def _contrast(grey: np.ndarray) -> float:
    cell_px = max(min(grey.shape) // 24, 4)
    cells = block_means(grey, cell_px).astype(np.float64)
    cells -= cells.mean(axis=1, keepdims=True)  # Row noise is no scene.
    return float(np.sqrt(max(cells.var() - 1 / cell_px**2, 0)))


def _strips(mean: np.ndarray) -> np.ndarray:
    width_px = _STRIP_PX if mean.shape[1] >= 12 * _STRIP_PX else 4
    count = mean.shape[1] // width_px
    return cv2.resize(mean[:, : count * width_px], (count, len(mean)), interpolation=cv2.INTER_AREA)


def _levels(
    light: np.ndarray, rows: np.ndarray, sensor: SensorModel, coarse_deviation: float
) -> np.ndarray:
    """(row, column) brightness, or a mosaic's samples, with noise of deviation 1."""
    stabiliser = Stabiliser(sensor.shared_noise().averaged())
    levels = stabiliser.forward(light[..., 0] if sensor.bayer else rows)
    levels *= light.shape[2] ** 0.5 / coarse_deviation
    return levels


def _spikes(levels: np.ndarray, bayer: str | None, *, in_pairs: bool) -> tuple[np.ndarray, int]:
    """The spikes that may be hot pixels, and the number of those that cannot be."""
    if bayer is None:
        return find_spikes(levels, in_pairs=in_pairs), 0
    spikes = np.vstack(
        [
            2 * find_spikes(levels[y::2, x::2], in_pairs=in_pairs) + (x, y)
            for y, x in np.ndindex(2, 2)
        ]
    )
    real = spills_over(levels, spikes)
    return spikes[~real], int(real.sum())


def _usable(view: View, sensor: SensorModel, factor: int) -> np.ndarray:
    spoilt = np.zeros([side // factor for side in view.image.shape[:2]], np.float32)
    if sensor.stored_limits[1] is not None:
        at_white = (view.image >= sensor.stored_limits[1]).view(np.uint8) * np.uint8(255)
        spoilt += np.atleast_3d(block_means(at_white, factor)).max(axis=2) / np.float32(255)
    if view.weights is not None:
        spoilt += block_means((view.weights == 0).astype(np.float32), factor)
    return (spoilt <= _MOST_SPOILT).astype(np.float32)

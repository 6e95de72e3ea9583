"""The mean colours of the same small pieces of the scene in every view."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from stenope.denoise.radiometry.sensor import SensorModel
from stenope.denoise.survey.coarse_depth import detail_band, swept_lattice
from stenope.denoise.survey.view_summary import ViewSummary
from stenope.imaging.resampling import read_at
from stenope.imaging.transfer import transfer
from stenope.model.geometry import Geometry
from stenope.model.noise import NoiseModel

_BLUR, _MISPLACEMENT = 1.0, 0.4  # In thumbnail pixels.
_MOST_LATTICES = 8


@dataclass(frozen=True, eq=False)
class SharedPoints:
    """Points on lattices laid over one or more views, as each view sees them.

    Attributes:
        light: (view, point, colour) local means.
        variance: (view, point, colour) of those, from noise and from slight misplacement.
        seen: (view, point) whether the point is inside the view, and neither clipped nor missing.
        pixels: (view, point, 2) as (x, y) at full size.
        lattices: the (rows, columns) of each lattice, in the order of the points.
    """

    light: np.ndarray
    variance: np.ndarray
    seen: np.ndarray
    pixels: np.ndarray
    lattices: tuple[tuple[int, ...], ...]

    def evened(self, sensors: Sequence[SensorModel]) -> tuple[np.ndarray, np.ndarray]:
        """Return the light and its variance, with each sensor's gain, offset and shading out."""
        gains = np.stack([s.gains_at(at) for s, at in zip(sensors, self.pixels, strict=True)])
        offsets = np.array([sensor.offset for sensor in sensors])[:, None, None]
        return (self.light - offsets) / gains, self.variance / gains**2

    @property
    def bright_light(self) -> float:
        """The light of the scene's bright parts, highlights aside."""
        return float(np.quantile(self.light[self.seen], 0.95)) if self.seen.any() else 0.0


def find_shared_points(
    summaries: Sequence[ViewSummary],
    noises: Sequence[NoiseModel],
    geometry: Geometry,
    distances: np.ndarray,
    factor: int,
) -> SharedPoints:
    """Lay a lattice over the middle view, and further ones until every view is covered."""
    small = geometry.reduced(factor)
    details = [detail_band(summary.thumbnail) for summary in summaries]
    sizes = np.array([summary.usable.shape[::-1] for summary in summaries])
    lattices: list[np.ndarray] = []
    covered = np.zeros(len(summaries))
    reference = int(distances.sum(axis=1).argmin())
    while len(lattices) < _MOST_LATTICES and covered.min() < 0.6:
        points = swept_lattice(details, small, distances, reference)
        places = np.stack(
            [transfer(small, view, reference, points) for view in range(len(summaries))]
        )
        lattices.append(places[..., :2].astype(np.float32))
        inside = (lattices[-1] >= 0) & (lattices[-1] <= sizes[:, None, None] - 1)
        covered += inside.all(axis=3).mean(axis=(1, 2))
        reference = int(covered.argmin())
    places = np.concatenate([each.reshape(len(summaries), -1, 2) for each in lattices], axis=1)
    return _sampled(summaries, noises, places, factor, tuple(each.shape[1:3] for each in lattices))


def tie_points(
    summaries: Sequence[ViewSummary], noises: Sequence[NoiseModel], ties_px: np.ndarray, factor: int
) -> SharedPoints:
    """Return the geometry's (point, view, 2) ties: fewer than a lattice has, but surely matched."""
    places = (np.nan_to_num(ties_px.swapaxes(0, 1), nan=-factor) + 0.5) / factor - 0.5
    return _sampled(summaries, noises, places, factor, ())


def _sampled(
    summaries: Sequence[ViewSummary],
    noises: Sequence[NoiseModel],
    places: np.ndarray,
    factor: int,
    lattices: tuple[tuple[int, ...], ...],
) -> SharedPoints:
    samples = [_sample(*each, factor) for each in zip(summaries, noises, places, strict=True)]
    light, variance, seen = (np.stack(part) for part in zip(*samples, strict=True))
    return SharedPoints(light, variance, seen, (places + 0.5) * factor - 0.5, lattices)


def _sample(
    summary: ViewSummary, noise: NoiseModel, places: np.ndarray, factor: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    blurred = cv2.GaussianBlur(summary.thumbnail, (5, 5), _BLUR)
    steps = np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]], np.float32)
    near = read_at(blurred, places + steps[:, None]).reshape(5, len(places), -1).astype(np.float64)
    unevenness = np.square(near[1:] - near[0]).mean(axis=0)
    samples = 4 * np.pi * (_BLUR * factor) ** 2
    variance = noise.variance(near[0]) / samples + _MISPLACEMENT**2 * unevenness
    usable = cv2.erode(summary.usable, np.ones((3, 3), np.uint8), borderValue=0)
    inside = ((places >= 0) & (places <= np.subtract(usable.shape[::-1], 1))).all(axis=1)
    return near[0], variance, inside & (read_at(usable, places[None])[0] > 0.99)

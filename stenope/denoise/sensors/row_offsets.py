"""Measure what row noise added to each row of each view in one instant.

A row is compared with what the other views show along it. That leaves the average of all the
cameras' offsets, which is several times smaller, and is found from the steps between rows where
the scene is flat.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from stenope.denoise.sensors.coarse_depth import STRIDE, detail_band, read_at, swept_lattice
from stenope.denoise.sensors.glance import reduced, thumbnail_factor
from stenope.denoise.sensors.neighbours import nearest_views, view_distances
from stenope.denoise.sensors.rows import middle_mean
from stenope.denoise.sensors.samples import colour_image, row_samples
from stenope.denoise.sensors.sensor import Sensor
from stenope.imaging.compiled import thread_map
from stenope.imaging.transfer import transfer
from stenope.model.geometry import Geometry
from stenope.model.views import View, ViewSet

_MOST_OTHERS = 24


def measure_row_offsets(
    views: ViewSet, sensors: Sequence[Sensor], geometry: Geometry
) -> list[np.ndarray]:
    """Return each whole view's (row,) offsets in linear counts. The sensors have none yet."""
    rig = _Rig(views, sensors, geometry)
    own = thread_map(rig.against_others, range(len(views)))
    return [each.astype(np.float32) for each in rig.with_common_part(own)]


class _Rig:
    """The views with their rows kept apart and their columns averaged, and how they line up."""

    def __init__(self, views: ViewSet, sensors: Sequence[Sensor], geometry: Geometry) -> None:
        self._sensors, self._geometry = sensors, geometry
        self._factor, self._distances = thumbnail_factor(views), view_distances(views)
        summaries = thread_map(
            lambda pair: self._summarise(*pair), zip(views, sensors, strict=True)
        )
        self._strips, self._per_count, self._details = zip(*summaries, strict=True)
        self._points = thread_map(self._points_of, range(len(views)))

    def against_others(self, view: int) -> np.ndarray:
        """Return the offsets that bring a view to the mean of all.

        Once is enough: further rounds pile up the errors of alignment.
        """
        own, mean, count = self._lined_up(self._strips, view)
        excess, variance = _along_rows((own - mean) / self._row_unit(view), count > 1)
        offsets = self._sensors[view].row_noise * excess / (1 + variance)
        # Misaligned edges lean one way, and a view's mean brightness is its own affair.
        return offsets - offsets.mean()

    def with_common_part(self, offsets: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the offsets plus the part of them that the views' mean still holds."""
        parts = zip(self._strips, self._per_count, offsets, strict=True)
        strips = [own - per_count * np.float32(each[:, None]) for own, per_count, each in parts]

        def moved(view: int) -> np.ndarray:
            _, mean, count = self._lined_up(strips, view)
            share = float(np.median(count)) ** -0.5
            common = _from_rises(np.diff(mean, axis=0) / self._row_unit(view).mean() / share)
            return offsets[view] + self._sensors[view].row_noise * share * common

        return thread_map(moved, range(len(strips)))

    def _summarise(self, view: View, sensor: Sensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A view's strips, the light that one count is in each, and its thumbnail's detail."""
        light = sensor.light(view).image
        samples = row_samples(light, sensor.bayer)
        step = self._factor // 2 if sensor.bayer else self._factor
        columns = samples.shape[1] // step
        narrow = cv2.resize(
            samples[:, : columns * step], (columns, len(samples)), interpolation=cv2.INTER_AREA
        )
        gain = np.ones(3) * sensor.gain
        per_count = np.full(narrow.shape, 1 / gain[1] if sensor.bayer else np.mean(1 / gain))
        if (shading := sensor.shading_map(light.shape)) is not None:
            per_count /= shading[:, self._factor // 2 :: self._factor][:, :columns]
        thumbnail = np.atleast_3d(reduced(colour_image(light, sensor.bayer), step))
        return cv2.blur(narrow, (STRIDE, 1)), per_count.astype(np.float32), detail_band(thumbnail)

    def _points_of(self, view: int) -> np.ndarray:
        """(row, strip, 3) full-size points (x, y, disparity) on every row of a view."""
        rows, columns = self._strips[view].shape
        x, y = np.meshgrid(np.arange(1, columns, STRIDE), np.arange(rows))
        disparity = np.zeros(x.shape)
        if len(self._strips) > 1:
            small = self._geometry.reduced(self._factor)
            lattice = swept_lattice(self._details, small, self._distances, view)[..., 2]
            disparity = lattice[
                np.minimum(np.arange(rows) // (STRIDE * self._factor), len(lattice) - 1)
            ]
        return np.stack([(x + 0.5) * self._factor - 0.5, y, disparity], axis=2)

    def _row_unit(self, view: int) -> np.ndarray:
        """(row, strip) light that one deviation of the view's row noise adds."""
        return (self._sensors[view].row_noise or 1.0) * self._per_count[view][:, 1::STRIDE]

    def _lined_up(self, strips: Sequence[np.ndarray], view: int) -> tuple[np.ndarray, ...]:
        """A view's (row, strip) samples, the mean of all views there, and how many those are."""
        own = strips[view][:, 1::STRIDE].astype(np.float64)
        total, count = own.copy(), np.ones(own.shape)
        for other in nearest_views(self._distances, view)[:_MOST_OTHERS]:
            places = transfer(self._geometry, other, view, self._points[view])[..., :2]
            places[..., 0] = (places[..., 0] + 0.5) / self._factor - 0.5
            rows, columns = strips[other].shape
            inside = (np.abs(places[..., 0] - (columns - 1) / 2) < columns / 2) & (
                np.abs(places[..., 1] - (rows - 1) / 2) < rows / 2
            )
            total += inside * read_at(strips[other], places)
            count += inside
        return own, total / count, count


def _along_rows(
    values: np.ndarray, usable: np.ndarray | bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """What (row, strip) values have in common along each row where they are calm; its variance."""
    common = middle_mean(values)
    for _ in range(3):
        nearby = cv2.blur((values - common[:, None]) ** 2, (1, 7))
        weights = usable / np.maximum(nearby, 0.2 * np.median(nearby) + 1e-6) + 1e-9
        common = (weights * values).sum(axis=1) / weights.sum(axis=1)
    # What the scene leaves is shared by neighbouring strips, and averages out more slowly.
    return common, 5 / weights.sum(axis=1)


def _from_rises(rises: np.ndarray) -> np.ndarray:
    """The likeliest offsets of unit deviation, given (row, strip) rises from row to row."""
    from scipy.linalg import solveh_banded

    common, variances = _along_rows(rises)
    unexplained = common / 4
    for _ in range(4):
        # An edge across the whole picture is no row noise: it never comes back down.
        weights = 1 / (variances + 0.1 * unexplained**2)
        above, below = np.r_[0, weights], np.r_[weights, 0]
        pulls = np.r_[0, weights * common] - np.r_[weights * common, 0]
        offsets = solveh_banded(np.stack([-above, 1 + above + below]), pulls)
        unexplained = common - np.diff(offsets)
    return offsets

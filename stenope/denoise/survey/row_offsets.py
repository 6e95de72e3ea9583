"""Measure what row noise added to each row of each view in one instant.

A row is compared with what the other views show along it. That leaves the average of all the
cameras' offsets, which is several times smaller, and is found from the steps between rows where
the scene is flat. An offset is the same in every colour, which the scene's detail seldom is.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from stenope.denoise.checks import row_samples
from stenope.denoise.radiometry.sensor import SensorModel
from stenope.denoise.survey.coarse_depth import STRIDE, detail_band, swept_lattice
from stenope.denoise.survey.distances import nearest_views
from stenope.imaging.bayer import colour_image
from stenope.imaging.resampling import block_means, read_at
from stenope.imaging.transfer import transfer
from stenope.jit.compiled import thread_map
from stenope.model.geometry import Geometry
from stenope.model.views import View

_MOST_OTHERS = 24
_NEARBY_ROWS = 9  # Over which the scene is taken to be equally busy.


@dataclass(frozen=True, eq=False)
class Rows:
    """A view with its rows kept apart and its columns averaged.

    Attributes:
        strips: (row, strip, colour) light. A mosaic has only green, which all its rows hold.
        unit: like ``strips``: the light that one deviation of the row noise adds.
        deviation: of the row noise, in linear counts.
        detail: the thumbnail's, for matching.
    """

    strips: np.ndarray
    unit: np.ndarray
    deviation: float
    detail: np.ndarray

    @classmethod
    def of(cls, view: View, sensor: SensorModel, factor: int) -> "Rows":
        """Summarise a whole, checked view, ``factor`` columns to a strip."""
        light = sensor.light(view).image
        samples = row_samples(light, sensor.bayer) if sensor.bayer else light
        step = factor // 2 if sensor.bayer else factor
        size = samples.shape[1] // step, len(samples)
        narrow = cv2.resize(samples[:, : size[0] * step], size, interpolation=cv2.INTER_AREA)
        strips = np.atleast_3d(cv2.blur(narrow, (STRIDE, 1)))
        gain = np.ones(3) * sensor.gain
        unit = np.empty(strips.shape, np.float32)
        unit[:] = (sensor.row_noise or 1.0) / (gain if strips.shape[2] == 3 else gain[1])
        if (shading := sensor.shading_map(light.shape)) is not None:
            unit /= shading[:, factor // 2 :: factor][:, : size[0], None]
        thumbnail = np.atleast_3d(block_means(colour_image(light, sensor.bayer), step))
        return cls(strips, unit, sensor.row_noise, detail_band(thumbnail))


def measure_row_offsets(
    rows: Sequence[Rows], geometry: Geometry, distances: np.ndarray, factor: int
) -> list[np.ndarray]:
    """Return each view's (row,) offsets in linear counts; ``distances`` is (view, view)."""
    views = range(len(rows))
    lineup = _RowAlignment(rows, geometry, distances, factor)
    strips = [each.strips for each in rows]

    def against_others(view: int) -> np.ndarray:
        # Once is enough: further rounds pile up the errors of alignment.
        own, mean, count = lineup.along(strips, view)
        excess, variance = _along_rows((own - mean) / rows[view].unit[:, 1::STRIDE], count > 1)
        offsets = excess / (1 + variance) * (rows[view].deviation > 0)
        # Misaligned edges lean one way, and a view's mean brightness is its own affair.
        return (offsets - offsets.mean()).astype(np.float32)

    apart = thread_map(against_others, views)
    strips = [
        each.strips - each.unit * own[:, None, None] for each, own in zip(rows, apart, strict=True)
    ]

    def with_common_part(view: int) -> np.ndarray:
        _, mean, count = lineup.along(strips, view)
        share = float(np.median(count)) ** -0.5
        common = _from_rises(np.diff(mean, axis=0) / rows[view].unit.mean(axis=(0, 1)) / share)
        return (rows[view].deviation * (apart[view] + share * common)).astype(np.float32)

    return thread_map(with_common_part, views)


class _RowAlignment:
    """Where the other views show what lies along each view's rows."""

    def __init__(
        self, rows: Sequence[Rows], geometry: Geometry, distances: np.ndarray, factor: int
    ) -> None:
        self._rows, self._geometry = rows, geometry
        self._distances, self._factor = distances, factor
        self._small, self._details = geometry.reduced(factor), [each.detail for each in rows]
        self._points = thread_map(self._points_of, range(len(rows)))

    def along(self, strips: Sequence[np.ndarray], view: int) -> tuple[np.ndarray, ...]:
        """A view's (row, strip, colour) samples, the mean of all views there, and their count."""
        own = strips[view][:, 1::STRIDE].astype(np.float64)
        total, count = own.copy(), np.ones(own.shape[:2])
        for other in nearest_views(self._distances, view)[:_MOST_OTHERS]:
            places = transfer(self._geometry, other, view, self._points[view])[..., :2]
            places[..., 0] = (places[..., 0] + 0.5) / self._factor - 0.5
            rows, columns = strips[other].shape[:2]
            inside = (np.abs(places[..., 0] - (columns - 1) / 2) < columns / 2) & (
                np.abs(places[..., 1] - (rows - 1) / 2) < rows / 2
            )
            total += inside[..., None] * np.atleast_3d(read_at(strips[other], places))
            count += inside
        return own, total / count[..., None], count

    def _points_of(self, view: int) -> np.ndarray:
        """(row, strip, 3) full-size points (x, y, disparity) on every row of a view."""
        rows, columns = self._rows[view].strips.shape[:2]
        x, y = np.meshgrid(np.arange(1, columns, STRIDE), np.arange(rows))
        disparity = np.zeros(x.shape)
        if len(self._rows) > 1:
            lattice = swept_lattice(self._details, self._small, self._distances, view)[..., 2]
            disparity = lattice[
                np.minimum(np.arange(rows) // (STRIDE * self._factor), len(lattice) - 1)
            ]
        return np.stack([(x + 0.5) * self._factor - 0.5, y, disparity], axis=2)


def _along_rows(
    values: np.ndarray, usable: np.ndarray | bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """What (row, strip, colour) values have in common along each row, and its variance.

    Each place counts by the inverse covariance of the colours round it.
    """
    colours = values.shape[2]
    common = np.median(values, axis=(1, 2))
    for _ in range(6):
        rest = values - common[:, None, None]
        products = (rest[..., None] * rest[..., None, :]).reshape(*rest.shape[:2], -1)
        nearby = cv2.blur(products, (1, _NEARBY_ROWS)).reshape(*rest.shape, colours)
        least = 0.2 * np.median(np.einsum("...ii->...i", nearby).min(axis=2)) + 1e-6
        weights = np.linalg.solve(nearby + least * np.eye(colours), np.ones((*rest.shape, 1)))
        weights = weights[..., 0] * np.atleast_3d(usable) + 1e-9
        common = (weights * values).sum(axis=(1, 2)) / weights.sum(axis=(1, 2))
    # What the scene leaves is shared by neighbouring strips, and averages out more slowly.
    return common, 3 / weights.sum(axis=(1, 2))


def _from_rises(rises: np.ndarray) -> np.ndarray:
    """The likeliest offsets of unit deviation, given (row, strip, colour) rises from row to row."""
    from scipy.linalg import solveh_banded

    common, variances = _along_rows(rises)
    unexplained = common / 4
    for _ in range(4):
        # An edge across the whole picture is no row noise: it never comes back down.
        weights = 1 / (variances + 0.3 * unexplained**2)
        above, below = np.r_[0, weights], np.r_[weights, 0]
        pulls = np.r_[0, weights * common] - np.r_[weights * common, 0]
        offsets = solveh_banded(np.stack([-above, 1 + above + below]), pulls)
        unexplained = common - np.diff(offsets)
    return offsets

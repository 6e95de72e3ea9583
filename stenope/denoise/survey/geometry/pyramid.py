"""The views at every halved size, and the places in them that have texture to match."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from stenope.denoise.survey.geometry.patches import inverse_norms

_COARSEST_LONG_PX, _COARSEST_SHORT_PX = 128, 40
_BORDER_PX, _REACH_PX = 7, 3
_BAND_PIXELS = 200_000  # Finding corners takes 24 bytes a pixel, so it is done a band at a time.
# The median of ``cornerMinEigenVal`` on unit white noise, by level. Noise exceeds the least
# multiple of it in one place of some hundreds, and the clear multiple almost nowhere.
_NOISE_STRENGTH = (0.50, 0.053, 0.011)
_LEAST_STRENGTH, _CLEAR_STRENGTH = 2.5, 5.0


@dataclass(frozen=True, eq=False)
class Level:
    """Every view halved ``index`` times. Its pixel (x, y) is at ``scale`` × (x, y) at full size."""

    index: int
    images: list[np.ndarray]

    @property
    def scale(self) -> int:
        return 2**self.index

    @property
    def size_px(self) -> int:
        """The longest side of any image."""
        return max(max(image.shape) for image in self.images)

    @cached_property
    def norms(self) -> list[np.ndarray]:
        """Each image's ``inverse_norms``."""
        return [inverse_norms(image) for image in self.images]

    def holds(self, views: np.ndarray, points_px: np.ndarray) -> np.ndarray:
        """Which of (view, ..., 2 or more) full-size pixels lie inside their view."""
        last = (np.array([self.images[view].shape[::-1] for view in views]) - 1) * self.scale
        last = last.reshape(len(views), *[1] * (points_px.ndim - 2), 2)
        within = (points_px[..., :2] >= 0) & (points_px[..., :2] <= last)
        return within[..., 0] & within[..., 1]

    def textured_points(self, view: int, count: int, keep: float) -> np.ndarray:
        """Return up to ``count`` (point, 2) full-size pixels at corners that are not noise.

        The picture is cut into cells, and the share ``keep`` of them gives its best corner.
        """
        image = self.images[view]
        height, width = (side - 2 * _BORDER_PX - 2 for side in image.shape)
        cell = min(max(math.ceil(math.sqrt(height * width * keep / count)), 4), height, width)
        rows, columns = height // cell, width // cell
        top, left = (_BORDER_PX + side % cell // 2 for side in (height, width))
        bands = np.array_split(np.arange(rows), min(image.size // _BAND_PIXELS + 1, rows))
        found = [
            _strongest(image, top + band[0] * cell, left, (len(band), cell, columns, cell))
            for band in bands
        ]
        peaks, places = (np.concatenate(part) for part in zip(*found, strict=True))
        chosen = np.argsort(-peaks, kind="stable")[:count]
        peaks = peaks[chosen] / self._noise_strength()
        featureless = np.count_nonzero(peaks > _CLEAR_STRENGTH) < 3
        chosen = chosen[peaks > (np.inf if featureless else _LEAST_STRENGTH)]
        within = places[chosen]
        x = left + chosen % columns * cell + within % cell
        y = top + chosen // columns * cell + within // cell
        # Half a pixel on, a patch with an even side lies on the pixels themselves.
        return (np.stack([x, y], axis=1) + 0.5) * self.scale

    def _noise_strength(self) -> float:
        known = min(self.index, len(_NOISE_STRENGTH) - 1)
        return _NOISE_STRENGTH[known] / 4 ** (self.index - known)


def _strongest(
    image: np.ndarray, top: int, left: int, shape: tuple[int, int, int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The best corner's strength and flat index in each cell, of (row, cell, column, cell)."""
    rows, cell, columns, _ = shape
    band = image[top - _REACH_PX : top + rows * cell + _REACH_PX]
    strength = cv2.cornerMinEigenVal(band, 5)[_REACH_PX:-_REACH_PX, left : left + columns * cell]
    cells = strength.reshape(shape).swapaxes(1, 2).reshape(-1, cell * cell)
    places = cells.argmax(axis=1)
    return cells[np.arange(len(cells)), places], places


def build_pyramid(greys: Sequence[np.ndarray]) -> list[Level]:
    """Return the levels from full size down to about a hundred pixels across."""
    levels = [Level(0, [np.ascontiguousarray(grey, np.float32) for grey in greys])]
    while True:
        shapes = np.array([image.shape for image in levels[-1].images])
        if shapes.max() <= _COARSEST_LONG_PX or shapes.min() < 2 * _COARSEST_SHORT_PX:
            return levels
        levels.append(Level(len(levels), [cv2.pyrDown(image) for image in levels[-1].images]))

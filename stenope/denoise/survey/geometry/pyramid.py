"""The views at every halved size, and the places in them that have texture to match."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from stenope.denoise.survey.geometry.patches import inverse_norms

_COARSEST_LONG_PX, _COARSEST_SHORT_PX = 128, 40
_BORDER_PX = 7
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
        inner = np.s_[_BORDER_PX : -_BORDER_PX - 2, _BORDER_PX : -_BORDER_PX - 2]
        strength = cv2.cornerMinEigenVal(image, 5)[inner]
        cell = math.ceil(math.sqrt(strength.size * keep / count))
        cell = min(max(cell, 4), *strength.shape)
        rows, columns = strength.shape[0] // cell, strength.shape[1] // cell
        top, left = strength.shape[0] % cell // 2, strength.shape[1] % cell // 2
        cells = strength[top : top + rows * cell, left : left + columns * cell]
        cells = cells.reshape(rows, cell, columns, cell).swapaxes(1, 2).reshape(-1, cell * cell)
        peaks = cells.max(axis=1)
        chosen = np.argsort(-peaks, kind="stable")[:count]
        peaks = peaks[chosen] / self._noise_strength()
        featureless = np.count_nonzero(peaks > _CLEAR_STRENGTH) < 3
        chosen = chosen[peaks > (np.inf if featureless else _LEAST_STRENGTH)]
        within = cells[chosen].argmax(axis=1)
        x = left + chosen % columns * cell + within % cell
        y = top + chosen // columns * cell + within // cell
        # Half a pixel on, a patch with an even side lies on the pixels themselves.
        return (np.stack([x, y], axis=1) + _BORDER_PX + 0.5) * self.scale

    def _noise_strength(self) -> float:
        known = min(self.index, len(_NOISE_STRENGTH) - 1)
        return _NOISE_STRENGTH[known] / 4 ** (self.index - known)


def build_pyramid(greys: Sequence[np.ndarray]) -> list[Level]:
    """Return the levels from full size down to about a hundred pixels across."""
    levels = [Level(0, [np.ascontiguousarray(grey, np.float32) for grey in greys])]
    while True:
        shapes = np.array([image.shape for image in levels[-1].images])
        if shapes.max() <= _COARSEST_LONG_PX or shapes.min() < 2 * _COARSEST_SHORT_PX:
            return levels
        levels.append(Level(len(levels), [cv2.pyrDown(image) for image in levels[-1].images]))

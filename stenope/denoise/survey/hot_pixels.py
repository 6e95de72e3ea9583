"""Find hot pixels: lone spikes that the neighbouring cameras do not see, as they would a star."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from stenope.denoise.survey.distances import nearest_views
from stenope.imaging.transfer import transfer
from stenope.model.geometry import Geometry

_LEAST_HEIGHT = 4.0  # Deviations above the brightest neighbour.
_CHANCE_SHARE = 3e-5  # Of pixels that noise on fine texture lifts so high.
_TOWERING = 10.0  # Noise never does this, so each such spike counts for many.
_MOST_CONTRAST = 3.0  # Between a point that came through the lens and the pixels beside it.
_LEAST_SPIKES = 4
_WITNESSES = 3
_MOST_STEPS = 96
_RING = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
_AROUND = np.argwhere(_RING) - 1


def find_spikes(levels: np.ndarray, *, in_pairs: bool = False) -> np.ndarray:
    """Return the (spike, 2) pixels (x, y) of a stabilised picture that tower over the next ones.

    With ``in_pairs``, which is slower, one neighbour may be as bright.
    """
    levels = np.ascontiguousarray(levels)
    ground = cv2.medianBlur(levels, 3) if in_pairs else cv2.dilate(levels, _RING)
    y, x = np.divmod(np.flatnonzero(cv2.subtract(levels, ground) > _LEAST_HEIGHT), levels.shape[1])
    spikes = np.stack([x, y], axis=1)
    ring = np.sort(around(levels, spikes, 1), axis=1)
    top = ring[:, -2 if in_pairs else -1]
    # The tip of a larger highlight stands on uneven ground.
    least = np.maximum(0.7 * (top - ring[:, 0]), _LEAST_HEIGHT)
    return spikes[levels[y, x] - top > least]


def spills_over(levels: np.ndarray, spikes: np.ndarray) -> np.ndarray:
    """Which of a mosaic's (spike, 2) pixels lift the other colours beside them, as light does.

    One colour's samples lie two pixels apart, so among them any fine detail is a lone spike.
    """

    def lift(pixels: np.ndarray) -> np.ndarray:
        own = levels[pixels[..., 1], pixels[..., 0]]
        return own - np.median(around(levels, pixels, 2), axis=-1)

    beside = np.sort(lift(_ring(levels, spikes, 1)), axis=1)[:, -2]  # One may be hot as well.
    return lift(spikes) < _MOST_CONTRAST * beside


@dataclass(frozen=True, eq=False)
class HotPixelCheck:
    """The views that can vouch for each other's bright points.

    Attributes:
        greys: stabilised, at full size.
        geometry: of those views.
        distances: (view, view).
        scene_moves: whether the scene shifts from view to view. If so, a spike that stays on one
            pixel belongs to the sensor, as on a rail.
    """

    greys: Sequence[np.ndarray]
    geometry: Geometry
    distances: np.ndarray
    scene_moves: bool

    def faulty_views(self, spikes: Sequence[np.ndarray], real: Sequence[int]) -> list[int]:
        """Return the views with more unseen spikes than chance and texture explain.

        ``real`` counts each view's further spikes that are known to be the scene's.
        """
        counts_for = [
            np.where(_prominence(grey, found) > _TOWERING, 10, 1)
            for grey, found in zip(self.greys, spikes, strict=True)
        ]
        chance = _CHANCE_SHARE * np.array([grey.size for grey in self.greys])
        if np.all([each.sum() for each in counts_for] <= chance):
            return []
        hot = [self.unseen(view, spikes) for view in range(len(spikes))]
        evidence = np.array(
            [counts[each].sum() for counts, each in zip(counts_for, hot, strict=True)]
        )
        unseen, totals = np.array([(each.sum(), len(each)) for each in hot]).T
        totals += real
        # Where most spikes are real points, the rest are real points too, hidden from the others.
        if unseen.sum() > max(0.5 * totals.sum(), _LEAST_SPIKES) and evidence.sum() > chance.sum():
            return list(range(len(spikes)))
        faulty = (unseen > np.maximum(0.6 * totals, _LEAST_SPIKES)) & (evidence > 5 * chance)
        return np.flatnonzero(faulty).tolist()

    def unseen(self, view: int, spikes: Sequence[np.ndarray]) -> np.ndarray:
        """Return which of a view's spikes are no part of the scene."""
        found, others = spikes[view], nearest_views(self.distances, view)[:_WITNESSES]
        votes = np.array([_vote(other, view, found, self.greys, self.geometry) for other in others])
        is_real = (votes.sum(axis=0) >= 0) & votes.any(axis=0)
        return ~is_real | (self.scene_moves & _stay_put(found, spikes))


def _stay_put(found: np.ndarray, spikes: Sequence[np.ndarray]) -> np.ndarray:
    """Which of a view's spikes are on the same pixel in most views."""
    keys = found @ (1, 1 << 32)
    views = sum(np.isin(keys, other @ (1, 1 << 32)) for other in spikes[:: len(spikes) // 12 + 1])
    return np.asarray(views >= max(0.5 * min(len(spikes), 9), 3))


def _vote(
    other: int, view: int, found: np.ndarray, greys: Sequence[np.ndarray], geometry: Geometry
) -> np.ndarray:
    """1 if another view has a bright point where a spike could lie, -1 if not, 0 if outside it."""
    if len(found) == 0:
        return np.zeros(0, int)
    ends = _path(geometry, other, view, found, 2)
    length_px = np.median(np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1))
    path = _path(geometry, other, view, found, int(np.clip(length_px + 2, 2, _MOST_STEPS)))
    size = greys[other].shape[::-1]
    inside = ((path > -0.5) & (path < np.subtract(size, 0.5))).all(axis=2)
    pixels = np.clip(np.rint(path), 0, np.subtract(size, 1)).astype(int)
    height = _prominence(greys[view], found)
    # A point that falls between pixels shares its light among them.
    bright = _prominence(greys[other], pixels) > np.maximum(0.3 * height, 3.0)[:, None]
    return np.where(np.any(bright & inside, axis=1), 1, -1) * np.any(inside, axis=1)


def _path(geometry: Geometry, other: int, view: int, pixels: np.ndarray, steps: int) -> np.ndarray:
    points = np.empty((len(pixels), steps, 3))
    points[..., :2] = pixels[:, None]
    low, high = geometry.disparity_range[view]
    points[..., 2] = np.linspace(low, high, steps)
    return transfer(geometry, other, view, points)[..., :2]


def _prominence(levels: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """How far (..., 2) pixels stand over the brighter side of their surroundings."""
    ground = np.partition(around(levels, pixels, 2), 5, axis=-1)[..., 5]
    return levels[pixels[..., 1], pixels[..., 0]] - ground


def around(levels: np.ndarray, pixels: np.ndarray, radius_px: int) -> np.ndarray:
    """(..., 8) values on a square ring round (..., 2) pixels, mirrored at the borders."""
    ring = _ring(levels, pixels, radius_px)
    return levels[ring[..., 1], ring[..., 0]]


def _ring(levels: np.ndarray, pixels: np.ndarray, radius_px: int) -> np.ndarray:
    last = np.subtract(levels.shape[::-1], 1)
    return last - np.abs(last - np.abs(pixels[..., None, :] + radius_px * _AROUND))

"""Find hot pixels: lone spikes that the neighbouring cameras do not see, as they would a star."""

from collections.abc import Sequence

import cv2
import numpy as np

from stenope.denoise.sensors.neighbours import nearest_views
from stenope.imaging.transfer import transfer
from stenope.model.geometry import Geometry

_LEAST_HEIGHT = 4.0  # Deviations above the brightest neighbour.
_CHANCE_SHARE = 3e-5  # Of pixels that noise on fine texture lifts so high.
_TOWERING = 10.0  # Noise never does this, so each such spike counts for many.
_LEAST_SPIKES = 4
_WITNESSES = 3
_MOST_STEPS = 96
_RING = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
_AROUND = np.argwhere(_RING) - 1


def find_spikes(levels: np.ndarray) -> np.ndarray:
    """Return the (spike, 2) pixels (x, y) of a stabilised picture that tower over the next ones."""
    levels = np.ascontiguousarray(levels)
    heights = cv2.subtract(levels, cv2.dilate(levels, _RING))
    y, x = np.divmod(np.flatnonzero(heights > _LEAST_HEIGHT), levels.shape[1])
    spikes = np.stack([x, y], axis=1)
    # The tip of a larger highlight stands on uneven ground.
    return spikes[heights[y, x] > 0.7 * np.ptp(_around(levels, spikes, 1), axis=-1)]


def find_hot_pixels(
    spikes: Sequence[np.ndarray],
    greys: Sequence[np.ndarray],
    geometry: Geometry,
    distances: np.ndarray,
    *,
    scene_moves: bool,
) -> list[np.ndarray]:
    """Return each view's hot pixels: none unless there are more than chance and texture explain.

    ``scene_moves`` says that the scene shifts from view to view, so that a spike which stays on one
    pixel belongs to the sensor, as on a rail.
    """
    none = [found[:0] for found in spikes]
    counts_for = [
        np.where(_prominence(grey, found) > _TOWERING, 10, 1)
        for grey, found in zip(greys, spikes, strict=True)
    ]
    chance = _CHANCE_SHARE * np.array([grey.size for grey in greys])
    if len(greys) < 2 or all(
        each.sum() <= least for each, least in zip(counts_for, chance, strict=True)
    ):
        return none
    hot = []
    for view, found in enumerate(spikes):
        witnesses = nearest_views(distances, view)[:_WITNESSES]
        seen = np.mean(
            [_seen_by(other, view, found, greys, geometry) for other in witnesses], axis=0
        )
        hot.append((seen < 0.5) | (scene_moves & _stay_put(found, spikes)))
    evidence = np.array([counts[each].sum() for counts, each in zip(counts_for, hot, strict=True)])
    counts, totals = (np.array([count(each) for each in hot]) for count in (np.sum, len))
    # Where most spikes are real points, the rest are real points too, hidden from the others.
    faulty = (counts > np.maximum(0.6 * totals, _LEAST_SPIKES)) & (evidence > 5 * chance)
    if counts.sum() > max(0.5 * totals.sum(), _LEAST_SPIKES) and evidence.sum() > chance.sum():
        faulty[:] = True
    return [
        found[each & is_faulty].astype(np.int32)
        for found, each, is_faulty in zip(spikes, hot, faulty, strict=True)
    ]


def _stay_put(found: np.ndarray, spikes: Sequence[np.ndarray]) -> np.ndarray:
    """Which of a view's spikes are on the same pixel in most views."""
    keys = found @ (1, 1 << 32)
    views = sum(np.isin(keys, other @ (1, 1 << 32)) for other in spikes[:: len(spikes) // 12 + 1])
    return np.asarray(views >= max(0.5 * min(len(spikes), 9), 3))


def _seen_by(
    other: int, view: int, found: np.ndarray, greys: Sequence[np.ndarray], geometry: Geometry
) -> np.ndarray:
    """Whether another view has a bright point wherever, at any depth, each spike could lie."""
    if len(found) == 0:
        return np.zeros(0, bool)
    ends = _path(geometry, other, view, found, 2)
    length_px = np.median(np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1))
    path = _path(geometry, other, view, found, int(np.clip(length_px + 2, 2, _MOST_STEPS)))
    size = greys[other].shape[::-1]
    inside = ((path > -0.5) & (path < np.subtract(size, 0.5))).all(axis=2)
    pixels = np.clip(np.rint(path), 0, np.subtract(size, 1)).astype(int)
    height = _prominence(greys[view], found)
    # A point that falls between pixels shares its light among them.
    bright = _prominence(greys[other], pixels) > np.maximum(0.3 * height, 3.0)[:, None]
    return (bright & inside).any(axis=1) | ~inside.any(axis=1)


def _path(geometry: Geometry, other: int, view: int, pixels: np.ndarray, steps: int) -> np.ndarray:
    points = np.empty((len(pixels), steps, 3))
    points[..., :2] = pixels[:, None]
    points[..., 2] = np.linspace(*geometry.disparity_range[view], steps)
    return transfer(geometry, other, view, points)[..., :2]


def _prominence(levels: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """How far (..., 2) pixels stand over the brighter side of their surroundings."""
    ground = np.partition(_around(levels, pixels, 2), 5, axis=-1)[..., 5]
    return levels[pixels[..., 1], pixels[..., 0]] - ground


def _around(levels: np.ndarray, pixels: np.ndarray, radius_px: int) -> np.ndarray:
    """(..., 8) values on a square ring round (..., 2) pixels, mirrored at the borders."""
    last = np.subtract(levels.shape[::-1], 1)
    ring = last - np.abs(last - np.abs(pixels[..., None, :] + radius_px * _AROUND))
    return levels[ring[..., 1], ring[..., 0]]

"""Tie points: patches of one view, found again in the views near it."""

from dataclasses import dataclass, replace

import numpy as np

from stenope.denoise.survey.geometry.patches import SIDE_PX, add_sweep_evidence, sample, search
from stenope.denoise.survey.geometry.pyramid import Level
from stenope.imaging.transfer import OUTSIDE_PX, transfer
from stenope.model.geometry import NO_LENS, Geometry

_AS_GOOD = 0.8
_COMPANIONS, _STEEPEST_SLOPE = 5, 0.08


@dataclass(frozen=True, eq=False)
class Ties:
    """Points of one view, the anchor.

    Attributes:
        views: (view,) indices of the anchor, then of its neighbours, nearest first.
        points: (point, 3) the anchor's ideal full-size pixel (x, y), and disparity.
    """

    views: np.ndarray
    points: np.ndarray

    @property
    def anchor(self) -> int:
        return int(self.views[0])

    def select(self, chosen: np.ndarray) -> "Ties":
        return replace(self, points=self.points[chosen])

    def companions(self, slack_px: float) -> tuple[np.ndarray, np.ndarray]:
        """Return each tie's nearest others, and how differently they may move on one surface.

        Both are (point, companion); the second is in pixels.
        """
        x, y, _ = self.points.T
        distances_px = np.hypot(x[:, None] - x, y[:, None] - y)
        nearest = np.argsort(distances_px, axis=1, kind="stable")[:, 1 : _COMPANIONS + 1]
        return nearest, slack_px + _STEEPEST_SLOPE * np.take_along_axis(distances_px, nearest, 1)


@dataclass(frozen=True, eq=False)
class Places:
    """Where each tie's patch lies in each of its views, in full-size pixels.

    Attributes:
        centres_px: (view, point, 2), as recorded.
        frames: (view, point, 2, 2) whose columns are where one pixel across and one down the
            anchor's patch lead, if the patch faces the anchor.
    """

    centres_px: np.ndarray
    frames: np.ndarray


def _through_lens(lens: np.ndarray, pixels: np.ndarray, target: int) -> np.ndarray:
    if lens[0] == NO_LENS:
        return pixels
    pair = Geometry(np.stack([np.eye(4)] * 2), np.zeros((2, 2)), np.stack([0 * lens, lens]), True)
    return transfer(pair, target, 1 - target, pixels[..., [0, 1, 1]])[..., :2]


def recorded(lens: np.ndarray, ideal_px: np.ndarray) -> np.ndarray:
    """Return where the lens puts (..., 2) ideal pixels."""
    return _through_lens(lens, ideal_px, 1)


def ideal(lens: np.ndarray, recorded_px: np.ndarray) -> np.ndarray:
    """Return the (..., 2) ideal pixels that the lens puts at the recorded ones.

    A wide lens's polynomial may not reach the picture's corners; those get ``OUTSIDE_PX``.
    """
    ideal_px = _through_lens(lens, recorded_px, 0)
    reached = (np.abs(recorded(lens, ideal_px) - recorded_px) < 0.01).all(axis=-1, keepdims=True)
    return np.where(reached, ideal_px, OUTSIDE_PX)


def carry(geometry: Geometry, anchor: int, views: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return (view, ..., 3) recorded pixel and disparity of the anchor's (..., 3) ideal points."""
    matrices = geometry.pixel_from_world[views] @ np.linalg.inv(geometry.pixel_from_world[anchor])
    flat = points.reshape(-1, 3)
    moved = matrices[:, :, [0, 1, 3]] @ flat.T + matrices[:, :, 2:3]
    ahead = moved[:, 2:3] > 1e-9
    carried = np.where(ahead, moved[:, [0, 1, 3]] / np.where(ahead, moved[:, 2:3], 1), OUTSIDE_PX)
    carried = carried.swapaxes(1, 2)
    for slot in np.flatnonzero(geometry.lenses[views, 0]):
        carried[slot, :, :2] = recorded(geometry.lenses[views[slot]], carried[slot, :, :2])
    return carried.reshape(len(views), *points.shape)


def start_ties(geometry: Geometry, views: np.ndarray, pixels_px: np.ndarray) -> Ties:
    """Return ties at the anchor's (point, 2) recorded pixels, in the middle of its range."""
    middle = np.full((len(pixels_px), 1), geometry.disparity_range[views[0]].mean())
    return Ties(views, np.hstack([ideal(geometry.lenses[views[0]], pixels_px), middle]))


def locate(geometry: Geometry, ties: Ties) -> Places:
    """Return where the geometry puts the ties."""
    lens = geometry.lenses[ties.anchor]
    corners = np.stack([ties.points] * 3)
    corners[1:, :, :2] = ideal(lens, recorded(lens, ties.points[:, :2]) + np.eye(2)[:, None])
    carried = carry(geometry, ties.anchor, ties.views, corners)[..., :2]
    return Places(carried[:, 0], np.moveaxis(carried[:, 1:] - carried[:, :1], 1, -1))


def inverse_frames(frames: np.ndarray) -> np.ndarray:
    """Invert (..., 2, 2) frames; one that is flat or mirrored gives zeros."""
    a, b, c, d = frames[..., 0, 0], frames[..., 0, 1], frames[..., 1, 0], frames[..., 1, 1]
    area = a * d - b * c
    scale = (area > 1e-6) / np.maximum(area, 1e-6)
    return (np.stack([d, -b, -c, a], axis=-1) * scale[..., None]).reshape(frames.shape)


class _Templates:
    """The anchor's patches as each of the views would show them."""

    def __init__(self, level: Level, ties: Ties, places: Places) -> None:
        self._image, self._centres_px = (
            level.images[ties.anchor],
            places.centres_px[0] / level.scale,
        )
        self._frames = places.frames
        self._plain = sample(self._image, self._centres_px, places.frames[0], SIDE_PX)

    def __getitem__(self, slot: int) -> np.ndarray:
        if np.abs(self._frames[slot] - np.eye(2)).max(initial=0) < 0.04:
            return self._plain
        return sample(self._image, self._centres_px, inverse_frames(self._frames[slot]), SIDE_PX)


def sweep(
    level: Level, geometry: Geometry, ties: Ties, disparities: np.ndarray
) -> tuple[Ties, np.ndarray, np.ndarray]:
    """Give each tie the best of the rising ``disparities``, refined between them.

    Returns:
        The ties, the (point,) evidence for their disparity, and that for its best rival.
    """
    templates = _Templates(level, ties, locate(geometry, ties))
    evidence = np.zeros((len(ties.points), len(disparities)), np.float32)
    for slot, view in enumerate(ties.views[1:], 1):
        image, lens = level.images[view], geometry.lenses[view]
        matrix = geometry.pixel_from_pixel(view, ties.anchor)
        add_sweep_evidence(
            evidence, image, level.scale, templates[slot], ties.points, disparities, matrix, lens
        )
    padded = np.pad(evidence, ((0, 0), (1, 1)), mode="reflect")
    peaks = evidence * ((evidence >= padded[:, :-2]) & (evidence >= padded[:, 2:]))
    rows, best = np.arange(len(evidence)), _chosen_peaks(peaks, evidence.sum(axis=0), disparities)
    before, peak, after = (padded[rows, best + shift] for shift in range(3))
    between = best + 0.5 * (after - before) / np.maximum(2 * peak - before - after, 1e-9)
    found = np.interp(between, np.arange(len(disparities)), disparities)
    peaks[rows, best] = 0
    points = np.column_stack([ties.points[:, :2], found])
    return replace(ties, points=points), peak, peaks.max(axis=1)


def _chosen_peaks(peaks: np.ndarray, support: np.ndarray, disparities: np.ndarray) -> np.ndarray:
    """Each point's best of (point, disparity) peaks.

    A repeating pattern has several that are about as good. Then all points take the one nearest
    to the same disparity: the smallest of those with about the most (disparity,) support.
    """
    common = np.where(support >= _AS_GOOD * support.max(), np.abs(disparities), np.inf).argmin()
    as_good = peaks >= _AS_GOOD * peaks.max(axis=1, keepdims=True)
    return np.where(as_good, np.abs(np.arange(len(support)) - common), np.inf).argmin(axis=1)


def look_around(
    level: Level, ties: Ties, places: Places, radius_px: int, slots: np.ndarray
) -> tuple[Places, np.ndarray]:
    """Move the places in some of the ties' views to the best match in any direction.

    Returns:
        The new places and their (view, point) correlations, which are 1 in the other views.
    """
    templates = _Templates(level, ties, places)
    centres_px, scores = places.centres_px.copy(), np.ones(places.centres_px.shape[:2])
    for slot in slots:
        view, guesses = ties.views[slot], centres_px[slot] / level.scale
        found, scores[slot] = search(
            level.images[view], level.norms[view], templates[slot], guesses, radius_px
        )
        centres_px[slot] = found * level.scale
    return replace(places, centres_px=centres_px), scores

"""Where the pictures put calibrated cameras, and which entry of a camera file is the odd one.

A camera that is misplaced along the line of the others breaks no epipolar constraint: its error
passes for depth. Pictures show the cameras' spacings only as ratios, so it takes three cameras to
see that an entry is wrong, and as a rule four to say which.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from stenope.denoise.survey.geometry.pyramid import Level
from stenope.denoise.survey.geometry.ties import inverse_frames, locate, look_around, start_ties
from stenope.model.geometry import Geometry, distances_between

_POINT_COUNT, _LEAST_POINTS = 120, 15
_SEARCH_PX, _LEAST_PARALLAX_PX = 24, 2.0
_LEAST_SCORE, _LEAST_MATCHED_SHARE = 0.4, 0.4
# As shares of the usual distance between neighbours.
_IN_PLACE, _MISPLACED = 0.07, 0.15
_LEAST_SCALE, _MOST_SCALE_RATIO, _LONG_BASELINE = 1e-3, 1.2, 0.3


@dataclass(frozen=True, eq=False)
class Agreement:
    """How the places that the pictures show compare with the stated ones.

    Attributes:
        odd: (view,) the cameras that a majority of the others shows to be misplaced.
        centres: (view, 3) as stated, but for the odd ones.
        scales: the least and the greatest factor by which depth may be off, if the cameras
            contradict each other and no majority settles it.
    """

    odd: np.ndarray
    centres: np.ndarray
    scales: tuple[float, float] | None = None


def centres_of(geometry: Geometry) -> np.ndarray:
    """Return the (view, 3) pinholes of a calibrated geometry."""
    pinholes = np.linalg.inv(geometry.pixel_from_world)[:, :, 3]
    return pinholes[:, :3] / pinholes[:, 3:]


def usual_spacing(centres: np.ndarray) -> float:
    """Return the median distance from a camera to the nearest that stands apart; 0 if none does."""
    distances = distances_between(centres)
    distances[distances <= 1e-3 * distances.max()] = np.inf
    return float(np.median(distances.min(axis=1))) if np.isfinite(distances).any() else 0.0


def centres_by_parallax(
    pyramid: Sequence[Level], geometry: Geometry, views: np.ndarray
) -> np.ndarray | None:
    """Return rough (view, 3) places that owe the stated ones only their overall scale.

    With the cameras' turns taken out, the scene's shift from an anchor to another view is in
    proportion to that camera's sideways offset. None if under three views show a shift.

    Args:
        views: the anchor, and then the views to place. Any other keeps its stated place, as does
            one that matches too little.
    """
    stated, typical_px = centres_of(geometry), np.zeros((len(views), 2))
    found = np.zeros(len(views), bool)
    # The coarsest level reaches far and bears much noise. The next is finer, if it matches at all.
    for level in pyramid[::-1][:2]:
        spread_px = 3 + round(np.abs(typical_px).max() / level.scale / 2)
        radius_px = spread_px if found.any() else _SEARCH_PX
        shifts_px = _shifts(level, geometry, views, typical_px, radius_px)
        if np.isfinite(shifts_px[:, 0]).sum() >= max(found.sum(), 3):
            found, typical_px = np.isfinite(shifts_px[:, 0]), np.nan_to_num(shifts_px)
    if not found[0] or np.abs(typical_px).max() < _LEAST_PARALLAX_PX:
        return None
    placed, typical_px = np.flatnonzero(found), typical_px[found]
    world_from_pixel = np.linalg.inv(geometry.pixel_from_world[views[0], :3, :3])
    shown, known = -typical_px @ world_from_pixel[:, :2].T, stated[views[placed]]
    forward = np.cross(*world_from_pixel[:, :2].T)
    ahead = np.outer((known - known[0]) @ forward, forward) / (forward @ forward)
    apart = _gaps(shown) > 0.1 * _gaps(shown).max()
    if np.ptp(ahead, axis=0).max() >= np.ptp(known - ahead, axis=0).max():
        return None
    shown = shown * np.median(_gaps(known - ahead)[apart] / _gaps(shown)[apart]) + ahead
    stated[views[placed]] = shown + np.median(known - shown, axis=0)
    return stated


def _shifts(
    level: Level, geometry: Geometry, views: np.ndarray, guesses_px: np.ndarray, radius_px: int
) -> np.ndarray:
    """(view, 2) the scene's usual shift from infinity's place, in the anchor's pixels; or NaN."""
    typical_px = np.full((len(views), 2), np.nan)
    ties = start_ties(geometry, views, level.textured_points(views[0], _POINT_COUNT, keep=0.8))
    if len(ties.points) < _LEAST_POINTS:
        return typical_px
    ties = replace(ties, points=ties.points * (1, 1, 0))
    far = locate(geometry, ties)
    guessed = far.centres_px + np.einsum("vpij,vj->vpi", far.frames, guesses_px)
    start, slots = replace(far, centres_px=guessed), np.arange(1, len(views))
    near, scores = look_around(level, ties, start, radius_px, slots)
    moves_px = near.centres_px - far.centres_px
    shifts_px = np.einsum("vpij,vpj->vpi", inverse_frames(far.frames), moves_px)
    for slot, matched in enumerate((scores > _LEAST_SCORE) & level.holds(views, guessed)):
        if matched.any():
            middle_px = np.median(shifts_px[slot, matched], axis=0)
            reach_px = 2 * level.scale + 0.6 * np.linalg.norm(middle_px)
            matched &= np.linalg.norm(shifts_px[slot] - middle_px, axis=1) < reach_px
        if matched.mean() > _LEAST_MATCHED_SHARE:
            typical_px[slot] = shifts_px[slot, matched].mean(axis=0)
    return typical_px


def compare(stated: np.ndarray, shown: np.ndarray, trusted: np.ndarray) -> Agreement:
    """Find the scale and the shift under which most (view, 3) places agree with the stated ones."""
    none_odd = Agreement(np.zeros(len(stated), bool), stated)
    views = np.flatnonzero(trusted)
    if len(views) < 3 or not (spacing := usual_spacing(shown[views])):
        return none_odd
    # Each pair proposes a scale. A few dozen views' pairs hold a sound one, however large the rig.
    pairs = [list(pair) for pair in combinations(views[:: -(-len(views) // 24)], 2)]
    pairs = [pair for pair in pairs if _gaps(shown[pair])[0] > spacing / 2]
    scales, groups = np.zeros(len(pairs)), set()
    for index, pair in enumerate(pairs):
        scales[index], laid = _laid_over(shown, stated, pair)
        # Two cameras that the file has in one place, or in the wrong order, are not both right.
        if scales[index] > _LEAST_SCALE:
            near = np.linalg.norm(laid - stated, axis=1) < _IN_PLACE * scales[index] * spacing
            groups.add(tuple(sorted({*pair, *np.flatnonzero(near & trusted)})))
    best, *others = sorted(groups or {()}, key=len, reverse=True)
    rivalled = any(len(one) == len(best) > 2 * len({*one} & {*best}) for one in others)
    if len(best) >= max(3 if others else 2, 0.6 * len(views)) and not rivalled:
        scale, laid = _laid_over(shown, stated, list(best))
        odd = trusted & (np.linalg.norm(laid - stated, axis=1) > _MISPLACED * scale * spacing)
        return Agreement(odd, np.where(odd[:, None], laid, stated))
    # Many small errors average out. The scale is in doubt only if the long baselines differ on it.
    lengths = np.array([_gaps(shown[pair])[0] for pair in pairs])
    long = scales[lengths > _LONG_BASELINE * lengths.max()]
    if 0 < long.max() < _MOST_SCALE_RATIO * long.min():
        return none_odd
    possible = scales[scales > _LEAST_SCALE].tolist() or [1.0]
    return replace(none_odd, scales=(min(possible), max(possible)))


def _laid_over(shown: np.ndarray, stated: np.ndarray, views: list[int]) -> tuple[float, np.ndarray]:
    """The scale that fits some views' places to the stated ones, and all places under that fit."""
    own = shown - shown[views].mean(axis=0)
    scale = float(np.sum(own[views] * stated[views]) / np.sum(own[views] ** 2))
    return scale, scale * own + stated[views].mean(axis=0)


def _gaps(points: np.ndarray) -> np.ndarray:
    """The distance within each pair of (point, axis) points."""
    return distances_between(points)[np.triu_indices(len(points), 1)]

"""Find which way a grid's axes run, by matching patches in every direction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stenope.denoise.survey.geometry.pyramid import Level
from stenope.denoise.survey.geometry.sightings import Sightings, measure
from stenope.denoise.survey.geometry.ties import Ties, locate, look_around, start_ties
from stenope.jit.compiled import thread_map
from stenope.model.geometry import Geometry

REACH = 0.3
"""How far a point may move between neighbouring views, as a share of the picture's long side."""

_POINT_COUNT, _LEAST_POINTS_PER_ANCHOR = 300, 50
_NEIGHBOUR_RANKS = (0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 17, 24)
_FLAT_SCENE_VOTE = 0.2
_LEAST_SCORE, _LEAST_SHARE = 0.6, 0.4
_FINEST_SEARCH_PX = 200


@dataclass(frozen=True, eq=False)
class FreeMatches:
    """An anchor's sightings, and their (view, point, 2) moves in full-size pixels."""

    found: Sightings
    moves_px: np.ndarray

    def triangulated(self, baselines: np.ndarray) -> Sightings:
        """Give each tie the median disparity of its matches, for (view, 2) baselines."""
        ties = self.found.ties
        offsets = baselines[ties.views] - baselines[ties.anchor]
        lengths = (offsets**2).sum(axis=1, keepdims=True)
        suggested = np.einsum("vpi,vi->vp", self.moves_px, offsets) / np.maximum(lengths, 1e-12)
        usable = self.found.matched & (lengths > 0)
        ranked = np.sort(np.where(usable, suggested, np.inf), axis=0)
        medians = ranked[usable.sum(axis=0) // 2, np.arange(ranked.shape[1])]
        points = np.column_stack([ties.points[:, :2], np.where(usable.any(axis=0), medians, 0)])
        return replace(self.found, ties=replace(ties, points=points))


def match_freely(
    pyramid: Sequence[Level], still: Geometry, neighbourhoods: Sequence[np.ndarray]
) -> list[FreeMatches]:
    """Follow each anchor's corners from where ``still`` puts them, from coarse to fine."""
    count = max(_POINT_COUNT // len(neighbourhoods), _LEAST_POINTS_PER_ANCHOR)
    matches = thread_map(lambda views: _follow(pyramid, still, views, count), neighbourhoods)
    return [each for each in matches if each.found.matched[1:].any()]


def _follow(
    pyramid: Sequence[Level], still: Geometry, views: np.ndarray, count: int
) -> FreeMatches:
    views = views[[rank for rank in _NEIGHBOUR_RANKS if rank < len(views)]]
    level, others = pyramid[-1], np.arange(1, len(views))
    ties = start_ties(still, views, level.textured_points(views[0], count, keep=0.7))
    start = locate(still, ties)
    places, scores = look_around(level, ties, start, int(REACH * level.size_px), others)
    while level.index and level.size_px < _FINEST_SEARCH_PX:
        level = pyramid[level.index - 1]
        places, _ = look_around(level, ties, places, 2, others)
    moves_px = places.centres_px - start.centres_px
    kept = (scores > _LEAST_SCORE) & _accompanied(ties, moves_px, pyramid[-1].scale)
    # A view beyond reach matches a few patches all the same.
    kept &= kept.sum(axis=1, keepdims=True) >= _LEAST_SHARE * kept[1:].sum(axis=1).max()
    return FreeMatches(measure(level, still, ties, places).only(kept), moves_px)


def _accompanied(ties: Ties, moves_px: np.ndarray, slack_px: float) -> np.ndarray:
    """Which (view, point) matches move as two ties near by do."""
    nearest, allowed_px = ties.companions(slack_px)
    gaps_px = np.abs(moves_px[:, nearest] - moves_px[:, :, None]).max(axis=-1)
    return (gaps_px < allowed_px).sum(axis=-1) >= 2


def likeliest_steps(
    matches: Sequence[FreeMatches], positions: np.ndarray, accuracy_px: float
) -> np.ndarray:
    """Return the 2×2 map, up to scale, from (view, 2) positions to the way that most points move.

    What is left of the moves after each view's best affine map is blind to a crooked mount. The
    moves themselves count a little too, since they are all that a flat scene offers.
    """
    spreads, axes = np.linalg.eigh(positions.T @ positions / len(positions))
    whiten = axes * (spreads > 1e-9) / np.sqrt(np.maximum(spreads, 1e-9))
    scatter = np.zeros((4, 4))
    for each in matches:
        views, moves, matched = each.found.ties.views, each.moves_px[1:], each.found.matched[1:]
        offsets = (positions[views[1:]] - positions[views[0]]) @ whiten
        rest = _beyond_affine(each.found.ties.points[:, :2], moves, matched, accuracy_px)
        scatter += _FLAT_SCENE_VOTE * _slope_scatter(offsets, moves, matched, accuracy_px)
        scatter += _slope_scatter(offsets, rest, matched, accuracy_px)
    votes, slopes = np.linalg.eigh(scatter)
    return votes[-1] * slopes[:, -1].reshape(2, 2) @ whiten.T


def _beyond_affine(
    pixels_px: np.ndarray, moves: np.ndarray, matched: np.ndarray, accuracy_px: float
) -> np.ndarray:
    """Return (view, point, 2) moves less each view's affine trend over the (point, 2) pixels."""
    design = np.column_stack([pixels_px - pixels_px.mean(axis=0), np.ones(len(pixels_px))])
    weights = matched.astype(float)
    for _ in range(4):
        weighted = design.T * weights[:, None]
        rest = moves - design @ np.linalg.solve(
            weighted @ design + 1e-6 * np.eye(3), weighted @ moves
        )
        # One wide scale for all views sets false matches aside, and keeps every depth in the fit.
        squares = (rest**2).sum(axis=-1)
        weights = matched / (1 + squares / (9 * np.median(squares[matched]) + accuracy_px**2)) ** 2
    return rest


def _slope_scatter(
    offsets: np.ndarray, moves: np.ndarray, matched: np.ndarray, accuracy_px: float
) -> np.ndarray:
    """Fit each point's moves as a 2×2 slope on the offsets; return the slopes' (4, 4) scatter.

    A slope counts once if it is clear, however steep it is, and hardly at all if it is not.
    """
    weights = matched / ((moves**2).sum(axis=-1) + 9 * accuracy_px**2)
    for _ in range(4):
        normal = np.einsum("vp,vi,vj->pij", weights, offsets, offsets) + 1e-9 * np.eye(2)
        covariances = np.linalg.inv(normal)
        slopes = np.einsum("vp,vpi,vj->pij", weights, moves, offsets) @ covariances
        misfits = moves - np.einsum("pij,vj->vpi", slopes, offsets)
        weights = matched / ((misfits**2).sum(axis=-1) + accuracy_px**2)
    explained = np.einsum("vp,vpi->p", weights, (moves - misfits) ** 2)
    support = (weights * accuracy_px**2).sum(axis=0) / len(offsets)
    flat = slopes.reshape(-1, 4)
    votes = (support * explained / (explained + 20)) ** 2 / ((flat**2).sum(axis=1) + 1e-12)
    return (flat.T * votes) @ flat

"""Choose tie points, and give them their first disparities."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stenope.denoise.survey.geometry.pyramid import Level
from stenope.denoise.survey.geometry.ties import Ties, carry, start_ties, sweep
from stenope.jit.compiled import thread_map
from stenope.model.geometry import Geometry

_SWEEP_RANKS = (0, 1, 2, 3, 4, 6, 9, 14, 21)
_MOST_STEPS = 600
_LEAST_POINTS_PER_ANCHOR = 50
_CANDIDATES_PER_TIE, _KEEP = 4, 0.6
_APART_PX = 3


def _sweep_steps(level: Level, geometry: Geometry, ties: Ties, span: np.ndarray) -> np.ndarray:
    """Return disparities over ``span``, a pixel apart in the view where ties move the fastest."""
    trials = span[0] + (span[1] - span[0]) * np.linspace(0, 1, 128) ** 2
    probes = np.repeat(ties.points[:: len(ties.points) // 6 + 1, None], len(trials), axis=1)
    probes[..., 2] = trials
    carried = carry(geometry, ties.anchor, ties.views, probes)
    seen = level.holds(ties.views, carried)
    moves = np.hypot(np.diff(carried[..., 0]), np.diff(carried[..., 1])) / level.scale
    moves = (moves * (seen[..., 1:] & seen[..., :-1])).max(axis=(0, 1), initial=0)
    travelled = np.cumsum(np.append(0, moves + 1e-6))
    count = int(np.clip(travelled[-1] + 2, 3, _MOST_STEPS))
    return np.interp(np.linspace(0, travelled[-1], count), travelled, trials)


def sweep_pixels(
    level: Level, geometry: Geometry, views: np.ndarray, pixels_px: np.ndarray
) -> tuple[Ties, np.ndarray, np.ndarray]:
    """Find the disparity of an anchor's (point, 2) pixels within its range; returns as ``sweep``.

    A few near and far neighbours are as sure as all of them, and cheaper.
    """
    few = views[[rank for rank in _SWEEP_RANKS if rank < len(views)]]
    ties = start_ties(geometry, few, pixels_px)
    steps = _sweep_steps(level, geometry, ties, geometry.disparity_range[ties.anchor])
    ties, evidence, rival = sweep(level, geometry, ties, steps)
    return replace(ties, views=views), evidence, rival


def seed_ties(
    level: Level, geometry: Geometry, neighbourhoods: Sequence[np.ndarray], count: int
) -> list[Ties]:
    """Return about ``count`` ties at distinct corners, shared among the anchors."""
    count = max(count // len(neighbourhoods), _LEAST_POINTS_PER_ANCHOR)
    anchors = [views[0] for views in neighbourhoods]
    candidates = thread_map(
        lambda anchor: level.textured_points(anchor, _CANDIDATES_PER_TIE * count, _KEEP), anchors
    )
    seeded: dict[int, Ties] = {}
    for views, corners in zip(neighbourhoods, candidates, strict=True):
        # Anchors see the same corners. One taken twice would pass its noise off as evidence.
        rivals = [seeded[view] for view in views.tolist() if view in seeded]
        for ties in rivals:
            taken = carry(geometry, ties.anchor, views[:1], ties.points)[0, :, :2]
            gaps = np.maximum(*np.abs(corners.T[:, :, None] - taken.T[:, None]))
            corners = corners[gaps.min(axis=1) > _APART_PX * level.scale]
        if len(corners):
            chosen = np.linspace(0, len(corners), min(count, len(corners)), False, dtype=int)
            seeded[views[0]] = sweep_pixels(level, geometry, views, corners[chosen])[0]
    return list(seeded.values())

"""The range of disparity: wide enough for small near and far things, and no wider."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stenope.denoise.geometry.pyramid import Level
from stenope.denoise.geometry.ties import Ties, carry, start_ties, sweep
from stenope.model.geometry import Geometry

_SWEEP_RANKS = (0, 1, 2, 3, 4, 6, 9, 14, 21)
_MOST_STEPS = 600
_POINTS_PER_ANCHOR = 1200
_DOUBTED_SHARE = 0.3
_LEAST_EVIDENCE, _RIVAL_SHARE = 0.15, 0.7
_SUPPORT_PX, _SUPPORT_STEPS = 8, 1.5


def inside(level: Level, views: np.ndarray, carried: np.ndarray) -> np.ndarray:
    """Which of ``carry``'s (view, ..., 3) points lie in their view."""
    sizes = np.array([level.images[view].shape[::-1] for view in views]) * level.scale
    sizes = sizes.reshape(len(views), *[1] * (carried.ndim - 2), 2)
    within = (carried[..., :2] >= 0) & (carried[..., :2] <= sizes - level.scale)
    return within[..., 0] & within[..., 1]


def sweep_steps(level: Level, geometry: Geometry, ties: Ties, span: np.ndarray) -> np.ndarray:
    """Return disparities over ``span``, a pixel apart in the view where ties move the fastest."""
    trials = span[0] + (span[1] - span[0]) * np.linspace(0, 1, 128) ** 2
    probes = np.repeat(ties.points[:: len(ties.points) // 6 + 1, None], len(trials), axis=1)
    probes[..., 2] = trials
    carried = carry(geometry, ties.anchor, ties.views, probes)
    seen = inside(level, ties.views, carried)
    moves = np.hypot(np.diff(carried[..., 0]), np.diff(carried[..., 1])) / level.scale
    moves = (moves * (seen[..., 1:] & seen[..., :-1])).max(axis=(0, 1), initial=0)
    travelled = np.cumsum(np.append(0, moves + 1e-6))
    count = int(np.clip(travelled[-1] + 2, 3, _MOST_STEPS))
    return np.interp(np.linspace(0, travelled[-1], count), travelled, trials)


def seed_ties(
    level: Level, geometry: Geometry, views: np.ndarray, pixels_px: np.ndarray
) -> tuple[Ties, np.ndarray, np.ndarray]:
    """Find the disparity of an anchor's (point, 2) pixels within its range; returns as ``sweep``.

    A few near and far neighbours are as sure as all of them, and cheaper.
    """
    few = views[[rank for rank in _SWEEP_RANKS if rank < len(views)]]
    ties = start_ties(geometry, few, pixels_px)
    steps = sweep_steps(level, geometry, ties, geometry.disparity_range[ties.anchor])
    ties, evidence, rival = sweep(level, geometry, ties, steps)
    return replace(ties, views=views), evidence, rival


def outlying_ties(
    level: Level, geometry: Geometry, allowed: np.ndarray, neighbourhoods: Sequence[np.ndarray]
) -> list[Ties]:
    """Return points outside the geometry's ranges that two anchors both find.

    Every corner is swept within the range; those that fit worst are swept over the (view, 2)
    ranges ``allowed``.
    """
    wide = replace(geometry, disparity_range=allowed)
    claims = []
    for views in neighbourhoods:
        pixels_px = level.textured_points(views[0], _POINTS_PER_ANCHOR, keep=0.8)
        _, within, _ = seed_ties(level, geometry, views[:7], pixels_px)
        doubted = np.argsort(within, kind="stable")[: int(_DOUBTED_SHARE * len(within)) + 1]
        ties, evidence, rival = seed_ties(level, wide, views[:7], pixels_px[doubted])
        rival = np.maximum(rival, within[doubted])
        sure = (evidence > _LEAST_EVIDENCE * min(len(views) - 1, 4)) & (
            rival < _RIVAL_SHARE * evidence
        )
        claims.append(ties.select(sure))
    return [ties.select(_confirmed(level, geometry, ties, claims)) for ties in claims]


def _confirmed(level: Level, geometry: Geometry, ties: Ties, claims: Sequence[Ties]) -> np.ndarray:
    """Which ties lie close to one of another anchor, and move with it from view to view."""
    own = carry(geometry, ties.anchor, ties.views, ties.points)[..., :2] / level.scale
    confirmed = np.zeros(len(ties.points), bool)
    for other in claims:
        if other is not ties:
            theirs = carry(geometry, other.anchor, ties.views, other.points)[..., :2] / level.scale
            gaps = own[:, :, None] - theirs[:, None]
            near = np.abs(gaps[0]).max(axis=-1) < _SUPPORT_PX
            together = np.abs(gaps[1:3] - gaps[0]).max(axis=(0, -1)) < _SUPPORT_STEPS
            confirmed |= (near & together).any(axis=1)
    return confirmed


def ranges_of(level: Level, geometry: Geometry, ties: Sequence[Ties], trim: float) -> np.ndarray:
    """Return each view's (view, 2) range of the ties that it sees, less a share at either end.

    A grid's views share one range. A view that sees none gets that of all the others.
    """
    held: list[list[np.ndarray]] = [[np.empty(0)] for _ in geometry.lenses]
    for each in ties:
        carried = carry(geometry, each.anchor, each.views, each.points)
        seen = inside(level, each.views, carried)
        for slot, view in enumerate(each.views):
            held[view].append(carried[slot, seen[slot], 2])
    pooled = np.concatenate([each.points[:, 2] for each in ties])
    ranges = np.tile(np.quantile(pooled, [trim, 1 - trim]), (len(held), 1))
    for view, parts in enumerate(held if geometry.calibrated else []):
        if len(disparities := np.concatenate(parts)) >= 8:
            ranges[view] = np.quantile(disparities, [trim, 1 - trim])
    return ranges


def padded(
    geometry: Geometry, ranges: np.ndarray, rates_px: np.ndarray, share: float, margin_px: float
) -> np.ndarray:
    """Widen (view, 2) ranges by a share, and by pixels at (view,) rates of parallax."""
    margins = share * np.ptp(ranges, axis=1) + margin_px / rates_px
    wider = ranges + np.outer(margins, [-1, 1])
    return np.maximum(wider, np.outer(margins, [0, 1])) if geometry.calibrated else wider

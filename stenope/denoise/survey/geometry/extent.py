"""The range of disparity: wide enough for small near and far things, and no wider."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stenope.denoise.survey.geometry.pyramid import Level
from stenope.denoise.survey.geometry.seeds import sweep_pixels
from stenope.denoise.survey.geometry.ties import Ties, carry
from stenope.jit.compiled import thread_map
from stenope.model.geometry import Geometry

_LEAST_TIES = 8
_STRAY_SHARE = 0.02
_LARGEST_GAP_SHARE = 0.15
_POINTS_PER_ANCHOR, _NEIGHBOUR_COUNT = 1200, 6
_MOST_PIXELS, _KEEP = 200_000, 0.8
_MARGIN_SHARE, _MARGIN_PX = 0.1, 0.15
_DOUBTED_SHARE = 0.3
_LEAST_EVIDENCE, _RIVAL_SHARE = 0.15, 0.7
_NEAR_PX, _TOGETHER_PX = 8, 1.0


def tie_ranges(level: Level, geometry: Geometry, ties: Sequence[Ties]) -> np.ndarray | None:
    """Return (view, 2) ranges of the ties without their strays; None if they are too few."""
    if sum(len(each.points) for each in ties) < _LEAST_TIES:
        return None
    pooled = np.concatenate([each.points[:, 2] for each in ties])
    seen, zooms = _seen_disparities(level, geometry, ties)
    return zooms * [_main_run(each if len(each) >= _LEAST_TIES else pooled) for each in seen]


def _seen_disparities(
    level: Level, geometry: Geometry, ties: Sequence[Ties]
) -> tuple[list[np.ndarray], np.ndarray]:
    """The disparities of the ties in each view's field, and (view, 1) factors on them.

    A grid's views share them all, so there is one array for all.
    """
    zooms = geometry.pixel_from_world[:, 3, 3:]
    if not geometry.calibrated:
        return [np.hstack([[], *(each.points[:, 2] / zooms[each.anchor] for each in ties)])], zooms
    held = [[np.empty(0)] for _ in geometry.lenses]
    for each in ties:
        carried = carry(geometry, each.anchor, each.views, each.points)
        seen = level.holds(each.views, carried)
        for slot, view in enumerate(each.views):
            held[view].append(carried[slot, seen[slot], 2])
    return [np.concatenate(parts) for parts in held], np.ones(zooms.shape)


def _main_run(disparities: np.ndarray) -> tuple[float, float]:
    """The bulk of the values, and their tails up to the first wide gap."""
    ranked = np.sort(disparities)
    low, high = (round(share * (len(ranked) - 1)) for share in (_STRAY_SHARE, 1 - _STRAY_SHARE))
    gaps = np.flatnonzero(np.diff(ranked) > _LARGEST_GAP_SHARE * (ranked[high] - ranked[low]))
    first = gaps[gaps < low].max(initial=-1) + 1
    last = gaps[gaps >= high].min(initial=len(ranked) - 1)
    return ranked[first], ranked[last]


def padded(geometry: Geometry, ranges: np.ndarray, share: float, margin_px: float) -> np.ndarray:
    """Widen (view, 2) ranges by a share, and by pixels of parallax against a near view."""
    pinholes = np.linalg.inv(geometry.pixel_from_world)[:, :, 3]
    rates_px = np.linalg.norm(geometry.pixel_from_world[:, :2] @ pinholes.T, axis=1)
    near_px = np.median(np.sort(rates_px, axis=1)[:, :5][:, -1])
    margins = share * np.ptp(ranges, axis=1) + margin_px / (near_px if near_px > 1e-9 else 1)
    wider = ranges + np.outer(margins, [-1, 1])
    return np.maximum(wider, np.outer(margins, [0, 1])) if geometry.calibrated else wider


def full_ranges(
    pyramid: Sequence[Level],
    geometry: Geometry,
    spans: Sequence[np.ndarray],
    allowed: np.ndarray,
    neighbourhoods: Sequence[np.ndarray],
) -> np.ndarray:
    """Return (view, 2) ranges that hold all the ties' ``spans``, and things that the ties missed.

    Those are looked for within the ranges ``allowed``.
    """
    ranges = np.column_stack([np.min(spans, axis=(0, 2)), np.max(spans, axis=(0, 2))])
    known = replace(geometry, disparity_range=padded(geometry, ranges, 0, _MARGIN_PX))
    neighbourhoods = [views for views in neighbourhoods if len(views) > 1]
    if neighbourhoods:
        level = _richest_level(pyramid, neighbourhoods[0][0])
        ranges = _with_outlying_things(level, known, allowed, neighbourhoods)
    return np.clip(padded(geometry, ranges, _MARGIN_SHARE, 0), *2 * allowed.T[..., None])


def _richest_level(pyramid: Sequence[Level], view: int) -> Level:
    """The finest affordable level on which noise has not drowned many of the corners."""
    levels = [x for x in pyramid if x.images[view].size <= _MOST_PIXELS] or [pyramid[-1]]
    counts = np.array([len(x.textured_points(view, _POINTS_PER_ANCHOR, _KEEP)) for x in levels[:3]])
    return levels[np.argmax(counts >= 0.8 * counts.max())]


def _with_outlying_things(
    level: Level, geometry: Geometry, allowed: np.ndarray, neighbourhoods: Sequence[np.ndarray]
) -> np.ndarray:
    claims = thread_map(lambda views: _claims(level, geometry, allowed, views), neighbourhoods)
    found = [ties.select(_confirmed(level, geometry, ties, claims)) for ties in claims]
    beyond, zooms = _seen_disparities(level, geometry, found)
    ends = zooms * [(each.min(initial=np.inf), each.max(initial=-np.inf)) for each in beyond]
    low, high = geometry.disparity_range.T
    return np.column_stack([np.minimum(low, ends[:, 0]), np.maximum(high, ends[:, 1])])


def _claims(level: Level, geometry: Geometry, allowed: np.ndarray, views: np.ndarray) -> Ties:
    """Sweep every corner within its range, and those that fit worst over all that is allowed."""
    nearest, wide = views[: _NEIGHBOUR_COUNT + 1], replace(geometry, disparity_range=allowed)
    pixels_px = level.textured_points(views[0], _POINTS_PER_ANCHOR, _KEEP)
    _, within, _ = sweep_pixels(level, geometry, nearest, pixels_px)
    doubted = np.argsort(within, kind="stable")[: int(_DOUBTED_SHARE * len(within)) + 1]
    ties, evidence, rival = sweep_pixels(level, wide, nearest, pixels_px[doubted])
    sure = evidence > _LEAST_EVIDENCE * min(len(nearest) - 1, 4)
    sure &= np.maximum(rival, within[doubted]) < _RIVAL_SHARE * evidence
    return replace(ties.select(sure), views=views)


def _confirmed(level: Level, geometry: Geometry, ties: Ties, claims: Sequence[Ties]) -> np.ndarray:
    """Which ties lie close to two of other anchors, and move with them from view to view."""
    views, support = ties.views[:4], np.zeros(len(ties.points), int)
    own_px = carry(geometry, ties.anchor, views, ties.points)[..., :2]
    neighbours = set(ties.views[1:].tolist()) if len(support) else ()
    for other in claims:
        if other.anchor in neighbours:
            theirs_px = carry(geometry, other.anchor, views, other.points)[..., :2]
            gaps = (own_px[:, :, None] - theirs_px[:, None]) / level.scale
            near = np.abs(gaps[0]).max(axis=-1) < _NEAR_PX
            together = np.abs(gaps[1:] - gaps[0]).max(axis=(0, -1)) < _TOGETHER_PX
            support += (near & together).sum(axis=1)
    return support >= 2

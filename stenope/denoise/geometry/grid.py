"""The rig of a row or grid, whose axes are found by matching patches in every direction."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stenope.denoise.geometry.adjust import adjust
from stenope.denoise.geometry.findings import GridFinding
from stenope.denoise.geometry.pyramid import Level
from stenope.denoise.geometry.rig import FORWARD, ROLL, SIDEWAYS, SLIDE, ZOOM, Fault, Rig
from stenope.denoise.geometry.sightings import Sightings, measure
from stenope.denoise.geometry.ties import locate, look_around, start_ties
from stenope.model.geometry import LENS_SIZE, Geometry

# Pixels are in half diagonals, and lengths in the distance between neighbouring views.
_FAULTS = (
    Fault(0.1, SIDEWAYS),
    Fault(0.03, SLIDE),
    Fault(math.radians(1), ROLL),
    Fault(0.01, ZOOM),
    Fault(0.001, ({(0, 0): 1.0, (1, 1): -1.0}, {(0, 1): 1.0, (1, 0): 1.0})),  # stretch and shear
    Fault(0.003, ({(2, 0): 1.0}, {(2, 1): 1.0})),  # keystone
    Fault(0.02, FORWARD),
)
UPRIGHT_STEPS = -np.eye(2)
"""Columns: how far a point of disparity 1 moves in (x, y) per step in column, and in row."""

_POINT_COUNT = 400
_NEIGHBOUR_RANKS = (0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 17, 24)
_REACH = 0.3
_LEAST_SCORE = 0.6
_FINEST_SEARCH_PX = 200


def grid_rig(shapes: np.ndarray, positions: np.ndarray, steps: np.ndarray) -> Rig:
    """Return a regular grid, with every disparity allowed that keeps neighbours overlapping.

    Args:
        shapes: (view, 2) as (rows, columns).
        positions: (view, 2) as (column, row), about their mean.
        steps: as ``UPRIGHT_STEPS``.
    """
    baselines = positions @ steps.T
    gaps = np.linalg.norm(baselines[:, None] - baselines, axis=-1)
    spacing = np.median(np.where(gaps > 0, gaps, np.inf).min(axis=1)) if gaps.any() else 1.0
    matrices, units = np.tile(np.eye(4), (2, len(shapes), 1, 1))
    matrices[:, :2, 2] = units[:, :2, 2] = (shapes[:, ::-1] - 1) / 2
    matrices[:, :2, 3] = baselines
    radii = np.hypot(*shapes.T) / 2
    units[:, [0, 1, 3], [0, 1, 3]] = np.outer(radii, [1, 1, 1 / spacing])
    ranges = np.full((len(shapes), 2), _REACH * shapes.max() / spacing) * [-1, 1]
    nominal = Geometry(matrices, ranges, np.zeros((len(shapes), LENS_SIZE)), calibrated=False)
    rig = Rig.around(nominal, units, _FAULTS)

    # The steps stay free, but for the length of the main one, which is disparity's unit.
    main = _main_axis(positions)
    moves = [(main, steps[::-1, main] * [1, -1]), (1 - main, [1, 0]), (1 - main, [0, 1])]
    trends = np.zeros((*rig.own.shape, len(moves)))
    for index, (axis, direction) in enumerate(moves):
        trends[:, :2, index] = np.outer(positions[:, axis], direction) / spacing
    return replace(rig, trends=trends, shared=np.zeros(len(moves)))


def _main_axis(positions: np.ndarray) -> int:
    return 0 if np.ptp(positions[:, 0]) > 0 else 1


def discover_grid(
    pyramid: Sequence[Level], positions: np.ndarray, neighbourhoods: Sequence[np.ndarray]
) -> tuple[Rig, list[Sightings]]:
    """Return a rig that is right to about a coarse pixel, and the matches that it rests on."""
    shapes = np.array([image.shape for image in pyramid[0].images])
    upright = grid_rig(shapes, positions, UPRIGHT_STEPS)
    count = _POINT_COUNT // len(neighbourhoods)
    matches = [_match(pyramid, upright.geometry, views, count) for views in neighbourhoods]
    matches = [(found, moves) for found, moves in matches if found.matched[1:].any()]
    if not matches:
        return upright, []
    steps = _likeliest_steps(matches, positions, pyramid[-1].scale / 4)
    sightings = [_triangulated(found, moves, positions @ steps.T) for found, moves in matches]
    return adjust(grid_rig(shapes, positions, steps), sightings, rounds=8)


def _match(
    pyramid: Sequence[Level], still: Geometry, views: np.ndarray, count: int
) -> tuple[Sightings, np.ndarray]:
    """Follow an anchor's corners from coarse to fine; also return (view, point, 2) moves."""
    views = views[[rank for rank in _NEIGHBOUR_RANKS if rank < len(views)]]
    ties = start_ties(still, views, pyramid[-1].textured_points(views[0], count, keep=0.7))
    start = places = locate(still, ties)
    others = np.arange(1, len(views))
    for level in pyramid[::-1]:
        size_px = max(level.images[ties.anchor].shape)
        if level is pyramid[-1]:
            places, scores = look_around(level, ties, places, int(_REACH * size_px), others)
        else:
            places, _ = look_around(level, ties, places, 2, others)
        if size_px >= _FINEST_SEARCH_PX:
            break
    found = measure(level, still, ties, places).only(scores > _LEAST_SCORE)
    return found, places.centres_px - start.centres_px


def _likeliest_steps(
    matches: Sequence[tuple[Sightings, np.ndarray]], positions: np.ndarray, accuracy_px: float
) -> np.ndarray:
    """Return the steps along which most points move against each other.

    Differences between two points are blind to each view's offset. A point's own move counts a
    little too, since it is all that a flat scene offers.
    """
    spreads, axes = np.linalg.eigh(positions.T @ positions / len(positions))
    whiten = axes * (spreads > 1e-9) / np.sqrt(np.maximum(spreads, 1e-9))
    scatter = np.outer(*[(UPRIGHT_STEPS @ np.linalg.pinv(whiten).T).ravel()] * 2)
    scatter *= 1e-3 / (np.trace(scatter) + 1e-9)
    for found, moves in matches:
        offsets = (positions[found.ties.views[1:]] - positions[found.ties.anchor]) @ whiten
        moves, matched = moves[1:], found.matched[1:]
        scatter += 0.1 * _slope_scatter(offsets, moves, matched, accuracy_px)
        for lag in (1, 2, 3):
            both = matched & np.roll(matched, lag, axis=1)
            scatter += _slope_scatter(offsets, moves - np.roll(moves, lag, 1), both, accuracy_px)
    steps = np.linalg.eigh(scatter)[1][:, -1].reshape(2, 2) @ whiten.T
    main = steps[:, _main_axis(positions)]
    if np.linalg.norm(main) <= 1e-3 * np.linalg.norm(steps):
        return UPRIGHT_STEPS
    return steps / np.linalg.norm(main) * -np.sign(main[np.abs(main).argmax()])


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


def _triangulated(found: Sightings, moves: np.ndarray, baselines: np.ndarray) -> Sightings:
    """Start each tie at the median of the disparities that its matches suggest."""
    offsets = baselines[found.ties.views] - baselines[found.ties.anchor]
    lengths = (offsets**2).sum(axis=1, keepdims=True)
    suggested = np.einsum("vpi,vi->vp", moves, offsets) / np.maximum(lengths, 1e-12)
    usable = found.matched & (lengths > 0)
    ranked = np.sort(np.where(usable, suggested, np.inf), axis=0)
    medians = ranked[usable.sum(axis=0) // 2, np.arange(ranked.shape[1])]
    points = np.column_stack([found.ties.points[:, :2], np.where(usable.any(axis=0), medians, 0)])
    return replace(found, ties=replace(found.ties, points=points))


def regular_steps(rig: Rig, positions: np.ndarray, trusted: np.ndarray) -> np.ndarray:
    """Return the steps of the regular grid nearest to the (view,) mask of trusted views."""
    nominal = rig.nominal.pixel_from_world[:, :2, 3]
    maps = rig.geometry.pixel_from_world
    baselines = maps[:, :2, 3] - rig.nominal.pixel_from_world[:, :2, 2] * maps[:, 2:3, 3]
    design = np.column_stack([positions, np.ones(len(positions))])
    steps = np.linalg.lstsq(positions, nominal, rcond=None)[0]
    change = np.linalg.lstsq(design[trusted], (baselines - nominal)[trusted], rcond=None)[0]
    return (steps + change[:2]).T


def describe_grid(steps: np.ndarray, positions: np.ndarray, parallax: bool) -> GridFinding:
    """The finding for steps whose main one has length 1."""
    column, row = (
        (float(step[0]), float(step[1])) if extent > 0 else None
        for step, extent in zip(steps.T, np.ptp(positions, axis=0), strict=True)
    )
    return GridFinding(column, row, parallax)


def step_length(steps: np.ndarray, positions: np.ndarray) -> float:
    """The length of the step that is disparity's unit."""
    return float(np.linalg.norm(steps[:, _main_axis(positions)]))

"""From noisy views to their geometry: the order of the steps, and the verdicts."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stenope.denoise.geometry.align import Alignment, align, narrowed, parallax_rates
from stenope.denoise.geometry.cameras import calibrated_rig
from stenope.denoise.geometry.extent import inside, outlying_ties, padded, ranges_of
from stenope.denoise.geometry.findings import GeometrySurvey, GridFinding, Verdict, ViewFinding
from stenope.denoise.geometry.grid import (
    UPRIGHT_STEPS,
    describe_grid,
    discover_grid,
    grid_rig,
    regular_steps,
    step_length,
)
from stenope.denoise.geometry.patches import LEAST_IMAGE_PX
from stenope.denoise.geometry.pyramid import Level, build_pyramid
from stenope.denoise.geometry.rig import Rig
from stenope.denoise.geometry.ties import carry
from stenope.model.errors import InputError
from stenope.model.geometry import Geometry
from stenope.model.views import ViewSet

_NEIGHBOUR_COUNT = 24
_LEAST_ANCHORS, _VIEWS_PER_ANCHOR = 4, 5
_LEAST_AGREEMENT = 0.25
_CONTRADICTION_PX = 2.0
_RANGE_LEVEL_PIXELS = 200_000


def find_geometry(views: ViewSet, greys: Sequence[np.ndarray]) -> GeometrySurvey:
    """Measure how the views' pixels correspond, and how well each view bears that out.

    Views with cameras start from those. Others form a row or grid, whose directions and spacing
    are measured. Pictures that show nothing in common give a geometry without parallax.

    Args:
        views: all with a camera, or none. Without grid positions they are one row, in order.
        greys: (row, column) float32 for each view, finite, with noise of variance about 1.
            Their brightness need not agree.

    Raises:
        InputError: if only some views have a camera, or a camera is for another shape of picture.
    """
    cameras = [view.camera for view in views if view.camera is not None]
    if 0 < len(cameras) < len(views):
        missing = ", ".join(view.name for view in views if view.camera is None)
        raise InputError(f"No camera is given for {missing}. Give one for every view, or for none.")
    positions = _grid_positions(views)
    shapes = np.array([grey.shape for grey in greys])
    if cameras:
        start, distances = calibrated_rig(views, cameras)
    else:
        start = grid_rig(shapes, positions, UPRIGHT_STEPS)
        distances = np.linalg.norm(positions[:, None] - positions, axis=-1)

    pyramid = build_pyramid(greys)
    neighbourhoods = _neighbourhoods(distances) if shapes.min() >= LEAST_IMAGE_PX else []
    alignment = Alignment(start, pyramid[0], [])
    if neighbourhoods:
        rig, levels = start, pyramid[-2::-1] or pyramid
        if not cameras:
            rig, sightings = discover_grid(pyramid, positions, neighbourhoods)
            rough = Alignment(rig, levels[0], sightings)
            start, rig = rig, narrowed(rough, parallax_rates(rig.geometry, distances))
        alignment = align(levels, rig, neighbourhoods, parallax_rates(rig.geometry, distances))

    agreements = alignment.agreements()
    trusted = agreements >= _LEAST_AGREEMENT
    if trusted.sum() < 2:
        rig = start if cameras else grid_rig(shapes, positions, UPRIGHT_STEPS)
        geometry = replace(rig.nominal, disparity_range=np.zeros((len(views), 2)))
        regular = geometry
        steps = UPRIGHT_STEPS
    else:
        rig = alignment.rig.forgetting(agreements < _LEAST_AGREEMENT)
        ranges = _final_ranges(pyramid, alignment, start, neighbourhoods, distances)
        geometry = rig.with_range(ranges).geometry
        regular = rig.nominal
        if not cameras:
            steps = regular_steps(rig, positions, trusted)
            geometry = _in_other_unit(geometry, step_length(steps, positions))
            steps = steps / step_length(steps, positions)
            regular = grid_rig(shapes, positions, steps).nominal
    grid = None
    if not cameras and len(views) > 1:
        grid = describe_grid(steps, positions, bool(geometry.disparity_range.any()))
    findings = tuple(
        _finding(view.name, index, shapes[index], agreements[index], regular, geometry)
        for index, view in enumerate(views)
    )
    return GeometrySurvey(geometry, findings, grid, *_tie_table(pyramid[0], alignment))


def _grid_positions(views: ViewSet) -> np.ndarray:
    """(view, 2) as (column, row), about their mean."""
    places = np.array([view.grid_position or (0, i) for i, view in enumerate(views)], np.float64)
    return (places - places.mean(axis=0))[:, ::-1]


def _neighbourhoods(distances: np.ndarray) -> list[np.ndarray]:
    """Choose anchors that spread over the rig; return each, followed by its nearest views."""
    wanted = max(_LEAST_ANCHORS, math.ceil(len(distances) / _VIEWS_PER_ANCHOR))
    finite = np.minimum(distances, 2 * distances[np.isfinite(distances)].max() + 1)
    nearest = np.full(len(distances), np.inf)
    neighbourhoods = []
    free = np.isfinite(distances).sum(axis=1) > 1
    while free.any() and len(neighbourhoods) < wanted:
        costs = (np.minimum(finite, nearest) ** 2).sum(axis=1)
        anchor = np.where(free, costs, np.inf).argmin()
        free[anchor], nearest = False, np.minimum(nearest, finite[anchor])
        order = np.argsort(distances[anchor], kind="stable")
        others = order[(order != anchor) & np.isfinite(distances[anchor, order])]
        neighbourhoods.append(np.append(anchor, others[:_NEIGHBOUR_COUNT]))
    return neighbourhoods


def _final_ranges(
    pyramid: Sequence[Level],
    alignment: Alignment,
    start: Rig,
    neighbourhoods: Sequence[np.ndarray],
    distances: np.ndarray,
) -> np.ndarray:
    geometry = alignment.rig.geometry
    rates_px = parallax_rates(geometry, distances)
    coarser = pyramid[alignment.level.index :]
    level = next((x for x in coarser if x.images[0].size <= _RANGE_LEVEL_PIXELS), coarser[-1])
    core = ranges_of(level, geometry, alignment.sure_ties(), trim=0.01)
    known = replace(geometry, disparity_range=padded(geometry, core, rates_px, 0, 0.25))
    outliers = outlying_ties(level, known, start.nominal.disparity_range, neighbourhoods)
    ranges = core.copy()
    for ties in outliers:
        carried = carry(geometry, ties.anchor, ties.views, ties.points)
        for slot, view in enumerate(ties.views):
            chosen = view if geometry.calibrated else slice(None)
            ranges[chosen, 0] = np.minimum(
                ranges[chosen, 0], carried[slot, :, 2].min(initial=np.inf)
            )
            ranges[chosen, 1] = np.maximum(
                ranges[chosen, 1], carried[slot, :, 2].max(initial=-np.inf)
            )
    rates_px = rates_px if geometry.calibrated else np.full_like(rates_px, np.median(rates_px))
    return padded(geometry, ranges, rates_px, 0.05, 0.25)


def _in_other_unit(geometry: Geometry, factor: float) -> Geometry:
    scale = np.array([1, 1, 1, factor])
    matrices = geometry.pixel_from_world * scale[:, None] / scale
    return replace(
        geometry, pixel_from_world=matrices, disparity_range=geometry.disparity_range * factor
    )


def _finding(
    name: str, view: int, shape: np.ndarray, agreement: float, regular: Geometry, geometry: Geometry
) -> ViewFinding:
    span = geometry.disparity_range[view]
    corners = [(x, y, 1, d) for x in (0, shape[1] - 1) for y in (0, shape[0] - 1) for d in span]
    centre = np.mean(corners, axis=0)
    probes = np.array([centre, centre + np.eye(4)[0], centre + np.eye(4)[1], *corners])
    correction = geometry.pixel_from_world[view] @ np.linalg.inv(regular.pixel_from_world[view])
    moved = probes @ correction.T
    moves = moved[:, :2] / moved[:, 2:3] - probes[:, :2]
    (xx, yx), (xy, yy) = moves[1:3] - moves[0] + np.eye(2)
    correction_px = float(np.hypot(*moves.T).max())
    verdict: Verdict = "agrees"
    if math.isnan(agreement):
        verdict = "unknown"
    elif agreement < _LEAST_AGREEMENT:
        verdict = "disagrees"
    elif geometry.calibrated and correction_px > _CONTRADICTION_PX:
        verdict = "corrected"
    return ViewFinding(
        name,
        verdict,
        None if math.isnan(agreement) else float(agreement),
        correction_px,
        (float(moves[0, 0]), float(moves[0, 1])),
        math.degrees(math.atan2(yx - xy, xx + yy)),
        math.hypot(yx - xy, xx + yy) / 2,
    )


def _tie_table(full_size: Level, alignment: Alignment) -> tuple[np.ndarray, np.ndarray]:
    view_count, geometry = len(full_size.images), alignment.rig.geometry
    places, matches = [np.empty((0, view_count, 2), np.float32)], [np.empty((0, view_count), bool)]
    for each, fits in zip(alignment.sightings, alignment.fitting(), strict=True):
        kept = fits[1:].any(axis=0)
        ties = each.ties.select(kept)
        carried = carry(geometry, ties.anchor, ties.views, ties.points)
        carried[~inside(full_size, ties.views, carried)] = np.nan
        places.append(np.full((len(ties.points), view_count, 2), np.nan, np.float32))
        matches.append(np.zeros((len(ties.points), view_count), bool))
        places[-1][:, ties.views] = carried[..., :2].swapaxes(0, 1)
        matches[-1][:, ties.views] = fits[:, kept].T
    return np.concatenate(places), np.concatenate(matches)

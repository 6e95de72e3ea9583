"""From noisy views to their geometry: the order of the steps, and the verdicts."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stenope.denoise.geometry.align import Alignment, align
from stenope.denoise.geometry.cameras import Cameras
from stenope.denoise.geometry.extent import padded, tie_ranges, with_outlying_things
from stenope.denoise.geometry.findings import GeometrySurvey, Verdict, ViewFinding
from stenope.denoise.geometry.grid import Grid
from stenope.denoise.geometry.patches import LEAST_IMAGE_PX
from stenope.denoise.geometry.pyramid import Level, build_pyramid
from stenope.denoise.geometry.ties import carry
from stenope.model.errors import InputError
from stenope.model.geometry import Geometry
from stenope.model.views import View, ViewSet

_LEAST_ANCHORS = 4
_LEAST_AGREEMENT = 0.25
_CONTRADICTION_PX = 2.0
_RANGE_LEVEL_PIXELS = 200_000
_MARGIN_SHARE, _MARGIN_PX = 0.05, 0.15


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
    layout, pyramid = _layout(views), build_pyramid(greys)
    rig = layout.rig.with_range(np.zeros((len(views), 2)))
    agreements, ties_px = np.full(len(views), np.nan), np.empty((0, len(views), 2), np.float32)
    neighbourhoods = _neighbourhoods(layout)
    if neighbourhoods and min(min(grey.shape) for grey in greys) >= LEAST_IMAGE_PX:
        alignment = align(pyramid, layout.start(pyramid, neighbourhoods), neighbourhoods)
        agreements = _agreements(pyramid, alignment)
        if (ranges := _ranges(pyramid, alignment, layout, neighbourhoods)) is not None and (
            agreements >= _LEAST_AGREEMENT
        ).sum() >= 2:
            rig = alignment.rig.forgetting(~(agreements >= _LEAST_AGREEMENT)).with_range(ranges)
            ties_px = _tie_table(pyramid[0], replace(alignment, rig=rig), alignment.sure)
    geometry, regular, grid = layout.finish(rig, agreements >= _LEAST_AGREEMENT)
    findings = tuple(
        _finding(view, index, agreements[index], ties_px[:, index], regular, geometry)
        for index, view in enumerate(views)
    )
    return GeometrySurvey(geometry, findings, grid, ties_px)


def _layout(views: ViewSet) -> Cameras | Grid:
    cameras = [view.camera for view in views if view.camera is not None]
    if 0 < len(cameras) < len(views):
        missing = ", ".join(view.name for view in views if view.camera is None)
        raise InputError(f"No camera is given for {missing}. Give one for every view, or for none.")
    return Cameras(views, cameras) if cameras else Grid(views)


def _neighbourhoods(layout: Cameras | Grid) -> list[np.ndarray]:
    """Choose anchors that spread over the rig; return each, followed by its nearest views."""
    distances = layout.distances
    wanted = max(_LEAST_ANCHORS, math.ceil(len(distances) / layout.views_per_anchor))
    comparable = np.isfinite(distances)
    finite = np.where(comparable, distances, 2 * distances[comparable].max())
    free, nearest = comparable.sum(axis=1) > 1, np.full(len(distances), np.inf)
    neighbourhoods: list[np.ndarray] = []
    while free.any() and len(neighbourhoods) < wanted:
        anchor = np.where(free, (np.minimum(finite, nearest) ** 2).sum(axis=1), np.inf).argmin()
        free[anchor], nearest = False, np.minimum(nearest, finite[anchor])
        order = np.argsort(distances[anchor], kind="stable")
        others = order[(order != anchor) & comparable[anchor, order]]
        neighbourhoods.append(np.append(anchor, others[: layout.neighbour_count]))
    return neighbourhoods


def _agreements(pyramid: Sequence[Level], alignment: Alignment) -> np.ndarray:
    """A view that is only dimmer or softer than the rest agrees with them on a coarser level."""
    agreements = alignment.agreements()
    for level in pyramid[alignment.level.index + 1 :][:2]:
        if (agreements < _LEAST_AGREEMENT).any():
            coarser = Alignment.measured(alignment.rig, level, alignment.ties)
            agreements = np.fmax(agreements, coarser.agreements())
    return agreements


def _ranges(
    pyramid: Sequence[Level],
    alignment: Alignment,
    layout: Cameras | Grid,
    neighbourhoods: Sequence[np.ndarray],
) -> np.ndarray | None:
    levels, geometry = pyramid[alignment.level.index :], alignment.rig.geometry
    level = next((x for x in levels if x.images[0].size <= _RANGE_LEVEL_PIXELS), levels[-1])
    if (ranges := tie_ranges(level, geometry, alignment.sure_ties)) is None:
        return None
    known = replace(geometry, disparity_range=padded(geometry, ranges, 0, _MARGIN_PX))
    ranges = with_outlying_things(level, known, layout.rig.nominal.disparity_range, neighbourhoods)
    return padded(geometry, ranges, _MARGIN_SHARE, 0)


def _tie_table(full_size: Level, alignment: Alignment, sure: Sequence[np.ndarray]) -> np.ndarray:
    tables = []
    for ties, kept in zip(alignment.ties, sure, strict=True):
        carried = carry(alignment.rig.geometry, ties.anchor, ties.views, ties.points[kept])
        carried[~full_size.holds(ties.views, carried)] = np.nan
        tables.append(np.full((kept.sum(), len(full_size.images), 2), np.nan, np.float32))
        tables[-1][:, ties.views] = carried[..., :2].swapaxes(0, 1)
    return np.concatenate(tables)


def _finding(
    view: View,
    index: int,
    agreement: float,
    ties_px: np.ndarray,
    regular: Geometry,
    geometry: Geometry,
) -> ViewFinding:
    """Describe the view's correction where its (point, 2) ties are, in the middle of its range."""
    seen_px = ties_px[np.isfinite(ties_px[:, 0])]
    centre_px = seen_px.mean(axis=0) if len(seen_px) else np.divide(view.image.shape[1::-1], 2)
    probes_px = np.vstack([centre_px, centre_px + np.eye(2), seen_px])
    probes = np.column_stack([probes_px, np.ones((len(probes_px), 2))])
    probes[:, 3] = geometry.disparity_range[index].mean()
    correction = geometry.pixel_from_world[index] @ np.linalg.inv(regular.pixel_from_world[index])
    moved = probes @ correction.T
    moves_px = moved[:, :2] / moved[:, 2:3] - probes_px
    (xx, yx), (xy, yy) = moves_px[1:3] - moves_px[0] + np.eye(2)
    correction_px = math.sqrt((moves_px**2).sum(axis=1).mean())
    return ViewFinding(
        view.name,
        _verdict(agreement, geometry.calibrated and correction_px > _CONTRADICTION_PX),
        None if math.isnan(agreement) else float(agreement),
        correction_px,
        (float(moves_px[0, 0]), float(moves_px[0, 1])),
        math.degrees(math.atan2(yx - xy, xx + yy)),
        math.hypot(yx - xy, xx + yy) / 2,
    )


def _verdict(agreement: float, moved: bool) -> Verdict:
    if math.isnan(agreement):
        return "unknown"
    if agreement < _LEAST_AGREEMENT:
        return "disagrees"
    return "corrected" if moved else "agrees"

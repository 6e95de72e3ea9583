"""From noisy views to their geometry: the order of the steps, and the verdicts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from stenope.denoise.geometry.alignment import LEAST_AGREEMENT, Alignment
from stenope.denoise.geometry.cameras import Cameras
from stenope.denoise.geometry.extent import full_ranges
from stenope.denoise.geometry.findings import GeometrySurvey, Verdict, ViewFinding
from stenope.denoise.geometry.grid import Grid
from stenope.denoise.geometry.patches import LEAST_IMAGE_PX
from stenope.denoise.geometry.pyramid import Level, build_pyramid
from stenope.denoise.geometry.refine import refine
from stenope.denoise.geometry.rig import Rig
from stenope.denoise.geometry.ties import carry
from stenope.model.errors import InputError
from stenope.model.geometry import Geometry
from stenope.model.views import View, ViewSet

_LEAST_ANCHORS = 4
_ABSURD_SIGMAS = 100
_PAIR_CHANCE = 0.2
_CONTRADICTION_PX = 2.0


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
    layout = _layout(views)
    # The matrices are small, and a sum split over threads would depend on their number.
    with threadpool_limits(1, user_api="blas"):
        outcome = _measure(layout, build_pyramid(greys))
    geometry, regular, grid = layout.finish(outcome.rig, outcome.agreements >= LEAST_AGREEMENT)
    findings = tuple(
        _finding(view, index, outcome, regular, geometry) for index, view in enumerate(views)
    )
    return GeometrySurvey(geometry, findings, grid, outcome.ties_px)


@dataclass(frozen=True, eq=False)
class _Outcome:
    """The refined rig, with each view's agreement and whether it belies its calibration."""

    rig: Rig
    agreements: np.ndarray
    contradicted: np.ndarray
    ties_px: np.ndarray


def _measure(layout: Cameras | Grid, pyramid: Sequence[Level]) -> _Outcome:
    count = len(layout.distances)
    nothing = _Outcome(
        layout.rig.with_range(np.zeros((count, 2))),
        np.full(count, np.nan),
        np.zeros(count, bool),
        np.empty((0, count, 2), np.float32),
    )
    smallest_px = min(min(image.shape) for image in pyramid[0].images)
    if smallest_px < LEAST_IMAGE_PX or not (neighbourhoods := _neighbourhoods(layout)):
        return nothing
    start = layout.start(pyramid, neighbourhoods)
    neighbourhoods = _neighbourhoods(layout)
    coarse, final = refine(pyramid, start, neighbourhoods)
    agreements = _agreements(pyramid, final)
    trusted = agreements >= LEAST_AGREEMENT
    spans = [span for span in (coarse.ranges(), final.ranges()) if span is not None]
    if not spans or trusted.sum() < 2:
        return replace(nothing, agreements=agreements)

    rig = final.rig.forgetting(~trusted)
    sound = [views[trusted[views]] for views in neighbourhoods if trusted[views[0]]]
    ranges = full_ranges(pyramid, rig.geometry, spans, layout.rig.nominal.disparity_range, sound)
    contradicted = _contradicted(final) if rig.nominal.calibrated else nothing.contradicted
    ties_px = _tie_table(pyramid[0], rig.geometry, final)
    return _Outcome(rig.with_range(ranges), agreements, contradicted, ties_px)


def _contradicted(alignment: Alignment) -> np.ndarray:
    """Which views lose a quarter of their fits with the cameras as stated, and the ties free.

    The size of a correction cannot tell: cameras and scene can drift together, unseen.
    """
    stated = replace(alignment, rig=alignment.rig.frozen()).adjusted(rounds=3)
    return stated.fit_counts() < 0.75 * alignment.fit_counts()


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
    """A view that is only dimmer or softer than the rest agrees with them on a coarser level.

    So do more patches by chance, and that level counts half.
    """
    agreements = alignment.agreements()
    for level in pyramid[alignment.level.index + 1 :][:2]:
        if (agreements < LEAST_AGREEMENT).any():
            coarser = Alignment.measured(alignment.rig, level, alignment.ties)
            agreements = np.fmax(agreements, coarser.agreements() / 2)
    # On a repeating pattern a fit can run away and still match.
    agreements[np.abs(alignment.rig.parameters).max(axis=1) > _ABSURD_SIGMAS] = 0
    if len(agreements) == 2:
        # With no third view to object, a search finds something for many of the ties.
        return np.maximum(agreements - _PAIR_CHANCE, 0) / (1 - _PAIR_CHANCE)
    return agreements


def _tie_table(full_size: Level, geometry: Geometry, alignment: Alignment) -> np.ndarray:
    tables = []
    for ties, kept in zip(alignment.ties, alignment.sure, strict=True):
        carried = carry(geometry, ties.anchor, ties.views, ties.points[kept])
        carried[~full_size.holds(ties.views, carried)] = np.nan
        tables.append(np.full((kept.sum(), len(full_size.images), 2), np.nan, np.float32))
        tables[-1][:, ties.views] = carried[..., :2].swapaxes(0, 1)
    return np.concatenate(tables)


def _finding(
    view: View, index: int, outcome: _Outcome, regular: Geometry, geometry: Geometry
) -> ViewFinding:
    """Describe the view's correction where its ties are, in the middle of its range."""
    agreement, ties_px = outcome.agreements[index], outcome.ties_px[:, index]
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
        _verdict(agreement, outcome.contradicted[index] and correction_px > _CONTRADICTION_PX),
        None if math.isnan(agreement) else float(agreement),
        correction_px,
        (float(moves_px[0, 0]), float(moves_px[0, 1])),
        math.degrees(math.atan2(yx - xy, xx + yy)),
        math.hypot(yx - xy, xx + yy) / 2,
    )


def _verdict(agreement: float, moved: bool) -> Verdict:
    if math.isnan(agreement):
        return "unknown"
    if agreement < LEAST_AGREEMENT:
        return "disagrees"
    return "corrected" if moved else "agrees"

"""From noisy views to their geometry: the order of the steps, and the verdicts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stenope.denoise.survey.geometry import places
from stenope.denoise.survey.geometry.alignment import LEAST_AGREEMENT, Alignment
from stenope.denoise.survey.geometry.cameras import Cameras
from stenope.denoise.survey.geometry.extent import full_ranges
from stenope.denoise.survey.geometry.findings import (
    GeometrySurvey,
    ScaleFinding,
    Verdict,
    ViewFinding,
)
from stenope.denoise.survey.geometry.grid import Grid
from stenope.denoise.survey.geometry.patches import LEAST_IMAGE_PX
from stenope.denoise.survey.geometry.pyramid import Level, build_pyramid
from stenope.denoise.survey.geometry.refine import refine
from stenope.denoise.survey.geometry.rig import AdjustableGeometry
from stenope.denoise.survey.geometry.ties import carry
from stenope.jit.threads import library_limits
from stenope.model.errors import InputError
from stenope.model.geometry import Geometry, distances_between
from stenope.model.views import View, ViewSet

_LEAST_ANCHORS = 4
_ABSURD_SIGMAS = 100
_PAIR_CHANCE = 0.2
_CONTRADICTION_PX = 2.0
_NOTABLE_STRAIN = 0.5  # In a fault's prior size.
_NOTABLE_MOVE, _GROSS_MOVE = 0.05, 0.3  # As shares of the cameras' spacing.
_CLEAR_AGREEMENT = 0.5
_AS_GOOD = 0.95
_MOST_TABLED_TIES = 2000  # The table has a column for every view.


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
    with library_limits():
        pyramid = build_pyramid(greys)
        outcome = _measure(layout, pyramid)
        if isinstance(layout, Cameras):
            outcome = _with_places_checked(layout, pyramid, outcome)
    geometry, regular, grid = layout.finish(outcome.rig, outcome.trusted)
    findings = tuple(
        _finding(view, index, outcome, regular, geometry) for index, view in enumerate(views)
    )
    return GeometrySurvey(geometry, findings, grid, outcome.ties_px, outcome.scale)


@dataclass(frozen=True, eq=False)
class _Outcome:
    """The refined rig, with each view's agreement and whether it belies its calibration.

    Attributes:
        misplaced: (view,) the cameras that stand elsewhere than stated, by the others' word.
    """

    rig: AdjustableGeometry
    agreements: np.ndarray
    contradicted: np.ndarray
    ties_px: np.ndarray
    misplaced: np.ndarray | None = None
    scale: ScaleFinding | None = None

    @property
    def trusted(self) -> np.ndarray:
        return self.agreements >= LEAST_AGREEMENT


def _with_places_checked(layout: Cameras, pyramid: Sequence[Level], outcome: _Outcome) -> _Outcome:
    """Compare the cameras' spacings with the pictures', which the refinement alone does not.

    It shares a large error out among all cameras and the depth, or hides it in a turn.
    """
    stated = places.centres_of(layout.rig.nominal)
    if outcome.trusted.sum() < 2 or len(stated) < 3 or not places.usual_spacing(stated):
        return replace(outcome, scale=ScaleFinding(False))
    outcome, shows_spacing = _from_parallax(layout, pyramid, outcome)
    shown = places.centres_of(outcome.rig.geometry)
    found = places.compare(stated, shown, outcome.trusted)
    if found.odd.any():
        mended = _measure(layout.moved_to(found.centres, doubted=False), pyramid)
        outcome = replace(mended, misplaced=found.odd)
    witnesses = np.unique(stated[outcome.trusted & ~found.odd], axis=0)
    verified = shows_spacing and len(witnesses) >= 3 and not found.scales
    return replace(outcome, scale=ScaleFinding(verified, found.scales))


def _from_parallax(
    layout: Cameras, pyramid: Sequence[Level], outcome: _Outcome
) -> tuple[_Outcome, bool]:
    """Refine again from the places that the pictures give, if those are not the stated ones.

    Also returns whether the pictures are clear enough to show the cameras' spacing.
    """
    stated = places.centres_of(layout.rig.nominal)
    strain = np.where(outcome.trusted, np.abs(outcome.rig.parameters).max(axis=1), np.inf)
    near = np.argsort(layout.distances[strain.argmax()], kind="stable")[: layout.neighbour_count]
    apart = distances_between(stated[near]).sum(axis=1)
    views = near[np.lexsort([apart, ~outcome.trusted[near]])]
    rough = places.centres_by_parallax(pyramid, layout.rig.nominal, views)
    if rough is None:
        # Views that no one shift relates, being far apart or in file, match only from true places.
        return outcome, bool(np.median(outcome.agreements[outcome.trusted]) > _CLEAR_AGREEMENT)
    spacing = places.usual_spacing(rough)
    moved = np.abs(places.centres_of(outcome.rig.geometry) - stated).max()
    # Rough places are believed more readily where the refinement had to strain as well.
    strained = strain.max() > _NOTABLE_STRAIN or moved > _NOTABLE_MOVE * spacing
    if np.abs(rough - stated).max() <= (_NOTABLE_MOVE if strained else _GROSS_MOVE) * spacing:
        return outcome, True
    again = _measure(layout.moved_to(rough, doubted=True), pyramid)
    if np.nansum(again.agreements) < _AS_GOOD * np.nansum(outcome.agreements):
        return outcome, True
    found = places.compare(stated, places.centres_of(again.rig.geometry), again.trusted)
    # If all places hold, the shift was a turn's, and the first refinement has dealt with it.
    return (again if found.odd.any() or found.scales else outcome), True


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
    squares = np.where(comparable, distances, 2 * distances[comparable].max()) ** 2
    free, nearest = comparable.sum(axis=1) > 1, squares.max(axis=0)
    costs = squares.sum(axis=1)  # Each view's squared distance to an anchor, were this the next.
    neighbourhoods: list[np.ndarray] = []
    while free.any() and len(neighbourhoods) < wanted:
        anchor = (free & (costs <= costs[free].min() + 1e-9 * squares[0].max())).argmax()
        free[anchor], won = False, squares[anchor] < nearest
        costs -= np.clip(squares[:, won], squares[anchor, won], nearest[won]).sum(axis=1)
        nearest[won] = squares[anchor, won]
        costs += nearest[won].sum()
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
    tables, step = [], sum(map(np.count_nonzero, alignment.sure)) // _MOST_TABLED_TIES + 1
    for ties, sure in zip(alignment.ties, alignment.sure, strict=True):
        carried = carry(geometry, ties.anchor, ties.views, ties.points[sure][::step])
        carried[~full_size.holds(ties.views, carried)] = np.nan
        tables.append(np.full((carried.shape[1], len(full_size.images), 2), np.nan, np.float32))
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
        _verdict(outcome, index, correction_px),
        None if math.isnan(agreement) else float(agreement),
        correction_px,
        (float(moves_px[0, 0]), float(moves_px[0, 1])),
        math.degrees(math.atan2(yx - xy, xx + yy)),
        math.hypot(yx - xy, xx + yy) / 2,
    )


def _verdict(outcome: _Outcome, index: int, correction_px: float) -> Verdict:
    if math.isnan(outcome.agreements[index]):
        return "unknown"
    if not outcome.trusted[index]:
        return "disagrees"
    if outcome.scale and outcome.scale.depth_factors:
        return "unverified"
    if outcome.misplaced is not None and outcome.misplaced[index]:
        return "corrected"
    moved = outcome.contradicted[index] and correction_px > _CONTRADICTION_PX
    return "corrected" if moved else "agrees"

"""Views unlike the others: covered, out of focus, of another scene, or caught in motion."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from stenope.denoise.radiometry.sensor import SensorModel
from stenope.denoise.survey.distances import nearest_views
from stenope.denoise.survey.shared_points import SharedPoints
from stenope.denoise.survey.view_summary import ViewSummary
from stenope.imaging.blocks import (
    cut_blocks,
    energy,
    spread_corners,
    transformed,
)
from stenope.model.noise import BLOCK_SIDE

COVERED = "shows no scene, as if its lens were covered"
DEFOCUSED = "is out of focus"
COPIED = "is a copy of another view, with the same noise"
FOREIGN = "does not show what the other views show"

_FREQUENCY = np.add.outer(np.arange(BLOCK_SIDE), np.arange(BLOCK_SIDE))
_DETAIL = (_FREQUENCY >= 3) & (_FREQUENCY <= 6)
_LEAST_SHARPNESS = 0.25  # Of the other views' detail, in energy.
_LEAST_LIKENESS = 0.4
_LEAST_POINTS, _MOST_POINTS = 30, 200
_FAINT_SHARE = 0.04  # Of the scene's bright light.


def covered_views(summaries: Sequence[ViewSummary]) -> list[int]:
    """Return the views with next to no contrast, in a rig whose others have plenty."""
    contrasts = np.array([summary.contrast for summary in summaries])
    typical = np.quantile(contrasts, 0.75, method="higher")
    # In deviations of one sample. What is left under a cap is row noise and fixed pattern.
    limit = min(0.08 * typical, 0.25)
    constant = np.array([np.ptp(summary.strips) == 0 for summary in summaries])
    covered = (contrasts < limit) & (typical > 0.3) | constant & ~constant.all()
    return np.flatnonzero(covered).tolist()


def copied_views(summaries: Sequence[ViewSummary], sensors: Sequence[SensorModel]) -> list[int]:
    """Return the noisy views that repeat an earlier one, and would pass its noise off as detail."""
    first: dict[bytes, int] = {}
    return [
        view
        for view, (summary, sensor) in enumerate(zip(summaries, sensors, strict=True))
        if first.setdefault(summary.thumbnail.tobytes(), view) != view
        and np.ptp(summary.thumbnail) > 0
        and not sensor.noiseless
    ]


def defocused_views(summaries: Sequence[ViewSummary], ties_px: np.ndarray) -> list[int]:
    """Return the views that lack most of the others' detail at (point, view, 2) textured points."""
    ties_px = ties_px[:: len(ties_px) // _MOST_POINTS + 1]
    details = np.stack(
        [_details(summary, ties_px[:, view]) for view, summary in enumerate(summaries)]
    )
    shared = np.isfinite(details).sum(axis=0) > 1
    if shared.sum() < _LEAST_POINTS:
        return []
    details = details[:, shared]
    contrasts = np.array([summary.contrast for summary in summaries])
    scaled = details / np.maximum(contrasts, 1e-6)[:, None] ** 2
    # The upper median, so that the sharper of two views is the standard.
    ranked = np.sort(scaled, axis=0)
    typical = ranked[np.isfinite(scaled).sum(axis=0) // 2, np.arange(scaled.shape[1])]
    defocused = []
    for view, own in enumerate(details):
        seen = np.isfinite(own)
        expected = typical[seen].sum() * contrasts[view] ** 2
        telling = seen.sum() >= _LEAST_POINTS and expected > 0.5 * seen.sum()
        if telling and own[seen].sum() < _LEAST_SHARPNESS * expected:
            defocused.append(view)
    return defocused


def foreign_views(patches: SharedPoints) -> list[int]:
    """Return the views whose patches do not follow the others', while those follow each other."""
    light = patches.light.mean(axis=2)
    scores = np.zeros(light.shape)
    for view, seen in enumerate(patches.seen):
        if seen.sum() >= _LEAST_POINTS and (spread := light[view, seen].std()):
            scores[view, seen] = (light[view, seen] - light[view, seen].mean()) / spread
    others = (scores.sum(axis=0) - scores) / np.maximum(patches.seen.sum(axis=0) - 1, 1)
    norms = np.sqrt(
        (scores**2 * (others != 0)).sum(axis=1) * (others**2 * patches.seen).sum(axis=1)
    )
    judged = norms > _LEAST_POINTS / 2
    likeness = (scores * others).sum(axis=1) / np.maximum(norms, 1e-9)
    if judged.sum() < 3 or np.median(likeness[judged]) < 0.65:
        return []
    return np.flatnonzero(judged & (likeness < _LEAST_LIKENESS)).tolist()


def moved_places(
    patches: SharedPoints, sensors: Sequence[SensorModel], distances: np.ndarray
) -> dict[int, tuple[int, int]]:
    """Return where, as (x, y), a view differs from its neighbours while they agree."""
    if len(sensors) < 3:
        return {}
    light, variance = patches.evened(sensors)
    # A dim background gives no depth to match it by, so its faint differences mean nothing.
    faint = _FAINT_SHARE * patches.bright_light
    variance = variance + (0.02 * light) ** 2 + faint**2 + 1e-300
    places = {}
    for view in range(len(sensors)):
        near = nearest_views(distances, view)[:3]
        expected, doubt = light[near].mean(axis=0), variance[near].mean(axis=0)
        doubt = doubt + light[near].var(axis=0)
        odd = ((light[view] - expected) ** 2 / doubt).max(axis=1) > 25
        odd &= patches.seen[[view, *near]].all(axis=0)
        areas = [
            area
            for area in _thick_areas(odd, patches.lattices)
            if not _is_margin(light[view, area], patches.pixels[view, area], sensors[view], faint)
        ]
        if areas:
            x, y = patches.pixels[view, max(areas, key=len)].mean(axis=0)
            places[view] = (round(float(x)), round(float(y)))
    return places


def _is_margin(light: np.ndarray, pixels: np.ndarray, sensor: SensorModel, faint: float) -> bool:
    """Whether points are the black border that rectifying or undistorting leaves round a view."""
    from_edge = np.minimum(pixels, np.subtract(sensor.size_px, pixels)) / sensor.size_px
    return bool(from_edge.min() < 0.1 and np.quantile(light.mean(axis=1), 0.25) < faint)


def _thick_areas(odd: np.ndarray, lattices: Sequence[tuple[int, ...]]) -> Iterator[np.ndarray]:
    """Yield the points of each patch of odd ones that is too thick to be an occluding edge."""
    first = 0
    for rows, columns in lattices:
        marks = odd[first : first + rows * columns].reshape(rows, columns).astype(np.uint8)
        thick = cv2.morphologyEx(marks, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8), borderValue=0)
        count, labels = cv2.connectedComponents(thick)
        yield from (first + np.flatnonzero(labels == label) for label in range(1, count))
        first += rows * columns


def _details(summary: ViewSummary, pixels: np.ndarray) -> np.ndarray:
    """Energy of fine detail round (point, 2) pixels, less the noise's; NaN outside the view."""
    image = summary.grey[..., None]
    corners = np.rint(pixels - (BLOCK_SIDE - 1) / 2)
    inside = ((corners >= 0) & (corners + BLOCK_SIDE <= image.shape[1::-1])).all(axis=1)
    at_points, anywhere = (
        energy(transformed(cut_blocks(image, each)), _DETAIL)[:, 0]
        for each in (corners[inside].astype(int), spread_corners(image.shape, 80))
    )
    details = np.full(len(pixels), np.nan)
    # The lower quartile of pure noise's energy in this band is 0.78 of its mean.
    details[inside] = at_points - min(np.quantile(anywhere, 0.25) / 0.78, 1.5)
    return details

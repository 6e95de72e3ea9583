"""The default method: its stages in order, each of which returns a new value."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from stenope.denoise.effort import Effort, choose_effort, label_step_px
from stenope.denoise.fusion.fallback import pilot_with_fallback, with_own_shades
from stenope.denoise.fusion.merge import merge_views
from stenope.denoise.fusion.mosaic import with_own_detail
from stenope.denoise.fusion.samples import Samples, gather_samples, raw_samples
from stenope.denoise.fusion.stack_filter import make_pilot
from stenope.denoise.matching.matches import Matches, match_by_depth
from stenope.denoise.matching.refinement import refine_disparity
from stenope.denoise.planes import Planes, enlarged, reduced
from stenope.denoise.spatial.pyramid import regress_at_scales
from stenope.denoise.stabilised import Estimate, StabilisedView
from stenope.jit.compiled import thread_map
from stenope.model.geometry import Geometry
from stenope.model.progress import Progress, silent, span

_LEAST_PRECISION = 0.02
_LEAST_CONTRAST = 0.3  # in noise deviations; a plainer neighbourhood tells nothing of its depth


def refine_views(
    views: Sequence[StabilisedView],
    geometry: Geometry,
    *,
    targets: Sequence[int] | None = None,
    disagreement: float = 1.0,
    fast: bool = False,
    progress: Progress = silent,
) -> list[Estimate]:
    """Return an estimate of each target, or of every view. The other views only help.

    The views may differ in size, and may be crops of larger ones. ``disagreement`` is as in
    ``Samples``.
    """
    targets = range(len(views)) if targets is None else targets
    progress("Measuring depth", 0.0)
    samples = gather_samples(views, disagreement)
    differences = samples.spectrum.scaled(disagreement)
    matches = match_by_depth(samples.planes, differences, geometry, label_step_px(fast))
    effort = choose_effort(matches.maps.members.shape[1], fast)
    pilot = make_pilot(samples, matches, effort.coverages, span(progress, 0.1, 0.45))

    progress("Merging views", 0.45)
    if samples.aliasing is not None:
        (samples, pilot), effort = raw_samples(samples, pilot, views), effort.for_mosaics()
        # A raw sample carries the error of the pilot that completes it, so each pass merges anew.
        while len(effort.passes) > 1:
            samples = merge_views(samples, pilot, matches, range(len(views)), effort.most_warps)
            pilot = _better_pilot(samples, pilot, effort)
            samples, pilot = raw_samples(samples.with_less_aliasing(), pilot, views)
            effort = replace(effort, passes=effort.passes[1:])
    merged = merge_views(samples, pilot, matches, targets, effort.most_warps)
    del samples

    estimates = _finish_views(views, targets, merged, pilot, matches, effort, progress)
    if fast:
        return list(estimates.values())
    progress("Refining depth", 0.9)
    images = [
        estimates[view].image if view in estimates else merged.to_rgb(pilot.inner(view))
        for view in range(len(views))
    ]
    del merged, pilot
    firsts = {view: estimate.disparity for view, estimate in estimates.items()}
    refined = refine_disparity(images, firsts, geometry, matches.neighbours)
    return [
        replace(estimate, disparity=disparity, confidence=confidence)
        for estimate, (disparity, confidence) in zip(estimates.values(), refined, strict=True)
    ]


def refine_alone(plane: np.ndarray) -> np.ndarray:
    """Denoise one (row, column) float32 picture whose noise is white, with a variance of 1."""
    return refine_views([StabilisedView(plane[..., None])], Geometry.single())[0].image[..., 0]


def _finish_views(
    views: Sequence[StabilisedView],
    targets: Sequence[int],
    merged: Samples,
    pilot: Planes,
    matches: Matches,
    effort: Effort,
    progress: Progress,
) -> dict[int, Estimate]:
    """Filter each merged target, and give it back what only its own samples know."""

    def finish(view: int) -> Estimate:
        progress("Filtering each view", 0.6 + 0.3 * targets.index(view) / len(targets))
        given, members = views[view], len(matches.neighbours.members[view])
        typical = max(float(np.mean(given.precision)), _LEAST_PRECISION)
        helping = merged.precision.inner(view)[0] / merged.unmerged_precision(view, typical)
        guide = pilot.inner(view)
        if members > 1:
            guide = pilot_with_fallback(merged, view, guide, helping, members, effort.coverages)
        picture = _filtered(merged, view, guide, effort)
        if members > 1 and merged.aliasing is None:
            picture = with_own_shades(picture, given, merged.spectrum.scaled(merged.disagreement))
        image = merged.to_rgb(picture)
        if given.bayer:
            image = with_own_detail(given.image[..., 0], given.bayer, image, given.precision)
        return Estimate(image, _known_disparity(matches.measured_cells(view), picture[0]), helping)

    return dict(zip(targets, thread_map(finish, targets, _held_bytes(merged)), strict=True))


def _better_pilot(merged: Samples, pilot: Planes, effort: Effort) -> Planes:
    """Every view after the first pass of ridge regression."""
    first = replace(effort, passes=effort.passes[:1], coarse=())
    better = Planes.zeros(pilot.sizes, pilot.channels)
    thread_map(
        lambda view: better.put(view, _filtered(merged, view, pilot.inner(view), first)),
        range(len(pilot)),
        _held_bytes(merged),
    )
    return better


def _held_bytes(merged: Samples) -> int:
    """What ``_filtered`` holds, as measured: six copies of a view and of its weights."""
    return 6 * (merged.planes.data[0].nbytes + merged.precision.data[0].nbytes)


def _filtered(merged: Samples, view: int, pilot: np.ndarray, effort: Effort) -> np.ndarray:
    precision = merged.precision.inner(view)
    # A lone missing sample was filled in from round it, and is not much worse than its neighbours.
    floor = cv2.blur(precision[0], (5, 5)) * np.float32(0.1) + np.float32(_LEAST_PRECISION)
    variance = 1 / np.maximum(precision, floor)
    noisy, spectrum = merged.planes.inner(view), merged.spectrum
    return regress_at_scales(noisy, pilot, variance, spectrum, effort.passes, effort.coarse)


def _known_disparity(cells: np.ndarray | None, brightness: np.ndarray) -> np.ndarray:
    """(row, column) disparity, NaN where there was no parallax, or no detail within 24 pixels."""
    if cells is None:
        return np.full(brightness.shape, np.nan, np.float32)
    window = np.ones((25, 25), np.uint8)
    contrast = cv2.morphologyEx(reduced(brightness[None], 2)[0], cv2.MORPH_GRADIENT, window)
    # Stray labels on plain surfaces do the filters no harm, but are no use in a depth map.
    cells = cv2.medianBlur(cv2.medianBlur(cells, 5), 5)
    known = np.where(contrast > _LEAST_CONTRAST, cells, np.float32(np.nan))
    return enlarged(known, 2, brightness.shape, cv2.INTER_NEAREST)

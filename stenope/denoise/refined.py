"""The default method's steps, in order."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from stenope.denoise.effort import Effort, choose_effort
from stenope.denoise.fusion.fallback import pilot_with_fallback, with_own_shades
from stenope.denoise.fusion.merge import merge_views
from stenope.denoise.fusion.mosaic import with_own_detail
from stenope.denoise.fusion.samples import Samples, gather_samples, with_raw_samples
from stenope.denoise.fusion.shrinkage import view_bases
from stenope.denoise.fusion.stack_filter import filter_stacks
from stenope.denoise.fusion.stack_plan import plan_stacks
from stenope.denoise.matching.depth import estimate_disparity
from stenope.denoise.matching.neighbours import Rig, find_neighbours
from stenope.denoise.matching.refinement import refine_disparity
from stenope.denoise.planes import Planes, enlarged, reduced
from stenope.denoise.spatial.pyramid import regress_at_scales
from stenope.denoise.stabilised import Estimate, StabilisedView
from stenope.jit.compiled import thread_map
from stenope.model.geometry import Geometry
from stenope.model.progress import Progress, silent

_LEAST_PRECISION = 0.02
_LEAST_CONTRAST = 0.3  # in noise deviations; a plainer neighbourhood tells nothing of its depth
_ALIASING_KEPT = 0.3  # by a merge and a ridge pass


def refine_views(
    views: Sequence[StabilisedView],
    geometry: Geometry,
    *,
    disagreement: float = 1.0,
    fast: bool = False,
    progress: Progress = silent,
) -> list[Estimate]:
    """Denoise all views together. They may differ in size, and may be crops of larger ones."""
    progress("Measuring depth", 0.0)
    samples = gather_samples(views, disagreement)
    sizes = samples.planes.sizes
    neighbours = find_neighbours(geometry, sizes)
    rig, bases = Rig.of(geometry, neighbours, sizes), view_bases(neighbours)
    effort = choose_effort(rig.members.shape[1], fast)
    measured = estimate_disparity(
        samples.planes,
        geometry,
        neighbours,
        samples.spectrum.scaled(disagreement),
        effort.label_step_px,
    )
    disparity = _padded(measured, geometry, sizes)

    plans = thread_map(
        lambda turn: plan_stacks(rig, disparity, effort.coverages[turn], turn),
        range(len(effort.coverages)),
    )
    progress("Filtering stacks", 0.1)
    room = Planes.zeros(sizes, samples.planes.channels + 1)
    pilot = filter_stacks(samples, None, rig, bases, plans[0], room)
    for waves in plans[1:]:
        progress("Filtering stacks", 0.25)
        pilot = filter_stacks(samples, pilot, rig, bases, waves, room)

    progress("Merging views", 0.45)
    merge = partial(
        merge_views,
        disparity=disparity,
        rig=rig,
        neighbours=neighbours,
        most_warps=effort.most_warps,
        merged=room,
    )
    if samples.aliasing is not None:
        samples = with_raw_samples(samples, pilot, views)
        # A raw sample carries the error of the pilot that completes it, so each pass merges anew.
        while len(effort.passes) > 1:
            merge(samples, pilot)
            samples = _with_better_pilot(samples, pilot, views, effort)
            effort = replace(effort, passes=effort.passes[1:])
    merge(samples, pilot)
    del room, merge, plans

    def finish(view: int) -> Estimate:
        progress("Filtering each view", 0.6 + 0.35 * view / len(views))
        given, guide = views[view], pilot.inner(view)
        typical = max(float(np.mean(given.precision)), _LEAST_PRECISION)
        helping = samples.precision.inner(view)[0] / samples.unmerged_precision(view, typical)
        if len(neighbours.members[view]) > 1:
            guide = pilot_with_fallback(samples, view, guide, helping, effort.coverages)
        picture = _filter_merged(samples, view, guide, effort)
        if len(neighbours.members[view]) > 1 and samples.aliasing is None:
            picture = with_own_shades(picture, given, samples.spectrum.scaled(disagreement))
        image = samples.to_rgb(picture)
        if given.bayer:
            image = with_own_detail(given.image[..., 0], given.bayer, image, given.precision)
        return Estimate(image, _known_disparity(measured.get(view), picture[0]), helping)

    estimates = thread_map(finish, range(len(views)), _filtering_bytes(samples))
    if fast:
        return estimates
    progress("Refining depth", 0.95)
    images, firsts = [one.image for one in estimates], [one.disparity for one in estimates]
    refined = refine_disparity(images, firsts, geometry, neighbours)
    return [
        replace(estimate, disparity=disparity, confidence=confidence)
        for estimate, (disparity, confidence) in zip(estimates, refined, strict=True)
    ]


def refine_alone(plane: np.ndarray) -> np.ndarray:
    """Denoise one (row, column) float32 picture whose noise is white, with a variance of 1."""
    return refine_views([StabilisedView(plane[..., None])], Geometry.single())[0].image[..., 0]


def _padded(measured: dict[int, np.ndarray], geometry: Geometry, sizes: np.ndarray) -> np.ndarray:
    """(view, cell row, cell column) disparity; the middle of the range where none was measured."""
    disparity = np.empty((len(sizes), *(sizes.max(axis=0)[::-1] + 1) // 2), np.float32)
    disparity[:] = geometry.disparity_range.mean(axis=1)[:, None, None]
    for view, cells in measured.items():
        disparity[view, : cells.shape[0], : cells.shape[1]] = cells
    return disparity


def _with_better_pilot(
    merged: Samples, pilot: Planes, views: Sequence[StabilisedView], effort: Effort
) -> Samples:
    """Put the first ridge pass's result into ``pilot``, and return the raw samples anew."""
    first = replace(effort, passes=effort.passes[:1], coarse_levels=0)

    def improve(view: int) -> None:
        assert merged.aliasing is not None
        pilot.put(view, _filter_merged(merged, view, pilot.inner(view), first))
        merged.aliasing.data[view] *= _ALIASING_KEPT

    thread_map(improve, range(len(views)), _filtering_bytes(merged))
    return with_raw_samples(merged, pilot, views)


def _filtering_bytes(samples: Samples) -> int:
    """What ``_filter_merged`` holds, as measured: six copies of a view and of its weights."""
    return 6 * (samples.planes.data[0].nbytes + samples.precision.data[0].nbytes)


def _filter_merged(samples: Samples, view: int, pilot: np.ndarray, effort: Effort) -> np.ndarray:
    precision = samples.precision.inner(view)
    # A lone missing sample was filled in from round it, and is not much worse than its neighbours.
    floor = cv2.blur(precision[0], (5, 5)) * np.float32(0.1) + np.float32(_LEAST_PRECISION)
    variance = 1 / np.maximum(precision, floor)
    noisy, spectrum = samples.planes.inner(view), samples.spectrum
    return regress_at_scales(noisy, pilot, variance, spectrum, effort.passes, effort.coarse_levels)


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

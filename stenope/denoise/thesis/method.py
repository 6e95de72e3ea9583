"""The thesis's method from end to end: depth, groups, subspaces, aggregation."""

from collections.abc import Sequence

import cv2
import numpy as np

from stenope.denoise.stabilised import Estimate
from stenope.denoise.thesis.aggregation import Aggregator, FitBatch
from stenope.denoise.thesis.depth import match_disparities
from stenope.denoise.thesis.grouping import find_groups
from stenope.denoise.thesis.options import SubspaceOptions
from stenope.denoise.thesis.stack import PaddedViews, noise_of, stack_views
from stenope.denoise.thesis.subspace import GroupFitter
from stenope.denoise.thesis.warp import Warp
from stenope.imaging.transfer import transfer
from stenope.jit.compiled import thread_count, thread_map
from stenope.jit.threads import library_limits
from stenope.model.geometry import Geometry
from stenope.model.progress import Progress, silent, span
from stenope.model.views import ViewSet

ENOUGH_COVER = 0.25
"""Patches over a pixel, as a share of K, that spare it a reference patch in its own view."""

_TILE_STRIDES = 8
_TILES_PER_THREAD = 4
_DEPTH_SHARE = 0.2


def denoise_by_subspace(
    views: ViewSet, geometry: Geometry, options: SubspaceOptions, progress: Progress = silent
) -> list[Estimate]:
    """Denoise every view by depth-guided PCA or tensor analysis.

    The views are grey or RGB, on one brightness scale, and each has its noise model. The disparity
    that comes back is the best match's, also when the pictures are a mean over drawn depths.
    """
    stack = stack_views(views, options.patch_px, options.fixed_variance)
    rounds = max(options.depth_samples, 1)
    start = _DEPTH_SHARE / rounds
    best = match_disparities(stack, geometry, options.patch_px, None, span(progress, 0, start))
    totals: list[np.ndarray] = [np.zeros(view.image.shape, np.float32) for view in views]
    bounds = np.linspace(start, 1, rounds + 1)
    # Small products gain nothing from BLAS's threads, and their sums would depend on the count.
    with library_limits():
        for sample in range(rounds):
            part, disparities = span(progress, bounds[sample], bounds[sample + 1]), best
            if options.depth_samples:
                seed, matching = (options.seed, sample), span(part, 0, _DEPTH_SHARE)
                disparities = match_disparities(stack, geometry, options.patch_px, seed, matching)
                part = span(part, _DEPTH_SHARE, 1)
            aggregator = _denoise_groups(stack, geometry, disparities, options, part)
            for index, total in enumerate(totals):
                total += aggregator.picture(index)[: total.shape[0], : total.shape[1]]
    results = []
    for view, total, disparity in zip(views, totals, best, strict=True):
        total *= np.float32(stack.unit / rounds)
        total += np.asarray(noise_of(view).black_level, np.float32)
        results.append(Estimate(total, disparity[: total.shape[0], : total.shape[1]]))
    return results


def _denoise_groups(
    stack: PaddedViews,
    geometry: Geometry,
    disparities: Sequence[np.ndarray],
    options: SubspaceOptions,
    progress: Progress,
) -> Aggregator:
    """Take each view in turn as the reference, where the groups so far have left it thin.

    A group denoises its patches in every view. So the first view's groups do most of the work for
    all, and the others add what it does not see: their borders, and what lies behind its edges.
    """
    aggregator, fitter = Aggregator(stack, options.patch_px), GroupFitter(stack, options)
    order, step = _middle_first(stack, geometry), _TILES_PER_THREAD * thread_count()
    bounds = [0, *np.linspace(0.5 if len(order) > 1 else 1, 1, len(order))]
    for turn, view in enumerate(order):
        tiles = _reference_tiles(aggregator.cover(view), options)
        warp = Warp(stack, geometry, view)

        def fit_tile(references: np.ndarray, warp: Warp = warp) -> FitBatch:
            groups = find_groups(warp, disparities[warp.reference], references, options)
            return FitBatch([fitter.fit(group) for group in groups])

        part = span(progress, bounds[turn], bounds[turn + 1])
        for start in range(0, len(tiles), step):
            part("Denoising groups", start / len(tiles))
            aggregator.add(thread_map(fit_tile, tiles[start : start + step]))
    return aggregator


def _middle_first(stack: PaddedViews, geometry: Geometry) -> list[int]:
    """The view nearest to all others, and then those furthest from it, which see most beside it."""
    count = len(stack.sizes)
    parallax_px = np.zeros((count, count))
    for view, (rows, columns) in enumerate(stack.sizes):
        points = np.array([[columns / 2, rows / 2, d] for d in geometry.disparity_range[view]])
        for other in range(count):
            near, far = transfer(geometry, other, view, points)[:, :2]
            parallax_px[view, other] = np.hypot(*(near - far))
    middle = int(parallax_px.sum(axis=1).argmin())
    others = np.argsort(-parallax_px[middle], kind="stable")
    return [middle, *(int(view) for view in others if view != middle)]


def _reference_tiles(cover: np.ndarray, options: SubspaceOptions) -> list[np.ndarray]:
    """Return, tile by tile, the (row, column) corners of patches with a thinly covered pixel."""
    patch_px, stride_px = options.patch_px, options.stride_px
    thinnest = cv2.erode(cover, np.ones((patch_px, patch_px), np.uint8), anchor=(0, 0))
    rows, columns = (
        np.append(np.arange(0, side - patch_px, stride_px), side - patch_px) for side in cover.shape
    )
    needed = np.argwhere(thinnest[np.ix_(rows, columns)] < ENOUGH_COVER * options.group_size)
    if not len(needed):
        return []
    tile = (needed // _TILE_STRIDES) @ [len(columns), 1]
    order = np.argsort(tile, kind="stable")
    corners = np.column_stack([rows[needed[order, 0]], columns[needed[order, 1]]])
    return np.split(corners, np.flatnonzero(np.diff(tile[order])) + 1)

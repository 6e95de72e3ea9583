"""Depth by window matching over all views: equation (10)."""

import math
from itertools import product

import cv2
import numpy as np

from stenope.denoise.thesis.stack import LEAST_VARIANCE, PaddedViews
from stenope.denoise.thesis.warp import UNSEEN, Warp
from stenope.imaging.transfer import OUTSIDE_PX, transfer
from stenope.jit.compiled import kernel, thread_map
from stenope.jit.simd import load16, splat16, store
from stenope.model.geometry import Geometry
from stenope.model.progress import Progress, silent

MOST_TRIED = 96
"""Disparities tried in one tile. Of a longer range, halved views pick the likely ones."""

TEMPERATURE = 4.0
"""A difference of two noisy samples has variance 2σ², so its likelihood is exp(−d² / 4σ²)."""

_BLOCK_PX = 16  # one vector wide; a block moves as one square, as the thesis's windows do
_TILE_PX = 112
_STEP_PX = 1.0  # between neighbouring disparities, in the view where points move most
_LONGEST_RANGE = 2**15


def match_disparities(
    stack: PaddedViews,
    geometry: Geometry,
    window_px: int,
    seed: tuple[int, ...] | None = None,
    progress: Progress = silent,
) -> list[np.ndarray]:
    """Return each view's (row, column) float32 disparities; NaN where no other view sees.

    Without a seed the cheapest disparity wins. With one, each pixel draws from equation (10).
    """
    views = range(len(stack.sizes))
    ranges = [_disparities_to_try(stack, geometry, view) for view in views]
    coarse = None
    if max(map(len, ranges)) > MOST_TRIED and stack.sizes.max(axis=0).min() >= 4 * window_px:
        coarse = match_disparities(stack.halved(), geometry.reduced(2), window_px)
    maps = []
    for view in views:
        progress("Matching depth", view / len(views))
        matcher = Matcher(Warp(stack, geometry, view), window_px)
        maps.append(_match_view(matcher, ranges[view], coarse[view] if coarse else None, seed))
    return maps


class Matcher:
    """Costs of disparities for the windows of one view."""

    def __init__(self, warp: Warp, window_px: int) -> None:
        self.warp, self.window_px = warp, window_px
        stack, view = warp.stack, warp.reference
        levels = np.array([cv2.blur(plane, (window_px,) * 2) for plane in stack.samples[:, view]])
        variance = stack.tau2[:, None, None] + stack.kappa[:, None, None] * np.maximum(levels, 0)
        # Without this floor, the darkest samples of pure shot noise would decide a whole window.
        floor = max(0.05 * float(variance.mean()), LEAST_VARIANCE)
        self._precision = stack.weights[view] / np.maximum(variance, np.float32(floor))
        self._pair_precision = 2 / (1 / stack.precision + 1 / stack.precision[view])

    def costs(self, rows: range, columns: range, disparities: np.ndarray) -> np.ndarray:
        """Return the (disparity, row, column) sums over views of ‖b(p) − b(W(p))‖² / σ².

        Views that do not see a window count as the mean of those that do. If none does, the cost
        is infinite.
        """
        stack, view, half = self.warp.stack, self.warp.reference, self.window_px // 2
        tops = np.arange(rows.start - half, rows.stop + half, _BLOCK_PX)
        lefts = np.arange(columns.start - half, columns.stop + half, _BLOCK_PX)
        corners = self.warp.corners(
            tops[:, None, None], lefts[:, None], disparities, _BLOCK_PX, _BLOCK_PX - 1
        )
        shape = (len(disparities), len(tops) * _BLOCK_PX, len(lefts) * _BLOCK_PX)
        errors, counts = np.zeros((2, *shape), np.float32)
        _sum_errors(
            stack.samples,
            stack.weights,
            self._precision,
            self._pair_precision,
            view,
            corners,
            errors,
            counts,
        )
        inner = np.s_[:, half : half + len(rows), half : half + len(columns)]
        errors, counts = (self._window_means(each)[inner] for each in (errors, counts))
        # A few samples of one view would match by luck.
        seen = counts > 0.5 * np.clip(counts.max(axis=0), 1e-3, 1)
        costs = np.full(errors.shape, np.inf, np.float32)
        errors *= (len(stack.sizes) - 1) * self.window_px**2
        return np.divide(errors, counts, out=costs, where=seen)

    def _window_means(self, volume: np.ndarray) -> np.ndarray:
        planes = volume.reshape(-1, volume.shape[2])
        return cv2.blur(planes, (self.window_px,) * 2).reshape(volume.shape)


def draw_indices(costs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw from the first axis, with odds of exp(−cost / ``TEMPERATURE``)."""
    least = np.minimum(costs.min(axis=0), np.finfo(np.float32).max)
    odds = np.cumsum(np.exp((least - costs) / TEMPERATURE), axis=0)
    return (odds < odds[-1] * (1 - rng.random(least.shape, np.float32))).sum(axis=0)


def _match_view(
    matcher: Matcher,
    disparities: np.ndarray,
    coarse: np.ndarray | None,
    seed: tuple[int, ...] | None,
) -> np.ndarray:
    view = matcher.warp.reference
    result = np.full(matcher.warp.stack.sizes[view], np.nan, np.float32)

    def match_tile(origin: tuple[int, ...]) -> None:
        top, left = origin
        tile = result[top : top + _TILE_PX, left : left + _TILE_PX]
        rows, columns = range(top, top + tile.shape[0]), range(left, left + tile.shape[1])
        tried = _likeliest(disparities, coarse, rows, columns)
        costs = matcher.costs(rows, columns, tried)
        if seed is None:
            chosen = costs.argmin(axis=0)
        else:
            chosen = draw_indices(costs, np.random.default_rng([*seed, view, top, left]))
        tile[:] = np.where(np.isfinite(costs.min(axis=0)), tried[chosen], np.nan)

    thread_map(match_tile, product(*(range(0, side, _TILE_PX) for side in result.shape)))
    return result


def _disparities_to_try(stack: PaddedViews, geometry: Geometry, view: int) -> np.ndarray:
    least, greatest = geometry.disparity_range[view]
    height, width = stack.sizes[view]
    shares = np.array([0.1, 0.5, 0.9])
    axes = shares * width, shares * height, np.linspace(least, greatest, 9)
    points = np.stack(np.meshgrid(*axes), axis=-1)
    travel_px = 0.0
    for other in range(len(stack.sizes)):
        paths = transfer(geometry, other, view, points)[..., :2]
        seen = (paths != OUTSIDE_PX).all(axis=-1)
        steps_px = np.linalg.norm(np.diff(paths, axis=2), axis=-1)[seen[..., 1:] & seen[..., :-1]]
        if steps_px.size:
            travel_px = max(travel_px, 8 * float(np.median(steps_px)))
    count = math.ceil(min(travel_px / _STEP_PX, _LONGEST_RANGE) - 1e-6) + 1
    return np.linspace(least, greatest, count)


def _likeliest(
    disparities: np.ndarray, coarse: np.ndarray | None, rows: range, columns: range
) -> np.ndarray:
    """At most ``MOST_TRIED`` disparities: those near the commonest of the tile's coarse map."""
    if len(disparities) <= MOST_TRIED:
        return disparities
    if coarse is None:
        return np.linspace(disparities[0], disparities[-1], MOST_TRIED)
    found = coarse[rows[0] // 2 : rows[-1] // 2 + 1, columns[0] // 2 : columns[-1] // 2 + 1]
    limits = disparities[0], disparities[-1]
    votes, _ = np.histogram(found[np.isfinite(found)], len(disparities), limits)
    votes = np.convolve(votes, [1, 2, 3, 4, 3, 2, 1], "same")
    return disparities[np.sort(np.argsort(-votes, kind="stable")[:MOST_TRIED])]


@kernel
def _sum_errors(
    samples: np.ndarray,
    weights: np.ndarray,
    precision: np.ndarray,
    pair_precision: np.ndarray,
    reference: int,
    corners: np.ndarray,
    errors: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Sum squared errors and weights over views, for (block row, block, disparity, view)."""
    view_count, height, width = weights.shape
    colour = len(samples) == 3
    # A grey view stands in for its own second and third channels, which are then left out.
    plane, own_plane = colour * weights.size, colour * height * width
    for square in np.ndindex(corners.shape[:3]):
        top, left, tried = square[0] * _BLOCK_PX, square[1] * _BLOCK_PX, square[2]
        places = corners[square]
        for row in range(_BLOCK_PX if places[reference] != UNSEEN else 0):
            own = places[reference] + row * width
            at = own - reference * height * width
            red, red_precision = load16(samples, own), load16(precision, at)
            green, green_precision = load16(samples, own + plane), load16(precision, at + own_plane)
            blue = load16(samples, own + 2 * plane)
            blue_precision = load16(precision, at + 2 * own_plane)
            error, count = splat16(0.0), splat16(0.0)
            for view in range(view_count):
                if places[view] == UNSEEN or view == reference:
                    continue
                there = places[view] + row * width
                step = load16(samples, there) - red
                squares = step * step * red_precision
                if colour:
                    step = load16(samples, there + plane) - green
                    squares += step * step * green_precision
                    step = load16(samples, there + 2 * plane) - blue
                    squares += step * step * blue_precision
                weight = load16(weights, there)
                error += weight * pair_precision[view] * squares
                count += weight
            out = (tried * errors.shape[1] + top + row) * errors.shape[2] + left
            store(errors, out, error)
            store(counts, out, count * load16(weights, own))

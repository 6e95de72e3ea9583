"""Sample small patches, and correlate them along a line or over a window.

Correlation is normalised, so that no view's gain, offset or vignetting matters.
"""

import math
from functools import cache

import cv2
import numpy as np

from stenope.imaging.transfer import project_ideal
from stenope.jit.compiled import inlined, lean_kernel
from stenope.jit.simd import (
    floor,
    gather,
    load8,
    load16,
    maximum,
    pointer,
    splat8,
    splat16,
    store,
    total,
    where_less,
)

SIDE_PX = 8
"""The side of a template."""
LEAST_IMAGE_PX = 24
"""The side of the smallest picture that can be searched."""

_HALF_PX = (SIDE_PX - 1) / 2
_LANES = 16
_DISTANCE_COST = 0.1
_TINY = 1e-6


@lean_kernel
def _sample(
    image: np.ndarray, centres: np.ndarray, frames: np.ndarray, steps: np.ndarray, out: np.ndarray
) -> None:
    """``steps`` are the (2, sample) places in a patch, across and down from its middle."""
    height, width = image.shape
    half, count = -steps[0, 0], steps.shape[1]
    for i in range(len(centres)):
        xx, xy, yx, yy = frames[i, 0, 0], frames[i, 0, 1], frames[i, 1, 0], frames[i, 1, 1]
        reach_x, reach_y = half * (abs(xx) + abs(xy)), half * (abs(yx) + abs(yy))
        x, y = centres[i, 0], centres[i, 1]
        if not (reach_x <= x < width - 1.01 - reach_x and reach_y <= y < height - 1.01 - reach_y):
            continue
        # Places count from the patch's own corner, which keeps them exact in float32.
        left, top = int(x - reach_x), int(y - reach_y)
        near, samples = pointer(image, top * width + left), pointer(out, i * count)
        sums, squares = splat8(0), splat8(0)
        for first in range(0, count, 8):
            along, below = load8(steps, first), load8(steps, count + first)
            xs = maximum(along * xx + below * xy + (x - left), 0)
            ys = maximum(along * yx + below * yy + (y - top), 0)
            across = xs - floor(xs)
            upper, lower = gather(near, width, ys, xs), gather(pointer(near, width), width, ys, xs)
            upper += across * (gather(pointer(near, 1), width, ys, xs) - upper)
            lower += across * (gather(pointer(near, width + 1), width, ys, xs) - lower)
            values = upper - near[0] + (ys - floor(ys)) * (lower - upper)
            store(samples, first, values)
            sums += values
            squares += values * values
        mean = total(sums) / count
        scale = 1 / math.sqrt(abs(total(squares) - count * mean * mean) + _TINY)
        for first in range(0, count, 8):
            store(samples, first, (load8(samples, first) - mean) * scale)


@cache
def _steps(side: int) -> np.ndarray:
    return (np.indices((side, side))[::-1].reshape(2, -1) - (side - 1) / 2).astype(np.float32)


def sample(image: np.ndarray, centres_px: np.ndarray, frames: np.ndarray, side: int) -> np.ndarray:
    """Return (point, side, side) patches of zero mean and unit norm; zeros if partly outside.

    Args:
        image: (row, column) float32, C-contiguous.
        centres_px: (point, 2) as (x, y).
        frames: (point, 2, 2) whose columns are one step across and one step down the patch.
        side: in samples, a multiple of 4.
    """
    patches = np.zeros((len(centres_px), side, side), np.float32)
    centres_px, frames = np.ascontiguousarray(centres_px), np.ascontiguousarray(frames)
    _sample(image, centres_px, frames, _steps(side), patches)
    return patches


@inlined
def _correlate(image: np.ndarray, template: np.ndarray, x_px: float, y_px: float) -> float:
    """Correlate a template with the window whose first sample is at a fractional pixel."""
    width = image.shape[1]
    left, top = int(x_px), int(y_px)
    across, down = splat8(x_px - left), splat8(y_px - top)
    window = pointer(image, top * width + left)
    level = window[0]  # taken off first, or float32 loses the variance of a bright window
    upper = load8(window, 0) - level + across * (load8(window, 1) - load8(window, 0))
    products, sums, squares = splat8(0), splat8(0), splat8(0)
    for row in range(SIDE_PX):
        start = (row + 1) * width
        lower = load8(window, start)
        lower = lower - level + across * (load8(window, start + 1) - lower)
        samples = upper + down * (lower - upper)
        products += samples * load8(template, row * SIDE_PX)
        sums += samples
        squares += samples * samples
        upper = lower
    return total(products) / math.sqrt(abs(total(squares) - total(sums) ** 2 / SIDE_PX**2) + _TINY)


@lean_kernel
def _sweep(
    image: np.ndarray,
    templates: np.ndarray,
    matrix: np.ndarray,
    lens: np.ndarray,
    points: np.ndarray,
    disparities: np.ndarray,
    scale: float,
    evidence: np.ndarray,
) -> None:
    height, width = image.shape
    for i in range(len(points)):
        template = pointer(templates, i * SIDE_PX**2)
        for step in range(len(disparities)):
            x, y, _ = project_ideal(matrix, lens, points[i, 0], points[i, 1], disparities[step])
            x, y = x / scale - _HALF_PX, y / scale - _HALF_PX
            if 0 <= x < width - SIDE_PX and 0 <= y < height - SIDE_PX:
                evidence[i, step] += max(_correlate(image, template, x, y), 0.0) ** 3


def add_sweep_evidence(
    evidence: np.ndarray,
    image: np.ndarray,
    scale: float,
    templates: np.ndarray,
    points: np.ndarray,
    disparities: np.ndarray,
    matrix: np.ndarray,
    lens: np.ndarray,
) -> None:
    """Add one view's cubed correlations to (point, disparity) float32 ``evidence``.

    A view in which the point is hidden adds next to nothing, so it cannot outvote the others.

    Args:
        evidence: changed in place.
        image: the view, reduced by ``scale``.
        scale: full-size pixels per pixel of ``image``.
        templates: (point, SIDE_PX, SIDE_PX), from ``sample``.
        points: (point, 3) whose (x, y) are ideal full-size pixels of the source view.
        disparities: (disparity,) to try.
        matrix: ``Geometry.pixel_from_pixel(view, source)``.
        lens: the view's.
    """
    _sweep(image, templates, matrix, lens, points, disparities, float(scale), evidence)


def inverse_norms(image: np.ndarray) -> np.ndarray:
    """Return 1 / norm, less its mean, of the window that starts at each pixel; for ``search``."""
    exact = image.astype(np.float64)
    means, squares = (cv2.blur(x, (SIDE_PX, SIDE_PX), anchor=(0, 0)) for x in (exact, exact**2))
    # The excess keeps rounding errors from passing for texture where the picture is flat.
    variances = squares * (1 + 1e-11) - means**2 + _TINY
    return 1 / (SIDE_PX * np.sqrt(np.abs(variances).astype(np.float32)))


@lean_kernel
def _search(
    image: np.ndarray,
    norms: np.ndarray,
    templates: np.ndarray,
    origins: np.ndarray,
    column_costs: np.ndarray,
    row_costs: np.ndarray,
    best: np.ndarray,
) -> None:
    """Leave in (point, 2, lane) ``best`` each lane's best score, and where its block starts."""
    width, columns = image.shape[1], column_costs.shape[1]
    for i in range(len(templates)):
        template = pointer(templates, i * SIDE_PX**2)
        scores, starts = splat16(-9), splat16(0)
        for top in range(row_costs.shape[1]):
            for left in range(0, columns, _LANES):
                first = (origins[i, 1] + top) * width + origins[i, 0] + left
                products = splat16(0)
                for row in range(SIDE_PX):
                    window, part = pointer(image, first + row * width), splat16(0)
                    for column in range(SIDE_PX):
                        part += load16(window, column) * template[row * SIDE_PX + column]
                    products += part
                costs = load16(column_costs, i * columns + left) + row_costs[i, top]
                score = products * load16(norms, first) - costs
                starts = where_less(scores, score, splat16(top * columns + left), starts)
                scores = maximum(scores, score)
        store(best, 2 * i * _LANES, scores)
        store(best, (2 * i + 1) * _LANES, starts)


def search(
    image: np.ndarray,
    norms: np.ndarray,
    templates: np.ndarray,
    centres_px: np.ndarray,
    radius_px: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each template's best (point, 2) centre near its guess, and its (point,) correlation.

    Of matches about as good as each other, as on a chessboard, the nearest wins. ``norms`` are
    the image's ``inverse_norms``.
    """
    room = np.array(image.shape[::-1]) - SIDE_PX + 1
    span = np.minimum(2 * radius_px + 1, room)
    span[0] = min(-(-span[0] // _LANES), room[0] // _LANES) * _LANES
    guesses = centres_px - _HALF_PX
    origins = np.clip(np.rint(guesses) - span // 2, 0, room - span).astype(np.int64, order="C")
    costs = []
    for first, count in zip((origins - guesses).T, span, strict=True):
        squares = ((first[:, None] + np.arange(count)) / (radius_px + 0.5)) ** 2
        costs.append(np.where(squares > 1, 2, _DISTANCE_COST * squares).astype(np.float32))
    best = np.empty((len(templates), 2, _LANES), np.float32)
    _search(image, norms, templates, origins, *costs, best)
    lanes = best[:, 0].argmax(axis=1)
    scores, starts = best[np.arange(len(best)), :, lanes].T
    rows, columns = np.divmod(starts + lanes, span[0])
    return origins + np.column_stack([columns, rows]) + _HALF_PX, scores

"""Disparity again, from the denoised views: with occlusion, sharp edges and a confidence.

The first estimate comes from noisy views, and so it is smooth, and precise within surfaces. This
one compares colours cell by cell, and replaces the first where the two disagree.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise, product

import cv2
import numpy as np

from stenope.denoise.matching.cost_volume import (
    LANES,
    MOST_LABELS,
    NODE_CELLS,
    best_labels,
    match_semiglobally,
    measure_costs,
    smooth,
)
from stenope.denoise.matching.neighbours import Neighbours
from stenope.imaging.transfer import transfer
from stenope.jit.compiled import inlined, lean_kernel, thread_map
from stenope.jit.simd import pointer
from stenope.model.geometry import Geometry
from stenope.model.noise import OPPONENT

_BLOCK_CELLS, _MARGIN_CELLS = 160, 8
_CHANNEL_WEIGHTS = np.array([[1], [1.4], [1.4]], np.float32)
_LEAST_SPAN_PX, _BEST_SPAN_PX = 1e-3, 20
_LEAST_COVERAGE = 0.98
_NEAR_LABELS = 2
_NEARNESS = 1 / (1 + np.arange(-MOST_LABELS, MOST_LABELS + 1.0) ** 2) ** 2
_SMOOTHING_BEFORE, _SMOOTHING_AFTER = 0.92, 0.95
_MOST_PAIRS = 2
_CONTRAST_CELLS = 49
_LEAST_CONTRAST = 0.15  # in noise deviations: about what denoising leaves on a plain surface
_TOLERANCE = 1.9  # times the texture: the difference at which two colours do not match at all
_EDGE = 0.8  # times the contrast: the difference at which a link is halved
_COPIES_HELD = 8

Box = tuple[slice, slice]


@dataclass(frozen=True, eq=False)
class _Guide:
    """A view in cells of 2×2 pixels.

    Attributes:
        colours: (row, column, channel).
        contrast: (row, column) the mean difference between adjacent cells, far round each.
        links: (2, row, column) as ``smooth`` takes them.
        texture: (row, column) the median of the nearest such differences, which an outline does
            not raise. Colours are judged by these two, so that the amount of light does not matter.
    """

    colours: np.ndarray
    contrast: np.ndarray
    links: np.ndarray
    texture: np.ndarray

    @classmethod
    def of(cls, cell_means: np.ndarray) -> "_Guide":
        colours = np.ascontiguousarray(cell_means[::2, ::2])
        ones = np.ones((1, colours.shape[2]), np.float32)
        before = np.pad(colours, [(1, 0), (1, 0), (0, 0)], mode="edge")
        steps = np.stack(
            [
                cv2.transform(cv2.absdiff(colours, one), ones)
                for one in (before[:-1, 1:], before[1:, :-1])
            ]
        )
        mean_step = (steps[0] + steps[1]) / 2
        contrast = np.maximum(cv2.blur(mean_step, (_CONTRAST_CELLS,) * 2), _LEAST_CONTRAST)
        links = 1 / (1 + np.square(steps / (_EDGE * contrast)))
        return cls(colours, contrast, links, cv2.medianBlur(mean_step, 5))


def refine_disparity(
    images: Sequence[np.ndarray],
    disparities: Mapping[int, np.ndarray],
    geometry: Geometry,
    neighbours: Neighbours,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each target's (row, column) float32 disparity, and its confidence from 0 to 1.

    Args:
        images: (row, column, channel) denoised views or crops, on one brightness scale, in
            deviations of the noise that they had.
        disparities: each target's (row, column) first estimate. NaN stays so, with confidence 0.
    """
    means = thread_map(_cell_means, images)

    def refine(view: int) -> tuple[np.ndarray, np.ndarray]:
        first = disparities[view]
        pairs = _partners(geometry, neighbours, view, first.shape)
        if not pairs or np.isnan(first).all():
            return first, np.zeros_like(first)
        guide = _Guide.of(means[view])
        seen = {other: means[other] for pair in pairs for other in pair}
        pixel = 1 / neighbours.parallax_px[view, list(seen)].max()
        cells = np.empty((2, *guide.contrast.shape), np.float32)
        for core, block in _blocks(guide.contrast.shape):
            cells[:, block[0], block[1]][:, core[0], core[1]] = _match_block(
                guide, block, first[::2, ::2][block], geometry, view, pairs, seen, pixel
            )[:, core[0], core[1]]
        pixels = np.empty((2, *first.shape), np.float32)
        _enlarge(cells, guide.colours, guide.contrast, _weighted(images[view]), pixel, pixels)
        disparity, unknown = cv2.medianBlur(pixels[0], 3), np.isnan(first)
        disparity[unknown] = np.nan
        return disparity, np.where(unknown, np.float32(0), pixels[1])

    return thread_map(refine, disparities, _COPIES_HELD * max(one.nbytes for one in images))


def _weighted(image: np.ndarray) -> np.ndarray:
    if image.shape[2] == 1:
        return np.ascontiguousarray(image)
    return cv2.transform(image, OPPONENT * _CHANNEL_WEIGHTS)


def _cell_means(image: np.ndarray) -> np.ndarray:
    """Return the mean of the 2×2 pixels that start at each pixel."""
    return np.atleast_3d(cv2.blur(_weighted(image), (2, 2), anchor=(0, 0)))


def _partners(
    geometry: Geometry, neighbours: Neighbours, view: int, shape: tuple[int, ...]
) -> list[list[int]]:
    """Choose up to two pairs of views: each on opposite sides, and crosswise, if the rig allows.

    Their distance is the one at which the labels best cover the range of disparity.
    """
    span, centre_px = np.ptp(geometry.disparity_range[view]), np.array(shape[::-1]) / 2
    spans_px = {one: neighbours.parallax_px[view, one] * span for one in neighbours.members[view]}
    others = [one for one, span_px in spans_px.items() if span_px > _LEAST_SPAN_PX]
    others.sort(key=lambda one: abs(np.log(spans_px[one] / _BEST_SPAN_PX)))
    directions = {}
    for other in others:
        pinhole = neighbours.matrices[other, view, :3, 3]  # the other's, in this view's pixels
        toward = pinhole[:2] - centre_px * pinhole[2]
        directions[other] = toward / max(float(np.linalg.norm(toward)), 1e-30)
    pairs: list[list[int]] = []
    while others and len(pairs) < _MOST_PAIRS:
        first, *rest = others
        cosines = {one: directions[one] @ directions[first] for one in rest}
        opposite = [one for one in rest if cosines[one] < -0.9]
        alongside = [one for one in rest if cosines[one] > 0.9]
        pairs.append([first, *(opposite or alongside)[:1]])
        across = [one for one in rest if abs(cosines[one]) < 0.6]
        others = across or [one for one in rest if one not in pairs[-1]]
    return pairs


def _blocks(shape: tuple[int, ...]) -> Iterator[tuple[Box, Box]]:
    """Yield each block's core within it, and its place in the view."""
    axes = []
    for length in shape:
        cuts = np.linspace(0, length, -(-length // _BLOCK_CELLS) + 1).astype(int).tolist()
        axes.append(
            [
                (slice(start - low, end - low), slice(low, min(end + _MARGIN_CELLS, length)))
                for start, end in pairwise(cuts)
                for low in [max(start - _MARGIN_CELLS, 0)]
            ]
        )
    for (core_rows, rows), (core_columns, columns) in product(*axes):
        yield (core_rows, core_columns), (rows, columns)


def _match_block(
    guide: _Guide,
    block: Box,
    first: np.ndarray,
    geometry: Geometry,
    view: int,
    pairs: list[list[int]],
    seen: dict[int, np.ndarray],
    pixel: float,
) -> np.ndarray:
    """Return (2, row, column) disparity and confidence. ``pixel`` is a pixel's disparity."""
    least, greatest = geometry.disparity_range[view]
    if np.isnan(first).all():
        return np.stack([np.full_like(first, least), np.zeros_like(first)])
    labels, step = _choose_labels(np.clip(first, least, greatest) - least, greatest - least, pixel)
    disparities = least + step * np.resize(labels, -(-len(labels) // LANES) * LANES)
    ys, xs = (2 * np.arange(one.start, one.stop + NODE_CELLS, NODE_CELLS) + 0.5 for one in block)
    nodes = np.empty((len(ys), len(xs), len(disparities), 3))
    nodes[..., 0], nodes[..., 1], nodes[..., 2] = xs[:, None], ys[:, None, None], disparities

    colours = guide.colours[block].copy()
    tolerances = _TOLERANCE * np.maximum(guide.texture[block], _LEAST_CONTRAST)
    links = guide.links[:, block[0], block[1]]
    weaker = _SMOOTHING_BEFORE * links

    def costs_in(other: int) -> np.ndarray:
        nodes_px = transfer(geometry, other, view, nodes)[..., :2].swapaxes(2, 3)
        costs = measure_costs(colours, tolerances, seen[other], nodes_px)
        smooth(costs, weaker)
        return costs

    # What is hidden from one view of a pair is usually seen by the other.
    costs, *more = (
        reduce(lambda a, b: np.minimum(a, b, out=a), map(costs_in, pair)) for pair in pairs
    )
    for others in more:
        costs += others
    costs /= len(pairs)
    sums = match_semiglobally(costs, links, labels)
    smooth(sums, _SMOOTHING_AFTER * links)
    label, cost, rival = best_labels(sums, labels)
    found = np.clip(least + step * label, least, greatest).astype(np.float32)
    # Within a step of each other they show one surface, which the first has more precisely.
    disparity = np.where(np.abs(first - found) < step, first, found)
    return np.stack([disparity, _confidence(cost, rival, guide.texture[block])])


def _choose_labels(first: np.ndarray, span: float, step: float) -> tuple[np.ndarray, float]:
    """Return the whole numbers of steps to try, and the step: the finest that covers the block.

    They are those at and near the first estimate's values, in whole vectors.
    """
    known = first[np.isfinite(first)]
    while True:
        count = int(span / step + 0.5) + 1
        cells = np.bincount(
            np.minimum((known / step + 0.5).astype(int), count - 1), minlength=count
        )
        near = np.count_nonzero(
            np.convolve(cells, np.ones(2 * _NEAR_LABELS + 1))[_NEAR_LABELS:-_NEAR_LABELS]
        )
        nearness = np.convolve(cells, _NEARNESS)[MOST_LABELS:-MOST_LABELS]
        wanted = min(-(-near // LANES) * LANES, MOST_LABELS)
        labels = np.sort(np.argsort(-nearness, kind="stable")[:wanted])
        if cells[labels].sum() >= _LEAST_COVERAGE * known.size:
            return labels, step
        step *= 1.4


def _confidence(cost: np.ndarray, rival: np.ndarray, texture: np.ndarray) -> np.ndarray:
    """High where no other surface fits nearly as well, and there is texture to match."""
    unique = np.clip(1 - (cost + 0.5) / (rival + 0.5), 0, 1)
    return unique * texture / (texture + _LEAST_CONTRAST / 2)


@lean_kernel
def _enlarge(
    cells: np.ndarray,
    colours: np.ndarray,
    contrast: np.ndarray,
    image: np.ndarray,
    pixel: float,
    out: np.ndarray,
) -> None:
    """Give each pixel the values of the most alike of its four nearest cells, if they differ."""
    rows, columns, channels = colours.shape
    height, width, _ = image.shape
    disparities, confidences = pointer(cells, 0), pointer(cells, rows * columns)
    for y in range(height):
        first, down = (y >> 1) * columns, _to_nearer(y, rows) * columns
        for x in range(width):
            own, right = first + (x >> 1), _to_nearer(x, columns)
            chosen, least, spread = own, np.inf, np.float32(0)
            for cell in (own + right, own + down, own + down + right):
                spread += abs(disparities[cell] - disparities[own])
            if spread > pixel / 4:
                here = pointer(image, (y * width + x) * channels)
                for cell in (own, own + right, own + down, own + down + right):
                    difference = 0.05 * pointer(contrast, own)[0] * (cell != own)
                    for channel in range(channels):
                        difference += abs(
                            pointer(colours, cell * channels)[channel] - here[channel]
                        )
                    if difference < least:
                        chosen, least = cell, difference
            at = pointer(out, y * width + x)
            at[0], at[height * width] = disparities[chosen], confidences[chosen]


@inlined
def _to_nearer(pixel: int, cells: int) -> int:
    """The step from a pixel's own cell to the next nearest, or 0 at the border."""
    return min(max((pixel >> 1) + (pixel & 1) * 2 - 1, 0), cells - 1) - (pixel >> 1)

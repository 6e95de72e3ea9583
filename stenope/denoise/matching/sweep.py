"""A plane sweep: how much the views disagree at each place and disparity of one anchor view."""

from dataclasses import dataclass

import cv2
import numpy as np

from stenope.imaging.transfer import project_ideal
from stenope.jit.compiled import aligned_zeros, inlined, lean_kernel, thread_map
from stenope.jit.simd import (
    Floats,
    Lanes,
    floor,
    halves,
    load8,
    load32,
    maximum,
    minimum,
    pointer,
    rough_log2,
    splat8,
    splat32,
    store,
    total,
    unzipped,
    where_less,
)
from stenope.model.geometry import Geometry

RUN_PX = 32
"""Pixels of a row that share one shift. A canvas's width is a multiple of it."""

_BAND_ROWS = 16
_BLUR_PX = 0.8  # so that noise does not drown the texture
_KNEE = 2.0  # past this a view may be occluded, and its cost grows only with the logarithm
_COST_PER_DOUBLING = 0.3
_UNSEEN_WEIGHT, _UNSEEN_COST = 0.25, 1.1  # the vote of a view that misses the place
_UNSEEN = 1e30  # stands for the samples outside a view
_SEEN_SQUARED = 1e20


@dataclass(frozen=True, eq=False)
class Canvas:
    """The part of an anchor's undistorted image plane that is swept, in cells of 2×2 pixels.

    Label ``l`` of a cell stands for the disparity ``base + (l - (labels - 1) / 2) * step``.

    Attributes:
        anchor: the view.
        origin_px: (x, y) of the first cell's first pixel.
        base: (cell row, cell column) float32 disparity.
        step: disparity between labels.
        labels: how many there are.
    """

    anchor: int
    origin_px: tuple[int, int]
    base: np.ndarray
    step: float
    labels: int


def sweep(
    images: dict[int, np.ndarray], geometry: Geometry, canvas: Canvas, power: np.ndarray
) -> np.ndarray:
    """Return the (label, cell row, cell column) cost: about 1 where only noise differs.

    Args:
        images: the (channel, row, column) pictures that vote, by view.
        power: (channel, 8, 8) of their noise, as in ``NoiseSpectrum.fine``.
    """
    rows, columns = canvas.base.shape
    offsets = (np.arange(canvas.labels) - (canvas.labels - 1) / 2) * canvas.step
    reach_px = canvas.labels // 2 + 4
    channels = len(next(iter(images.values())))
    shape = (len(images), channels, 2 * (rows + reach_px), 2 * (columns + reach_px))
    aligned = np.empty(shape, np.float32)
    corner_px = np.array(canvas.origin_px, np.float64) - reach_px
    base = cv2.resize(canvas.base, None, fx=2, fy=2, interpolation=cv2.INTER_LINEAR)
    base = np.pad(base, reach_px, mode="edge")
    middle = float(np.median(canvas.base[::8, ::8]))

    def align(item: tuple[int, int]) -> np.ndarray:
        slot, view = item
        matrix = geometry.pixel_from_pixel(view, canvas.anchor)
        maps = np.empty((2, *base.shape), np.float32)
        _project_canvas(matrix, geometry.lenses[view], corner_px, base, maps)
        for plane, target in zip(images[view], aligned[slot], strict=True):
            blurred = cv2.GaussianBlur(plane, (5, 5), _BLUR_PX)
            blurred[[0, -1]] = blurred[:, [0, -1]] = _UNSEEN  # noisier, for want of neighbours
            cv2.remap(blurred, maps[0], maps[1], cv2.INTER_LINEAR, target, borderValue=_UNSEEN)
        return _epipole_on_canvas(matrix, middle, corner_px)

    epipoles = np.array(thread_map(align, enumerate(images)))
    shifts, noise = _shifts(epipoles, offsets), _blurred_noise(power)
    costs = np.empty((canvas.labels, rows, columns), np.float32)

    def sweep_band(first_row: int) -> None:
        room = aligned_zeros((shifts.shape[2] * (4 + 2 * channels * RUN_PX),))
        band = (first_row, min(first_row + _BAND_ROWS, rows))
        _sweep_band(aligned, shifts, reach_px, noise, band, room, costs)

    thread_map(sweep_band, range(0, rows, _BAND_ROWS))
    for cost in costs:
        cv2.GaussianBlur(cost, (5, 5), _BLUR_PX, cost)
    return costs


def _shifts(epipoles: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """(label, 4, view) how each aligned view moves, with the views filled up to whole vectors.

    The four are its shift along x and y, its growth, and its share of a mean over the views.
    """
    x, y, depth = epipoles.T[:, None] * offsets[:, None]
    scale = 1 / np.maximum(1 + depth, 0.01)
    fields = np.stack([x * scale, y * scale, scale - 1, np.full_like(x, 1 / len(epipoles))], axis=1)
    return np.pad(fields, [(0, 0), (0, 0), (0, -len(epipoles) % 8)]).astype(np.float32, order="C")


def _blurred_noise(power: np.ndarray) -> tuple[float, float]:
    """The noise's variance over all channels after the blur, and its correlation between pixels."""
    angles = np.pi * (np.arange(power.shape[1]) + 0.5) / power.shape[1]
    taps = cv2.getGaussianKernel(5, _BLUR_PX).ravel()
    gains = np.square(taps @ np.cos(np.outer(np.arange(-2, 3), angles)))
    left = power.sum(axis=0) * np.outer(gains, gains)
    correlation = float((left * np.cos(angles)).sum() / left.sum())
    # The constants allow for the interpolation in ``align``, at a typical phase.
    return 0.8 * float(left.mean()), min(1.04 * correlation, 1.0)


def _epipole_on_canvas(matrix: np.ndarray, disparity: float, corner_px: np.ndarray) -> np.ndarray:
    """What a unit of disparity adds to (x, y, 1) in a view that is aligned at ``disparity``."""
    homography = matrix[:3, :3].copy()
    homography[:, 2] += matrix[:3, 3] * disparity
    epipole = np.linalg.lstsq(homography, matrix[:3, 3], rcond=None)[0]
    epipole[:2] -= corner_px * epipole[2]
    return epipole


@lean_kernel
def _project_canvas(
    matrix: np.ndarray, lens: np.ndarray, corner_px: np.ndarray, base: np.ndarray, maps: np.ndarray
) -> None:
    for row in range(base.shape[0]):
        y = corner_px[1] + row
        for column in range(base.shape[1]):
            x, d = corner_px[0] + column, base[row, column]
            maps[0, row, column], maps[1, row, column], _ = project_ideal(matrix, lens, x, y, d)


@lean_kernel
def _sweep_band(
    aligned: np.ndarray,
    shifts: np.ndarray,
    reach_px: int,
    noise: tuple[float, float],
    band: tuple[int, int],
    room: np.ndarray,
    costs: np.ndarray,
) -> None:
    views, channels, height, width = aligned.shape
    (variance, correlation), lanes = noise, shifts.shape[2]
    places, samples = pointer(room, 0), pointer(room, 4 * lanes)
    for cell_row in range(band[0], band[1]):
        for cell_column in range(0, costs.shape[2], RUN_PX // 2):
            top, left = reach_px + 2 * cell_row, reach_px + 2 * cell_column
            for label in range(len(shifts)):
                # Interpolation calms noise by an amount that depends on the label; uncorrected,
                # plain surfaces would prefer the labels that fall between pixels.
                calming = splat8(0)
                for first in range(0, lanes, 8):
                    shift = pointer(shifts, label * 4 * lanes + first)
                    growth = load8(shift, 2 * lanes)
                    x = load8(shift, 0) + growth * (left + RUN_PX / 2)
                    x, fx = _split(x, left, width - RUN_PX - 2)
                    y, fy = _split(load8(shift, lanes) + growth * top, top, height - 3)
                    kept_x = 1 - fx * (1 - fx) * (2 - 2 * correlation)
                    kept_y = 1 - fy * (1 - fy) * (2 - 2 * correlation)
                    calming += kept_x * kept_y * load8(shift, 3 * lanes)
                    for field, values in enumerate((x, y, fx, fy)):
                        store(places, field * lanes + first, values)
                for view in range(views):
                    corner = int(places[lanes + view]) * width + int(places[view])
                    across, down = places[2 * lanes + view], places[3 * lanes + view]
                    for channel in range(channels):
                        at = (view * channels + channel) * height * width + corner
                        slot = (2 * view * channels + channel) * RUN_PX
                        above = _between(aligned, at, across)
                        middle = _between(aligned, at + width, across)
                        below = _between(aligned, at + 2 * width, across)
                        store(samples, slot, above + (middle - above) * down)
                        store(samples, slot + channels * RUN_PX, middle + (below - middle) * down)
                expected, cost = variance * total(calming), splat32(0)
                for row in range(2):
                    line = pointer(samples, row * channels * RUN_PX)
                    cost += _disagreement(line, views, channels, expected)
                left_half, right_half = halves(cost)
                even, odd = unzipped(left_half, right_half)
                store(costs[label, cell_row], cell_column, (even + odd) * 0.25)


@inlined
def _split(shift: Lanes, start: int, last: int) -> tuple[Lanes, Lanes]:
    """The whole pixels, from 0 to ``last``, and the fractions of ``start + shift``."""
    # A hair off a whole pixel, a sample would be lost in an unseen neighbour.
    shift = minimum(maximum(floor(shift * 1024 + 0.5) * (1 / 1024), -start), last - start)
    return floor(shift) + start, shift - floor(shift)


@inlined
def _between(data: np.ndarray, at: int, share: float) -> Lanes:
    here = load32(data, at)
    return here + (load32(data, at + 1) - here) * share


@inlined
def _disagreement(samples: Floats, views: int, channels: int, expected: float) -> Lanes:
    """The truncated variance across views of a run of pixels, over what noise alone would give."""
    stride = 2 * channels * RUN_PX
    count = mean_0 = mean_1 = mean_2 = splat32(0)
    for view in range(views):
        at = pointer(samples, view * stride)
        first = load32(at, 0)
        seen = where_less(first * first, _SEEN_SQUARED, 1.0, 0.0)
        count, mean_0 = count + seen, mean_0 + seen * first
        if channels == 3:
            mean_1 += seen * load32(at, RUN_PX)
            mean_2 += seen * load32(at, 2 * RUN_PX)
    share = 1 / maximum(count, 1.0)
    mean_0, mean_1, mean_2 = mean_0 * share, mean_1 * share, mean_2 * share
    scale = 1 / expected / maximum(1 - share, 0.5)
    cost = splat32(0)
    for view in range(views):
        at = pointer(samples, view * stride)
        first = load32(at, 0)
        error = (first - mean_0) * (first - mean_0)
        if channels == 3:
            error_1, error_2 = load32(at, RUN_PX) - mean_1, load32(at, 2 * RUN_PX) - mean_2
            error += error_1 * error_1 + error_2 * error_2
        error *= scale
        error = minimum(error, _KNEE) + rough_log2(maximum(error / _KNEE, 1)) * _COST_PER_DOUBLING
        cost += where_less(first * first, _SEEN_SQUARED, error, 0.0)
    # One view alone agrees with itself, which is no evidence.
    count = where_less(count, 1.5, 0.0, count)
    unseen = (views - count) * _UNSEEN_WEIGHT
    return (cost + unseen * _UNSEEN_COST) / (count + unseen)

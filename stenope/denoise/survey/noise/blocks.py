"""Sample 8×8 blocks from views, and measure their noise at each brightness.

Texture is told from noise twice over. A block's coarse DCT coefficients show whether it is flat,
and its fine ones, independent of those in white noise, give the variance. Better still, a block is
paired with its counterpart in a neighbouring view, and the texture cancels in their difference.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial

import cv2
import numpy as np

from stenope.denoise.checks import colour_image
from stenope.model.views import View

SIDE = 8

_ORDERS = np.arange(SIDE)
_DCT = np.cos(np.pi * np.outer(_ORDERS, _ORDERS + 0.5) / SIDE) * np.sqrt(2 / SIDE)
_DCT[0] /= np.sqrt(2)
_BASIS = np.kron(_DCT, _DCT).T.copy()

# The first row and column are left out of every band: row and column noise live there.
_INNER = np.outer(_ORDERS, _ORDERS) > 0
_FREQUENCY = np.add.outer(_ORDERS, _ORDERS)
COARSE, FINE = _INNER & (_FREQUENCY <= 7), _INNER & (_FREQUENCY > 7)
COARSEST, FINEST = _INNER & (_FREQUENCY <= 4), _INNER & (_FREQUENCY > 9)
VARYING = _FREQUENCY > 0

_FLOW_SIDE_PX = 640
_LEAST_BLOCKS = 6
_UNCANCELLED = 1.5e-3  # Share of a pair's coarse energy that its finest differences may hold.
_ALIASED = 0.03  # The same in a mosaic, whose fine texture neither fades nor cancels.
_ROUNDING = 2e-7  # Share of a float32 value that is no noise of the sensor's.


@dataclass(frozen=True)
class Blocks:
    """(block, colour, 8, 8) float64 samples of one view, and perhaps of its neighbour.

    They are ``aliased`` if they are of a mosaic's colours, each of which skips pixels.
    """

    own: np.ndarray
    other: np.ndarray | None = None
    aliased: bool = False

    def __len__(self) -> int:
        return len(self.own)

    def means(self) -> np.ndarray:
        """(block, colour) brightness."""
        return (self.own if self.other is None else (self.own + self.other) / 2).mean(axis=(2, 3))

    def constant(self) -> np.ndarray:
        """(block, colour): whether all samples are equal, in the block or in its pair."""
        sides = [self.own] if self.other is None else [self.own, self.other]
        return np.minimum.reduce([np.ptp(side, axis=(2, 3)) for side in sides]) == 0

    def spectra(self) -> tuple[np.ndarray, np.ndarray]:
        """DCTs of a pair's difference and sum, each with one view's noise; a lone block's twice."""
        own = transformed(self.own)
        if self.other is None:
            return own, own
        other = transformed(self.other)
        return (own - other) / np.sqrt(2), (own + other) / np.sqrt(2)


@dataclass(frozen=True)
class NoiseCurve:
    """Measured variance against brightness, as (point,) arrays.

    Attributes:
        colour: the channel.
        level: mean stored value.
        variance: of the stored values.
        error: the variance's relative uncertainty, from its sampling and from texture left in it.
    """

    colour: np.ndarray
    level: np.ndarray
    variance: np.ndarray
    error: np.ndarray

    def __len__(self) -> int:
        return len(self.level)

    def where(self, chosen: np.ndarray) -> "NoiseCurve":
        """Some of the points."""
        return NoiseCurve(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def at(self, other: "NoiseCurve") -> np.ndarray:
        """This curve's variance at another's colours and levels."""
        variances = other.variance.copy()
        for colour in np.unique(self.colour):
            own, wanted = self.where(self.colour == colour), other.colour == colour
            variances[wanted] = np.interp(other.level[wanted], own.level, own.variance)
        return variances


def transformed(blocks: np.ndarray) -> np.ndarray:
    """Return the orthonormal DCT of (..., 8, 8) blocks."""
    return (blocks.reshape(-1, SIDE * SIDE) @ _BASIS).reshape(blocks.shape)


def energy(spectra: np.ndarray, band: np.ndarray) -> np.ndarray:
    """Return the mean square of (..., 8, 8) coefficients within a band."""
    return np.square(spectra[..., band]).mean(axis=-1)


def joined(parts: Sequence[Blocks]) -> Blocks:
    """Return blocks of one kind, lone or paired, as one set."""
    others = [part.other for part in parts if part.other is not None]
    own, aliased = np.vstack([part.own for part in parts]), any(part.aliased for part in parts)
    return Blocks(own, np.vstack(others) if others else None, aliased)


def lone_blocks(view: View, count: int) -> Blocks:
    """Return about ``count`` blocks spread over a view, or as many as fit."""
    image = colour_image(view.image, view.bayer)
    corners = spread_corners(image.shape, count)
    return Blocks(cut_blocks(image, corners[_whole(view, corners)]), aliased=bool(view.bayer))


def paired_blocks(view: View, neighbour: View, count: int) -> Blocks:
    """Return blocks of a view with the nearest whole-pixel ones of a neighbour of its size."""
    image, other = (colour_image(each.image, each.bayer) for each in (view, neighbour))
    corners = spread_corners(image.shape, count)
    moved = corners + np.rint(_flow_at(image, other, corners + SIDE / 2)).astype(int)
    inside = ((moved >= 0) & (moved + SIDE <= image.shape[1::-1])).all(axis=1)
    corners, moved = corners[inside], moved[inside]
    whole = _whole(view, corners) & _whole(neighbour, moved)
    sides = cut_blocks(image, corners[whole]), cut_blocks(other, moved[whole])
    return Blocks(*sides, aliased=bool(view.bayer))


def measure_curve(blocks: Blocks, points: int, *, white: bool = True) -> NoiseCurve:
    """Return the noise of the flattest blocks at up to ``points`` levels of each colour.

    Noise that is not white needs paired blocks: their sum shows the flat ones, and their whole
    difference is measured.
    """
    means, constant, (difference, total) = blocks.means(), blocks.constant(), blocks.spectra()
    bands = [energy(difference, COARSE), energy(difference, FINE if white else VARYING)]
    bands.append(energy(total, VARYING & (_FREQUENCY <= 4)))
    measure = partial(_white_variance, aliased=blocks.aliased) if white else _coloured_variance
    rows = []
    for colour in range(means.shape[1]):
        # Clipped and masked areas are constant, and say nothing of the noise.
        usable = np.flatnonzero(~constant[:, colour])
        for members in by_level(usable, means[usable, colour], points):
            flat, variance, error = measure(*(band[members, colour] for band in bands))
            level = means[members[flat], colour].mean()
            if variance > (_ROUNDING * level) ** 2:
                rows.append((colour, level, variance, error))
    colours, levels, variances, errors = np.reshape(rows, (-1, 4)).T
    return NoiseCurve(colours.astype(int), levels, variances, errors)


def _white_variance(
    coarse: np.ndarray, fine: np.ndarray, shared: np.ndarray, aliased: bool
) -> tuple[np.ndarray, float, float]:
    order = np.argsort(coarse, kind="stable")
    counts = np.arange(1, len(order) + 1)
    like_noise = coarse[order] <= 1.6 * np.cumsum(fine[order]) / counts
    flat = order[: max(counts[like_noise].max(initial=0), len(order) // 12, _LEAST_BLOCKS)]
    # An edge cancels in a pair, but mixes two levels, which matters where the curve is bent.
    evenest = np.argsort(shared[flat] / np.maximum(coarse[flat], 1e-300), kind="stable")
    flat = flat[evenest[: max(len(flat) // 2, 4 * _LEAST_BLOCKS)]]
    variance = fine[flat].mean()
    texture = max(coarse[flat].mean() / variance - 1, 0) if variance else 0
    # Strong texture leaves a trace in every band of a pair's difference, which passes for noise.
    trace = _UNCANCELLED * shared[flat].mean() / variance if variance else 0
    if aliased and variance:
        trace = _ALIASED * max(shared[flat].mean() / variance - 1, 0)
        variance /= 1 + min(trace, 1)
    doubt = min(np.hypot(0.2 * texture, trace), 0.5)
    return flat, variance, np.hypot(np.sqrt(2 / FINE.sum() / len(flat)), doubt)


def _coloured_variance(
    coarse: np.ndarray, whole: np.ndarray, shared: np.ndarray
) -> tuple[np.ndarray, float, float]:
    flat = np.argsort(shared, kind="stable")[: max(len(shared) // 2, _LEAST_BLOCKS)]
    whole = whole[flat]
    # A block that was paired with the wrong place differs by its neighbour's texture.
    paired = whole <= 3 * np.median(whole)
    # The sum is richer in coarse frequencies even with no texture, hence the 3.
    texture = max(shared[flat].mean() / coarse[flat].mean() - 3, 0) if coarse[flat].any() else 0
    error = np.hypot(np.sqrt(0.15 / len(flat)), min(0.06 + 0.03 * texture, 0.5))
    return flat[paired], whole[paired].mean(), error


def by_level(members: np.ndarray, levels: np.ndarray, points: int) -> list[np.ndarray]:
    """Split blocks by brightness: half by equal numbers, half by equal steps to reach the ends."""
    if len(members) == 0:
        return []
    order = np.argsort(levels, kind="stable")
    points = int(np.clip(len(members) // (4 * _LEAST_BLOCKS), 1, points))
    place = np.linspace(0, 1, len(order)) + (levels[order] - levels.min()) / (np.ptp(levels) or 1)
    groups = np.split(members[order], np.searchsorted(place, np.arange(1, points) * 2 / points))
    return [group for group in groups if len(group) >= min(_LEAST_BLOCKS, len(members))]


def spread_corners(shape: tuple[int, ...], count: int) -> np.ndarray:
    """(block, 2) corners as (x, y). The step is odd, to fall on every phase of a JPEG's grid."""
    step = max(int(np.sqrt(shape[0] * shape[1] / count)), SIDE - 1) | 1
    x, y = np.meshgrid(*(np.arange(0, side - SIDE + 1, step) for side in shape[1::-1]))
    return np.stack([x.ravel(), y.ravel()], axis=1)


def cut_blocks(image: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Return the (block, colour, 8, 8) float64 blocks of an image at (block, 2) corners."""
    if len(corners) == 0:
        return np.zeros((0, image.shape[2], SIDE, SIDE))
    windows = np.lib.stride_tricks.sliding_window_view(image, (SIDE, SIDE), axis=(0, 1))
    return np.ascontiguousarray(windows[corners[:, 1], corners[:, 0]], np.float64)


def _whole(view: View, corners: np.ndarray) -> np.ndarray:
    """Which blocks miss few samples; the filled-in ones have less noise."""
    if view.weights is None:
        return np.ones(len(corners), bool)
    weights = colour_image(view.weights[..., None], view.bayer)
    return (cut_blocks(weights, corners) == 0).mean(axis=(1, 2, 3)) < 0.04


def _flow_at(image: np.ndarray, other: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(point, 2) motion from one image to the other at (point, 2) pixels (x, y)."""
    factor = -(-max(image.shape[:2]) // _FLOW_SIDE_PX)
    if min(image.shape[:2]) < 32 * factor:
        return np.zeros(points.shape)
    small = []
    for each in (image, other):
        size = (each.shape[1] // factor, each.shape[0] // factor)
        reduced = cv2.resize(each.astype(np.float32), size, interpolation=cv2.INTER_AREA)
        grey = np.atleast_3d(reduced).sum(axis=2, dtype=np.float64)
        grey = (grey - grey.mean()) / (grey.std() or 1)
        small.append(np.clip(128 + 48 * grey, 0, 255).astype(np.uint8))
    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    matcher.setFinestScale(1)
    flow = matcher.calc(small[0], small[1], None)  # type: ignore[call-overload]
    x, y = np.minimum(points // factor, np.subtract(size, 1)).astype(int).T
    return flow[y, x] * factor

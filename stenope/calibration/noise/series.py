"""Each pixel's mean and variance over a series of frames, free of flicker, drift and shake."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np
import xxhash

from stenope.imaging.bayer import PLANES
from stenope.imaging.clipping import fills_its_type, picture_rows, piles_up
from stenope.jit.compiled import thread_map
from stenope.model.errors import InputError
from stenope.model.profile import COLOUR_CHANNELS, MONO_CHANNEL

_TILE_PX = (24, 48)
_BATCH = 32  # Tiles whose terms stay in the cache together.
_MOST_LEVERAGE = 0.1
_BLANK_SHARE = 0.9
_LEAST_PILE, _PILE_RATIO = 4, 2.0
_SAMPLE_FRAMES = 12
_SAMPLE_PIXELS = 100_000

Subject = Literal["still", "dark", "flat"]


@dataclass(frozen=True, eq=False)
class Series:
    """Frames of one unchanging subject, read one at a time.

    Attributes:
        frames: their names, for ``read`` and for messages.
        read: returns a (row, column, channel) frame in the sensor's own counts.
    """

    subject: Subject
    frames: Sequence[str]
    read: Callable[[str], np.ndarray]
    exposure_us: float | None = None

    def sample(self) -> Iterator[np.ndarray]:
        """A few frames from all through the series."""
        return map(self.read, self.frames[:: -(-len(self.frames) // _SAMPLE_FRAMES)])


@dataclass(frozen=True)
class Levels:
    """Where a sensor's values are cut off, if they are, and the step between two (0: none).

    Attributes:
        photon: in place of a step, where the values are whole photons.
    """

    floor: float | None
    white: float | None
    step: float
    photon: float = 0.0

    @property
    def least_change(self) -> float:
        """What the stillest pixel may jump by."""
        return self.step or self.photon


@dataclass(frozen=True)
class Plane:
    """The samples of one colour that lie on one regular grid of a frame."""

    channel: str
    index: tuple[slice, slice, int]


@dataclass(frozen=True, eq=False)
class PixelStatistics:
    """(row, column, channel) figures of one series.

    Attributes:
        variance: unbiased, over time; NaN where it cannot be told from flicker.
        floored: the share of the frames that were at the floor, and ``saturated`` at white.
        flicker: the standard deviation of the frames' mean value.
        row_variance: over time, of a whole row's mean against the frame's.
    """

    frame_count: int
    mean: np.ndarray
    variance: np.ndarray
    floored: np.ndarray
    saturated: np.ndarray
    flicker: float
    row_variance: float


def planes_of(channel_count: int, bayer: str | None) -> list[Plane]:
    """Return a frame's colour planes: four for a mosaic, with green twice."""
    if bayer and channel_count == 1:
        return [Plane(colour, (*plane, 0)) for colour, plane in zip(bayer, PLANES, strict=True)]
    names = COLOUR_CHANNELS if channel_count == 3 else (MONO_CHANNEL,)
    return [Plane(name, (slice(None), slice(None), i)) for i, name in enumerate(names)]


def find_levels(frames: Iterable[np.ndarray], white_level: float | None = None) -> Levels:
    """Infer the limits from where samples pile up. Under flicker, only some frames may show it."""
    tops, zeros, step, unsigned = [], 0, 0, False
    for frame in frames:
        unsigned = frame.dtype.kind == "u"
        samples = picture_rows(frame).ravel()
        if not len(samples := samples if unsigned else samples[np.isfinite(samples)]):
            continue
        lowest, highest = samples.min(), samples.max()
        piled = fills_its_type(highest) or piles_up(samples, highest, _LEAST_PILE, _PILE_RATIO)
        tops.append((float(highest), piled))
        zeros += int(np.count_nonzero(samples == 0)) if lowest == 0 else 0
        values = np.unique(np.append(samples[:: len(samples) // _SAMPLE_PIXELS | 1], highest))
        whole = step >= 0 and np.array_equal(values, np.rint(values))
        step = int(np.gcd.reduce(np.diff(values).astype(np.int64), initial=step)) if whole else -1
    top, piled = max(tops, default=(0.0, False))
    if white_level is not None and step > 1:
        white_level -= white_level % step
    floor = 0.0 if unsigned or zeros >= _LEAST_PILE else None
    return Levels(floor, top if piled else white_level, float(max(step, 0)))


def photon_size(series: Series) -> float:
    """Return a photon's counts if the values are whole photons and nothing else, or else 0.

    Such frames pile up at their least value and lie a step apart, yet none was clipped or rounded.
    """
    thinned = (frame.ravel()[:: frame.size // _SAMPLE_PIXELS | 1] for frame in series.sample())
    samples = np.array([values.astype(np.float64) for values in thinned])
    samples = samples[:, np.isfinite(samples).all(axis=0)]
    if len(samples) < 2 or not samples.size or not np.ptp(samples):
        return 0.0
    samples -= samples.min()
    size = float(samples[samples > 1e-6 * samples.max()].min())
    mean, variance = samples.mean(axis=0) / size, samples.var(axis=0, ddof=1) / size**2
    unclipped = mean * size < samples.max() / 4
    # Read noise would show among the pixels that are dim enough to get no photon at times.
    return size * all(
        abs(variance[chosen].sum() - mean[chosen].sum()) < 0.1 * mean[chosen].sum()
        for chosen in (unclipped & (mean < 5), unclipped)
    )


def raw_statistics(series: Series, levels: Levels, shape: tuple[int, ...]) -> PixelStatistics:
    """Read the frames once. The variance still holds every change of the scene."""
    mean, squares, floored, saturated = (np.zeros(shape, np.float32) for _ in range(4))
    brightness, row_squares = [], 0.0
    for count, frame in enumerate(_checked_frames(series, shape), 1):
        values = np.where(np.isfinite(frame), frame, np.nan).astype(np.float32)
        change = values - mean
        mean += change / count
        squares += change * (values - mean)
        if count > 1:
            row_squares += float(np.nan_to_num(change).mean(axis=1).var()) * (1 - 1 / count)
        if levels.floor is not None:
            floored += frame == levels.floor
        if levels.white is not None:
            saturated += frame >= levels.white
        brightness.append(np.nan_to_num(values).mean(dtype=np.float64))
    variance = squares / (count - 1) if count > 1 else np.full(shape, np.nan, np.float32)
    shared = float(np.std(brightness)), row_squares / max(count - 1, 1)
    return PixelStatistics(count, mean, variance, floored / count, saturated / count, *shared)


def steadied(
    series: Series, raw: PixelStatistics, planes: Sequence[Plane], ignored: np.ndarray
) -> PixelStatistics:
    """Read the frames again, for the variance that flicker, drift and shake do not explain.

    Args:
        ignored: (row, column) mask of the pixels that must have no say in the explanation.
    """
    if raw.frame_count < 2:
        return raw
    usable = (raw.floored == 0) & (raw.saturated == 0) & np.isfinite(raw.mean) & ~ignored[..., None]
    fits = [
        _SceneFit(raw.mean[plane.index], raw.variance[plane.index], usable[plane.index])
        for plane in planes
    ]
    for name in series.frames:
        deviation = series.read(name) - raw.mean
        for plane, fit in zip(planes, fits, strict=True):
            fit.add(deviation[plane.index])
    variance = np.empty_like(raw.variance)
    for plane, fit in zip(planes, fits, strict=True):
        variance[plane.index] = fit.squares() / (raw.frame_count - 1)
    return replace(raw, variance=variance)


def _checked_frames(series: Series, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    seen: dict[int, str] = {}
    for name in series.frames:
        frame = series.read(name)
        if frame.shape != shape:
            raise InputError(
                f"{name} has the shape {frame.shape}, and the camera's other frames {shape}. "
                "Record all of a camera's frames with one region and pixel format."
            )
        twin = seen.setdefault(xxhash.xxh3_64_intdigest(frame.tobytes()), name)
        # A saturated frame, or a dark one whose noise is well under a count, repeats by itself.
        if twin != name and np.mean(frame == np.median(frame)) < _BLANK_SHARE:
            raise InputError(
                f"{name} is a duplicate of {twin}, so the two show no noise. Remove the copies, "
                "or record again with a tool that saves each exposure once."
            )
        yield frame


class _SceneFit:
    """Explains a frame's deviation from the mean, tile by tile, and sums the squares left.

    The terms are an offset (a drifting black level), a gain that slopes down the rows (flicker,
    also under a rolling shutter) and the two gradients (shake of under a pixel).
    """

    def __init__(self, mean: np.ndarray, variance: np.ndarray, usable: np.ndarray) -> None:
        self._shape = mean.shape
        mean = np.nan_to_num(mean)
        # Pixels that move vary far more than their tile does, and so get next to no say.
        local = cv2.blur(np.nan_to_num(variance), (5, 5))
        floor = 0.1 * np.median(local) or local.mean() or 1.0
        weights = self._tiled(usable * floor / (local + floor))[..., None]
        rows = np.arange(len(mean), dtype=np.float32)[:, None] % _TILE_PX[0] - _TILE_PX[0] / 2
        gradients = [cv2.Sobel(mean, -1, *order, ksize=1) for order in ((1, 0), (0, 1))]
        terms = [np.ones_like(mean), mean, mean * rows, *gradients]
        self._terms = np.stack([self._tiled(term) for term in terms], axis=-1)
        batches = (np.s_[first : first + _BATCH] for first in range(0, len(weights), _BATCH))
        thread_map(lambda batch: _orthonormalise(self._terms[batch], weights[batch]), batches)
        self._weights = weights[..., 0]
        self._squares = np.zeros_like(self._weights)

    def add(self, deviation: np.ndarray) -> None:
        tiles = self._tiled(np.nan_to_num(deviation))
        amounts = (tiles * self._weights)[:, None] @ self._terms
        self._squares += (tiles - (self._terms @ amounts.transpose(0, 2, 1))[..., 0]) ** 2

    def squares(self) -> np.ndarray:
        """(row, column) sums of each pixel's own noise.

        The fit takes a share of that away, and brings in some of the other pixels', which counts
        for a dark pixel in a bright tile.
        """
        terms = self._terms
        reach = np.einsum("tpk,tpk->tp", terms, terms)
        spread = terms.swapaxes(1, 2) @ (terms * (self._weights**2 * self._squares)[..., None])
        brought = np.einsum("tpk,tpk->tp", terms @ spread, terms)
        # A pixel with little say may lie where the fit is only extrapolated. Its variance is then
        # unknown, unless it plainly moves.
        usual = self._weights.sum(axis=1) / np.maximum(np.count_nonzero(self._weights, axis=1), 1)
        sound = (usual[:, None] * reach < _MOST_LEVERAGE) | (self._squares > 30 * brought)
        leverage = self._weights * reach
        kept = np.where(sound & (leverage < _MOST_LEVERAGE), 1 - 2 * leverage, np.nan)
        tiles = (self._squares - brought) / kept
        (height, width), across = _TILE_PX, -(-self._shape[1] // _TILE_PX[1])
        whole = tiles.reshape(-1, across, height, width).swapaxes(1, 2).reshape(-1, across * width)
        return whole[: self._shape[0], : self._shape[1]]

    def _tiled(self, image: np.ndarray) -> np.ndarray:
        """(tile, pixel) samples, padded with zeros."""
        height, width = _TILE_PX
        padded = np.pad(image, [(0, -self._shape[0] % height), (0, -self._shape[1] % width)])
        tiles = padded.reshape(-1, height, padded.shape[1] // width, width).swapaxes(1, 2)
        return tiles.reshape(-1, height * width).astype(np.float32, copy=False)


def _orthonormalise(terms: np.ndarray, weights: np.ndarray) -> None:
    """Make (tile, pixel, term) columns orthonormal under the weights, in place, with one span."""
    exact = terms.astype(np.float64)
    products = (exact * weights).swapaxes(1, 2) @ exact
    scale = np.sqrt(np.einsum("tkk->tk", products))[..., None]
    scale[scale == 0] = 1
    strengths, axes = np.linalg.eigh(products / scale / scale.swapaxes(1, 2))
    kept = strengths > 1e-10
    gains = np.where(kept, 1 / np.sqrt(np.where(kept, strengths, 1)), 0)
    terms[:] = exact @ (axes * gains[:, None] / scale)

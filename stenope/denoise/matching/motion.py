"""Where one camera's other frames show what each of its frames does."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from stenope.denoise.planes import enlarged, reduced
from stenope.imaging.resampling import read_at
from stenope.jit.compiled import thread_map

CELL_PX = 4
"""Flow is kept for squares of this side."""
LEAST_SIDE_PX = 32
"""OpenCV's flow cannot take smaller frames."""

_LEAST_SPAN = 17.0  # Noise deviations in the 8 bits that OpenCV takes; more would magnify noise.
_SHADING_PX = (13, 13)
_DETAIL_CELLS = (7, 7)
_LEAST_LIKENESS = 0.55  # Flow brings unrelated frames to about 0.3, and related ones to 0.9.
_PATCH_CELLS, _STILL_CELLS, _SURROUND_CELLS = 0.8, 4.0, 6.0
_STILL_BIAS = 1.5  # The multiple of the error with a flow, up to which none is preferred.
# These are squared slopes, in noise deviations a pixel.
_DAMPING, _SURROUND_PULL, _SURE_SLOPE = 0.005, 0.1, 0.1
_OTHER_MOTION_PX2 = 0.3  # The squared difference from its surround that frees a patch from it.


@dataclass(frozen=True, eq=False)
class Motion:
    """The flow between consecutive frames. Flow over longer times is chained from it.

    Attributes:
        steps: by (frame, the next or the one before), the (cell row, cell column, 2) shift in
            pixels along x and y.
        shots: for each frame, how many cuts lie before it.
    """

    steps: dict[tuple[int, int], np.ndarray]
    shots: np.ndarray

    def window(self, frame: int, reach: int) -> range:
        """The frames up to ``reach`` away, with no cut between."""
        shot = np.flatnonzero(self.shots == self.shots[frame])
        return range(max(frame - reach, shot[0]), min(frame + reach, shot[-1]) + 1)

    def paths(self, frame: int, frames: range, points: np.ndarray) -> np.ndarray:
        """Follow (row, column, 2) pixels of a frame through ``frames``: (point, frame, 2)."""
        places = {frame: points.astype(np.float32)}
        for before, other in _outwards(frame, frames):
            places[other] = places[before] + self._step_at(before, other, places[before])
        return np.stack([places[other].reshape(-1, 2) for other in frames], axis=1)

    def flows(
        self, frame: int, reach: int, details: Sequence[np.ndarray]
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each frame within reach, and the flow into it, in cells.

        Each link of the chain is refined against ``frame`` itself, so that errors do not add up.
        ``details`` are from ``without_shading``.
        """
        own = details[frame]
        patches, pixels = _Patches(own), _places(own.shape)
        centres = _places(patches.xx.shape) * CELL_PX + (CELL_PX - 1) / 2
        flows = {frame: np.zeros_like(centres)}
        for before, other in _outwards(frame, self.window(frame, reach)):
            flow = flows[before] + self._step_at(before, other, centres + flows[before])
            places = pixels + in_pixels(flow, own.shape)
            seen = cv2.remap(
                details[other], places, np.empty(0), cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE
            )
            flows[other], misfit = patches.refined(flow, own - seen)
            # Where a still camera sees a still scene, any flow is only noise.
            unmoved = reduced(np.square(own - details[other])[None], CELL_PX)[0]
            moved = _blurred(unmoved - _STILL_BIAS * misfit, _STILL_CELLS) > 0
            yield other, flows[other] * moved[..., None]

    def _step_at(self, frame: int, other: int, places: np.ndarray) -> np.ndarray:
        return read_at(self.steps[frame, other], (places - (CELL_PX - 1) / 2) / CELL_PX)


def measure_motion(greys: Sequence[np.ndarray], cell_variance: float = CELL_PX**-2) -> Motion:
    """Return the motion in (row, column) frames whose noise has a variance of about 1.

    ``cell_variance`` is that of the noise's mean over a cell.
    """
    low, high = np.percentile([grey[::8, ::8] for grey in greys], (0.1, 99.9))
    scale = 255 / max(high - low, _LEAST_SPAN)
    levels = thread_map(
        lambda grey: cv2.convertScaleAbs(
            np.maximum(cv2.GaussianBlur(grey, (0, 0), 1.0) - float(low), 0), alpha=scale
        ),
        greys,
    )

    def step(pair: tuple[int, int]) -> np.ndarray:
        search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        search.setFinestScale(1)
        search.setPatchStride(3)
        search.setVariationalRefinementIterations(3)
        flow = search.calc(levels[pair[0]], levels[pair[1]], None)  # type: ignore[call-overload]
        return cv2.merge(list(reduced(np.array(cv2.split(flow)), CELL_PX)))

    pairs = [pair for i in range(1, len(greys)) for pair in ((i - 1, i), (i, i - 1))]
    steps = dict(zip(pairs, thread_map(step, pairs), strict=True))
    cells = [reduced(grey[None], CELL_PX)[0] for grey in greys]
    cuts = [_is_cut(cells[a], cells[b], steps[a, b], cell_variance) for a, b in pairs[::2]]
    return Motion(steps, np.cumsum([0, *cuts]))


def _is_cut(cells: np.ndarray, after: np.ndarray, flow: np.ndarray, variance: float) -> bool:
    """Whether two frames show different scenes.

    In strong noise, unrelated patches are too alike for their weights to keep them apart.
    """
    after = read_at(after, _places(cells.shape) + flow / CELL_PX)
    first, second = (each - cv2.blur(each, _DETAIL_CELLS) for each in (cells, after))
    detail = float(np.mean(first * first + second * second)) / 2 - 0.75 * variance
    return detail > variance / 2 and float(np.mean(first * second)) < _LEAST_LIKENESS * detail


def without_shading(grey: np.ndarray) -> np.ndarray:
    """The detail of a denoised frame, so that a change of brightness does not pass for motion."""
    return grey - cv2.blur(grey, _SHADING_PX)


def in_pixels(cells: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """A flow or other value for every pixel of a (row, column) shape, from those of the cells."""
    return enlarged(cells, CELL_PX, shape, cv2.INTER_LINEAR)


class _Patches:
    """A frame's slopes, and their products over the patch round each cell, for Lucas and Kanade."""

    def __init__(self, detail: np.ndarray) -> None:
        orders = (1, 0), (0, 1)
        x, y = self.slopes = np.array([cv2.Sobel(detail, -1, *o, None, 1, 0.5) for o in orders])
        self.xx, self.xy, self.yy = self._summed(np.array([x * x, x * y, y * y]))
        self.sureness = np.minimum(self.xx + self.yy, _SURE_SLOPE) + np.float32(1e-4)
        self.sureness_around = _blurred(self.sureness, _SURROUND_CELLS)

    def refined(self, flow: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a flow that lessens a (row, column) error, and each cell's squared error then.

        A patch with little detail would follow the noise, so it follows its surround.
        """
        pull, shifts = self._summed(self.slopes * error), np.array(cv2.split(flow))
        own = shifts + self._solved(pull, _DAMPING)
        around = np.array([_blurred(each, _SURROUND_CELLS) for each in own * self.sureness])
        around /= self.sureness_around
        apart = np.square(around - own).sum(axis=0)
        hold = _DAMPING + _SURROUND_PULL / (1 + apart / _OTHER_MOTION_PX2)
        x, y = change = self._solved(pull + hold * (around - shifts), hold).clip(-1, 1)
        misfit = reduced(np.square(error)[None], CELL_PX)[0] - 2 * (change * pull).sum(axis=0)
        misfit += self.xx * x * x + 2 * self.xy * x * y + self.yy * y * y
        return cv2.merge(list(shifts + change)), misfit

    def _solved(self, pull: np.ndarray, damping: float | np.ndarray) -> np.ndarray:
        (x, y), xx, yy = pull, self.xx + damping, self.yy + damping
        # In a nearly clean picture, rounding could make this vanish along a straight edge.
        determinant = xx * yy * np.float32(1.0001) - self.xy**2
        return np.array([yy * x - self.xy * y, xx * y - self.xy * x]) / determinant

    @staticmethod
    def _summed(products: np.ndarray) -> np.ndarray:
        return np.array([_blurred(each, _PATCH_CELLS) for each in reduced(products, CELL_PX)])


def _blurred(plane: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(plane, (0, 0), sigma)


def _places(shape: Sequence[int]) -> np.ndarray:
    """(row, column, 2) x and y of each pixel."""
    return cv2.merge(list(np.indices(tuple(shape), np.float32)[::-1]))


def _outwards(frame: int, frames: range) -> Iterator[tuple[int, int]]:
    """Yield each other frame after the one that leads to it from ``frame``."""
    yield from ((other - 1, other) for other in range(frame + 1, frames.stop))
    yield from ((other + 1, other) for other in reversed(range(frames.start, frame)))

"""Tell a still scene from one that drifts or moves."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np

from stenope.imaging.robust import MEDIAN_SIZE
from stenope.model.depth import Motion
from stenope.tof.detail import fine_detail
from stenope.tof.noise import Measurement
from stenope.tof.planes import blurred, typical
from stenope.tof.smoothing import hidden_noise
from stenope.tof.temporal import changed
from stenope.tof.wrap import wrapped

_MOST_DRIFT_PX = 0.45
_MOST_DRIFT_SIGMAS = 3.0
_MOST_MOVED_SHARE = 0.25

_SHIFT_SIGMAS = 6.0
_LEAST_SHIFT_SIGMAS = 2.0
# In 1/px². It keeps the shift along a lone edge, or on faint texture, from following the noise.
_STILL_PRIOR = 150.0
_ROUNDS = 6
_MARGIN_PX = 6
_CHANGE_SIGMAS = 6.0
_CHANGE_ALLOWANCE = 1.0
_NOISE_PAIRS = 8
_BLOCK_PX = 3


def measure_motion(
    ranges_m: np.ndarray,
    signals: list[np.ndarray] | None,
    mean: Measurement,
    left_out: np.ndarray,
    smoothed: bool,
) -> tuple[Motion, np.ndarray]:
    """Compare each frame with the mean of all.

    Args:
        ranges_m: (frame, row, column), NaN where a frame is no part of the mean.
        signals: likewise, on the scale of ``mean``, if there is an amplitude.
        mean: with the noise of one frame.
        left_out: (frame, row, column) where a frame saw another surface.
        smoothed: whether neighbouring pixels are known to err together.

    Returns the motion, and the pixels whose range changed by more than their noise.
    """
    noise_m = mean.noise_m * (_BLOCK_PX if smoothed else _blotchiness(ranges_m, mean))
    # A gradient holds about as much of a smoothed noise as of a white one.
    slope_noise_m = mean.noise_m if smoothed else noise_m
    signal_noise = np.maximum(mean.signal_noise, _white_noise(signals or []))
    signal_noise *= hidden_noise(signals or [], signal_noise)
    # A gradient of range need only stand out from the noise that is left in the mean. The
    # amplitude's must also beat its fixed pattern, which stays put when the scene moves.
    sigmas = max(_SHIFT_SIGMAS / len(ranges_m) ** 0.5, _LEAST_SHIFT_SIGMAS)
    shifts, offsets = [], []
    smeared, passed = np.zeros((2, *mean.valid.shape), bool)
    for index, range_m in enumerate(ranges_m):
        change_m = wrapped(range_m - mean.range_m, mean.wrap_m)
        offsets.append(typical(change_m[np.isfinite(change_m)]))
        change = (change_m - offsets[-1]) / noise_m
        smeared |= changed(change, _CHANGE_SIGMAS, _CHANGE_ALLOWANCE)
        # Single pixels, and those of an edge, flicker between surfaces in the stillest of scenes.
        block = np.ones((_BLOCK_PX, _BLOCK_PX))
        passed |= cv2.morphologyEx(left_out[index].view(np.uint8), cv2.MORPH_OPEN, block) > 0
        shift = (
            _shift(signals[index], mean.signal, signal_noise, _SHIFT_SIGMAS) if signals else None
        )
        if shift is None:
            shift = _shift(mean.range_m + change_m, mean.range_m, slope_noise_m, sigmas)
        shifts.append(np.zeros(2) if shift is None else shift)

    shifts_px, offsets_m = np.array(shifts) - shifts[0], np.array(offsets) - offsets[0]
    drift_px = max(float(np.hypot(*(shifts_px - shift).T).max()) for shift in shifts_px)
    drift_m = float(np.ptp(offsets_m))
    moved_share = float(np.mean((smeared | passed)[mean.valid]))

    faults = []
    if drift_px > _MOST_DRIFT_PX:
        faults.append(f"the picture drifts by {drift_px:.2f} px")
    if drift_m > _MOST_DRIFT_SIGMAS * typical(mean.noise_m[mean.valid]):
        faults.append(f"the range drifts by {1000 * drift_m:.3g} mm")
    if moved_share > _MOST_MOVED_SHARE:
        faults.append(f"{moved_share:.0%} of the pixels change by more than their noise")
    return Motion(shifts_px, offsets_m, drift_px, drift_m, moved_share, tuple(faults)), smeared


def _steps(pictures: Sequence[np.ndarray] | np.ndarray) -> Iterator[np.ndarray]:
    """Yield the first few differences between successive frames, in which slow drift is small."""
    return (after - before for before, after in pairwise(pictures[: _NOISE_PAIRS + 1]))


def _white_noise(pictures: Sequence[np.ndarray]) -> np.ndarray | float:
    """Return each pixel's deviation by the fine detail that differs from frame to frame."""
    sizes = np.abs([fine_detail(step) for step in _steps(pictures)])
    if not sizes.size:
        return 0.0
    total, count = np.nansum(sizes, axis=0), np.isfinite(sizes).sum(axis=0, dtype=np.float32)
    # The mean magnitude of a difference of two samples is 2 / √π deviations.
    return blurred(total, 2) / (blurred(count, 2) + 1e-3) * (np.pi**0.5 / 2)


def _blotchiness(ranges_m: np.ndarray, mean: Measurement) -> float:
    """Return by how much a block's noise exceeds that of independent pixels.

    A camera's own filters make neighbours err together, which must not pass for motion.
    """
    levels = []
    for step_m in _steps(ranges_m):
        step = wrapped(step_m, mean.wrap_m) / (2**0.5 * mean.noise_m)
        block = cv2.sepFilter2D(step, -1, np.ones(_BLOCK_PX), np.ones(_BLOCK_PX)) / _BLOCK_PX
        # Noise differs from one block to the next, and the trace of a moving surface hardly does.
        detail = fine_detail(block[::_BLOCK_PX, ::_BLOCK_PX])
        levels.append(typical(np.abs(detail[np.isfinite(detail)])) / MEDIAN_SIZE)
    return float(np.clip(typical(np.array(levels)), 1, _BLOCK_PX))


def _detail(picture: np.ndarray) -> np.ndarray:
    """Return a picture without its noise and its slopes: on a slope, a tilt passes for a shift."""
    return blurred(picture, 1) - blurred(picture, 4)


def _shift(
    picture: np.ndarray, reference: np.ndarray, noise: np.ndarray, sigmas: float
) -> np.ndarray | None:
    """Return the (x, y) by which a picture, with NaN in its holes, lies off the reference.

    Robust Gauss-Newton. Only gradients of ``sigmas`` times their noise take part, so a picture
    without any, in which a shift would do no harm, gives None.
    """
    known = np.isfinite(picture)
    picture, reference = _detail(np.where(known, picture, reference)), _detail(reference)
    slope_x, slope_y = (cv2.Sobel(reference, -1, *o, scale=1 / 8) for o in ((1, 0), (0, 1)))
    # The blur leaves a seventh of the noise in a gradient.
    telling = known & (np.hypot(slope_x, slope_y) > sigmas * noise / 7)
    inner = np.s_[_MARGIN_PX:-_MARGIN_PX, _MARGIN_PX:-_MARGIN_PX]
    rows, columns = (index + _MARGIN_PX for index in np.nonzero(telling[inner]))
    if len(rows) < 30:
        return None
    rows, columns = (index[:: len(index) // 10_000 + 1] for index in (rows, columns))

    slopes = np.stack([slope_x[rows, columns], slope_y[rows, columns]], axis=1)
    # Each pixel's say is bounded, so that one moving edge does not speak for the whole picture.
    scale = noise[rows, columns] / 3 + 0.2 * np.hypot(slopes[:, 0], slopes[:, 1])
    design = slopes / scale[:, None]
    prior = _STILL_PRIOR * np.eye(2)
    solution = np.zeros(2)
    for _ in range(_ROUNDS):
        at = [(columns + solution[0]).astype(np.float32), (rows + solution[1]).astype(np.float32)]
        seen = cv2.remap(picture, at[0][None], at[1][None], 1, borderMode=cv2.BORDER_REPLICATE)[0]
        residual = (reference[rows, columns] - seen) / scale
        weighted = design.T / np.sqrt(1 + residual**2)
        solution += np.linalg.solve(
            weighted @ design + prior, weighted @ residual - prior @ solution
        )
    return solution

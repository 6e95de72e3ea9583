"""Tell a still scene from one that drifts or moves."""

import cv2
import numpy as np

from stenope.model.depth import Motion
from stenope.tof.noise import Measurement
from stenope.tof.planes import blurred, typical
from stenope.tof.temporal import changed
from stenope.tof.wrap import wrapped

_MOST_DRIFT_PX = 0.45
_MOST_DRIFT_SIGMAS = 3.0
_MOST_MOVED_SHARE = 0.25

_SHIFT_SIGMAS = 6.0
_ROUNDS = 6
_MARGIN_PX = 6
_CHANGE_SIGMAS = 6.0
_CHANGE_ALLOWANCE = 1.0


def measure_motion(
    ranges_m: np.ndarray, signals: list[np.ndarray] | None, mean: Measurement, passed: np.ndarray
) -> tuple[Motion, np.ndarray]:
    """Compare each frame with the mean of all.

    Args:
        ranges_m: (frame, row, column), NaN where a frame is no part of the mean.
        signals: likewise, on the scale of ``mean``, if there is an amplitude.
        mean: with the noise of one frame.
        passed: (row, column) where some frames saw another surface.

    Returns the motion, and the pixels whose range changed by more than their noise.
    """
    shifts, offsets = [], []
    smeared = np.zeros(passed.shape, bool)
    for index, range_m in enumerate(ranges_m):
        change_m = wrapped(range_m - mean.range_m, mean.wrap_m)
        offsets.append(typical(change_m[np.isfinite(change_m)]))
        change = (change_m - offsets[-1]) / mean.noise_m
        smeared |= changed(change, _CHANGE_SIGMAS, _CHANGE_ALLOWANCE)
        if signals is None:
            shifts.append(_shift(mean.range_m + change_m, mean.range_m, mean.noise_m))
        else:
            shifts.append(_shift(signals[index], mean.signal, mean.signal_noise))

    shifts_px, offsets_m = np.array(shifts) - shifts[0], np.array(offsets) - offsets[0]
    drift_px = max(float(np.hypot(*(shifts_px - shift).T).max()) for shift in shifts_px)
    drift_m = float(np.ptp(offsets_m))
    # The pixels of an edge flicker between its two surfaces in the stillest of scenes.
    passed = cv2.morphologyEx(passed.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3))).view(bool)
    moved_share = float(np.mean((smeared | passed)[mean.valid]))

    faults = []
    if drift_px > _MOST_DRIFT_PX:
        faults.append(f"the picture drifts by {drift_px:.2f} px")
    if drift_m > _MOST_DRIFT_SIGMAS * typical(mean.noise_m[mean.valid]):
        faults.append(f"the range drifts by {1000 * drift_m:.3g} mm")
    if moved_share > _MOST_MOVED_SHARE:
        faults.append(f"{moved_share:.0%} of the pixels change by more than their noise")
    return Motion(shifts_px, offsets_m, drift_px, drift_m, moved_share, tuple(faults)), smeared


def _detail(picture: np.ndarray) -> np.ndarray:
    """Return a picture without its noise and its slopes: on a slope, a tilt passes for a shift."""
    return blurred(picture, 1) - blurred(picture, 4)


def _shift(picture: np.ndarray, reference: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return the (x, y) by which a picture, with NaN in its holes, lies off the reference.

    Robust Gauss-Newton. Only gradients well above the noise take part, so a
    scene without any, in which a shift would do no harm, gives none.
    """
    known = np.isfinite(picture)
    picture, reference = _detail(np.where(known, picture, reference)), _detail(reference)
    slope_x, slope_y = (cv2.Sobel(reference, -1, *o, scale=1 / 8) for o in ((1, 0), (0, 1)))
    # The blur leaves a seventh of the noise in a gradient.
    telling = known & (np.hypot(slope_x, slope_y) > _SHIFT_SIGMAS * noise / 7)
    inner = np.s_[_MARGIN_PX:-_MARGIN_PX, _MARGIN_PX:-_MARGIN_PX]
    rows, columns = (index + _MARGIN_PX for index in np.nonzero(telling[inner]))
    if len(rows) < 30:
        return np.zeros(2)
    rows, columns = (index[:: len(index) // 10_000 + 1] for index in (rows, columns))

    slopes = np.stack([slope_x[rows, columns], slope_y[rows, columns]], axis=1)
    # Each pixel's say is bounded, so that one moving edge does not speak for the whole picture.
    scale = noise[rows, columns] / 3 + 0.2 * np.hypot(slopes[:, 0], slopes[:, 1])
    design = slopes / scale[:, None]
    prior = 25 * np.eye(2)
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

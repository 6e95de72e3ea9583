"""How far a frame is from the truth."""

import numpy as np

from stenope.imaging.metrics import psnr
from stenope.model.depth import DepthFrame
from stenope.model.errors import InputError
from stenope.tof.wrap import wrapped


def depth_error(frame: DepthFrame, truth_m: np.ndarray, wrap_m: float | None) -> np.ndarray:
    """Return the (row, column) depth less the truth, the short way round; NaN in either's holes."""
    if truth_m.shape != frame.depth_m.shape:
        raise InputError(
            f"The truth's shape {truth_m.shape} differs from the frame's {frame.depth_m.shape}. "
            "Give the truth of this scene and camera."
        )
    stretch = frame.range_per_depth
    return wrapped((frame.depth_m - truth_m) * stretch, wrap_m or 0.0) / stretch


def score_depth(noisy: DepthFrame, result: DepthFrame, truth_m: np.ndarray) -> dict[str, float]:
    """Return errors before and after where all three have depth. The peak is the truth's."""
    before_m, after_m = (depth_error(frame, truth_m, result.wrap_m) for frame in (noisy, result))
    common = np.isfinite(before_m + after_m)
    if not common.any():
        raise InputError("The truth has no valid pixel in common with the frame. Check `truth`.")
    peak_m, scores = float(truth_m[common].max()), {}
    for name, error_m in (("input_", before_m[common]), ("", after_m[common])):
        scores[f"{name}rmse_m"] = float(np.sqrt(np.mean(error_m.astype(np.float64) ** 2)))
        scores[f"{name}median_error_m"] = float(np.median(np.abs(error_m)))
        scores[f"{name}psnr_db"] = psnr(error_m, np.zeros_like(error_m), peak_m)
    return scores | {"gain_db": scores["psnr_db"] - scores["input_psnr_db"]}

"""Small scenes whose true depth is known."""

import numpy as np

from stenope.model.depth import DepthFrame

SHAPE = (64, 80)
ROW, COLUMN = np.mgrid[: SHAPE[0], : SHAPE[1]]
DISC = np.hypot(COLUMN - 40, ROW - 30) < 16
ROOM_M = np.where(DISC, 1.5, 2.0 + 0.004 * COLUMN)
PAINT = np.where(DISC, 2400.0, 1200.0) * np.where((COLUMN // 13 + ROW // 11) % 2, 1, 0.6)


def exposure(true_m=ROOM_M, noise_m=0.01, seed=0, paint=PAINT, wrap_m=None):
    """A noisy frame. It wraps at ``wrap_m``, and does not say so."""
    rng = np.random.default_rng(seed)
    depth_m = true_m + noise_m * rng.standard_normal(SHAPE)
    amplitude = None if paint is None else paint + 30 * rng.standard_normal(SHAPE)
    return DepthFrame(depth_m % wrap_m if wrap_m else depth_m, amplitude)


def exposures(count, **settings):
    return [exposure(seed=seed, **settings) for seed in range(count)]


def rms(error):
    return float(np.sqrt(np.nanmean(np.square(error))))


def around(error_m, wrap_m):
    return (error_m + wrap_m / 2) % wrap_m - wrap_m / 2


def save_stack(folder, frames):
    """Write range.npy and amplitude.npy, and return the folder."""
    folder.mkdir(exist_ok=True)
    np.save(folder / "range.npy", np.stack([frame.depth_m for frame in frames]))
    np.save(folder / "amplitude.npy", np.stack([frame.amplitude for frame in frames]))
    return folder

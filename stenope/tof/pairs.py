"""A local Wiener filter on range and signal at once: the default method's first estimate.

It works on undecimated Haar bands, which need only differences and so pass through the wrap.
The kernels read tiles as flat, so rows run into each other; only the margin is spoilt by that.
"""

import numpy as np

from stenope.jit.compiled import inlined, kernel
from stenope.jit.simd import Lanes, load8, maximum, square_root, store
from stenope.tof.noise import Measurement
from stenope.tof.planes import blurred, in_tiles, wrapped_lanes

_LEVELS = 2
_COVARIANCE_SIGMA_PX = 1.2
_MARGIN_PX = 12
# A covariance from so few samples overstates the signal, so twice the noise is taken off it.
_NOISE_MARGIN = 2.0


def filter_pairs(measured: Measurement) -> np.ndarray:
    """Return the filtered (2, row, column) range and signal."""
    planes = (measured.range_m, measured.signal, measured.noise_m**2, measured.signal_noise**2)
    wrap_m = np.float32(measured.wrap_m)
    return in_tiles(lambda tile: _filter_level(tile[:2], tile[2:], wrap_m, 0), planes, _MARGIN_PX)


def _filter_level(
    pair: np.ndarray, variance: np.ndarray, wrap_m: np.float32, level: int
) -> np.ndarray:
    if level == _LEVELS:
        return pair
    step = 2**level
    mean, mean_variance = pair.copy(), variance.copy()
    bands = np.zeros((3, *pair.shape), np.float32)
    _split(pair, variance, step, wrap_m, mean, mean_variance, bands)
    sigma_px = _COVARIANCE_SIGMA_PX * 1.4**level
    for band in bands:
        u, v = band
        _shrink(band, *(blurred(one, sigma_px) for one in (u * u, v * v, u * v)), mean_variance)
    joined = pair.copy()
    _join(_filter_level(mean, mean_variance, wrap_m, level + 1), bands, step, wrap_m, joined)
    return joined


@inlined
def _halved(first: Lanes, second: Lanes, wrap_m: float) -> tuple[Lanes, Lanes]:
    """Return the mean, and half the difference the short way round."""
    detail = wrapped_lanes(second - first, wrap_m, np.float32(1 / wrap_m if wrap_m else 0)) * 0.5
    return first + detail, detail


@kernel
def _split(
    pair: np.ndarray,
    variance: np.ndarray,
    step: int,
    wrap_m: float,
    mean: np.ndarray,
    mean_variance: np.ndarray,
    bands: np.ndarray,
) -> None:
    """Write the mean, and the bands across, down and diagonal in deviations of their noise."""
    _, rows, columns = pair.shape
    size, below = rows * columns, step * columns
    for part in range(2):
        wrap = np.float32(0 if part else wrap_m)
        for at in range(part * size, (part + 1) * size - below - step - 7, 8):
            low, high = _halved(load8(pair, at), load8(pair, at + below), wrap)
            beside = _halved(load8(pair, at + step), load8(pair, at + step + below), wrap)
            level, across = _halved(low, beside[0], wrap)
            noise = load8(variance, at) + load8(variance, at + step) + load8(variance, at + below)
            noise = (noise + load8(variance, at + step + below)) * 0.0625
            scale = 1 / square_root(noise)
            store(mean, at, level)
            store(mean_variance, at, noise)
            store(bands, at, across * scale)
            store(bands, 2 * size + at, (beside[1] + high) * 0.5 * scale)
            store(bands, 4 * size + at, (beside[1] - high) * 0.5 * scale)


@kernel
def _shrink(
    band: np.ndarray, uu: np.ndarray, vv: np.ndarray, uv: np.ndarray, variance: np.ndarray
) -> None:
    """Wiener-filter pairs with unit noise along their covariance's axes, then rescale them."""
    size = uu.size
    for at in range(0, size - 7, 8):
        u, v, both = load8(band, at), load8(band, size + at), load8(uv, at)
        middle, tilt = (load8(uu, at) + load8(vv, at)) * 0.5, (load8(uu, at) - load8(vv, at)) * 0.5
        spread = square_root(tilt * tilt + both * both) + 1e-9
        major = 1 - _NOISE_MARGIN / maximum(middle + spread, _NOISE_MARGIN)
        minor = 1 - _NOISE_MARGIN / maximum(middle - spread, _NOISE_MARGIN)
        gain, turn = (major + minor) * 0.5, (major - minor) / (2 * spread)
        u, v = gain * u + turn * (tilt * u + both * v), gain * v + turn * (both * u - tilt * v)
        store(band, at, u * square_root(load8(variance, at)))
        store(band, size + at, v * square_root(load8(variance, size + at)))


@inlined
def _row_halves(
    mean: np.ndarray, bands: np.ndarray, at: int, step: int, wrap_m: float
) -> tuple[Lanes, Lanes]:
    """Undo the split along the row: return the mean and the detail down the column."""
    down, diagonal, before = mean.size, 2 * mean.size, at - step
    own = load8(mean, at) - load8(bands, at)
    low = _halved(own, load8(mean, before) + load8(bands, before), wrap_m)[0]
    high = load8(bands, down + at) - load8(bands, diagonal + at)
    return low, (high + load8(bands, down + before) + load8(bands, diagonal + before)) * 0.5


@kernel
def _join(mean: np.ndarray, bands: np.ndarray, step: int, wrap_m: float, pair: np.ndarray) -> None:
    """Undo ``_split``: each pixel is the mean of what its four blocks say of it."""
    _, rows, columns = pair.shape
    size, above = rows * columns, step * columns
    for part in range(2):
        wrap = np.float32(0 if part else wrap_m)
        for at in range(part * size + above + step, (part + 1) * size - 7, 8):
            low, high = _row_halves(mean, bands, at, step, wrap)
            upper = _row_halves(mean, bands, at - above, step, wrap)
            store(pair, at, _halved(low - high, upper[0] + upper[1], wrap)[0])

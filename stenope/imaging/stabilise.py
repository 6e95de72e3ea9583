"""Make noise level whatever the signal, and undo that without bias.

The forward map is the generalised Anscombe transform. Its inverse is the exact unbiased one of
Mäkitalo and Foi: a denoiser estimates the *mean* of the transformed samples, so the inverse is
tabulated from that mean under the sensor's whole distribution, photon counts and clipping included.
"""

from functools import cache, cached_property
from statistics import NormalDist

import numpy as np

from stenope.model.noise import NoiseModel

# Under the root, in photons. Anscombe's 3/8 lets the variance sag below three photons, and shadows
# are then smoothed too much; this keeps it within 17% of 1 down to two thirds of a photon.
_ANSCOMBE_OFFSET = 0.12

# A clipped sample stands for all that were cut off. Placed this many deviations past the limit, it
# keeps the mean within 0.05 and the variance within 25% of an unclipped sensor's, up to the limit.
_CLIPPED_DEVIATIONS = 0.7

_COUNTED_PHOTONS = 30.0  # Above this a skewed bell is as good as counting.
_GOLDEN_SHARE = (5**0.5 - 1) / 2


def even_samples(noise: NoiseModel, levels: np.ndarray, count: int = 1597) -> np.ndarray:
    """Return (level, sample) values, before clipping, spread as one channel's noise spreads them.

    The samples are evenly spaced quantiles, so an average over them is an integral, not a draw.
    ``count`` is a Fibonacci number: those pair shot noise with read noise most evenly.
    """
    tau2, kappa, black_level = _fields(noise)
    shares, normal = _quantiles(count)
    read = np.sqrt(tau2) * normal[np.arange(count) * round(count * _GOLDEN_SHARE) % count]
    if kappa == 0:
        return levels[:, None] + read
    signal = np.maximum(levels - black_level, 0)
    shot = np.sqrt(kappa * signal)[:, None] * normal + kappa * (normal**2 - 1) / 6
    few = np.flatnonzero(signal < _COUNTED_PHOTONS * kappa)
    photons = signal[few, None] / kappa
    chances = np.cumprod(
        np.hstack([np.exp(-photons), photons / np.arange(1, 3 * _COUNTED_PHOTONS)]), axis=1
    )
    for index, below in zip(few, np.cumsum(chances, axis=1), strict=True):
        shot[index] = kappa * np.searchsorted(below, shares)
    return levels[:, None] + shot - shot.mean(axis=1, keepdims=True) + read


def clipped_stand_ins(noise: NoiseModel) -> tuple[float, float]:
    """Return the values that one channel's samples at the floor and at white stand for."""
    tau2, kappa, black_level = _fields(noise)

    def past(limit: float | None, side: float) -> float:
        if limit is None:
            return side * np.inf
        variance = tau2 + kappa * max(limit - black_level, 0)
        return limit + side * _CLIPPED_DEVIATIONS * variance**0.5

    return past(noise.floor_level, -1), past(noise.white_level, 1)


def unclip(values: np.ndarray, noise: NoiseModel) -> None:
    """Move one channel's float samples that lie at a limit to their stand-ins, in place."""
    below, above = clipped_stand_ins(noise)
    if noise.floor_level is not None and below < noise.floor_level:
        np.copyto(values, below, where=values <= noise.floor_level, casting="unsafe")
    if noise.white_level is not None:
        np.copyto(values, above, where=values >= noise.white_level, casting="unsafe")


class Stabiliser:
    """The transform of one channel, or of channels that share their noise.

    ``forward`` takes samples that went through ``unclip``; ``inverse`` takes estimates of the mean
    of its results, and returns the noise-free signal.
    """

    def __init__(self, noise: NoiseModel) -> None:
        tau2, kappa, self._black_level = _fields(noise)
        self._noise = noise
        self._dark_deviation = (tau2 + _ANSCOMBE_OFFSET * kappa**2) ** 0.5
        self._bend = kappa / self._dark_deviation

    def forward(self, values: np.ndarray) -> np.ndarray:
        """Return float values of any shape on a scale where the noise's variance is about 1."""
        signal = values - self._black_level if self._black_level else values
        if not self._bend:
            return signal * (1 / self._dark_deviation)
        # Straight below black, where the usual square root would cut the noise's tail off.
        signal = signal * (2 / self._dark_deviation)
        root = np.maximum(signal, 0)
        root *= self._bend / 2
        root += 1
        np.sqrt(root, out=root)
        root += 1
        signal /= root
        return signal

    def inverse(self, means: np.ndarray) -> np.ndarray:
        """Return the signal whose transformed samples have these means."""
        if self._bend or (self._noise.floor_level, self._noise.white_level) != (None, None):
            means = means + np.interp(means, *self._bias_table).astype(means.dtype)
        return self._algebraic_inverse(means)

    def _algebraic_inverse(self, levels: np.ndarray) -> np.ndarray:
        if self._bend:
            levels = levels + np.square(np.maximum(levels, 0) * (self._bend**0.5 / 2))
        signal = levels * self._dark_deviation
        return signal + self._black_level if self._black_level else signal

    @cached_property
    def _bias_table(self) -> tuple[np.ndarray, np.ndarray]:
        """Means of transformed samples, and how far each lies under the transformed signal."""
        floor, white = self._noise.floor_level, self._noise.white_level
        low = 0.0 if floor is None else float(self.forward(np.array([floor]))[0])
        low = max(low, 0.0) if self._bend else low
        high = low + 1e4 if white is None else float(self.forward(np.array([white]))[0])
        reach = np.r_[0, np.geomspace(0.05, max(high - low, 0.1) / 2, 48)]
        knots = np.r_[low + reach, high - reach[-2::-1]]
        samples = even_samples(self._noise, self._algebraic_inverse(knots))
        unclip(samples, self._noise)
        means = np.maximum.accumulate(self.forward(samples).mean(axis=1))
        return means, knots - means


def _fields(noise: NoiseModel) -> tuple[float, float, float]:
    tau2, kappa, black_level = np.array(
        [noise.tau2, noise.kappa, noise.black_level], float
    ).tolist()
    return tau2, kappa, black_level


@cache
def _quantiles(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced shares, and the unit normal's values at them."""
    shares = (np.arange(count) + 0.5) / count
    normal = np.array([NormalDist().inv_cdf(share) for share in shares.tolist()])
    return shares, normal / normal.std()

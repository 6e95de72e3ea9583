"""An image sensor, from the light at each pixel to stored counts."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from stenope.imaging.bayer import to_mosaic
from stenope.model.noise import NoiseModel
from stenope.simulation.development import Development

_LUMA = np.array([0.2126, 0.7152, 0.0722], np.float32)
# Above this variance single electrons are lost in the noise, and a skewed normal law with the same
# first three moments is drawn, which is several times as fast as Poisson's.
_COUNTED_BELOW_E2 = 4.0
_BLOCK_SAMPLES = 24_000
_HOT_RANGE_E = (30.0, 400.0)
_ROUNDING_VARIANCE = 1 / 12


class _Pattern(NamedTuple):
    """What is fixed of each pixel, as (row, column, 1) maps."""

    response: np.ndarray
    offset_e: np.ndarray
    hot_e: np.ndarray
    falloff: np.ndarray


@dataclass(frozen=True)
class Sensor:
    """One camera's sensor. Every fault is off by default.

    Attributes:
        bit_depth: counts are clipped to this many bits.
        layout: ``rgb``, ``mono``, or a mosaic's pattern such as ``RGGB``.
        counts_per_electron: at 0 dB.
        read_noise_e: deviation in the dark, before the gain.
        black_level: counts that no light gives.
        offset_pattern_e: deviation of the pixels' fixed dark signals.
        response_pattern: deviation of the pixels' sensitivities, as a share.
        hot_pixel_share: of pixels that gather tens to hundreds of electrons in the dark.
        vignetting: share of the light that is lost in the corners.
        row_noise_e: deviation of an offset that each row draws afresh in each frame.
        gamma: the signal is stored to the power ``1 / gamma``.
        flicker: deviation of the lamp's brightness between frames, as a share.
        response: sensitivity to red, green and blue.
        development: what the camera does to its samples; None for raw frames.
        seed: chooses the fixed pattern, and with the frame's number the noise.
    """

    bit_depth: int = 12
    layout: str = "rgb"
    counts_per_electron: float = 0.25
    read_noise_e: float = 2.0
    black_level: float = 128.0
    offset_pattern_e: float = 0.0
    response_pattern: float = 0.0
    hot_pixel_share: float = 0.0
    vignetting: float = 0.0
    row_noise_e: float = 0.0
    gamma: float = 1.0
    flicker: float = 0.0
    response: tuple[float, float, float] = (1.0, 1.0, 1.0)
    seed: int = 0
    development: Development | None = None
    _patterns: dict[tuple[int, ...], _Pattern] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @property
    def white_level(self) -> int:
        """The greatest count."""
        return 2**self.bit_depth - 1

    def kappa(self, gain_db: float = 0.0) -> float:
        """Return the counts per electron at a gain."""
        return self.counts_per_electron * 10 ** (gain_db / 20)

    def noise_model(self, gain_db: float = 0.0) -> NoiseModel:
        """Return the true noise of one pixel over time, with no gamma."""
        kappa = self.kappa(gain_db)
        tau2 = kappa**2 * (self.read_noise_e**2 + self.row_noise_e**2) + _ROUNDING_VARIANCE
        return NoiseModel(tau2, kappa, self.black_level, 0.0, float(self.white_level))

    def hot_pixels(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return the (row, column) mask of the hot pixels."""
        return self._pattern(shape).hot_e[..., 0] > 0

    def expected(self, electrons: np.ndarray, gain_db: float = 0.0) -> np.ndarray:
        """Return the float32 counts of the same camera with no noise and no fixed pattern.

        This is the truth that a denoiser should recover: RGB for a mosaic too.
        """
        return self._to_counts(self._through_lens(electrons).copy(), gain_db)

    def expose(self, electrons: np.ndarray, gain_db: float = 0.0, frame: int = 0) -> np.ndarray:
        """Return (row, column, channel) uint8 or uint16 counts.

        ``electrons`` is (row, column, 1 or 3): the mean that a flawless pixel would gather.
        """
        rng = np.random.default_rng([self.seed, 1, frame])
        pattern = self._pattern(electrons.shape)
        mean_e = self._behind_mosaic(self._through_lens(electrons))
        # Flaws that are off are skipped: they would double the time of a live preview.
        if self.response_pattern or self.flicker or self.hot_pixel_share:
            lamp = np.float32(max(1 + self.flicker * rng.normal(), 0))
            mean_e = mean_e * (lamp * pattern.response) + pattern.hot_e
        signal_e = _shot_and_read_noise(rng, mean_e, self.read_noise_e)
        if self.offset_pattern_e or self.row_noise_e:
            rows_e = self.row_noise_e * rng.standard_normal((len(mean_e), 1, 1), np.float32)
            signal_e += pattern.offset_e + rows_e
        counts = self._to_counts(signal_e, gain_db)
        raw = np.rint(counts, out=counts).astype(np.uint8 if self.bit_depth <= 8 else np.uint16)
        return raw if self.development is None else self.development.develop(raw, self.layout)

    def _through_lens(self, electrons: np.ndarray) -> np.ndarray:
        signal_e, response = np.asarray(electrons, np.float32), np.array(self.response, np.float32)
        if self.vignetting:
            signal_e = signal_e * self._pattern(electrons.shape).falloff
        is_colour = signal_e.shape[2] == 3
        if self.layout == "mono":
            weights = _LUMA * response
            return signal_e @ weights[:, None] if is_colour else signal_e * weights.sum()
        return signal_e if is_colour and (response == 1).all() else signal_e * response

    def _behind_mosaic(self, signal_e: np.ndarray) -> np.ndarray:
        if self.layout in ("rgb", "mono"):
            return signal_e
        return to_mosaic(signal_e, self.layout)[..., None].astype(np.float32, copy=False)

    def _to_counts(self, signal: np.ndarray, gain_db: float) -> np.ndarray:
        """Return electrons as clipped counts, reusing their array."""
        signal *= np.float32(self.kappa(gain_db))
        if self.gamma != 1:
            span = np.float32(self.white_level - self.black_level)
            signal = span * np.maximum(signal / span, 0) ** np.float32(1 / self.gamma)
        signal += np.float32(self.black_level)
        return np.clip(signal, 0, self.white_level, out=signal)

    def _pattern(self, shape: tuple[int, ...]) -> _Pattern:
        size = (*shape[:2], 1)
        if size not in self._patterns:
            rng = np.random.default_rng([self.seed, 0])
            y, x = (np.arange(n) - (n - 1) / 2 for n in size[:2])
            radius2 = (y[:, None, None] ** 2 + x[:, None] ** 2) / max(y[0] ** 2 + x[0] ** 2, 1)
            is_hot = rng.random(size, np.float32) < self.hot_pixel_share
            hot_e = np.zeros(size, np.float32)
            low, high = np.log(_HOT_RANGE_E)
            hot_e[is_hot] = np.exp(rng.uniform(low, high, is_hot.sum()))
            self._patterns[size] = _Pattern(
                1 + self.response_pattern * rng.standard_normal(size, np.float32),
                self.offset_pattern_e * rng.standard_normal(size, np.float32),
                hot_e,
                (1 - self.vignetting * radius2).astype(np.float32),
            )
        return self._patterns[size]


def _shot_and_read_noise(rng: np.random.Generator, mean_e: np.ndarray, read_e: float) -> np.ndarray:
    """Return a Poisson draw of each mean plus Gaussian read noise, as float32."""
    drawn = np.maximum(mean_e, 0, order="C")
    # In blocks, the intermediate arrays stay in the cache and cost no page faults.
    for block in np.array_split(drawn.reshape(-1), drawn.size // _BLOCK_SAMPLES + 1):
        block[:] = _drawn_block(rng, block, read_e)
    return drawn


def _drawn_block(rng: np.random.Generator, mean_e: np.ndarray, read_e: float) -> np.ndarray:
    normal = _normals(rng, len(mean_e))
    # Cornish-Fisher: the squared term gives Poisson's skew, and its own variance is taken off.
    variance = mean_e + np.float32(read_e**2 + 1e-12)
    skew = mean_e / (6 * variance)
    deviation = np.sqrt(np.maximum(variance - 2 * skew * skew, 0))
    drawn = mean_e + normal * (deviation + skew * normal) - skew
    few = np.flatnonzero(variance < _COUNTED_BELOW_E2)
    drawn.put(few, rng.poisson(mean_e.take(few)) + read_e * normal.take(few))
    return drawn


def _normals(rng: np.random.Generator, count: int) -> np.ndarray:
    """Box and Muller's transform, which vectorises and so outruns NumPy's own draw."""
    first, second = rng.random((2, -(-count // 2)), np.float32)
    radius, angle = np.sqrt(-2 * np.log(1 - first)), np.float32(2 * np.pi) * second
    return np.concatenate([radius * np.cos(angle), radius * np.sin(angle)])[:count]

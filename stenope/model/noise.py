"""A sensor's noise: how it grows with the signal, and how it spreads over pixels and colours."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

PerChannel = float | tuple[float, ...]
"""One value for every channel, or one each for red, green and blue (a mosaic's too)."""

OPPONENT = (np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])).astype(
    np.float32
)
"""Orthonormal rows that take RGB to brightness and two colour differences."""


def per_channel(values: float | Sequence[float] | np.ndarray) -> PerChannel:
    """Return plain floats: one where the channels agree, else one each."""
    each = tuple(float(value) for value in np.ravel(values))
    return each[0] if len(set(each)) == 1 else each


BLOCK_SIDE = 8
"""Noise is measured, and its spectrum stated, in the DCT of blocks with this side."""
RADIAL_FREQUENCY = np.hypot(*np.indices((BLOCK_SIDE, BLOCK_SIDE)))
"""(8, 8) of each coefficient, in half cycles across the block."""
OCTAVE_FREQUENCIES = np.array([7.5, 4.4, 2.2, 1.1, 0.55, 0.275])
"""The radial frequencies at which ``NoiseSpectrum.octaves`` is stated."""


@dataclass(frozen=True, eq=False)
class NoiseSpectrum:
    """How noise is correlated between pixels and between colours.

    Powers are variances of orthonormal DCT coefficients, once each sample has been divided by its
    modelled deviation. White noise has a power of 1 throughout.

    Attributes:
        colour_axes: (axis, channel) rows along which the noise is uncorrelated, brightness first.
        fine: (axis, 8, 8) power in a block of the picture itself.
        octaves: (axis, octave) power at each of ``OCTAVE_FREQUENCIES``, in any direction.
    """

    colour_axes: np.ndarray
    fine: np.ndarray
    octaves: np.ndarray

    @classmethod
    def white(cls, channels: int) -> "NoiseSpectrum":
        """The spectrum of noise that is independent in every sample."""
        return cls(
            OPPONENT if channels == 3 else np.eye(1),
            np.ones((channels, BLOCK_SIDE, BLOCK_SIDE)),
            np.ones((channels, len(OCTAVE_FREQUENCIES))),
        )

    @property
    def colour_covariance(self) -> np.ndarray:
        """(channel, channel) of one pixel's noise."""
        from_axes = np.linalg.inv(self.colour_axes)
        return from_axes * self.fine.mean(axis=(1, 2)) @ from_axes.T

    @property
    def variance(self) -> float:
        """Of one sample's noise, on average over the colours."""
        return float(self.colour_covariance.diagonal().mean())

    def scaled(self, factor: float) -> "NoiseSpectrum":
        """The spectrum of noise with ``factor`` times the variance."""
        return replace(self, fine=self.fine * factor, octaves=self.octaves * factor)

    def levelled(self) -> "NoiseSpectrum":
        """The same noise along axes that are scaled to give each a ``harmful_power`` of 1."""
        power = harmful_power(self.fine)[:, None]
        axes, fine = self.colour_axes / np.sqrt(power), self.fine / power[..., None]
        return NoiseSpectrum(axes, fine, self.octaves / power)

    def reduced(self, factor: int) -> "NoiseSpectrum":
        """The spectrum of the picture's means over squares of ``factor`` pixels, a power of 2."""
        if factor == 1:
            return self
        fine = radial_power(self.octaves, RADIAL_FREQUENCY / 2)
        octaves = np.hstack([self.octaves[:, 1:], self.octaves[:, -1:]])
        return replace(self, fine=fine / 4, octaves=octaves / 4).reduced(factor // 2)


def harmful_power(powers: np.ndarray) -> np.ndarray:
    """(axis,) the power of white noise that does as much harm as (axis, 8, 8) powers do."""
    return (powers**2).sum(axis=(1, 2)) / powers.sum(axis=(1, 2))


def radial_power(octaves: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Interpolate (axis, octave) powers at (8, 8) frequencies. A block's mean is half the next."""
    wanted = -np.log(np.maximum(frequencies, frequencies[0, 1] / 2))
    known = -np.log(OCTAVE_FREQUENCIES)
    return np.exp([np.interp(wanted, known, np.log(powers)) for powers in octaves])


@dataclass(frozen=True)
class NoiseModel:
    """``variance = tau2 + kappa * (value - black_level)``, in the stored file's own counts.

    Attributes:
        tau2: variance in the dark.
        kappa: variance added by each count of signal.
        black_level: the value that no light gives.
        floor_level: values were cut off below this, if they were.
        white_level: values were cut off above this, if they were.
        spectrum: as a calibration measured it; None to have it measured from the pictures.
    """

    tau2: PerChannel
    kappa: PerChannel = 0.0
    black_level: PerChannel = 0.0
    floor_level: float | None = None
    white_level: float | None = None
    spectrum: NoiseSpectrum | None = field(default=None, compare=False, repr=False)

    def variance(self, values: np.ndarray) -> np.ndarray:
        """Return the variance, before any clipping, at (..., channel) noise-free values."""
        dtype = np.result_type(np.asarray(values).dtype, np.float32)
        signal = np.maximum(values - np.asarray(self.black_level, dtype), 0)
        return np.asarray(self.tau2, dtype) + np.asarray(self.kappa, dtype) * signal

    def channel(self, index: int) -> "NoiseModel":
        """The model of one channel, with a single value in every field."""
        tau2, kappa, black_level = (
            float(np.ravel(value)[index if np.ndim(value) else 0])
            for value in (self.tau2, self.kappa, self.black_level)
        )
        return replace(self, tau2=tau2, kappa=kappa, black_level=black_level)

    def averaged(self) -> "NoiseModel":
        """The model of the channels' average, with a single value in every field."""
        tau2, kappa, black_level = (
            float(np.mean(value)) for value in (self.tau2, self.kappa, self.black_level)
        )
        return replace(self, tau2=tau2, kappa=kappa, black_level=black_level)

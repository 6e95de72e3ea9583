"""How a sensor's noise grows with its signal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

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


@dataclass(frozen=True)
class NoiseModel:
    """``variance = tau2 + kappa * (value - black_level)``, in the stored file's own counts.

    Attributes:
        tau2: variance in the dark.
        kappa: variance added by each count of signal.
        black_level: the value that no light gives.
        floor_level: values were cut off below this, if they were.
        white_level: values were cut off above this, if they were.
    """

    tau2: PerChannel
    kappa: PerChannel = 0.0
    black_level: PerChannel = 0.0
    floor_level: float | None = None
    white_level: float | None = None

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

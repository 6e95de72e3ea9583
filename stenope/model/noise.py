"""How a sensor's noise grows with its signal."""

from dataclasses import dataclass

import numpy as np

PerChannel = float | tuple[float, ...]
"""One value for every channel, or one each for red, green and blue (a mosaic's too)."""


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
        signal = np.maximum(values - np.asarray(self.black_level, np.float32), 0)
        return np.asarray(self.tau2, np.float32) + np.asarray(self.kappa, np.float32) * signal

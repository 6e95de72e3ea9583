"""What the default method takes, and what every method gives."""

from dataclasses import dataclass

import numpy as np

from stenope.model.noise import NoiseSpectrum


@dataclass(frozen=True, eq=False)
class StabilisedView:
    """A view whose noise no longer depends on its signal.

    A scene point has the same expected value in every view of a set, and a typical view's noise
    has variance 1.

    Attributes:
        image: (row, column, channel) float32, finite everywhere, missing samples too.
        precision: 1 / variance, for the whole view or as (row, column) float32; 0 is missing.
        bayer: the pattern, if the one channel is a mosaic.
        noise_spectrum: at precision 1; None for white noise.
    """

    image: np.ndarray
    precision: float | np.ndarray = 1.0
    bayer: str | None = None
    noise_spectrum: NoiseSpectrum | None = None


@dataclass(frozen=True, eq=False)
class Estimate:
    """What a method makes of one view, on the scale that it was given the view.

    Attributes:
        image: (row, column, channel) float32; RGB for a mosaic.
        disparity: (row, column) float32, NaN where unknown.
        helping_views: (row, column) float32, as in ``DenoisedView``.
        confidence: likewise; None where the disparity was not refined.
    """

    image: np.ndarray
    disparity: np.ndarray
    helping_views: np.ndarray | None = None
    confidence: np.ndarray | None = None

"""What was taken out of a view, against what its noise model says should have been."""

from dataclasses import dataclass

import numpy as np

from stenope.denoise.radiometry.sensor import SensorModel
from stenope.denoise.tiles import Box
from stenope.imaging.bayer import to_mosaic
from stenope.model.views import DenoisedView, View, shifted_pattern

_SAMPLED_PIXELS = 4000
_OUTLIER_VARIANCES = 25


@dataclass(frozen=True, eq=False)
class Residual:
    """(row, column, channel) arrays at the samples that were recorded: one a pixel in a mosaic.

    Attributes:
        clean: the result.
        removed: the input less the result; NaN where the input is missing or cut off.
        variance: of the noise, by the model.
    """

    clean: np.ndarray
    removed: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(
        cls, noisy: np.ndarray, result: np.ndarray, sensor: SensorModel, bayer: str | None
    ) -> "Residual":
        """Compare the same part of an input and its result; ``bayer`` is that part's pattern."""
        variance = np.broadcast_to(sensor.variance(result), result.shape)
        if bayer is not None and result.shape[2] == 3:
            result, variance = (
                to_mosaic(each, bayer)[..., None].astype(np.float32) for each in (result, variance)
            )
        # Near a limit the noise is cut off, and says nothing of the model.
        reach, noise = 2 * np.sqrt(variance), sensor.noise
        usable = np.isfinite(noisy)
        if sensor.tone is None and noise.floor_level is not None:
            usable &= result - reach >= noise.floor_level
        if sensor.tone is None and noise.white_level is not None:
            usable &= result + reach <= noise.white_level
        return cls(result, np.where(usable, noisy - result, np.float32(np.nan)), variance)


def residual_sums(
    view: View, result: DenoisedView, sensor: SensorModel, core: Box
) -> dict[str, float]:
    """Return sums over a core, estimated from a sample, which add up across tiles and instants."""
    step = int(np.sqrt(core.pixels / _SAMPLED_PIXELS)) | 1  # An odd step keeps a mosaic's pattern.
    sample = np.s_[core.top : core.bottom : step, core.left : core.right : step]
    bayer = shifted_pattern(sensor.bayer, core.left, core.top)
    residual = Residual.of(
        sensor.without_pattern(view).image[sample], result.image[sample], sensor, bayer
    )
    usable = np.isfinite(residual.removed)
    # A few hot pixels say nothing of how the rest was treated.
    squares = np.minimum(np.square(residual.removed), _OUTLIER_VARIANCES * residual.variance)
    share = core.pixels / residual.clean[..., 0].size
    sums = {
        "pixels": float(core.pixels),
        "removed": share * float(squares[usable].sum(dtype=np.float64)),
        "expected": share * float(residual.variance[usable].sum(dtype=np.float64)),
    }
    for key in ("helping_views", "helping_instants"):
        if (counts := getattr(result, key)) is not None:
            sums[key] = share * float(counts[sample].sum(dtype=np.float64))
    return sums

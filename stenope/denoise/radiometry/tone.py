"""Tone curves: what a file did to the sensor's linear counts."""

from dataclasses import dataclass

import numpy as np

MEASURED_CURVE = "a measured curve"

_KNOTS = 1024
_STEEPEST = 0.06  # Of the deviation, against the level.


@dataclass(frozen=True, eq=False)
class ToneCurve:
    """A rising map between stored values and counts whose noise follows a ``NoiseModel``.

    Attributes:
        name: what to call it in a report.
        stored: (knot,) rising values in the file's counts.
        linear: (knot,) what each stands for. Beyond the knots both run on at one to one.
        mean: (knot,) the mean of the stored samples whose linear mean is at each knot.
    """

    name: str
    stored: np.ndarray
    linear: np.ndarray
    mean: np.ndarray

    def decode(self, values: np.ndarray) -> np.ndarray:
        """Return the float64 linear counts of stored values."""
        if values.dtype in (np.uint8, np.uint16):
            return self.decode(np.arange(np.iinfo(values.dtype).max + 1.0))[values]
        return values + np.interp(values, self.stored, self.linear - self.stored)

    def encode(self, values: np.ndarray) -> np.ndarray:
        """Return the float64 stored values of linear counts."""
        return values + np.interp(values, self.linear, self.stored - self.linear)

    def encode_mean(self, means: np.ndarray) -> np.ndarray:
        """Return the float64 stored values that denoised linear counts stand for."""
        return means + np.interp(means, self.linear, self.mean - self.linear)


def standard_curves(black_level: float, white_level: float, highest: float) -> list[ToneCurve]:
    """The encodings that cameras and converters apply; floats may run on past their white."""
    span = white_level - black_level
    stored = np.linspace(0, max((highest - black_level) / span, 1), _KNOTS)
    shapes = {
        "gamma 2.2": stored**2.2,
        "the sRGB curve": np.where(
            stored <= 0.04045, stored / 12.92, ((stored + 0.055) / 1.055) ** 2.4
        ),
        "the BT.709 curve": np.where(
            stored < 0.061, stored / 4.5, ((stored + 0.099) / 1.099) ** (1 / 0.45)
        ),
    }
    counts = black_level + stored * span
    return [
        ToneCurve(name, counts, black_level + linear * span, counts)
        for name, linear in shapes.items()
    ]


def levelling_curve(
    levels: np.ndarray, variances: np.ndarray, span: tuple[float, float], *, processed: bool
) -> ToneCurve:
    """The curve that makes noise level, from its variances at rising levels within a span.

    It is not the camera's own, so results must keep the samples' mean in the file's counts.
    """
    stored = np.linspace(*span, _KNOTS)
    deviations = np.exp(0.5 * np.interp(stored, levels, np.log(variances)))
    if processed:  # Such noise is skewed where it changes much within its own reach.
        deviations = (deviations - _STEEPEST * np.abs(stored[:, None] - stored)).max(axis=1)
    climb = np.r_[0, np.cumsum(1 / deviations[1:] + 1 / deviations[:-1])]
    linear = span[0] + (span[1] - span[0]) * climb / climb[-1]
    nodes, weights = np.polynomial.hermite_e.hermegauss(9)
    reach = np.minimum(deviations, np.minimum(stored - span[0], span[1] - stored))
    samples = np.interp(stored[:, None] + reach[:, None] * nodes, stored, linear)
    linear_means = np.maximum.accumulate(samples @ weights / weights.sum())
    return ToneCurve(MEASURED_CURVE, stored, linear, np.interp(linear, linear_means, stored))

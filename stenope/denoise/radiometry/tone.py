"""Tone curves: what a file did to the sensor's linear counts."""

from dataclasses import dataclass

import numpy as np

_KNOTS = 1024


@dataclass(frozen=True, eq=False)
class ToneCurve:
    """A rising map between stored values and counts whose noise follows a ``NoiseModel``.

    Attributes:
        name: what to call it in a report.
        stored: (knot,) rising values in the file's counts.
        linear: (knot,) what each stands for. Beyond the knots both run on at one to one.
    """

    name: str
    stored: np.ndarray
    linear: np.ndarray

    def decode(self, values: np.ndarray) -> np.ndarray:
        """Return the float64 linear counts of stored values."""
        if values.dtype in (np.uint8, np.uint16):
            return self.decode(np.arange(np.iinfo(values.dtype).max + 1.0))[values]
        return values + np.interp(values, self.stored, self.linear - self.stored)

    def encode(self, values: np.ndarray) -> np.ndarray:
        """Return the float64 stored values of linear counts."""
        return values + np.interp(values, self.linear, self.stored - self.linear)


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
            stored < 0.081, stored / 4.5, ((stored + 0.099) / 1.099) ** (1 / 0.45)
        ),
    }
    return [
        ToneCurve(name, black_level + stored * span, black_level + linear * span)
        for name, linear in shapes.items()
    ]


def levelling_curve(
    levels: np.ndarray, variances: np.ndarray, span: tuple[float, float]
) -> ToneCurve:
    """The curve that makes noise level, from its variances at rising levels within a span."""
    stored = np.linspace(*span, _KNOTS)
    slopes = np.exp(-0.5 * np.interp(stored, levels, np.log(variances)))
    climb = np.r_[0, np.cumsum(slopes[1:] + slopes[:-1])]
    return ToneCurve("a measured curve", stored, span[0] + (span[1] - span[0]) * climb / climb[-1])

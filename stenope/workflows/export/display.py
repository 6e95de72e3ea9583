"""From a result's counts to 8-bit pictures, in one way for all of its views and instants."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stenope.model.errors import SettingError
from stenope.workflows.export.result import Result

_MEASURED_FRAMES = 64
_SAMPLES_PER_SIDE = 200
_WHITE_PERCENTILE = 99.9
_LARGEST_GAIN = 4.0
_FULL_SCALES = (1.0, 255.0, 65535.0)

Samples = list[tuple[str, np.ndarray]]
"""Views, each with (sample, channel) counts from one of its frames."""


@dataclass(frozen=True, eq=False)
class ToneMapping:
    """A picture is ``curve(gains × (counts − black level) / white)``.

    Attributes:
        black_levels: by view, one value or one for each channel.
        gains: (channel,) the white balance.
        srgb: whether the curve is sRGB's, or else there is none.
    """

    black_levels: Mapping[str, np.ndarray]
    gains: np.ndarray
    white: float
    srgb: bool

    def apply(self, view: str, counts: np.ndarray) -> np.ndarray:
        """Return a view's (row, column, channel) counts as 8-bit samples."""
        share = _above_black(counts, self.black_levels[view]) * (self.gains / self.white)
        share = np.clip(np.nan_to_num(share), 0, 1)
        if self.srgb:
            share = np.where(share < 0.0031308, 12.92 * share, 1.055 * share ** (1 / 2.4) - 0.055)
        return np.rint(255 * share).astype(np.uint8)

    def description(self) -> dict[str, Any]:
        """Return all that it takes to undo or repeat it."""
        return {
            "black_levels": self.black_levels,
            "white_balance": self.gains,
            "white": self.white,
            "curve": "srgb" if self.srgb else "none",
        }


def choose_rendering(
    result: Result,
    curve: str | None,
    white_balance: str | None,
    black_level: float | None,
    white_level: float | None,
) -> ToneMapping:
    """Measure what is not given on pictures from all over the result, whichever are exported."""
    if curve not in (None, "srgb", "none"):
        raise SettingError(f"There is no display curve '{curve}'. Give srgb or none.", "curve")
    if black_level is not None and not math.isfinite(black_level):
        raise SettingError(f"The black level is {black_level}. Give a number.", "black_level")
    samples = _samples(result)
    linear = result.encoding == "sensor" or (
        result.encoding == "unknown" and not _is_8_bit(samples)
    )
    # Pictures that are made for display have their black at 0, wherever their noise ends.
    black_levels = {
        name: view.black_level * linear if black_level is None else np.array(black_level, "f4")
        for name, view in result.views.items()
    }
    black = float(np.mean([level.mean() for level in black_levels.values()]))
    signal = np.concatenate([_above_black(counts, black_levels[view]) for view, counts in samples])
    gains = _gains(white_balance or ("auto" if result.encoding == "sensor" else "none"), signal)
    white = float(np.percentile((signal * gains).max(axis=1), _WHITE_PERCENTILE))
    if white_level is not None:
        if not black < white_level < math.inf:
            raise SettingError(f"Give a white level above the black, {black:g}.", "white_level")
        white = white_level - black
    elif linear:
        # Past this, a colour that has saturated would tint the highlights.
        saturation = min(view.white_level or math.inf for view in result.views.values()) - black
        white = min(white, saturation * float(gains.min()))
    else:
        # Those that are well exposed stay as they are.
        white = next((top - black for top in _FULL_SCALES if _fills(white, top - black)), white)
    srgb = linear if curve is None else curve == "srgb"
    return ToneMapping(black_levels, gains, white if white > 0 else 1.0, srgb)


def _fills(white: float, full_scale: float) -> bool:
    return full_scale / 2 < white < 1.25 * full_scale


def _is_8_bit(samples: Samples) -> bool:
    """Whether floats seem to be ordinary 8-bit pictures, such as those with noise added."""
    brightest = np.concatenate([counts.max(axis=1) for _, counts in samples])
    return _fills(float(np.percentile(brightest, _WHITE_PERCENTILE)), 255)


def _above_black(counts: np.ndarray, black_level: np.ndarray) -> np.ndarray:
    return counts - (black_level if black_level.size == counts.shape[-1] else black_level.mean())


def _samples(result: Result) -> Samples:
    frames, samples = result.frames(), []
    # An even stride could meet the same camera at every instant.
    for index in np.random.default_rng(0).permutation(len(frames))[:_MEASURED_FRAMES]:
        view, instant = frames[index]
        step = -(-max(result.views[view].size_px) // _SAMPLES_PER_SIDE) | 1
        counts = result.image(view, instant, np.s_[::step, ::step])
        samples.append((view, np.nan_to_num(counts.reshape(-1, counts.shape[2]))))
    return samples


def _gains(choice: str, samples: np.ndarray) -> np.ndarray:
    if choice == "none" or samples.shape[1] == 1:
        return np.ones(samples.shape[1], np.float32)
    if choice == "auto":
        # The scene is taken to be grey on average, without its highlights, which may be clipped.
        brightness = samples.max(axis=1)
        means = samples[brightness <= np.percentile(brightness, 98)].mean(axis=0, dtype=np.float64)
        gains = means[1] / means if means.min() > 0 else np.ones(3)
        return np.clip(gains, 1 / _LARGEST_GAIN, _LARGEST_GAIN).astype(np.float32)
    try:
        gains = np.array(choice.split(","), np.float32).reshape(3)
    except ValueError:
        gains = np.zeros(3)
    if not ((gains > 0) & np.isfinite(gains)).all():
        raise SettingError(
            f"The white balance is '{choice}'. Give auto, none, or the gains of red, green and "
            "blue, such as 1.9,1,1.6.",
            "white_balance",
        )
    return gains

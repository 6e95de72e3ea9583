"""Pictures for the eye: brightened, colour-mapped and embedded. Never results."""

import base64
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

LONGEST_SIDE_PX = 1024
_DISPLAY_GAMMA = 2.2
_SAMPLES = 20_000
_UNKNOWN_RGB = (40, 42, 48)


def _sample(values: np.ndarray) -> np.ndarray:
    """Return a few thousand finite values from all over an image."""
    step = max(int(np.sqrt(values.shape[0] * values.shape[1] / _SAMPLES)), 1) | 1
    sample = values[::step, ::step]
    return sample[np.isfinite(sample)]


@dataclass(frozen=True)
class Display:
    """One brightness scale, for pictures that are to be compared."""

    black: float
    white: float
    gamma: float = 1.0

    @classmethod
    def fit(cls, image: np.ndarray, black: float | None = None) -> "Display":
        """Return the scale that shows ``image`` well, with its shadows lifted if it is dark."""
        sample = _sample(image)
        if not sample.size:
            return cls(0.0, 1.0)
        low, middle, high = (float(value) for value in np.percentile(sample, [0.1, 50, 99.7]))
        low = low if black is None else black
        if high <= low:
            return cls(low, low + (abs(low) or 1.0))
        median_share = np.clip((middle - low) / (high - low), 1e-3, 0.999)
        gamma = np.clip(np.log(median_share) / np.log(0.4), 1, _DISPLAY_GAMMA)
        return cls(low, high, float(gamma))

    @classmethod
    def spanning(cls, values: np.ndarray, percent: float = 1) -> "Display":
        """Return the linear scale that holds all values but some percent at each end."""
        sample = _sample(values)
        low, high = np.percentile(sample, [percent, 100 - percent]) if sample.size else (0, 1)
        return cls(float(low), float(high if high != low else low + 1))

    def show(self, image: np.ndarray) -> np.ndarray:
        """Return 8-bit samples of the same shape."""
        share = np.subtract(image, self.black, dtype=np.float32)
        share /= self.white - self.black
        np.fmin(np.fmax(share, 0, out=share), 1, out=share)
        if self.gamma != 1 and share.size:
            share = cv2.pow(share.reshape(1, -1), 1 / self.gamma).reshape(share.shape)
        return (share * 255 + 0.5).astype(np.uint8)


@dataclass(frozen=True)
class ColourMap:
    """An embedded false-colour picture, with the ends and the colours of its scale."""

    uri: str
    low: float
    high: float
    gradient: str


def colour_map(
    values: np.ndarray,
    low: float | None = None,
    high: float | None = None,
    palette: int = cv2.COLORMAP_TURBO,
) -> ColourMap:
    """Colour (row, column) values; NaN is dark grey. Ends left out span all but the extremes."""
    values = thinned(values)
    sample = _sample(values)
    ends = np.percentile(sample, [1, 99]) if sample.size else (0.0, 1.0)
    low, high = float(ends[0] if low is None else low), float(ends[1] if high is None else high)
    shown = coloured(values, Display(low, high if high != low else low + 1), palette)
    return ColourMap(picture_uri(shown), low, high, gradient_of(palette))


def coloured(values: np.ndarray, display: Display, palette: int) -> np.ndarray:
    """Return 8-bit RGB for (row, column) values; NaN is dark grey."""
    shown = _colours(palette).take(display.show(values), axis=0)
    shown[~np.isfinite(values)] = _UNKNOWN_RGB
    return shown


def gradient_of(palette: int) -> str:
    """Return a palette as the stops of a CSS gradient."""
    return ",".join(f"#{bytes(colour).hex()}" for colour in _colours(palette)[::17])


@cache
def _colours(palette: int) -> np.ndarray:
    return cv2.applyColorMap(np.arange(256, dtype=np.uint8)[:, None], palette)[:, 0, ::-1].copy()


def thinned(image: np.ndarray, longest_side_px: int = LONGEST_SIDE_PX) -> np.ndarray:
    """Return every n-th row and column of a large image: averaging would hide its noise."""
    step = -(-max(image.shape[:2]) // longest_side_px)
    return image[::step, ::step]


def picture_uri(image: np.ndarray, lossless: bool = False) -> str:
    """Return a ``data:`` address for 8-bit grey or RGB samples."""
    bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.shape[2:] == (3,) else image
    # Halving the colour resolution, as JPEG does by default, would denoise the noisy picture.
    full_colour = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    jpeg = [cv2.IMWRITE_JPEG_QUALITY, 90, *full_colour]
    kind, options = ("png", []) if lossless else ("jpeg", jpeg)
    encoded = cv2.imencode(f".{kind}", bgr, options)[1].tobytes()
    return f"data:image/{kind};base64,{base64.b64encode(encoded).decode('ascii')}"
